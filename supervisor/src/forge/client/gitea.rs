//! Gitea, and Forgejo.

use hyper::Method;
use serde_json::{Value, json};

use super::api::Repository;
use super::failure::{Attempt, Failure};
use super::wire::{Comment, Pull, User, escaped};
use super::{Dialect, orders};
use crate::forge::job::{Merge, Remark};
use crate::names::ObjectId;
use crate::records::{Forge, ForgeCheck, PullState};

pub struct Gitea;

impl Dialect for Gitea {
    fn root(&self, forge: &Forge) -> String {
        format!("{}/api/v1", forge.url)
    }

    fn page_size(&self) -> &'static str {
        "limit=50"
    }

    /// Its list cannot be narrowed to a head. The lookup gives only one, which may be an old one.
    fn pulls(&self, repository: Repository<'_>, head: &str, base: &str) -> Attempt<Vec<Pull>> {
        match repository.find::<Pull>(&format!("pulls/{}/{head}", escaped(base)))? {
            Some(pull) if pull.state() != PullState::Open => repository.list("pulls?state=all", ""),
            none_or_open => Ok(none_or_open.into_iter().collect()),
        }
    }

    /// Its own CI reports by commit statuses.
    fn runs(&self, _: Repository<'_>, _: &ObjectId) -> Attempt<Vec<ForgeCheck>> {
        Ok(Vec::new())
    }

    fn remarks(&self, repository: Repository<'_>, number: u64) -> Attempt<Vec<Remark>> {
        let mut all = Vec::new();
        for review in repository.list::<Comment>(&format!("pulls/{number}/reviews"), "")? {
            let lines: Vec<Comment> = match review.comments_count.filter(|_| !review.is_draft()) {
                Some(1..) => {
                    repository.get(&format!("pulls/{number}/reviews/{}/comments", review.id))?
                }
                _ => Vec::new(),
            };
            all.push(("review", review));
            all.extend(lines.into_iter().map(|it| ("line", it)));
        }
        let comments: Vec<Comment> = repository.get(&format!("issues/{number}/comments"))?;
        all.extend(comments.into_iter().map(|it| ("comment", it)));

        // Those who can write. Forgejo's list of reviewers has everyone who watches.
        let members: Vec<User> =
            if all.is_empty() { Vec::new() } else { repository.get("assignees")? };
        let remarks = all.into_iter().filter_map(|(kind, it)| {
            let is_member = it.user.as_ref().is_some_and(|user| members.contains(user));
            let line = it.position.filter(|&line| line > 0).or(it.original_position);
            it.remark(kind, line, is_member)
        });
        Ok(remarks.collect())
    }

    /// The merge itself applies the branch's rules, to administrators too.
    fn check_mergeable(&self, pull: &Pull) -> Attempt<()> {
        let why = "conflicts with its base, or is still being checked for that";
        let is_mergeable = pull.mergeable == Some(true);
        is_mergeable.then_some(()).ok_or_else(|| Failure::Unsettled(orders::unmergeable(pull, why)))
    }

    fn merge(&self, merge: &Merge) -> (Method, Value) {
        (Method::POST, json!({"Do": merge.method, "head_commit_id": merge.head}))
    }
}
