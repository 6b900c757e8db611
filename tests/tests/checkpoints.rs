//! What a checkpoint takes from a tree, what it leaves out, and that it says so.

use std::fs::File;
use std::io::Read;

use leasehold_tests::{Host, Repo, Run, git};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use serde_json::Value;

const FILES: &[(&str, &str)] =
    &[(".gitignore", "target/\n"), ("f", "old\n"), ("dir/g", "g\n"), ("dir/sub/h", "h\n")];

/// Each notice, as `REASON PATH`.
fn notices(checkpoint: &Value) -> Vec<String> {
    let text = |notice: &Value, field: &str| notice[field].as_str().expect(field).to_owned();
    let notices = checkpoint["notices"].as_array().expect("a list").iter();
    notices.map(|notice| text(notice, "reason") + " " + &text(notice, "path")).collect()
}

/// The mode and path of each entry in the checkpoint of `t`.
fn entries(host: &Host) -> Vec<String> {
    let status = host.status("t");
    let git_dir = status["repositories"][0]["git_dir"].as_str().expect("a path");
    let tree = status["checkpoint"]["repositories"][0]["tree"].as_str().expect("a tree");
    let listed = git(git_dir, &["ls-tree", "-r", "--format=%(objectmode) %(path)", tree]).ok();
    listed.lines().map(str::to_owned).collect()
}

/// Runs `script` in `t` and in the source's checkout. The checkpoint must have the tree that git
/// gives there, and a reviewer the same files. Leaves the task writable.
#[track_caller]
fn assert_as_git(host: &Host, app: &Repo, script: &str) -> Value {
    host.sh(&["run", "t"], script).ok();
    app.sh(script);
    let tree = app.sh("rm .git/index; git read-tree HEAD; git add -A; git write-tree");
    let checkpoint = host.json(&["freeze", "t"]);
    assert_eq!(checkpoint["repositories"][0]["tree"], tree, "after {script}");
    assert_eq!(host.sh(&["verify", "t"], "git add -Af; git write-tree").ok(), tree);
    host.cli(&["back", "t"]).ok();
    checkpoint
}

#[test]
fn equal_content_gives_an_equal_digest_and_any_difference_another() {
    let (host, _app) = Host::with_app(FILES, &[]);
    let digest = |task: &str, script: &str| {
        host.sh(&["run", task], script).ok();
        host.freeze(task)
    };
    let plain = digest("plain", "echo new >f");
    let detour = "echo x >x; rm x f; mv dir away; mv away dir; echo new >f; touch -d 2001-01-01 f
                  mkdir target empty; touch target/out; git status";
    assert_eq!(digest("detour", detour), plain);

    let mut digests = vec![
        plain,
        digest("content", "echo New >f"),
        digest("mode", "echo new >f; chmod +x f"),
        digest("index", "echo new >f; git add f"),
        digest("head", "git commit -q --allow-empty -m x; echo new >f"),
    ];
    digests.sort();
    digests.dedup();
    assert_eq!(digests.len(), 5);
}

#[test]
fn the_digest_covers_the_base_and_the_membership() {
    let (host, app) = Host::with_app(FILES, &[]);
    let digest = |workspace: &str, repo: &str| {
        host.cli(&["workspace", "add", workspace, "--repo", repo]).ok();
        host.cli(&["-w", workspace, "task", "new", "t"]).ok();
        host.cli(&["-w", workspace, "freeze", "t"]).ok()
    };
    let first = digest("w", "app");
    assert_eq!(digest("same", "app"), first);
    assert_ne!(digest("renamed", "lib=app"), first);
    app.commit(&[]);
    assert_ne!(digest("moved", "app"), first);
}

#[test]
fn an_edit_is_captured_whatever_its_size_time_and_index_flags_say() {
    let (host, app) = Host::with_app(FILES, &[]);
    for script in [
        "t=$(stat -c %y f); echo new >f; touch -d \"$t\" f",
        "t=$(stat -c %y f); echo two >f; touch -d \"$t\" f",
        "git update-index --assume-unchanged dir/g; echo G >dir/g; git diff --quiet dir/g",
        "git update-index --skip-worktree dir/sub/h; rm dir/sub/h; git diff --quiet dir/sub",
    ] {
        assert_as_git(&host, &app, script);
    }
}

