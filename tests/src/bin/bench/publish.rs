//! Pushing one task to many repositories.

use leasehold_tests::{Host, Run, git};

use crate::fixture::which;
use crate::generate;
use crate::report::{Line, Target};
use crate::timing::{race, time_synced};

const REPOSITORIES: usize = 10;

/// Each side pushes a new branch, with one commit of one file, to each of the same bare remotes.
pub fn push(rounds: usize) -> Vec<Line> {
    let host = Host::default();
    let (checkouts, remotes): (Vec<_>, Vec<_>) = (0..REPOSITORIES)
        .map(|number| {
            let name = format!("part-{number}");
            generate::tree(&host.folder().join(&name), 100);
            host.repo_with_origin(&name, &[])
        })
        .unzip();
    host.cli(&["workspace", "add", "w", "--repo"]).args(remotes.iter().map(|it| it.source())).ok();
    let has_arrived = |branch: &str| {
        let text = |remote: &leasehold_tests::Repo| remote.git(&["show", &format!("{branch}:new")]);
        assert!(remotes.iter().all(|remote| text(remote) == branch));
    };
    let ours = |round| {
        let task = format!("t-{round}");
        host.write(&task, &format!("for part in *; do echo agent/{task} >$part/new; done"));
        host.commit(&task);
        let (time, _) = time_synced([host.cli(&["publish", &task, "--no-pr"])]);
        has_arrived(&format!("agent/{task}"));
        time
    };
    let peer = |round| {
        let branch = format!("peer-{round}");
        let pushes = checkouts.iter().map(|checkout| {
            git(&checkout.path, &["switch", "--quiet", "--create", &branch, "main"]).ok();
            checkout.commit(&[("new", &branch)]);
            let mut push = host.program(which("git"));
            push.current_dir(&checkout.path).args(["push", "--quiet", "origin", &branch]);
            push
        });
        let (time, _) = time_synced(pushes.collect::<Vec<_>>());
        has_arrived(&branch);
        time
    };
    let [ours, peer] = race(rounds, [&ours, &peer]);
    let (peer, target) = (("a loop of `git push`", peer), Some(Target::Faster(1.0)));
    vec![Line::timed("`publish --no-pr` to 10 repositories", ours, peer, target)]
}
