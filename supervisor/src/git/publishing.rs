//! Pushing a branch by compare-and-swap, and saying why a push failed.

use super::{Managed, Source, Transport};
use crate::error::{Code, Error, Result};
use crate::names::ObjectId;

/// What git, SSH and the forges say, with what that means and the fix. The first that matches counts.
const CAUSES: [(&[&str], Code, &str); 3] = [
    (
        &["protected branch", "gh006", "gh013", "is protected"],
        Code::Denied,
        "the branch is protected: have the forge's rules let the workspace's owner push to it; a \
         protected base branch takes `leasehold publish` before `merge`",
    ),
    (
        &[
            "authentication failed",
            "could not read username",
            "permission denied (",
            "error: 401",
            "error: 403",
        ],
        Code::Denied,
        "the owner's token or SSH key has expired, is missing or may not write there: renew it, \
         and run this again",
    ),
    (
        &[
            "could not resolve",
            "failed to connect",
            "couldn't connect",
            "connect to host",
            "does not appear to be a git repository",
            "error: 429",
            "error: 5",
        ],
        Code::Unavailable,
        "check that the remote is up and that this host reaches it, and run this again",
    ),
];

/// `error`, with a better code and hint if git's words in it are known.
pub fn diagnosed(error: Error) -> Error {
    let said = error.message.to_lowercase();
    match CAUSES.iter().find(|(signs, ..)| signs.iter().any(|sign| said.contains(sign))) {
        Some((_, code, hint)) => code.error(error.message, hint),
        None => error,
    }
}

impl Transport {
    /// Moves `branch` of the source to `commit`, but only from nowhere, from a commit that this one
    /// holds, or from `last`, where Leasehold put it. Otherwise returns where it is.
    pub fn publish(
        &self,
        managed: &Managed,
        source: &Source<'_>,
        branch: &str,
        (last, commit): (Option<&ObjectId>, &ObjectId),
    ) -> Result<Result<(), ObjectId>> {
        let swap = |from: Option<&ObjectId>| {
            let from = from.map_or("", ObjectId::as_str);
            let lease = format!("--force-with-lease=refs/heads/{branch}:{from}");
            self.push_with(managed, source, commit, branch, &[&lease]).map(Ok)
        };
        let error = match swap(last) {
            Err(error) if error.code == Code::Conflict => error,
            settled => return settled,
        };
        match source.tip(branch) {
            // Only the reply was lost.
            Ok(Some(tip)) if tip == *commit => Ok(Ok(())),
            Ok(tip) if tip.as_ref() != last => match tip {
                Some(tip) if !managed.holds(Some(commit), &tip) => Ok(Err(tip)),
                _ => swap(tip.as_ref()),
            },
            _ => Err(error),
        }
    }
}

impl Managed {
    /// As [`Managed::contains`], for a `commit` that may never have been fetched.
    pub fn holds(&self, tip: Option<&ObjectId>, commit: &ObjectId) -> bool {
        self.contains(tip, Some(commit)).unwrap_or(false)
    }
}
