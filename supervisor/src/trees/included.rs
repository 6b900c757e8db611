//! The layer of ignored files, such as `.env`, that `.worktreeinclude` brings to one task.

use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::Trees;
use super::base::make_durable;
use crate::error::{Cannot, Code, Result};
use crate::files::{OwnedFolder, read_beneath};
use crate::git::Checkout;
use crate::records::{Layer, LayerKind, Task, TaskRepository, Workspace};

const MAX_FILES: usize = 10_000;
const MAX_BYTES: u64 = 1 << 30;

impl Trees {
    pub fn is_included(&self, task: &Task, repository: &TaskRepository, path: &Path) -> bool {
        let layers = self.lowers(&task.workspace, repository, |kind| kind == LayerKind::Included);
        layers.iter().any(|layer| layer.join("tree").join(path).is_file())
    }

    /// Copies `files` from `checkout` to a layer called `name`, but for those whose place the base
    /// takes. Also returns those that it could not read.
    pub fn include(
        &self,
        workspace: &Workspace,
        repository: &TaskRepository,
        checkout: &Checkout<'_>,
        files: &[PathBuf],
        name: String,
    ) -> Result<(Layer, Vec<PathBuf>)> {
        let too_much = || {
            let message = format_args!(
                "the .worktreeinclude in {} lists over 10,000 files or 1 GiB",
                checkout.path.display()
            );
            Code::Limit
                .error(message, "list only settings there, and have `setup` make the dependencies")
        };
        if files.len() > MAX_FILES {
            return Err(too_much());
        }
        let (scratch, folder) =
            (self.scratch.create()?, File::open(checkout.path).cannot("open the checkout")?);
        let layer = OwnedFolder::new(scratch.path(), workspace.uid);
        let (mut room, mut skipped, mut exclude) = (MAX_BYTES, Vec::new(), Vec::new());
        let tracked = self.lowers(&workspace.name, repository, |kind| kind == LayerKind::Checkout);
        for path in files.iter().filter(|path| is_free(&tracked, path)) {
            // Root reads these, so it takes only what is the reader's own, and follows no symlink.
            let opened = read_beneath(&folder, path).and_then(|file| Ok((file.metadata()?, file)));
            let Some((found, file)) =
                opened.ok().filter(|(found, _)| found.uid() == checkout.user.uid)
            else {
                skipped.push(path.clone());
                continue;
            };
            exclude.extend(pattern_for(path));
            room = room.checked_sub(found.len()).ok_or_else(too_much)?;
            let mut copy = layer.file(Path::new("tree").join(path))?;
            let copied = io::copy(&mut file.take(found.len()), &mut copy);
            copied
                .and_then(|_| copy.set_permissions(Permissions::from_mode(found.mode() & 0o777)))
                .cannot(format_args!("copy {}", path.display()))?;
        }
        // The owner may ignore them by a rule that is in no tree.
        layer.write("git/info/exclude", exclude)?;
        let layer = Layer { name, kind: LayerKind::Included };
        make_durable(scratch.path())?;
        scratch.persist(&self.layer_path(&workspace.name, &repository.name, &layer))?;
        Ok((layer, skipped))
    }
}

/// Whether an overlay of `layers` has nothing at `path`, and only folders on the way to it.
fn is_free(layers: &[PathBuf], path: &Path) -> bool {
    let mut folders: Vec<_> = layers.iter().map(|layer| layer.join("tree")).collect();
    for name in path {
        let found: Vec<_> = folders
            .iter()
            .map(|folder| folder.join(name))
            .filter_map(|path| Some((path.symlink_metadata().ok()?.file_type(), path)))
            .collect();
        match found.first() {
            Some((kind, _)) if kind.is_dir() => {}
            // A device is the mark of a removal.
            top => return top.is_none_or(|(kind, _)| kind.is_char_device()),
        }
        folders =
            found.into_iter().map_while(|(kind, path)| kind.is_dir().then_some(path)).collect();
    }
    false
}

/// A line of an ignore file that matches `path` alone.
fn pattern_for(path: &Path) -> Vec<u8> {
    let escaped = path.as_os_str().as_encoded_bytes().iter().flat_map(|&byte| match byte {
        b'\n' => vec![b'?'],
        b'\\' | b'*' | b'?' | b'[' | b' ' => vec![b'\\', byte],
        _ => vec![byte],
    });
    std::iter::once(b'/').chain(escaped).chain([b'\n']).collect()
}
