//! Which changes are to protected paths: by their own name, or as where a protected symlink leads.

use std::collections::BTreeSet;

use git2::Oid;
use gix_ignore::Search;

use super::notices::Notices;
use crate::error::Result;
use crate::helper::difference::Changes;
use crate::helper::job::Protected;
use crate::helper::objects::{Entry, Objects, as_path, join};
use crate::names::{Name, ObjectId};
use crate::patterns;
use crate::records::{Notice, Reason};

/// As many as the kernel follows, and as long.
const MOST_LINKS: usize = 40;
const MAX_TARGET: usize = 4096;

pub fn notices(
    objects: &Objects,
    repository: &Name,
    protected: &Protected,
    base: &ObjectId,
    changes: &Changes,
) -> Result<Vec<Notice>> {
    let rules = Search::from_overrides(&protected.patterns, Default::default());
    let linked = linked(objects, &rules, base.oid()?, protected.search_all)?;
    let is_linked = |path: &[u8]| {
        let (path, mut all) = (as_path(path), linked.iter().map(|it| as_path(it)));
        all.any(|linked| path.starts_with(linked) || linked.starts_with(path))
    };
    let mut notices = Notices::new(repository);
    let paths = changes.keys().filter(|path| patterns::covers(&rules, path) || is_linked(path));
    paths.for_each(|path| notices.add(path, Reason::Protected));
    Ok(notices.into_list())
}

/// All that the base's protected symlinks lead to or through.
fn linked(
    objects: &Objects,
    rules: &Search,
    base: Oid,
    search_all: bool,
) -> Result<BTreeSet<Vec<u8>>> {
    let (mut linked, mut folders) =
        (BTreeSet::new(), vec![(Vec::new(), Some(Entry::tree(base)), false)]);
    while let Some((folder, tree, is_linked)) = folders.pop() {
        for (name, &entry) in objects.list(tree)?.iter().filter(|(_, it)| !it.is_regular()) {
            let path = join(&folder, name);
            let is_protected = || {
                is_linked || patterns::covers(rules, &path) || patterns::lists(rules, &path, true)
            };
            if entry.is_tree() && (search_all || is_protected()) {
                folders.push((path, Some(entry), is_linked));
            } else if entry.is_symlink() && is_protected() {
                for step in follow(objects, base, &path)? {
                    if linked.insert(step.clone()) {
                        folders.push((step.clone(), objects.find(base, &step)?, true));
                    }
                }
            }
        }
    }
    Ok(linked)
}

/// Each symlink on the way to `path`, and where that ends if it is in the tree.
fn follow(objects: &Objects, tree: Oid, path: &[u8]) -> Result<Vec<Vec<u8>>> {
    let names = |path: &[u8]| path.rsplit(|&byte| byte == b'/').map(Vec::from).collect::<Vec<_>>();
    let (mut ahead, mut here, mut steps) = (names(path), Vec::<Vec<u8>>::new(), Vec::new());
    while let Some(name) = ahead.pop() {
        match &name[..] {
            b"" | b"." => continue,
            b".." if here.pop().is_some() => continue,
            b".." => return Ok(steps),
            _ => {}
        }
        let path = join(&here.join(&b'/'), &name);
        let Some(link) = objects.find(tree, &path)?.filter(|entry| entry.is_symlink()) else {
            here.push(name);
            continue;
        };
        let target = objects.read(link.id, MAX_TARGET)?.unwrap_or_default();
        steps.push(path);
        if steps.len() > MOST_LINKS || target.starts_with(b"/") {
            return Ok(steps);
        }
        ahead.extend(names(&target));
    }
    steps.push(here.join(&b'/'));
    Ok(steps)
}
