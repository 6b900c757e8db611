//! The new files of a checkpoint that its own ignore rules hide from `git status`: those that were
//! promoted, and those that a rule let in which is itself left out.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use gix_ignore::Search;

use super::difference::Difference;
use super::objects::{Entry, Listing, Objects, as_path, join};
use crate::error::{Cannot, Result};
use crate::names::ObjectId;
use crate::patterns;

/// Git skips a larger ignore file.
pub const MAX_IGNORE_FILE: usize = 100 << 20;

/// The files of `tree` that are ignored, and that `index` does not have as they are.
pub fn find(objects: &Objects, index: &ObjectId, tree: &ObjectId) -> Result<Vec<Vec<u8>>> {
    let (mut rules, mut hidden) = (Rules::of(objects, tree)?, Vec::new());
    for (path, _) in Difference::between(objects, index, tree)?.written {
        if rules.ignores(&path, false)? {
            hidden.push(path);
        }
    }
    Ok(hidden)
}

/// The ignore rules of a stored tree.
pub struct Rules<'a> {
    objects: &'a Objects,
    /// Of each folder in `folders`. A folder's rules apply only beneath it.
    search: Search,
    /// Each with whether it is ignored.
    folders: BTreeMap<Vec<u8>, (Rc<Listing>, bool)>,
}

impl<'a> Rules<'a> {
    pub fn of(objects: &'a Objects, tree: &ObjectId) -> Result<Self> {
        let mut rules = Self { objects, search: Search::default(), folders: BTreeMap::new() };
        rules.enter(b"", Some(Entry::tree(tree.oid()?)), false).map(|()| rules)
    }

    pub fn ignores(&mut self, path: &[u8], is_folder: bool) -> Result<bool> {
        let (parent, _) = split(path);
        if !self.folders.contains_key(parent) {
            let (is_ignored, (above, name)) = (self.ignores(parent, true)?, split(parent));
            let entry = self.folders.get(above).and_then(|(listing, _)| listing.get(name).copied());
            self.enter(parent, entry, is_ignored)?;
        }
        Ok(self.folders.get(parent).is_some_and(|(_, is_ignored)| *is_ignored)
            || patterns::lists(&self.search, path, is_folder))
    }

    fn enter(&mut self, folder: &[u8], entry: Option<Entry>, is_ignored: bool) -> Result<()> {
        let listing = self.objects.list(entry)?;
        let file = listing.get(&b".gitignore"[..]).filter(|file| file.is_regular());
        if let Some(text) =
            file.map_or(Ok(None), |file| self.objects.read(file.id, MAX_IGNORE_FILE))?
        {
            let source = Path::new("/").join(as_path(&join(folder, b".gitignore")));
            self.search
                .add_patterns_buffer(&text, source, Some("/".as_ref()), Default::default())
                .cannot("read an ignore file")?;
        }
        self.folders.insert(folder.to_vec(), (listing, is_ignored));
        Ok(())
    }
}

/// The folder, which is empty for the root, and the name.
fn split(path: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = path.rsplitn(2, |&byte| byte == b'/');
    let name = parts.next().unwrap_or_default();
    (parts.next().unwrap_or_default(), name)
}
