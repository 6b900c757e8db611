//! Finding the owner's token. No error here quotes a file, or what a helper printed.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::HeaderValue;
use rustix::fs::{Mode, OFlags};
use serde_json::Value;

use crate::error::{Code, Error, Result};
use crate::git::program::Run;
use crate::records::{Forge, ForgeKind};

const MAX_BYTES: u64 = 8 << 10;
/// Masking a shorter password would garble ordinary words, and so give it away.
const SHORTEST_MASKED: usize = 8;

pub struct Token {
    /// For `Authorization`.
    pub header: HeaderValue,
    /// Where it is from, in words.
    pub origin: String,
    /// Each form in which a forge could repeat it.
    spellings: [String; 2],
}

impl Token {
    /// From the forge's file if it has one. Else from `gh`, or from git's credential helpers.
    pub fn find(forge: &Forge) -> Result<Self> {
        let found = match &forge.token_file {
            Some(path) => Self::new(&from_file(path)?, None, path.display().to_string()),
            None => from_gh(forge).or_else(|| from_helper(forge)),
        };
        found.ok_or_else(|| {
            let Forge { kind, url, .. } = forge;
            let gh = if *kind == ForgeKind::GitHub { "`gh auth login`, " } else { "" };
            Code::Denied.error(
                format_args!("the workspace's owner has no token for {url}"),
                format_args!(
                    "give them one with {gh}a git credential helper, or \
                     `sudo leasehold workspace update --forge {kind}={url},token-file=FILE`"
                ),
            )
        })
    }

    fn new(secret: &str, user: Option<&str>, origin: String) -> Option<Self> {
        let (scheme, sent) = match user {
            Some(user) => ("Basic", BASE64_STANDARD.encode(format!("{user}:{secret}"))),
            None => ("Bearer", secret.to_owned()),
        };
        let mut header = HeaderValue::try_from(format!("{scheme} {sent}")).ok()?;
        header.set_sensitive(true);
        (!secret.is_empty()).then(|| Self { header, origin, spellings: [sent, secret.into()] })
    }

    /// An error page, an issue or a comment may quote it, and those go to logs and prompts.
    pub fn keep_out_of(&self, answer: Result<Value>) -> Result<Value> {
        answer
            .map(|value| self.masked(value))
            .map_err(|error| Error { message: self.mask(error.message), ..error })
    }

    fn masked(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.mask(text).into(),
            Value::Array(all) => all.into_iter().map(|it| self.masked(it)).collect(),
            Value::Object(all) => all.into_iter().map(|(key, it)| (key, self.masked(it))).collect(),
            plain => plain,
        }
    }

    pub fn mask(&self, text: String) -> String {
        let long = self.spellings.iter().filter(|it| it.len() >= SHORTEST_MASKED);
        long.fold(text, |text, secret| text.replace(secret, "[token]"))
    }
}

fn from_file(path: &Path) -> Result<String> {
    let read = || {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
        let found = file.metadata()?;
        if !found.is_file() || found.len() > MAX_BYTES {
            return Err(io::Error::other("it is not a small, regular file"));
        } else if found.mode() & 0o006 != 0 {
            return Err(io::Error::other("every user can read or write it"));
        }
        let text = io::read_to_string(file.take(MAX_BYTES))?;
        let token = text.trim_start_matches('\u{feff}').trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(io::Error::other("it does not hold one token alone"));
        }
        Ok(token.to_owned())
    };
    read().map_err(|cause| {
        Code::Denied.error(
            format_args!("cannot use the token file {}: {cause}", path.display()),
            "save the token alone in it, as UTF-8; give it to the workspace's owner, with mode 600",
        )
    })
}

fn from_gh(forge: &Forge) -> Option<Token> {
    let (_, host) = forge.url.split_once("://").filter(|_| forge.kind == ForgeKind::GitHub)?;
    let token = Command::new("gh").args(["auth", "token", "--hostname", host]).text().ok()?;
    Token::new(&token, None, "`gh auth token`".into())
}

fn from_helper(forge: &Forge) -> Option<Token> {
    let mut git = Command::new("git");
    // Nobody is there to answer a prompt.
    git.args(["-c", "credential.interactive=false", "credential", "fill"]).env("GIT_ASKPASS", "");
    let said =
        String::from_utf8(git.feed(format!("url={}\n\n", forge.url).as_bytes()).ok()?).ok()?;
    let field = |name: &str| said.lines().find_map(|line| line.strip_prefix(name));
    // Gitea takes a password as well as a token, though only with the user's name.
    let user = field("username=").filter(|_| forge.kind == ForgeKind::Gitea);
    Token::new(field("password=")?, user, "git's credential helper".into())
}
