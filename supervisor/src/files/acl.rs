//! Letting one user into a folder of root's. Its owner could rename what is in it, and its group
//! may have other members, so this takes an access control list.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{XattrFlags, removexattr, setxattr};

const ACL: &str = "system.posix_acl_access";

/// Makes `folder` if need be, and lets `uid` read it, and nobody else but root.
pub fn open_to_one_user(folder: &Path, uid: u32) -> io::Result<()> {
    folder
        .parent()
        .map_or(Ok(()), |parent| DirBuilder::new().recursive(true).mode(0o711).create(parent))?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    if uid == 0 {
        let _ = removexattr(folder, ACL);
        return fs::set_permissions(folder, Permissions::from_mode(0o700));
    }
    // `posix_acl_xattr.h`: a version, then a tag, permissions and an id for each entry. The tags
    // are the owner, a user, the group, the mask and others.
    let entries: [(u16, u16, u32); 5] =
        [(1, 7, !0), (2, 5, uid), (4, 0, !0), (0x10, 5, !0), (0x20, 0, !0)];
    let mut list = 2u32.to_le_bytes().to_vec();
    for (tag, permissions, id) in entries {
        list.extend(
            [&tag.to_le_bytes()[..], &permissions.to_le_bytes(), &id.to_le_bytes()].concat(),
        );
    }
    Ok(setxattr(folder, ACL, &list, XattrFlags::empty())?)
}
