//! The two source repositories, which are made once and kept.

use std::fmt;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use leasehold_tests::Repo;

use crate::generate;

pub const CACHE: &str = "/var/tmp/leasehold-bench-cache";

/// Debian ends the top `.gitignore` with two lines that ignore everything but its own packaging.
const UNPACK_LINUX: &str = r#"
    tar --extract --no-same-owner --strip-components=1 \
        --file "$(ls -v /usr/src/linux-source-*.tar.* | tail -n 1)"
    if grep -qxF '/*' .gitignore; then head -n -2 .gitignore >kept && mv kept .gitignore; fi"#;

#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    Small,
    Large,
}

impl Size {
    pub fn pick<T>(self, small: T, large: T) -> T {
        if self == Self::Small { small } else { large }
    }

    /// A bare repository of one commit, packed as a clone would be.
    pub fn repository(self) -> PathBuf {
        let path = cache().join(format!("{self}.git"));
        if !path.exists() {
            eprintln!("{self}: making {}", path.display());
            let scratch = tempfile::tempdir_in(CACHE).expect("a folder");
            let repo = Repo::init(scratch.path().to_owned());
            match self {
                Self::Small => generate::tree(&repo.path, 5000),
                Self::Large => drop(repo.sh(UNPACK_LINUX)),
            }
            repo.git(&["config", "gc.auto", "0"]);
            repo.commit(&[]);
            repo.sh("git repack -adq && git config core.bare true && rm .git/index");
            fs::rename(repo.path.join(".git"), &path).expect("a place in the cache");
        }
        path
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.pick("small", "large"))
    }
}

/// Anyone can take a name in `/var/tmp`, and root is about to run git in there.
fn cache() -> &'static Path {
    let _ = DirBuilder::new().mode(0o700).create(CACHE);
    let found = fs::symlink_metadata(CACHE).expect("the cache");
    let private = found.is_dir() && found.uid() == 0 && found.mode() & 0o022 == 0;
    assert!(private, "{CACHE} is not root's own folder: remove it");
    Path::new(CACHE)
}
