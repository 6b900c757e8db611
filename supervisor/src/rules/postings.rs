//! What Leasehold writes on a forge. Whatever an agent could have worded goes through [`inert`].
//! No command's output is posted: nobody reviews that, and it may hold an included file.

use super::brief::quoted;
use super::gates::{self, Verification};
use super::{commands, texts};
use crate::forge::job::{OWN_STATUS, Status, Text};
use crate::names::{Digest, Name};
use crate::records::{CheckState, Pull, Release, Stage, Task, Verified, Wish, Workspace};

/// In bytes. GitHub takes 256 and 65,536 characters.
const MAX_TITLE: usize = 200;
const MAX_QUOTE: usize = 8 << 10;
/// A zero-width space.
const BREAK: char = '\u{200b}';

/// `text`, which reads the same, but mentions nobody, refers to no issue and holds no marker. A code
/// block is not enough: titles have none, and descriptions become the messages of merge commits.
pub fn inert(text: &str) -> String {
    const BEFORE_A_NUMBER: [&str; 6] = ["#", "!", "gh-", "issues/", "pull/", "pulls/"];
    let mut made = String::with_capacity(text.len());
    for c in text.chars() {
        let follows = |sign: &str| {
            let end = made.len().checked_sub(sign.len()).and_then(|start| made.get(start..));
            end.is_some_and(|end| end.eq_ignore_ascii_case(sign))
        };
        if c.is_ascii_digit() && BEFORE_A_NUMBER.into_iter().any(follows)
            || c.is_alphanumeric() && follows("@")
            || c == '/' && follows(":")
            || c == '!' && follows("<")
        {
            made.push(BREAK);
        }
        made.push(c);
    }
    made
}

fn title(text: &str) -> String {
    let line = inert(text.trim().lines().next().unwrap_or_default());
    texts::clipped(&line.replace(char::is_control, " "), MAX_TITLE)
}

fn block(heading: &str, text: &str) -> String {
    format!("### {heading}\n\n{}", quoted(&inert(&texts::clipped(text, MAX_QUOTE))))
}

/// Only whoever knows the task's seed can foretell it.
fn marker(task: &Task, of: &str) -> String {
    Digest::of(format!("{} {of}", task.delivery.seed).as_bytes()).hex().into()
}

/// `subject` is the title if the task has none.
pub fn issue(task: &Task, subject: &str) -> Text {
    let asked = task.requests.get(&Wish::Issue).and_then(Option::as_ref);
    let parts = [("Requirements", task.purpose.requirements.as_ref()), ("From its writer", asked)];
    let parts = parts.into_iter().filter_map(|(heading, text)| Some(block(heading, text?)));
    Text {
        marker: marker(task, "issue"),
        title: title(task.purpose.title.as_deref().unwrap_or(subject)),
        body: format!("Opened for the task `{}`.\n\n{}", task.name, parts.collect::<String>()),
    }
}

/// What all of a task's pull requests say.
pub struct Proposal<'a> {
    pub workspace: &'a Workspace,
    pub task: &'a Task,
    pub verification: &'a Verification,
    pub subject: &'a str,
    /// As `OWNER/NAME#NUMBER`.
    pub issue: Option<&'a str>,
    /// The repositories that have or get a pull request, in the order of their merges.
    pub order: &'a [Name],
}

impl Proposal<'_> {
    pub fn text(&self, repository: &Name) -> Text {
        let Self { workspace, task, .. } = self;
        let pull = |name: &Name| task.repository(name)?.pull.as_ref();
        let closes = self.order.last() == Some(repository) && !task.delivery.issue_stays_open;
        let verb = if closes { "Closes" } else { "Part of" };
        let mut body = self.issue.map(|issue| format!("{verb} {issue}\n\n")).unwrap_or_default();
        body += &merge_order(self.order.iter().map(|name| (name, pull(name))), repository);

        let digest = task.checkpoint.as_ref().map(|it| it.digest.as_str()).unwrap_or_default();
        body += &format!("### Evidence\n\n- Task: `{}`\n- Checkpoint: `{digest}`\n", task.name);
        for Status { description, .. } in statuses(workspace, task, self.verification, true) {
            body += &format!("- {description}\n");
        }
        body.push('\n');
        let verify = commands::verify(workspace, &task.supplied).map(|script| script.text);
        for (heading, text) in
            [("Verify command", &verify), ("Requirements", &task.purpose.requirements)]
        {
            body.extend(text.as_ref().map(|text| block(heading, text)));
        }
        let before = closed_before(pull(repository));
        Text {
            marker: marker(task, &format!("{repository} {before}")),
            title: title(task.purpose.title.as_deref().unwrap_or(self.subject)),
            body,
        }
    }
}

