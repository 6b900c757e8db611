//! From a git remote's URL to the repository on a forge.

use std::fmt;

use hyper::Uri;
use serde::{Deserialize, Serialize};

use crate::records::{Forge, ForgeKind, without_credentials};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub forge: Forge,
    /// `OWNER/NAME`, which is safe in a URL.
    pub repository: String,
}

impl Place {
    /// On one of `forges`, or on github.com. No other host is ever sent a token.
    pub fn of(remote: &str, forges: &[Forge]) -> Option<Self> {
        let (kind, url) = (ForgeKind::GitHub, Forge::GITHUB.into());
        let github = Forge { kind, url, token_file: None, ssh_host: None };
        let remote = without_credentials(remote);
        forges.iter().chain([&github]).find_map(|forge| {
            let path = path_on(forge, &remote)?.trim_matches('/');
            Self::on(forge, path.strip_suffix(".git").unwrap_or(path))
        })
    }

    pub fn on(forge: &Forge, repository: &str) -> Option<Self> {
        let is_name = |part: &str| {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
            !part.trim_matches('.').is_empty() && part.chars().all(is_plain)
        };
        repository.split_once('/').filter(|(owner, name)| is_name(owner) && is_name(name))?;
        Some(Self { forge: forge.clone(), repository: repository.into() })
    }
}

fn path_on<'a>(forge: &Forge, remote: &'a str) -> Option<&'a str> {
    let (host, path) = match remote.split_once("://") {
        Some(("ssh", rest)) => rest.split_once('/')?,
        Some(_) => {
            let (start, path) = remote.split_at_checked(forge.url.len())?;
            return path.strip_prefix('/').filter(|_| start.eq_ignore_ascii_case(&forge.url));
        }
        None => remote.split_once(':').filter(|(host, _)| !host.contains('/'))?,
    };
    let (host, own) = (host.rsplit('@').next()?.split(':').next()?, forge.url.parse::<Uri>().ok()?);
    let mut names = own.host().into_iter().chain(forge.ssh_host.as_deref());
    names.any(|name| name.eq_ignore_ascii_case(host)).then_some(path)
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.forge.url, self.repository)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_is_on_a_forge_only_if_it_names_that_very_host() {
        let (kind, url) = (ForgeKind::Gitea, "https://example.com/git".into());
        let own = [Forge { kind, url, token_file: None, ssh_host: Some("work".into()) }];
        let place = |remote| Place::of(remote, &own).map(|place| place.to_string());
        for remote in [
            "https://github.com/a/b",
            "https://me:secret@GitHub.com/a/b.git/",
            "git@github.com:a/b.git",
            "ssh://git@github.com:22/a/b.git",
        ] {
            assert_eq!(place(remote).unwrap(), "https://github.com/a/b", "{remote}");
        }
        for remote in ["https://example.com/git/a/b.git", "example.com:a/b", "git@work:a/b"] {
            assert_eq!(place(remote).unwrap(), "https://example.com/git/a/b", "{remote}");
        }
        for remote in [
            "https://github.com.example.org/a/b",
            "https://github.com@example.org/a/b",
            "https://github.com:444/a/b",
            "http://github.com/a/b",
            "https://github.com/a/b/c",
            "https://github.com/../b",
            "https://github.com/a/b?c",
            "https://example.com/a/b",
            "/srv/github.com:a/b",
        ] {
            assert_eq!(place(remote), None, "{remote}");
        }
    }
}
