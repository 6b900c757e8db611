//! From a workspace's sources to bases: fetch, survey, check out.

use std::sync::atomic::Ordering;

use leasehold_policies::Narrowing;
use serde::{Deserialize, Serialize};

use super::{Caller, Context};
use crate::error::{Code, Result};
use crate::git::filters::{self, Drivers};
use crate::git::{Managed, Source};
use crate::helper::job::Survey;
use crate::names::{Name, ObjectId};
use crate::parallel;
use crate::records::{Base, Commands, Follows, Placement, Repository, Supplied, Workspace};
use crate::trees::Target;

/// The name under which a managed repository keeps its base branch, as last fetched.
pub(super) const UPSTREAM: &str = "upstream";

/// What spares the next task of a repository the work that the last one did.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Cache {
    survey: Survey,
    /// The commit whose LFS objects were last fetched.
    lfs: Option<ObjectId>,
    pub full: Option<Base>,
    pub latest: Option<Base>,
    /// What the next base is to rest on, if not on `full`. It is `latest`, or beneath that.
    #[serde(default)]
    footing: Option<Base>,
}

impl Cache {
    pub fn load(cx: &Context, workspace: &Name, repository: &Name) -> Result<Self> {
        Ok(cx.store.setting(&format!("cache/{workspace}/{repository}"))?.unwrap_or_default())
    }

    fn save(&self, cx: &Context, workspace: &Name, repository: &Name) -> Result<()> {
        cx.store.set(&format!("cache/{workspace}/{repository}"), self)
    }
}

/// Which commit of a repository is to be the base. A submodule's latest is what its parent pins.
pub(super) enum Pick {
    Latest,
    AsLastFetched,
    At(Option<ObjectId>),
}

/// The commits on which a new task would be based, in the workspace's order.
pub(super) fn latest<'a>(
    cx: &Context,
    caller: &Caller,
    workspace: &'a Workspace,
) -> Result<Vec<Target<'a>>> {
    targets(cx, caller, workspace, |_| Some(Pick::Latest))
}

/// The same for the repositories that `pick` wants.
pub(super) fn targets<'a>(
    cx: &Context,
    caller: &Caller,
    workspace: &'a Workspace,
    pick: impl Fn(&Name) -> Option<Pick> + Sync,
) -> Result<Vec<Target<'a>>> {
    let (top, submodules): (Vec<_>, Vec<_>) =
        workspace.repositories.iter().partition(|repository| repository.within().is_none());
    let find = |repository: &&'a Repository, parents: &[Target<'_>]| {
        let Some(pick) = pick(&repository.name) else { return Ok(None) };
        target(cx, caller, workspace, repository, parents, pick)
            .map_err(|error| error.about(&repository.name))
    };
    let mut targets: Vec<_> =
        parallel::map(&top, |repository| find(repository, &[]))?.into_iter().flatten().collect();
    for submodule in &submodules {
        targets.extend(find(submodule, &targets)?);
    }
    Ok(targets)
}

/// `None` for a submodule that its parent no longer has.
fn target<'a>(
    cx: &Context,
    caller: &Caller,
    workspace: &Workspace,
    repository: &'a Repository,
    parents: &[Target<'_>],
    pick: Pick,
) -> Result<Option<Target<'a>>> {
    let (name, owner) = (&repository.name, caller.git_as(&workspace.owner));
    let lock = cx.shared.get(workspace.name.clone()).repositories.get(name.clone());
    let _held = lock.lock();
    let (managed, source) =
        (cx.managed(&workspace.name, name)?, Source::new(&repository.source, &owner));
    let transfer = |wanted: &str| {
        caller.progress(format_args!("fetching {name}"));
        let commit = cx.transport.fetch(&managed, &source, &owner, wanted)?;
        managed.keep(UPSTREAM, &commit).map(|()| commit)
    };
    let commit = match (&repository.follows, pick) {
        (_, Pick::At(commit)) => commit,
        (Follows::Branch(_), Pick::AsLastFetched) => managed.kept(UPSTREAM)?,
        (Follows::Branch(branch), Pick::Latest) => follow(&managed, &source, branch, transfer)?,
        (Follows::Submodule(Placement { parent, path }), _) => {
            let parent = parents.iter().find(|target| target.repository.name == *parent);
            let Some(pinned) = parent.and_then(|parent| parent.survey.submodules.get(path)) else {
                return Ok(None);
            };
            let is_here = managed.kept(UPSTREAM)?.as_ref() == Some(pinned);
            Some(if is_here { pinned.clone() } else { transfer(pinned.as_str())? })
        }
    };

    let mut cache = Cache::load(cx, &workspace.name, name)?;
    let (tree, known) =
        (managed.tree_of(commit.as_ref())?, (cache.survey.tree.clone(), cache.lfs.clone()));
    cache.survey = cx.trees.survey(workspace, repository, cache.survey, tree)?;
    let target = Target { repository, commit, survey: cache.survey.clone() };
    filters::check_skipped(workspace, repository, &source, &target.filters())?;
    if let Some(commit) = target.commit.as_ref().filter(|_| {
        target.commit != cache.lfs && Drivers::new(workspace, name, &target.filters()).has_lfs()
    }) {
        caller.progress(format_args!("fetching the LFS objects of {name}"));
        cx.transport.fetch_lfs(&managed, &source, owner.uid, commit)?;
        cache.lfs = Some(commit.clone());
    }
    if known != (cache.survey.tree.clone(), cache.lfs.clone()) {
        cache.save(cx, &workspace.name, name)?;
    }
    Ok(Some(target))
}