fn merge_order<'a>(all: impl Iterator<Item = (&'a Name, Option<&'a Pull>)>, own: &Name) -> String {
    let rows = all.zip(1..).map(|((name, pull), number)| {
        let link = match pull {
            _ if name == own => "this pull request".into(),
            Some(pull) => pull.reference(),
            None => "to follow".into(),
        };
        format!("{number}. `{name}`: {link}\n")
    });
    format!("### Merge order\n\n{}\n", rows.collect::<String>())
}

/// For a commit of the task's, which `is_current` if it is the latest.
pub fn statuses(
    workspace: &Workspace,
    task: &Task,
    verification: &Verification,
    is_current: bool,
) -> Vec<Status> {
    let stands = is_current
        && matches!(
            task.stage,
            Stage::Committed | Stage::Publishing | Stage::PrOpen | Stage::Merging
        );
    if !stands || gates::approvals_missing(&workspace.settings, task) > 0 {
        let why = "Withdrawn: the task has changed, or was sent back";
        return vec![status("approval", CheckState::Pending, why.into())];
    }
    let digest = task.checkpoint.as_ref().map(|it| it.digest.short()).unwrap_or_default();
    let result = match verification {
        Verification::NotRequired => "No verify command is set".into(),
        Verification::Missing => format!("Verify has not run on {digest}"),
        Verification::Latest(run) if run.passed() => format!("Verify passed on {digest}"),
        Verification::Latest(run) => format!("Verify {} on {digest}", run.outcome.failure()),
    };
    let excuse = if task.pass.is_some() { "; it was let by with `pass`" } else { "" };
    let verified =
        if verification.is_met(task) { CheckState::Success } else { CheckState::Failure };
    let counted = task.approvals.iter().filter(|it| gates::counts(&workspace.settings, task, it));
    let (agents, people): (Vec<_>, Vec<_>) = counted.partition(|it| it.agent.is_some());
    let approved =
        format!("Approvals of {digest}: {} by people, {} by agents", people.len(), agents.len());
    vec![
        status("verify", verified, result + excuse),
        status("approval", CheckState::Success, approved),
    ]
}

fn status(name: &str, state: CheckState, description: String) -> Status {
    Status { context: format!("{OWN_STATUS}{name}"), state, description }
}

/// For a release that has passed `command`.
pub fn release(release: &Release, command: &str, order: &[Name], repository: &Name) -> Text {
    let Release { digest, revisions, pulls, .. } = release;
    let set: String = revisions.iter().map(|(name, id)| format!("- `{name}`: `{id}`\n")).collect();
    let passed = integration(release).description;
    let body = format!(
        "{passed}.\n\n{}### Revision set\n\n`{digest}`\n\n{set}\n{}",
        merge_order(order.iter().map(|name| (name, pulls.get(name))), repository),
        block("Integration command", command),
    );
    let marker = format!("{}-{}", digest.hex(), closed_before(pulls.get(repository)));
    Text { marker, title: format!("Release {}", digest.short()), body }
}

pub fn integration(release: &Release) -> Status {
    let has_passed = release.tested.as_ref().is_some_and(Verified::passed);
    let (state, how) =
        if has_passed { (CheckState::Success, "passed") } else { (CheckState::Failure, "failed") };
    let digest = release.digest.short();
    status(
        "integration",
        state,
        format!("The integration command {how} on the revision set {digest}"),
    )
}

/// Goes into a marker, as a pull request that follows a merged or closed one must not be taken for it.
fn closed_before(pull: Option<&Pull>) -> u64 {
    pull.filter(|it| !it.is_open()).map_or(0, |it| it.number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inert_text_reads_the_same_and_refers_to_nothing() {
        for live in [
            "@ann",
            "@org/team",
            "#12",
            "a/b#12",
            "!12",
            "Gh-12",
            "&#64;",
            "https://example.com",
            "example.com/a/b/issues/12",
            "example.com/a/b/pull/12",
            "<!-- leasehold: end -->",
        ] {
            let made = inert(&format!("é fixes {live}"));
            assert!(!made.contains(live), "{live}");
            assert_eq!(made.replace(BREAK, ""), format!("é fixes {live}"));
            assert_eq!(inert(&made), made);
        }
        assert_eq!(inert("# Plain text! a @ b"), "# Plain text! a @ b");
    }
}
