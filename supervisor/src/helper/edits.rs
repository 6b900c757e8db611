//! Changes to a git tree. Applying them opens only the folders that they touch.

use std::collections::BTreeMap;

use git2::Oid;

use super::objects::{Entry, GITLINK, Listing, Objects};
use crate::error::Result;
use crate::names::ObjectId;

#[derive(Default)]
pub struct Edits {
    /// `Some(None)` removes what is here, with all that is beneath it.
    replacement: Option<Option<Entry>>,
    beneath: BTreeMap<Vec<u8>, Edits>,
}

impl Edits {
    pub fn set(&mut self, path: &[u8], entry: Option<Entry>) {
        let names = path.split(|&byte| byte == b'/');
        names
            .fold(self, |edits, name| edits.beneath.entry(name.to_vec()).or_default())
            .replacement = Some(entry);
    }

    /// Writes the tree that `base` becomes.
    pub fn apply(&self, objects: &Objects, base: Oid) -> Result<Oid> {
        let edited = self.edit(objects, Some(Entry::tree(base)))?;
        edited.map_or_else(|| objects.write_tree(Listing::new()), Ok).map(|tree| tree.id)
    }

    fn edit(&self, objects: &Objects, base: Option<Entry>) -> Result<Option<Entry>> {
        let here = self.replacement.unwrap_or(base);
        if self.beneath.is_empty() {
            return Ok(here);
        }
        let mut listing = Listing::clone(&*objects.list(here)?);
        for (name, edits) in &self.beneath {
            let base = listing.remove(name);
            listing.extend(edits.edit(objects, base)?.map(|entry| (name.clone(), entry)));
        }
        if listing.is_empty() {
            // Git stores no empty folder. A file may have taken its place.
            return Ok(here.filter(|entry| !entry.is_tree()));
        }
        objects.write_tree(listing).map(Some)
    }
}

/// `tree`, with each of these submodules that it still has at a new commit.
pub fn relink(
    objects: &Objects,
    tree: &ObjectId,
    links: &[(String, ObjectId)],
) -> Result<ObjectId> {
    let mut edits = Edits::default();
    for (path, commit) in links {
        if objects.find(tree.oid()?, path.as_bytes())?.is_some_and(|entry| entry.mode == GITLINK) {
            edits.set(path.as_bytes(), Some(Entry { mode: GITLINK, id: commit.oid()? }));
        }
    }
    let relinked = edits.apply(objects, tree.oid()?)?;
    objects.pack().map(|()| relinked.into())
}
