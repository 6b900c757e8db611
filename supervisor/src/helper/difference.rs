//! The difference between two trees, at a cost that follows its size.

use std::collections::BTreeMap;

use super::objects::{Entry, Objects, join};
use crate::error::Result;
use crate::names::ObjectId;

pub const ATTRIBUTES: &[u8] = b".gitattributes";

#[derive(Default)]
pub struct Difference {
    pub written: Vec<(Vec<u8>, Entry)>,
    /// Files and whole folders that are gone, or whose name now has the other kind.
    pub removed: Vec<Vec<u8>>,
}

/// Each file that differs, with what it was and what it is.
pub type Changes = BTreeMap<Vec<u8>, [Option<Entry>; 2]>;

pub fn changes(objects: &Objects, from: &ObjectId, to: &ObjectId) -> Result<Changes> {
    let old = Difference::between(objects, to, from)?.written.into_iter();
    let mut changes: Changes = old.map(|(path, entry)| (path, [Some(entry), None])).collect();
    for (path, entry) in Difference::between(objects, from, to)?.written {
        let [_, new] = changes.entry(path).or_default();
        *new = Some(entry);
    }
    changes.retain(|_, [old, new]| old != new);
    Ok(changes)
}

impl Difference {
    pub fn between(objects: &Objects, from: &ObjectId, to: &ObjectId) -> Result<Self> {
        let mut difference = Self::default();
        difference.compare(
            objects,
            b"",
            Some(Entry::tree(from.oid()?)),
            Entry::tree(to.oid()?),
            false,
        )?;
        Ok(difference)
    }

    /// Opens only the folders that differ, unless told to write `everything`.
    fn compare(
        &mut self,
        objects: &Objects,
        folder: &[u8],
        from: Option<Entry>,
        to: Entry,
        everything: bool,
    ) -> Result<()> {
        if from == Some(to) && !everything {
            return Ok(());
        }
        let (from, to) = (objects.list(from)?, objects.list(Some(to))?);
        // Other attributes can give the same blob other bytes on disk.
        let everything = everything || from.get(ATTRIBUTES) != to.get(ATTRIBUTES);
        let gone = from
            .iter()
            .filter(|(name, old)| to.get(*name).is_none_or(|new| new.is_tree() != old.is_tree()));
        self.removed.extend(gone.map(|(name, _)| join(folder, name)));
        for (name, &new) in to.iter() {
            let old = from.get(name).copied();
            if new.is_tree() {
                self.compare(objects, &join(folder, name), old, new, everything)?;
            } else if old != Some(new) || everything || name == ATTRIBUTES {
                // Git needs the attributes on the way to each file, changed or not.
                self.written.push((join(folder, name), new));
            }
        }
        Ok(())
    }
}
