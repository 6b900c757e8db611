//! Verify runs in a disposable copy of the checkpoint.

use leasehold_tests::{Host, Run};

const FILES: &[(&str, &str)] = &[(".gitignore", "target/\n"), ("f", "base\n"), ("dir/g", "g\n")];

/// A host whose task `t` is frozen after `script`.
fn frozen(script: &str, options: &[&str]) -> Host {
    let (host, _app) = Host::with_app(FILES, options);
    host.sh(&["run", "t"], script).ok();
    host.freeze("t");
    host
}

#[test]
fn verify_writes_freely_and_leaves_no_trace() {
    let host = frozen("echo new >new", &[]);
    let state = "find . ~ /tmp -type f | sort | xargs cksum; git status --porcelain
                 git log --all --format=%s; git config --local --list";
    let seen = |mode| host.sh(&[mode, "t"], state).ok();
    let (before, checkpoint) =
        (["verify", "review", "inspect"].map(seen), host.status("t")["checkpoint"].clone());

    let script = "for file in f new ~/x /tmp/x; do echo trace-of-verify >>$file; done
                  mv dir moved; mkdir target; cp f target/out; chmod +x f
                  git config a.b c; git add -A; git commit -qm verify; cat f new; ls";
    let said = host.sh(&["verify", "t"], script).ok();
    assert_eq!(said, "base\ntrace-of-verify\nnew\ntrace-of-verify\nf\nmoved\nnew\ntarget");

    assert_eq!(["verify", "review", "inspect"].map(seen), before);
    // Nor is it anywhere in the state root. `bin` holds only the supervisor's program.
    let mut grep = host.program("grep");
    let found = grep.args(["-rlsD", "skip", "--exclude-dir=bin", "trace-of-verify", "root"]).run();
    assert_eq!(found.stdout, "");
    host.cli(&["back", "t"]).ok();
    assert_eq!(host.json(&["freeze", "t"]), checkpoint);
}

#[test]
fn verify_sees_none_of_the_writers_ignored_files() {
    let script = "mkdir target dir/target; touch target/pass dir/target/pass ~/pass /tmp/pass
                  echo '*' >dir/.gitignore; touch dir/pass; echo edited >dir/g";
    let host = frozen(script, &[]);
    let find = "find . ~ /tmp -name pass -o -name target | sort; cat dir/g";
    assert_eq!(host.sh(&["verify", "t"], find).ok(), "edited");
    host.cli(&["back", "t"]).ok();
    let kept = "./dir/pass\n./dir/target\n./dir/target/pass\n./target\n./target/pass\nedited";
    assert_eq!(host.sh(&["run", "t"], find).ok(), kept);
}

#[test]
fn copies_that_run_at_once_share_nothing() {
    let host = frozen("true", &[]);
    let mut copies = ["one", "two"].map(|name| {
        let script = format!("echo {name} >>f; touch {name}; echo written; cat - f; ls");
        (name, host.sh(&["verify", "t"], &script).start())
    });
    copies.iter_mut().for_each(|(_, copy)| assert_eq!(copy.line(), "written"));
    for (name, mut copy) in copies {
        assert_eq!(copy.finish().exits(0).stdout, format!("base\n{name}\ndir\nf\n{name}\n"));
    }
}

#[test]
fn a_copy_has_the_checkpoints_head_and_index() {
    let script = "echo new >f; git commit -qam mine; touch staged loose; git add staged";
    let seen = frozen(script, &[]).sh(&["verify", "t"], "git log --format=%s; git status -s").ok();
    assert_eq!(seen, "mine\nchange\nA  staged\n?? loose");
}

#[test]
fn a_changed_file_is_newer_than_the_base_whatever_time_the_writer_gave_it() {
    let host = frozen("echo new >f; touch -d 2001-01-01 f; test f -ot dir/g", &[]);
    host.sh(&["verify", "t"], "test f -nt dir/g").ok();
}

#[test]
fn verify_runs_the_workspaces_command_and_records_how_it_exited() {
    let host = frozen("echo 3 >f", &["--verify", "pwd; echo why >&2; exit $(cat f)"]);
    assert!(host.status("t")["verify"].is_null());
    let ran = host.cli(&["verify", "t"]).run().exits(3);
    assert_eq!([ran.stdout, ran.stderr], ["/workspace/app\n", "why\n"]);
    let status = host.status("t");
    assert_eq!(status["verify"]["status"], 3);
    assert_eq!(status["stage"], "review");
}

#[test]
fn verify_needs_a_freeze_and_a_command() {
    let host = frozen("true", &[]);
    host.refused(&["verify", "t"], "bad_request");
    host.cli(&["verify", "t", "--", "no-such-program"]).run().exits(127);
    host.cli(&["back", "t"]).ok();
    host.refused(&["verify", "t", "--", "true"], "not_frozen");
}
