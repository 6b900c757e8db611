//! What can go wrong with a request, whether to try again, and what to tell a person.

use std::time::{Duration, SystemTime};

use hyper::StatusCode;
use octocrab::GitHubError;
use serde_json::Value;

use super::token::Token;
use crate::error::{Code, Error};
use crate::forge::Place;

/// The first pause. Each is twice the last.
const PAUSE: Duration = Duration::from_millis(250);
/// What GitHub asks for after a rate limit that names no time.
const UNNAMED_LIMIT: Duration = Duration::from_mins(1);
/// A longer wait is left to a person, as the task takes no other action meanwhile.
const LONGEST_WAIT: Duration = Duration::from_mins(2);
const MOST_QUOTED: usize = 300;

pub type Attempt<T> = Result<T, Failure>;

pub enum Failure {
    /// A 5xx, or no whole reply. The request may have been carried out.
    Lost(String),
    Limited(Duration),
    Refused(StatusCode, String),
    /// The forge is still working something out. This is the error if it stays so.
    Unsettled(Error),
    Final(Error),
}

impl Failure {
    /// With its causes, as the outermost says little.
    pub fn lost(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |error| error.source());
        Self::Lost(causes.last().map(ToString::to_string).unwrap_or_default())
    }

    /// How long to wait before trying again, if at all, when so many tries have failed before.
    pub fn pause(&self, failures: u32) -> Option<Duration> {
        let growing = PAUSE * 2u32.pow(failures);
        match (self, failures) {
            (Self::Lost(_), ..4) | (Self::Unsettled(_), ..6) => Some(growing),
            (Self::Limited(wait), ..4) => Some(growing.max(*wait)).filter(|it| *it <= LONGEST_WAIT),
            _ => None,
        }
    }

    pub fn explained(self, place: &Place, token: &Token) -> Error {
        // Masked first, as a cut could leave a part that the mask does not know.
        let quote = |said| token.mask(said).chars().take(MOST_QUOTED).collect::<String>();
        let origin = &token.origin;
        match self {
            Self::Unsettled(error) | Self::Final(error) => error,
            Self::Lost(cause) => Code::Unavailable.error(
                format_args!("cannot get an answer from {place}: {}", quote(cause)),
                "check that the forge is up and that this host reaches it, and run this again: nothing is done twice",
            ),
            Self::Limited(wait) => Code::Limit.error(
                format_args!("the rate limit of {place} is reached"),
                format_args!("run this again in {}", humantime::format_duration(wait)),
            ),
            Self::Refused(status, said) => {
                let (code, hint) = match status.as_u16() {
                    401 => (Code::Denied, format!("the token from {origin} has expired or is wrong: renew it")),
                    403 => (Code::Denied, format!("let the token from {origin} write that repository's contents, issues, pull requests and commit statuses, and read its checks")),
                    404 | 410 => (Code::NotFound, format!("check that it exists, with issues and pull requests on, and that the token from {origin} may see it")),
                    _ => (Code::Conflict, "mend that on the forge".into()),
                };
                code.error(
                    format_args!("{place} answered {status}: {}", quote(said)),
                    format_args!("{hint}, and run this again"),
                )
            }
        }
    }
}

impl From<GitHubError> for Failure {
    fn from(error: GitHubError) -> Self {
        let number = |name| error.headers.as_ref()?.get(name)?.to_str().ok()?.parse::<u64>().ok();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let reset = error.rate_limit_reset.filter(|_| number("x-ratelimit-remaining") == Some(0));
        let wait =
            number("retry-after").or(reset.map(|at| at.saturating_sub(now).saturating_add(1)));
        let details = error.errors.iter().flatten().filter_map(|detail| match detail {
            Value::String(text) => Some(text.as_str()),
            _ => detail.get("message").or(detail.get("code"))?.as_str(),
        });
        let said =
            [error.message.as_str()].into_iter().chain(details).collect::<Vec<_>>().join(": ");
        match (error.status_code.as_u16(), wait) {
            (403 | 429 | 503, Some(seconds)) => Self::Limited(Duration::from_secs(seconds)),
            (429, None) => Self::Limited(UNNAMED_LIMIT),
            (403, None) if said.contains("rate limit") => Self::Limited(UNNAMED_LIMIT),
            (408 | 500.., _) => Self::Lost(format!("{}: {said}", error.status_code)),
            _ => Self::Refused(error.status_code, said),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_and_end_and_never_cut_a_rate_limit_short() {
        let pauses = |failure: Failure| -> Vec<_> {
            (0..).map_while(|failures| failure.pause(failures)).map(|it| it.as_millis()).collect()
        };
        assert_eq!(pauses(Failure::Lost(String::new())), [250, 500, 1000, 2000]);
        assert_eq!(pauses(Failure::Limited(Duration::from_secs(1))), [1000, 1000, 1000, 2000]);
        assert!(pauses(Failure::Limited(Duration::from_hours(1))).is_empty());
        assert!(pauses(Failure::Refused(StatusCode::UNAUTHORIZED, String::new())).is_empty());
    }
}
