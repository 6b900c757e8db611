//! The docs print these tables. `LEASEHOLD_UPDATE_DOCS=1 cargo test -p leasehold docs` rewrites them.

use std::fs;

use super::callers::{COMMANDS, ROLES};
use super::stages::{Action, FROZEN, TABLE, To, WRITABLE};
use crate::records::Stage;

#[test]
fn the_docs_draw_the_stage_table() {
    let groups = [("writable", WRITABLE), ("frozen", FROZEN)];
    let node = |stage: &Stage| stage.to_string().replace('-', "_");
    let mut text = String::from("```mermaid\nflowchart TB\n");
    for (name, stages) in groups {
        let nodes: Vec<_> =
            stages.iter().map(|stage| format!("{}[{stage}]", node(stage))).collect();
        text += &format!("  subgraph {name}\n    {}\n  end\n", nodes.join(" & "));
    }
    text += "  earlier([the stage that it left])\n";
    for (lists, action, to) in TABLE {
        let to = match to {
            To::Same => continue,
            To::Next(stage) => node(stage),
            To::Earlier => "earlier".to_owned(),
        };
        let from = lists.iter().flat_map(|list| match groups.iter().find(|(_, all)| all == list) {
            Some((name, _)) => vec![(*name).to_owned()],
            None => list.iter().map(node).collect(),
        });
        text +=
            &format!("  {} -->|{}| {to}\n", from.collect::<Vec<_>>().join(" & "), label(*action));
    }
    is_printed("lifecycle.md", &(text + "```\n"));
}

fn label(action: Action) -> String {
    match action {
        Action::Provision => "task new",
        Action::FailSetup => "setup fails",
        Action::EndRound => "verify passes or is cut short",
        Action::FailRound => "verify fails",
        Action::FailLastRound => "verify fails in the last round",
        Action::OpenPullRequests => "pull requests are open",
        Action::EndDelivery => "it fails, or only pushes",
        Action::Integrate => "every change is merged",
        Action::MeetConflict => "sync conflicts",
        Action::Refresh => "task refresh",
        Action::Block => "a fence is not confirmed",
        Action::Rewind => "restore a checkpoint",
        Action::Archive => "retention",
        command => return format!("{command:?}").to_lowercase(),
    }
    .to_owned()
}

#[test]
fn the_docs_print_the_callers_table() {
    let roles: String = ROLES.iter().map(|(role, _)| format!(" {role} |")).collect();
    let mut text = format!("| commands |{roles}\n| --- |{}\n", " --- |".repeat(ROLES.len()));
    for (right, commands) in COMMANDS {
        let cells = ROLES.map(|(_, rights)| if rights.contains(right) { " yes |" } else { " |" });
        text += &format!("| `{}` |{}\n", commands.join("`, `"), cells.concat());
    }
    is_printed("callers.md", &text);
}

/// `text` is what stands between the page's two marks.
fn is_printed(page: &str, text: &str) {
    const MARK: &str = "<!-- generated -->\n";
    let path = format!("{}/../docs/{page}", env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(&path).unwrap();
    let [before, found, after] = page.split(MARK).collect::<Vec<_>>()[..] else {
        panic!("{path} lacks its two marks");
    };
    if std::env::var_os("LEASEHOLD_UPDATE_DOCS").is_some() {
        fs::write(&path, [before, text, after].join(MARK)).unwrap();
    } else {
        assert_eq!(found, text, "{path} is out of date");
    }
}