#[test]
fn changes_of_type_and_mode_are_recorded_as_git_records_them() {
    let (host, app) = Host::with_app(FILES, &[]);
    for script in [
        "rm f; mkdir f; echo inside >f/inside",
        "rm -r f; ln -s dir f",
        "rm f; echo old >f",
        "chmod +x f; chmod 654 dir/g",
        "rm -r dir; mkdir dir; echo g >dir/g",
        "rm -r dir; echo file >dir",
        "rm dir; ln -s nowhere dir",
        "rm dir; mkdir -p dir/sub; echo h >dir/sub/h",
        "rm -r dir f .gitignore",
    ] {
        assert_as_git(&host, &app, script);
    }
}

#[test]
fn files_and_folders_that_nobody_may_read_are_captured() {
    let (host, app) = Host::with_app(FILES, &[]);
    let script = "mkdir new; echo new | tee new/f dir/sub/h f; chmod 000 new/f new dir/sub dir f";
    assert_as_git(&host, &app, script);
}

#[test]
fn a_symlink_is_captured_as_a_link_and_never_followed() {
    let (host, app) = Host::with_app(FILES, &[]);
    let outside = host.file("outside", "*\n");
    let script = format!(
        "ln -s {outside} file; ln -s {} folder; ln -s loop loop
         echo '*' >rules; ln -s ../rules dir/.gitignore; touch dir/new",
        host.folder().display()
    );
    assert_as_git(&host, &app, &script);
}

#[test]
fn odd_names_are_captured_exactly() {
    let (host, app) = Host::with_app(FILES, &[]);
    let script = r#"
        for name in 'a b' ' ' 'new\nline' '\055rf' ':(x)' ':!f' '*' \
            '文件' 'not\377utf8' 'q"\\' 'x\033[2J'
        do
            name=$(printf "$name"); echo "$name" >"./$name"
            mkdir "./$name.d"; touch "./$name.d/$name"
        done"#;
    assert_as_git(&host, &app, script);

    // As part of a base, they are checked out, edited and removed as exactly.
    app.sh("git commit -qm odd");
    host.cli(&["workspace", "add", "odd", "--repo", "app"]).ok();
    let edit = r#"for file in ./*.d/*; do echo edit >>"$file"; done; rm ./new?line ./not*utf8"#;
    host.sh(&["-w", "odd", "run", "t"], edit).ok();
    let tree = app.sh(&format!("{edit}; git add -A; git write-tree"));
    assert_eq!(host.json(&["-w", "odd", "freeze", "t"])["repositories"][0]["tree"], tree);
}