fn follow(
    managed: &Managed,
    source: &Source<'_>,
    branch: &str,
    transfer: impl Fn(&str) -> Result<ObjectId>,
) -> Result<Option<ObjectId>> {
    let stale = "`task new` and `sync` take `--no-fetch`, to use the base as it was last fetched";
    match source.tip(branch).map_err(|error| {
        let hint = format!("{}; {stale}", error.hint);
        error.with_hint(hint)
    })? {
        tip if tip == managed.kept(UPSTREAM)? => Ok(tip),
        Some(_) => transfer(&format!("refs/heads/{branch}")).map(Some),
        None => {
            Err(Code::NotFound
                .error(format_args!("{source} no longer has the branch {branch}"), stale))
        }
    }
}

/// The commands in the bases' `.leasehold.toml` files, where the workspace leaves room for any.
pub(super) fn supplied(workspace: &Workspace, targets: &[Target<'_>]) -> Result<Supplied> {
    let mut supplied = Supplied::default();
    let is_complete = workspace.commands.setup.is_some() && workspace.commands.verify.is_some();
    for (name, (commands, _)) in files(targets)? {
        if !is_complete && *commands != Commands::default() {
            supplied.0.insert(name.clone(), commands.clone());
        }
    }
    Ok(supplied)
}

/// What those files take from the workspace's policy.
pub(super) fn narrowings(targets: &[Target<'_>]) -> Result<Vec<Narrowing>> {
    Ok(files(targets)?
        .into_iter()
        .map(|(_, (_, narrowing))| narrowing)
        .filter(|it| !it.is_empty())
        .cloned()
        .collect())
}

/// One that cannot be read is an error, as it may have been meant to forbid something.
fn files<'a>(targets: &'a [Target<'_>]) -> Result<Vec<(&'a Name, &'a (Commands, Narrowing))>> {
    let each =
        targets.iter().filter(|target| target.repository.within().is_none()).filter_map(|target| {
            let (name, file) = (&target.repository.name, target.survey.supplied.as_ref()?.as_ref());
            Some(file.map(|file| (name, file)).map_err(|error| error.clone().about(name)))
        });
    each.collect()
}

/// `target`, checked out, without setup's output.
pub(super) fn check_out(
    cx: &Context,
    caller: &Caller,
    workspace: &Workspace,
    target: &Target<'_>,
) -> Result<Base> {
    let (name, shared) = (&target.repository.name, cx.shared.get(workspace.name.clone()));
    let lock = shared.repositories.get(name.clone());
    let _held = lock.lock();
    let progress = || caller.progress(format_args!("checking out {name}"));
    let mut cache = Cache::load(cx, &workspace.name, name)?;
    let mut stacked = None;
    while let (None, Some(below)) = (&stacked, cache.footing.as_ref().or(cache.full.as_ref())) {
        let on_it = cx.trees.stack_on(workspace, target, below, &[], progress);
        stacked = on_it.map_err(|error| error.about(name))?;
        if stacked.is_none() && cache.footing.take().is_none() {
            break;
        }
    }
    let base = match stacked {
        Some(base) => base,
        None => {
            let full = cx.trees.full_checkout(workspace, target, progress);
            cache.full.insert(full.map_err(|error| error.about(name))?).clone()
        }
    };
    if cache.latest.replace(base.clone()).as_ref() != Some(&base) {
        match cx.trees.is_footing(&workspace.name, name, &base) {
            Some(false) => {}
            deep_or_wide => cache.footing = deep_or_wide.map(|_| base.clone()),
        }
        cache.save(cx, &workspace.name, name)?;
        shared.is_tidy.store(false, Ordering::SeqCst);
    }
    Ok(base)
}

/// Tells the caller of what is in a source and will not be in a task. `thorough` allows for a look
/// at every file of a large checkout.
pub(super) fn note_differences(
    caller: &Caller,
    workspace: &Workspace,
    targets: &[Target<'_>],
    thorough: bool,
) {
    let owner = caller.git_as(&workspace.owner);
    for Target { repository: Repository { name, source, .. }, survey, .. } in targets {
        let source = Source::new(source, &owner);
        let checkout = source.checkout().filter(|checkout| thorough || checkout.is_small());
        if checkout.is_some_and(|checkout| checkout.is_dirty()) {
            caller.note(format_args!(
                "{source} has uncommitted changes: they are left untouched, and are not in the task"
            ));
        }
        let placed = |path: &&String| {
            workspace
                .repositories
                .iter()
                .filter_map(Repository::within)
                .any(|within| within.parent == *name && within.path == **path)
        };
        for path in survey.submodules.keys().filter(|path| !placed(path)).take(10) {
            caller.note(format_args!(
                "the submodule {name}/{path} is empty until it is registered: `leasehold workspace update {} --submodule {name}/{path}[=SOURCE]`",
                workspace.name
            ));
        }
    }
}
