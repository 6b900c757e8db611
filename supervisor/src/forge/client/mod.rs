//! The process that talks to forges. It runs as a workspace's owner, and alone holds their tokens.

mod api;
mod failure;
mod gitea;
mod github;
mod orders;
mod token;
mod wire;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::thread;

use hyper::Method;
use leasehold_sandbox::Channel;
use serde_json::Value;

use self::api::{Api, Repository};
use self::failure::Attempt;
use super::job::{Merge, Order, Remark, Said};
use crate::error::{Cannot, Result};
use crate::names::ObjectId;
use crate::records::{Forge, ForgeCheck, ForgeKind};

/// Where forges differ. [`orders`] has all that they share.
trait Dialect {
    /// The URL that the API's paths follow.
    fn root(&self, forge: &Forge) -> String;

    /// The query that asks for the longest pages.
    fn page_size(&self) -> &'static str;

    /// At least every pull request from the repository's own branch `head` into `base`.
    fn pulls(&self, repository: Repository<'_>, head: &str, base: &str)
    -> Attempt<Vec<wire::Pull>>;

    /// The checks that are not commit statuses.
    fn runs(&self, repository: Repository<'_>, commit: &ObjectId) -> Attempt<Vec<ForgeCheck>>;

    fn remarks(&self, repository: Repository<'_>, number: u64) -> Attempt<Vec<Remark>>;

    /// Fails if what the forge says of `pull` shows that it is not to be merged.
    fn check_mergeable(&self, pull: &wire::Pull) -> Attempt<()>;

    /// The request that merges.
    fn merge(&self, merge: &Merge) -> (Method, Value);
}

/// Takes orders on stdin, until that ends.
pub fn main() -> Result<()> {
    let socket = io::stdin().as_fd().try_clone_to_owned().cannot("take stdin")?;
    let (channel, mut apis) = (Channel::from(UnixStream::from(socket)), HashMap::new());
    while let Ok((order, _)) = channel.receive::<Order>() {
        let forge = &order.place.forge;
        let api = match apis.entry(forge.url.clone()) {
            Entry::Occupied(known) => Ok(known.into_mut()),
            Entry::Vacant(new) => Api::new(forge, dialect(forge.kind)).map(|api| new.insert(api)),
        };
        let done = api.and_then(|api| api.token.keep_out_of(persist(api, &order, &channel)));
        channel.send(&Said::Done(done), &[]).cannot("answer")?;
    }
    Ok(())
}

fn dialect(kind: ForgeKind) -> &'static dyn Dialect {
    match kind {
        ForgeKind::GitHub => &github::GitHub,
        ForgeKind::Gitea => &gitea::Gitea,
    }
}

/// The whole order is tried again, and never one request, so it finds what a lost reply told of.
fn persist(api: &Api, Order { place, ask }: &Order, channel: &Channel) -> Result<Value> {
    let mut failures = 0;
    loop {
        let failure = match orders::carry_out(api.repository(&place.repository), ask) {
            Ok(answer) => return Ok(answer),
            Err(failure) => failure,
        };
        let Some(pause) = failure.pause(failures) else {
            return Err(failure.explained(place, &api.token));
        };
        let waiting = format!("waiting {} for {place}", humantime::format_duration(pause));
        channel.send(&Said::Waiting(waiting), &[]).cannot("answer")?;
        thread::sleep(pause);
        failures += 1;
    }
}
