//! Real work inside a sandbox.

use leasehold_policies::Mode;
use leasehold_tests::{Host, Repo, Run};

use crate::bubblewrap::default_rules;
use crate::generate;
use crate::report::{Line, Target};
use crate::timing::{race, time_synced};

const FILES: usize = 30;
const BUILD: &str = "make --silent --jobs=$(nproc)";
const CHECKSUM_AND_CLEAN: &str = "cksum out/all.a; rm -r out";

pub fn build(rounds: usize) -> Vec<Line> {
    let host = Host::default();
    let app = Repo::init(host.folder().join("app"));
    generate::tree(&app.path, FILES);
    app.commit(&[]);
    host.cli(&["workspace", "add", "w", "--repo", app.source()]).ok();

    let inside = |script| host.sh(&["run", "build"], script);
    // With the sandbox's PATH and locale, so that it is the same compiler doing the same work.
    let outside = |script| {
        let mut sh = host.program("/bin/sh");
        sh.envs(default_rules(Mode::Write).environment.apply([]));
        sh.current_dir(&app.path).args(["-ec", script]);
        sh
    };
    outside(BUILD).ok();
    let library = outside(CHECKSUM_AND_CLEAN).ok();
    let timed = |shell: &dyn Fn(_) -> _| {
        let (time, _) = time_synced([shell(BUILD)]);
        assert_eq!(shell(CHECKSUM_AND_CLEAN).ok(), library);
        time
    };
    let [ours, peer] = race(rounds, [&|_| timed(&inside), &|_| timed(&outside)]);
    let operation = format!("`run -- make`, {FILES} C files");
    vec![Line::timed(operation, ours, ("`make` outside", peer), Some(Target::Within(1.03)))]
}
