//! GitHub, and GitHub Enterprise.

use hyper::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::Repository;
use super::failure::{Attempt, Failure};
use super::wire::{Comment, Pull, escaped};
use super::{Dialect, orders};
use crate::forge::job::{Merge, Remark};
use crate::names::ObjectId;
use crate::records::{CheckState, Forge, ForgeCheck};

pub struct GitHub;

#[derive(Deserialize)]
struct Run {
    name: String,
    conclusion: Option<String>,
}

impl Dialect for GitHub {
    fn root(&self, Forge { url, .. }: &Forge) -> String {
        if url == Forge::GITHUB || url.ends_with(".ghe.com") {
            url.replacen("://", "://api.", 1)
        } else {
            format!("{url}/api/v3")
        }
    }

    fn page_size(&self) -> &'static str {
        "per_page=100"
    }

    fn pulls(&self, repository: Repository<'_>, head: &str, base: &str) -> Attempt<Vec<Pull>> {
        let owner = repository.name.split('/').next().unwrap_or_default();
        let (head, base) = (escaped(&format!("{owner}:{head}")), escaped(base));
        repository.list(&format!("pulls?state=all&head={head}&base={base}"), "")
    }

    fn runs(&self, repository: Repository<'_>, commit: &ObjectId) -> Attempt<Vec<ForgeCheck>> {
        let check = |Run { name, conclusion }| {
            let state = match conclusion.as_deref() {
                None => CheckState::Pending,
                Some("success" | "neutral" | "skipped") => CheckState::Success,
                Some(_) => CheckState::Failure,
            };
            ForgeCheck { name, state }
        };
        let runs = repository.list(&format!("commits/{commit}/check-runs"), "/check_runs")?;
        Ok(runs.into_iter().map(check).collect())
    }

    fn remarks(&self, repository: Repository<'_>, number: u64) -> Attempt<Vec<Remark>> {
        let mut remarks = Vec::new();
        for (kind, path) in [
            ("review", format!("pulls/{number}/reviews")),
            ("line", format!("pulls/{number}/comments")),
            ("comment", format!("issues/{number}/comments")),
        ] {
            remarks.extend(repository.list(&path, "")?.into_iter().filter_map(|it: Comment| {
                let standing = it.author_association.as_deref();
                let is_member = matches!(standing, Some("OWNER" | "MEMBER" | "COLLABORATOR"));
                let line = it.line.or(it.original_line);
                it.remark(kind, line, is_member)
            }));
        }
        Ok(remarks)
    }

    /// GitHub would let an administrator's token past the branch's rules.
    fn check_mergeable(&self, pull: &Pull) -> Attempt<()> {
        let refusal = |why| orders::unmergeable(pull, why);
        Err(match (pull.mergeable, pull.mergeable_state.as_deref()) {
            (None, _) => Failure::Unsettled(refusal("is still being checked for conflicts")),
            (Some(false), _) => Failure::Final(refusal("conflicts with its base")),
            (_, Some("behind")) => Failure::Final(refusal("has to be synced with its base")),
            (_, Some("blocked")) => Failure::Final(refusal(
                "lacks a review or a check that its protected branch requires",
            )),
            _ => return Ok(()),
        })
    }

    fn merge(&self, merge: &Merge) -> (Method, Value) {
        (Method::PUT, json!({"sha": merge.head, "merge_method": merge.method}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::ForgeKind;

    #[test]
    fn each_kind_of_github_has_its_api_in_its_own_place() {
        for (url, root) in [
            ("https://github.com", "https://api.github.com"),
            ("https://acme.ghe.com", "https://api.acme.ghe.com"),
            ("https://git.example.com", "https://git.example.com/api/v3"),
        ] {
            let (kind, url) = (ForgeKind::GitHub, url.into());
            assert_eq!(GitHub.root(&Forge { kind, url, token_file: None, ssh_host: None }), root);
        }
    }
}