#[test]
fn odd_names_are_escaped_when_shown() {
    let (host, _app) = Host::with_app(FILES, &[]);
    let script = r#"name=$(printf 'x\033[2J\nerror: \377'); echo x >"$name"; mkfifo "$name.fifo""#;
    host.sh(&["run", "t"], script).ok();
    let said = host.cli(&["freeze", "t"]).run().exits(0).stderr;
    assert!(said.contains(r"app/x\u{1b}[2J\nerror: \xff.fifo"), "{said}");
    let diff = host.cli(&["diff", "t"]).run().exits(0);
    assert!(diff.stdout.contains(r#""b/x\033[2J\nerror: \377""#), "{diff:?}");
    for text in [said, diff.stdout, diff.stderr] {
        assert!(!text.contains(['\x1b', '\u{fffd}']) && !text.contains("\nerror"), "{text}");
    }
}

#[test]
fn a_name_that_git_refuses_is_left_out_and_reported() {
    let (host, _app) = Host::with_app(&[], &[]);
    host.sh(&["run", "t"], "mkdir .GIT; touch .GIT/config kept; ln -s kept .gitmodules").ok();
    let left_out = notices(&host.json(&["freeze", "t"]));
    assert_eq!(left_out, ["refused_name .GIT/config", "refused_name .gitmodules"]);
    assert_eq!(entries(&host), ["100644 kept"]);
}

#[test]
fn a_nested_repository_is_captured_as_plain_files_with_a_notice() {
    let (host, _app) = Host::with_app(&[("tracked/x", "x\n")], &[]);
    let script = "for name in empty full tracked; do git init -q $name; echo new >$name/x; done
                  cd full; git add x; git -c user.name=a -c user.email=a@b commit -qm x
                  cd ..; git add full; mkdir linked; echo 'gitdir: ../full/.git' >linked/.git
                  touch linked/x";
    host.sh(&["run", "t"], script).ok();
    let (checkpoint, names) = (host.json(&["freeze", "t"]), ["empty", "full", "linked", "tracked"]);
    assert_eq!(entries(&host), names.map(|name| format!("100644 {name}/x")));
    assert_eq!(notices(&checkpoint), names.map(|name| format!("nested_repository {name}")));
    assert_eq!(host.sh(&["review", "t"], "cat full/x; ls -A full").ok(), "new\nx");
}

#[test]
fn a_fifo_or_socket_is_left_out_and_reported() {
    let (host, _app) = Host::with_app(&[("f", "old\n")], &[]);
    let script = r#"rm f; mkdir dir; mkfifo f .gitignore dir/fifo; touch kept
                    perl -MSocket -e 'socket S, AF_UNIX, SOCK_STREAM, 0;
                                      bind S, pack_sockaddr_un "socket" or die'"#;
    host.sh(&["run", "t"], script).ok();
    let expected = [".gitignore", "dir/fifo", "f", "socket"].map(|path| format!("special {path}"));
    assert_eq!(notices(&host.json(&["diff", "t"])), expected);
    assert_eq!(notices(&host.json(&["freeze", "t"])), expected);
    assert_eq!(entries(&host), ["100644 kept"]);
}

#[test]
fn a_fifo_that_git_would_wait_on_is_refused_by_name() {
    let (host, _app) = Host::with_app(&[], &[]);
    host.sh(&["run", "t"], "mkfifo .gitattributes; echo kept >kept").ok();
    let error = host.refused(&["freeze", "t"], "bad_request");
    assert_eq!(error["message"], "app: \".gitattributes\" is a FIFO");
    host.sh(&["run", "t"], "rm .gitattributes").ok();
    host.freeze("t");
    assert_eq!(entries(&host), ["100644 kept"]);
}

#[test]
fn a_huge_untracked_file_is_refused_by_name_and_nothing_is_deleted() {
    let (host, _app) = Host::with_app(FILES, &[]);
    host.sh(&["run", "t"], "truncate -s 5G dir/huge; echo work >f").ok();
    for command in ["freeze", "diff"] {
        let error = host.refused(&[command, "t"], "limit");
        let message = error["message"].as_str().unwrap();
        assert!(["dir/huge", "5.0 GiB", "limit of"].iter().all(|x| message.contains(x)), "{error}");
    }
    assert_eq!(host.status("t")["stage"], "implementing");
    let script = "stat -c %s dir/huge; cat f; echo huge >>.gitignore";
    assert_eq!(host.sh(&["run", "t"], script).ok(), "5368709120\nwork");
    assert_eq!(notices(&host.json(&["freeze", "t"])), ["ignored dir/huge"]);
}

#[test]
fn an_ignored_folder_is_never_listed_even_if_it_holds_a_tracked_file() {
    let (host, app) = Host::with_app(&[("vendor/tracked", "old\n"), ("src/f", "f\n")], &[]);
    app.commit(&[(".gitignore", "target/\nvendor/\n")]);
    let script = "mkdir target src/empty; echo new >vendor/tracked; mkdir vendor/deep
                  for to in target vendor vendor/deep; do (cd $to; seq 500 | xargs touch); done";
    host.sh(&["run", "t"], script).ok();

    // Listing a folder is an access to it, and reading a file in it is one that has a name.
    let upper = host.root().join("state/tasks/w/t/app/upper/tree");
    let watches = ["src", "target", "vendor", "vendor/deep"].map(|folder| {
        let watch = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
        inotify::add_watch(&watch, upper.join(folder), WatchFlags::ACCESS).unwrap();
        File::from(watch)
    });
    let checkpoint = host.json(&["freeze", "t"]);
    let listed = watches.map(|mut watch| {
        let mut events = Vec::new();
        let _would_block = watch.read_to_end(&mut events);
        // Events and their names come in units of 16 bytes. The last field is the name's length.
        events.chunks(16).any(|event| event[..4] == 1i32.to_ne_bytes() && event[12..] == [0; 4])
    });
    assert_eq!(listed, [true, false, false, false]);
    assert_eq!(notices(&checkpoint), ["ignored target", "ignored vendor"]);
    assert_eq!(host.sh(&["review", "t"], "ls vendor; cat vendor/tracked").ok(), "tracked\nnew");
}

#[test]
fn a_file_from_an_earlier_round_is_captured_once_it_is_no_longer_ignored() {
    let (host, app) = Host::with_app(FILES, &[]);
    let ignored = assert_as_git(&host, &app, "mkdir dir/sub/target; echo x >dir/sub/target/x");
    assert_eq!(notices(&ignored), ["ignored dir/sub/target"]);
    let taken = assert_as_git(&host, &app, "echo '!target/' >dir/.gitignore");
    assert_eq!(notices(&taken), [""; 0]);
}

#[test]
fn a_flood_of_notices_is_cut_short_and_hides_no_other_kind() {
    let (host, _app) = Host::with_app(&[(".gitignore", "[0-9]*\n")], &[]);
    host.sh(&["run", "t"], "seq 500 | xargs touch; mkfifo z").ok();
    let said = host.cli(&["freeze", "t"]).run().exits(0).stderr;
    assert!(said.lines().count() < 30 && said.contains("more") && said.contains("app/z"), "{said}");
}

#[test]
fn many_files_and_large_ones_are_stored_as_a_few_small_ones_are() {
    let (host, app) = Host::with_app(&[(".gitattributes", "*.txt text\n")], &[]);
    assert_as_git(&host, &app, r"seq 400000 >large; sed 's/$/\r/' large >large.txt");
    assert_as_git(
        &host,
        &app,
        r"for n in $(seq 150); do printf '%s\r\n' $n | tee $n >$n.txt; done",
    );
}

#[test]
fn tasks_with_equal_content_can_be_frozen_at_once() {
    let (host, _app) = Host::with_app(FILES, &[]);
    let tasks: Vec<_> = (0..12).map(|number| format!("t{number}")).collect();
    tasks.iter().for_each(|task| drop(host.cli(&["task", "new", task]).ok()));
    let freezing: Vec<_> = tasks.iter().map(|task| host.cli(&["freeze", task]).start()).collect();
    let mut digests: Vec<_> =
        freezing.into_iter().map(|mut it| it.finish().exits(0).stdout).collect();
    digests.dedup();
    assert_eq!(digests.len(), 1);
}

#[test]
fn many_sparse_files_are_refused_before_they_fill_the_store() {
    let (host, _app) = Host::with_app(FILES, &[]);
    host.sh(&["run", "t"], "truncate -s 500M $(seq 150)").ok();
    let error = host.refused(&["freeze", "t"], "limit");
    assert!(error["message"].as_str().unwrap().contains("4.0 GiB of new content"), "{error}");
}

#[test]
fn files_that_are_hashed_in_several_batches_each_get_their_own_blob() {
    let (host, app) = Host::with_app(&[(".gitattributes", "*.txt text\n"), ("z", "old\n")], &[]);
    let script = r"mkdir many; seq 5100 | sed 's/$/\r/' | split -l 1 -a 4 - many/
                   printf 'last\r\n' | tee -a z >z.txt";
    assert_as_git(&host, &app, script);
}

#[test]
fn a_staged_file_whose_object_is_lost_costs_no_history_while_the_file_is_there() {
    let (host, _app) = Host::with_app(FILES, &[]);
    let script = r#"git commit -q --allow-empty -m own; echo hi >n; git add n; head -c 9M /dev/urandom >big
        rm -f "$(git rev-parse --git-dir)/objects/$(git hash-object n | sed 's,..,&/,')"; git rev-parse HEAD"#;
    let head = host.write("t", script);
    assert_eq!(host.json(&["freeze", "t"])["repositories"][0]["head"], head);
}
