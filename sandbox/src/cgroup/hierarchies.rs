//! Finding this process's own cgroups.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::error::Step;

/// A resource controller that sandboxes need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Controller {
    Memory,
    Pids,
    Cpu,
}

impl Controller {
    pub const ALL: [Self; 3] = [Self::Memory, Self::Pids, Self::Cpu];

    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Pids => "pids",
            Self::Cpu => "cpu",
        }
    }
}

/// One cgroup's folder in each hierarchy that sandboxes use: v2 always, for `cgroup.kill`, and on
/// a hybrid host v1 for the controllers that it has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hierarchies {
    pub(crate) v2: PathBuf,
    pub(crate) v1: Vec<(Controller, PathBuf)>,
}

impl Hierarchies {
    /// The cgroup of this process.
    pub fn own() -> Result<Self, Error> {
        let groups = fs::read_to_string("/proc/self/cgroup").step("read /proc/self/cgroup")?;
        let mounts = fs::read("/proc/self/mountinfo").step("read /proc/self/mountinfo")?;
        let find = |controller| folder(&groups, &String::from_utf8_lossy(&mounts), controller);
        let v2 = find("").ok_or(io::Error::other("it is not mounted")).step("find cgroup v2")?;
        let v1 = Controller::ALL.into_iter().filter_map(|c| Some((c, find(c.name())?))).collect();
        Ok(Self { v2, v1 })
    }

    /// The child called `name`, which need not exist.
    pub fn child(&self, name: &str) -> Self {
        let v1 =
            self.v1.iter().map(|(controller, folder)| (*controller, folder.join(name))).collect();
        Self { v2: self.v2.join(name), v1 }
    }

    /// Whether cgroup v1 has some of the controllers.
    pub fn is_hybrid(&self) -> bool {
        !self.v1.is_empty()
    }

    /// The folder in the v2 hierarchy.
    pub fn v2(&self) -> &Path {
        &self.v2
    }

    pub(crate) fn in_v1(&self, wanted: Controller) -> Option<&Path> {
        self.v1
            .iter()
            .find(|(controller, _)| *controller == wanted)
            .map(|(_, folder)| folder.as_path())
    }

    pub(crate) fn in_v2(&self) -> impl Iterator<Item = Controller> {
        Controller::ALL.into_iter().filter(|&controller| self.in_v1(controller).is_none())
    }

    /// Every folder. Controllers that are mounted together repeat theirs.
    pub(crate) fn folders(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(self.v2()).chain(self.v1.iter().map(|(_, folder)| folder.as_path()))
    }
}

/// The folder of this process's group for a v1 controller, or for v2 if that is "".
fn folder(groups: &str, mounts: &str, controller: &str) -> Option<PathBuf> {
    let lists = |names: &str| names.split(',').any(|name| name == controller);
    let group = groups.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        lists(controllers).then_some(Path::new(path))
    })?;
    // Later mounts cover earlier ones.
    mounts.lines().rev().find_map(|line| {
        let (mount, filesystem) = line.split_once(" - ")?;
        let mut mount = mount.split(' ').skip(3);
        let (root, point) = (mount.next()?, mount.next()?);
        let matches = match filesystem.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => controller.is_empty(),
            ["cgroup", _, options] => lists(options),
            _ => false,
        };
        Some(Path::new(point).join(group.strip_prefix(root).ok().filter(|_| matches)?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_finds_its_group_at_the_root_of_a_shared_v1_mount() {
        let groups = "3:cpu,cpuacct:/docker/abc\n0::/init.scope\n";
        let mounts = "1 0 0:1 /docker/abc /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n\
                      2 0 0:2 / /sys/fs/cgroup/unified rw shared:4 - cgroup2 cgroup2 rw\n";
        assert_eq!(folder(groups, mounts, "cpu"), Some("/sys/fs/cgroup/cpu,cpuacct".into()));
        assert_eq!(folder(groups, mounts, ""), Some("/sys/fs/cgroup/unified/init.scope".into()));
        assert_eq!(folder(groups, mounts, "memory"), None);
    }
}
