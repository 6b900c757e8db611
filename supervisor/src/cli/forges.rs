//! A workspace's forges, as arguments and as entries of its file.

use std::path::Path;

use hyper::Uri;
use leasehold_policies::analysis::Exposure;
use leasehold_policies::{Mode, Sources};

use super::files;
use super::policy::ThisMachine;
use crate::error::{Code, Result};
use crate::records::{Forge, ForgeKind};

/// From each `KIND[=URL][,token-file=FILE][,ssh-host=HOST]`. A later one replaces an earlier one
/// with its URL, and `none` all of them.
pub fn forges(texts: &[String], beside: &Path, policy: &Sources) -> Result<Vec<Forge>> {
    let mut all = Vec::<Forge>::new();
    for text in texts.rsplit(|text| text == "none").next().unwrap_or_default() {
        let forge = forge(text, beside)?;
        all.retain(|earlier| earlier.url != forge.url);
        all.push(forge);
    }
    all.iter().filter_map(|it| it.token_file.as_deref()).try_for_each(|it| check(it, policy))?;
    Ok(all)
}

/// The same text, with no path that depends on the current folder.
pub fn anchored(text: &str) -> String {
    let each = text.split(',').map(|part| match part.trim().strip_prefix("token-file=") {
        Some(path) => format!("token-file={}", files::absolute_file(path.as_ref()).display()),
        None => part.into(),
    });
    each.collect::<Vec<_>>().join(",")
}

/// No error quotes `text`, in which someone may have put the token itself.
fn forge(text: &str, beside: &Path) -> Result<Forge> {
    let refuse = |problem: &str| {
        Code::BadRequest.error(
            format_args!("a forge {problem}"),
            "write it as `gitea=https://git.example.com,token-file=FILE`; the kinds are github, gitea and forgejo",
        )
    };
    let mut parts = text.split(',').map(|part| part.split_once('=').unwrap_or((part, "")));
    let (kind, url) = parts.next().unwrap_or_default();
    let (kind, url) = match (&*kind.trim().to_lowercase(), url.trim().trim_end_matches('/')) {
        ("github", "") => (ForgeKind::GitHub, Forge::GITHUB),
        ("github", url) => (ForgeKind::GitHub, url),
        ("gitea" | "forgejo", url) => (ForgeKind::Gitea, url),
        _ => return Err(refuse("is of no known kind")),
    };
    let url = plain(url).ok_or_else(|| {
        refuse("needs the http or https URL of its front page, with no user or password")
    })?;
    let mut forge = Forge { kind, url, token_file: None, ssh_host: None };
    for (key, value) in parts {
        match (key.trim(), value.trim()) {
            ("token-file", path) => forge.token_file = Some(beside.join(path)),
            ("ssh-host", host) if !host.is_empty() => forge.ssh_host = Some(host.into()),
            _ => return Err(refuse("takes only token-file=FILE and ssh-host=HOST after its URL")),
        }
    }
    Ok(forge)
}

/// `url`, with its scheme and host in lower case, unless it is more than a site's address.
fn plain(url: &str) -> Option<String> {
    let parsed = url.parse::<Uri>().ok().filter(|_| !url.contains(['@', '?', '#']))?;
    let scheme = parsed.scheme_str().filter(|scheme| ["http", "https"].contains(scheme))?;
    let (host, path) =
        (parsed.authority()?.as_str().to_lowercase(), parsed.path().trim_end_matches('/'));
    let is_api = host == "api.github.com" || path.ends_with("/api/v1") || path.ends_with("/api/v3");
    (!is_api).then(|| format!("{scheme}://{host}{path}"))
}

/// That it is a file, and hidden from every sandbox.
fn check(token_file: &Path, policy: &Sources) -> Result<()> {
    let real = token_file.canonicalize().ok().filter(|real| real.is_file()).ok_or_else(|| {
        Code::NotFound.error(
            "a forge's token-file is not a file",
            "save the token in one, with mode 600, and give its path; `~` is not expanded there",
        )
    })?;
    let policy = policy.resolve()?;
    let machine = ThisMachine::default();
    let shows = |mode: &Mode| {
        Exposure::new(&policy.rules(*mode).filesystem, &machine).access(&real).is_some()
    };
    Mode::ALL.into_iter().find(shows).map_or(Ok(()), |mode| {
        Err(Code::Denied.error(
            format_args!(
                "the policy shows the token file {} to sandboxes of the mode {mode}",
                real.display()
            ),
            "keep it elsewhere, or add it to the policy's `filesystem.deny`",
        ))
    })
}
