//! The way from one call to a workspace's forges: where each repository is, and the client that asks.

use std::cell::OnceCell;
use std::os::fd::AsFd;

use super::{Caller, Context};
use crate::error::{Code, Result};
use crate::forge::job::Found;
use crate::forge::{Place, Session};
use crate::git::{self, AsUser, Source};
use crate::names::{Name, ObjectId};
use crate::records::{Pull, Route, Workspace, without_credentials};

pub(super) struct Remotes<'a> {
    pub cx: &'a Context,
    pub caller: &'a Caller,
    pub workspace: &'a Workspace,
    pub owner: AsUser,
    /// Started only by a call that needs it.
    session: OnceCell<Session<'a>>,
}

/// A repository on its forge.
pub(super) struct Remote {
    /// For git.
    pub location: String,
    pub place: Place,
}

impl<'a> Remotes<'a> {
    pub fn new(cx: &'a Context, caller: &'a Caller, workspace: &'a Workspace) -> Self {
        let owner = caller.git_as(&workspace.owner);
        Self { cx, caller, workspace, owner, session: OnceCell::new() }
    }

    pub fn forge(&self) -> Result<&Session<'a>> {
        if let Some(session) = self.session.get() {
            return Ok(session);
        }
        let Self { cx, caller, .. } = *self;
        let ends = [caller.line.as_fd(), cx.closing.as_fd()];
        let new = Session::start(&cx.root.program(), &self.owner, ends, |it| caller.progress(it))?;
        Ok(self.session.get_or_init(|| new))
    }

    /// Its source, or else the `origin` of the checkout that is its source, if that is on a forge.
    pub fn find(&self, name: &Name) -> Result<Option<Remote>> {
        let location = &self.workspace.repository(name)?.source;
        let source = Source::new(location, &self.owner);
        let mut locations = [location.clone()].into_iter().chain(source.origins());
        Ok(locations.find_map(|location| {
            Some(Remote { place: Place::of(&location, &self.workspace.owner.forges)?, location })
        }))
    }

    pub fn of(&self, name: &Name) -> Result<Remote> {
        let source = without_credentials(&self.workspace.repository(name)?.source);
        self.find(name)?.ok_or_else(|| {
            Code::BadRequest.error(
                format_args!("{name}: {source} is on no known forge, and has no `origin` that is"),
                format_args!(
                    "name its forge with `sudo leasehold workspace update {} --forge gitea=URL`, or \
                     `github=URL`; `leasehold publish TASK --no-pr` only pushes, to any remote",
                    self.workspace.name
                ),
            )
        })
    }

    /// Where `route` takes the branches of this repository. A submodule's need not be a forge.
    pub fn location(&self, name: &Name, route: Route) -> Result<String> {
        let source = &self.workspace.repository(name)?.source;
        let origin = || Source::new(source, &self.owner).origins().next();
        let beyond = (route == Route::Pulls).then(origin).flatten();
        Ok(beyond.unwrap_or_else(|| source.clone()))
    }

    /// Where `branch` is at `location`, with that commit in the managed repository.
    pub fn fetch(&self, name: &Name, location: &str, branch: &str) -> Result<Option<ObjectId>> {
        let Self { cx, workspace, owner, .. } = self;
        let (managed, source) = (cx.managed(&workspace.name, name)?, Source::new(location, owner));
        let tip = source.tip(branch).map_err(|error| git::diagnosed(error).about(name))?;
        if managed.tree_of(tip.as_ref()).is_ok() {
            return Ok(tip);
        }
        self.caller.progress(format_args!("fetching {branch} of {name}"));
        let lock = cx.shared.get(workspace.name.clone()).repositories.get(name.clone());
        let _held = lock.lock();
        let fetched = cx.transport.fetch(&managed, &source, owner, &format!("refs/heads/{branch}"));
        fetched.map(Some).map_err(|error| error.about(name))
    }

    /// Those that the workspace's `merge_order` lists come first, and the rest stay as they are.
    pub fn in_merge_order(&self, names: impl IntoIterator<Item = Name>) -> Vec<Name> {
        let (listed, mut names) = (&self.workspace.settings.merge_order, Vec::from_iter(names));
        names.sort_by_key(|name| listed.iter().position(|it| it == name).unwrap_or(usize::MAX));
        names
    }
}

impl Remote {
    /// The record of a pull request here, to which `commit` has just been pushed.
    pub fn pull(&self, Found { number, url, state, .. }: Found, commit: &ObjectId) -> Pull {
        let (repository, head, pushed) =
            (self.place.repository.clone(), commit.clone(), commit.clone());
        Pull { repository, number, url, state, head, pushed, checks: Vec::new(), strangers: 0 }
    }
}
