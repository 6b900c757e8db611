//! The managed bare clone of one repository: the store of its bases, checkpoints and commits.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use git2::{Config, ErrorCode, Repository, RepositoryInitOptions, WorktreePruneOptions};

use crate::error::{Cannot, Code, Error, Result};
use crate::files::{read_beneath, remove_tree};
use crate::names::{Name, ObjectId};
use crate::records::Task;

pub struct Managed {
    path: PathBuf,
    repository: Repository,
}

impl Managed {
    /// Makes an empty repository at `path`, or keeps the one that is there.
    pub fn create(path: &Path) -> Result<Self> {
        let mut options = RepositoryInitOptions::new();
        Repository::init_opts(
            path,
            options.bare(true).external_template(false).initial_head("unborn")?,
        )?;
        let managed = Self::open(path)?;
        // Git knows the empty tree without storing it, but not every reader does.
        managed.repository.odb()?.write(git2::ObjectType::Tree, b"")?;
        managed.make_durable().cannot("sync a new repository").map(|()| managed)
    }

    pub fn open(path: &Path) -> Result<Self> {
        let repository = Repository::open_bare(path)?;
        // Replaces the host's configuration. To libgit2 this setting covers refs too.
        repository.set_config(&Config::create_from_str(
            "[core]\nbare = true\nfsyncObjectFiles = true\n",
        )?)?;
        Ok(Self { path: path.to_owned(), repository })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Only for commits that came from the source, or that the supervisor made.
    pub fn tree_of(&self, commit: Option<&ObjectId>) -> Result<ObjectId> {
        let Some(commit) = commit else { return Ok(ObjectId::empty_tree()) };
        Ok(self.repository.find_commit(commit.oid()?)?.tree_id().into())
    }

    /// The tags, as lines of `packed-refs`.
    pub fn packed_tags(&self) -> Result<Vec<u8>> {
        let mut lines = Vec::new();
        for tag in self.repository.references_glob("refs/tags/*")? {
            let tag = tag?;
            if let Some(id) = tag.target() {
                lines.extend([format!("{id} ").as_bytes(), tag.name_bytes(), b"\n"].concat());
            }
        }
        Ok(lines)
    }

    /// The commits at which a shallow source's history ends.
    pub fn shallow_commits(&self) -> Option<Vec<u8>> {
        fs::read(self.path.join("shallow")).ok()
    }

    /// What [`Managed::keep`] was last given under `name`.
    pub fn kept(&self, name: &str) -> Result<Option<ObjectId>> {
        self.resolve(&format!("refs/leasehold/{name}"))
    }

    pub(super) fn resolve(&self, name: &str) -> Result<Option<ObjectId>> {
        match self.repository.refname_to_id(name) {
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            result => Ok(Some(result?.into())),
        }
    }

    /// Keeps `id`, and all that it reaches, from being pruned.
    pub fn keep(&self, name: &str, id: &ObjectId) -> Result<()> {
        let name = format!("refs/leasehold/{name}");
        self.clear_lock(&name);
        self.repository.reference(&name, id.oid()?, true, "")?;
        Ok(())
    }

    /// Undoes [`Managed::keep`].
    pub fn release(&self, name: &str) -> Result<()> {
        self.delete(&format!("refs/leasehold/{name}"))
    }

    fn delete(&self, name: &str) -> Result<()> {
        match self.repository.find_reference(name) {
            Err(error) if error.code() == ErrorCode::NotFound => Ok(()),
            found => Ok(found?.delete()?),
        }
    }

    /// Checks that `branch` is at one of `expected`, and returns where.
    pub fn expect_branch(
        &self,
        branch: &str,
        expected: &[Option<&ObjectId>],
    ) -> Result<Option<ObjectId>> {
        let found = self.resolve(&format!("refs/heads/{branch}"))?;
        if expected.contains(&found.as_ref()) {
            return Ok(found);
        }
        let (place, path) =
            (found.as_ref().map_or("no commit", ObjectId::short), self.path.display());
        Err(Code::Conflict.error(
            format_args!(
                "the branch {branch} in {path} is at {place}, where Leasehold did not put it"
            ),
            "keep that work under another name, put the branch back as it was, and try again",
        ))
    }

    /// Moves `branch` by compare-and-swap. Repeating it changes nothing.
    pub fn move_branch(
        &self,
        branch: &str,
        from: Option<&ObjectId>,
        to: Option<&ObjectId>,
    ) -> Result<()> {
        if self.expect_branch(branch, &[from, to])?.as_ref() == to {
            return Ok(());
        }
        let name = format!("refs/heads/{branch}");
        self.clear_lock(&name);
        match (from, to) {
            (_, None) => return self.delete(&name),
            (Some(from), Some(to)) => {
                self.repository.reference_matching(&name, to.oid()?, true, from.oid()?, "")?
            }
            (None, Some(to)) => self.repository.reference(&name, to.oid()?, false, "")?,
        };
        Ok(())
    }

    /// Whether `tip` is `commit` or descends from it. Everything descends from no commit. Only for
    /// commits that came from the source, or that the supervisor made.
    pub fn contains(&self, tip: Option<&ObjectId>, commit: Option<&ObjectId>) -> Result<bool> {
        Ok(match (tip, commit) {
            (Some(tip), Some(commit)) => {
                tip == commit || self.repository.graph_descendant_of(tip.oid()?, commit.oid()?)?
            }
            (_, commit) => commit.is_none(),
        })
    }

    /// The latest commit that both descend from. Only for such commits as [`Managed::contains`] takes.
    pub fn fork(&self, a: Option<&ObjectId>, b: Option<&ObjectId>) -> Result<Option<ObjectId>> {
        let (Some(a), Some(b)) = (a, b) else { return Ok(None) };
        match self.repository.merge_base(a.oid()?, b.oid()?) {
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            found => Ok(Some(found?.into())),
        }
    }

    /// The task's commits up to `tip`, oldest first, back to one of `since` or to its latest sync.
    pub fn rounds(
        &self,
        tip: Option<&ObjectId>,
        since: &[Option<ObjectId>],
    ) -> Result<Vec<ObjectId>> {
        let (mut rounds, mut next) = (Vec::new(), tip.cloned());
        while let Some(id) = next.take().filter(|id| !since.iter().flatten().any(|it| it == id)) {
            let commit = self.repository.find_commit(id.oid()?)?;
            next =
                commit.parent_ids().next().filter(|_| commit.parent_count() == 1).map(Into::into);
            rounds.insert(0, id);
        }
        Ok(rounds)
    }

    /// The caller holds the lock of the task or repository that the ref belongs to, so a lock file
    /// is one that a crash left.
    pub(super) fn clear_lock(&self, name: &str) {
        let _ = fs::remove_file(self.path.join(format!("{name}.lock")));
    }

    /// Registers `folder` as a locked, linked worktree on `branch`, so that git's own commands
    /// leave that branch alone. Its files are mounted only inside sandboxes.
    pub fn link_worktree(&self, task: &Name, branch: &str, folder: &Path) -> Result<()> {
        let admin = self.path.join("worktrees").join(task);
        let link = || -> io::Result<()> {
            fs::create_dir_all(&admin)?;
            fs::create_dir_all(folder)?;
            fs::write(admin.join("locked"), "managed by Leasehold\n")?;
            fs::write(admin.join("commondir"), "../..\n")?;
            fs::write(admin.join("HEAD"), format!("ref: refs/heads/{branch}\n"))?;
            fs::write(admin.join("gitdir"), format!("{}/.git\n", folder.display()))?;
            fs::write(folder.join(".git"), format!("gitdir: {}\n", admin.display()))
        };
        link().cannot(format_args!("register the worktree {}", folder.display()))
    }

    /// Has git prune a task's worktree, which need not exist.
    pub fn prune_worktree(&self, task: &Name) -> Result<()> {
        match self.repository.find_worktree(task.as_str()) {
            Ok(worktree) => {
                Ok(worktree.prune(Some(WorktreePruneOptions::new().valid(true).locked(true)))?)
            }
            // At most the start of one, which git does not know.
            Err(_) => {
                remove_tree(&self.path.join("worktrees").join(task)).cannot("remove a worktree")
            }
        }
    }

    /// Keeps `id` for as long as the task's record.
    pub fn keep_for(&self, task: &Name, id: &ObjectId) -> Result<()> {
        self.keep(&format!("checkpoints/{task}/{id}"), id)
    }

    /// Removes a task's branch, and the refs that keep its checkpoints.
    pub fn forget(&self, task: &Name) -> Result<()> {
        let checkpoints = format!("refs/leasehold/checkpoints/{task}/*");
        let checkpoints: Result<Vec<_>, _> =
            self.repository.references_glob(&checkpoints)?.collect();
        checkpoints?.iter_mut().try_for_each(git2::Reference::delete)?;
        self.delete(&format!("refs/heads/{}", Task::branch_of(task)))
    }

    /// Stores a commit that someone else's git wrote, if it has just this tree and these parents.
    pub(super) fn store_commit(
        &self,
        text: &[u8],
        tree: &ObjectId,
        parents: &[&ObjectId],
    ) -> Result<ObjectId> {
        let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
        if !text.starts_with(format!("tree {tree}\n{parents}author ").as_bytes()) {
            return Err(Error::failed("the owner's git made a commit of something else"));
        }
        Ok(self.repository.odb()?.write(git2::ObjectType::Commit, text)?.into())
    }

    /// Takes over the packs that a fenced helper left in `out`, durably, and unread.
    pub fn adopt_packs(&self, out: &Path) -> Result<()> {
        let store = self.path.join("objects/pack");
        let adopt = || -> io::Result<()> {
            for entry in fs::read_dir(out.join("pack"))? {
                let name = entry?.file_name();
                let Some(stem) = name.to_str().and_then(|name| name.strip_suffix(".idx")) else {
                    continue;
                };
                stem.strip_prefix("pack-")
                    .unwrap_or_default()
                    .parse::<ObjectId>()
                    .map_err(|_| io::ErrorKind::InvalidFilename)?;
                // Git finds a pack by its index, so that goes last.
                for name in [format!("{stem}.pack"), format!("{stem}.idx")] {
                    adopt_file(out, &Path::new("pack").join(&name), &store.join(&name))?;
                }
            }
            File::open(&store)?.sync_all()
        };
        adopt().map_err(|cause| {
            Error::failed(format_args!("cannot store a checkpoint's objects: {cause}"))
        })
    }
}

fn adopt_file(folder: &Path, from: &Path, to: &Path) -> io::Result<()> {
    let file = read_beneath(File::open(folder)?, from)?;
    fchown(&file, Some(0), Some(0))?;
    file.set_permissions(Permissions::from_mode(0o444))?;
    file.sync_all()?;
    // A link never replaces. A pack of the same name has the same content.
    match fs::hard_link(folder.join(from), to) {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}
