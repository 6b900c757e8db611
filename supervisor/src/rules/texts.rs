//! Limits on the texts that people attach to a task.

use crate::error::{Code, Result};
use crate::names::Name;
use crate::records::{Issue, Purpose, Workspace};

pub const MAX_REQUIREMENTS: usize = 256 << 10;
pub const MAX_NOTE: usize = 64 << 10;
pub const MAX_COMMENT: usize = 8 << 10;
/// In one round.
pub const MAX_COMMENTS: usize = 500;
pub const MAX_TITLE: usize = 1 << 10;

pub fn check_length(what: &str, bytes: usize, most: usize) -> Result<()> {
    if bytes > most {
        let message = format_args!("the {what} is over the limit of {} KiB", most >> 10);
        return Err(Code::Limit.error(message, "shorten it"));
    }
    Ok(())
}

pub fn check(what: &str, text: &str, most: usize) -> Result<()> {
    check_length(what, text.len(), most)?;
    if text.trim().is_empty() || text.contains('\0') {
        let message = format_args!("the {what} is empty, or holds a NUL");
        return Err(Code::BadRequest.error(message, "give some text"));
    }
    Ok(())
}

/// For a text that cannot be refused, such as one from a forge: its first `most` bytes, tidied.
pub fn clipped(text: &str, most: usize) -> String {
    const MORE: &str = " [...]";
    let mut text = text.trim().replace("\r\n", "\n").replace('\0', "");
    if text.len() > most {
        text.truncate(text.floor_char_boundary(most.saturating_sub(MORE.len())));
        text += MORE;
    }
    text
}

/// `purpose`, with the issue's repository filled in if it was left empty and there is only one.
pub fn purpose(mut purpose: Purpose, workspace: &Workspace) -> Result<Purpose> {
    if let Some(title) = &purpose.title {
        check("title", title, MAX_TITLE)?;
        if title.contains('\n') {
            return Err(Code::BadRequest
                .error("a title is one line", "give the rest with `--requirements`"));
        }
    }
    purpose
        .requirements
        .iter()
        .try_for_each(|text| check("requirements text", text, MAX_REQUIREMENTS))?;
    let Some(Issue { repository, number }) = &mut purpose.issue else { return Ok(purpose) };
    let own: Vec<_> = workspace.repositories.iter().filter(|own| own.within().is_none()).collect();
    if let ("", [only]) = (repository.as_str(), &own[..]) {
        *repository = only.name.to_string();
    }
    let is_known = match repository.split_once('/') {
        Some((owner, name)) => [owner, name].iter().all(|part| part.parse::<Name>().is_ok()),
        None => workspace.repositories.iter().any(|own| own.name.as_str() == repository),
    };
    if !is_known {
        let first = own.first().map_or("REPO", |own| own.name.as_str());
        return Err(Code::BadRequest.error(
            format_args!(
                "the issue's repository, {repository:.80?}, is not one of {}",
                workspace.name
            ),
            format_args!("write `--issue {first}#{number}`, or `--issue OWNER/NAME#{number}`"),
        ));
    }
    Ok(purpose)
}
