//! The rules, tried on plain records.

mod gates;
mod retention;
mod stages;

use crate::names::ObjectId;
use crate::records::*;

fn id(digit: char) -> ObjectId {
    digit.to_string().repeat(40).parse().unwrap()
}

fn checkpoint(content: char) -> Checkpoint {
    let (name, tree) = ("app".parse().unwrap(), id(content));
    let snapshot = Snapshot { name, base: None, head: None, index: tree.clone(), tree };
    let protection = Settings { agent_approval: true, ..Settings::default() }.protection();
    Checkpoint { protection, ..Checkpoint::new(vec![snapshot], 1, Vec::new()) }
}

fn noting(reason: Reason) -> Checkpoint {
    let notice = Notice { repository: "app".parse().unwrap(), path: "file".into(), reason };
    Checkpoint { notices: vec![notice], ..checkpoint('1') }
}

/// With one repository, and the checkpoint `1`.
fn task(stage: Stage) -> Task {
    let app = Repository {
        name: "app".parse().unwrap(),
        source: "/app".into(),
        follows: Follows::Branch("main".into()),
        source_filters: None,
    };
    let base = Base { commit: None, tree: id('0'), filters: Vec::new(), layers: Vec::new() };
    let repositories = vec![TaskRepository::new(&app, base)];
    let workspace = Workspace {
        name: "w".parse().unwrap(),
        uid: 1,
        owner: User::new(0, 0, "root".into(), "/".into()),
        repositories: vec![app],
        membership: 1,
        commands: Commands::default(),
        settings: Settings::default(),
        grants: Vec::new(),
        filters: [].into(),
        agents: Vec::new(),
        indexers: Vec::new(),
        policy: Default::default(),
        trusted: Vec::new(),
        origin: serde_json::Value::Null,
    };
    let new = Task::new(&workspace, &"t".parse().unwrap());
    Task { stage, repositories, checkpoint: Some(checkpoint('1')), ..new }
}
