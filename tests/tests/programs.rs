//! Ordinary programs work under the default policy, in `run` and in `verify`.

use leasehold_tests::{Host, Run};

fn works_in_run_and_verify(host: &Host, script: &str) {
    host.sh(&["run", "written"], script).ok();
    host.cli(&["task", "new", "frozen"]).ok();
    host.freeze("frozen");
    host.sh(&["verify", "frozen"], script).ok();
}

macro_rules! cases {
    ($($name:ident: $script:expr,)*) => {$(
        #[test]
        fn $name() {
            let (host, _app) = Host::with_app(&[("src/lib.txt", "tracked\n")], &[]);
            works_in_run_and_verify(&host, $script);
        }
    )*};
}

cases! {
    git_can_commit_and_stash:
        "git commit --allow-empty -qm x && echo y >y && git stash -u && git stash pop",
    the_tree_has_no_masks_or_stubs:
        r#"changes=$(git status --porcelain) && test -z "$changes""#,
    devices_work:
        "head -c1 /dev/urandom >/dev/null && echo hi >/dev/stderr",
    a_terminal_can_be_opened:
        "python3 -c 'import os; os.openpty()'",
    shared_memory_works:
        "python3 -c 'import multiprocessing as m; m.Lock()'",
    temporary_files_can_be_made:
        "mktemp && mktemp -p /tmp",
    a_file_can_be_linked_across_folders:
        "mkdir p q && touch p/f && ln p/f q/f",
    a_tracked_folder_can_be_moved:
        "mkdir p && git mv src p/src && test -f p/src/lib.txt && test ! -e src",
    a_unix_socket_can_be_bound:
        r#"python3 -c 'import socket as s; s.socket(s.AF_UNIX).bind("s")'"#,
    a_server_on_localhost_can_be_reached:
        r#"python3 -c 'import socket as s
l = s.create_server(("127.0.0.1", 0)); s.create_connection(l.getsockname())'"#,
    there_is_a_writable_home_and_a_user_name:
        "touch ~/.x && mv ~/.x ~/.y && id -un",
    localhost_can_be_looked_up:
        "getent hosts localhost",
    a_new_script_can_be_run_wherever_it_is_written:
        "for f in ./x /tmp/x ~/x; do echo '#!/bin/sh' >$f; chmod +x $f; $f; done",
    leasehold_is_on_the_path:
        "leasehold --version",
    headless_chromium_renders_a_page:
        r#"echo '<script>document.write(6 * 7)</script>' >page.html
        chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run \
            --disable-background-networking --disable-component-update --disable-sync \
            --user-data-dir="$(mktemp -d)" --dump-dom "file://$PWD/page.html" | grep 42"#,
}

#[test]
fn cargo_builds_with_a_toolchain_that_the_policy_grants() {
    // Cargo's own path, in `bin` of the toolchain that built this test.
    let cargo = std::fs::canonicalize(env!("CARGO")).unwrap();
    let toolchain = cargo.ancestors().nth(2).unwrap().display();
    let host = Host::default();
    let policy =
        host.file("policy.toml", &format!("version = 1\nfilesystem.read = ['{toolchain}']"));
    let manifest = "[package]\nname = 'app'\nedition = '2021'";
    let app = host.repo("app", &[("Cargo.toml", manifest), ("src/main.rs", "fn main() {}")]);
    host.cli(&["workspace", "add", "w", "--repo", app.source(), "--policy", &policy]).ok();
    works_in_run_and_verify(&host, &format!("PATH={toolchain}/bin:$PATH cargo run --offline"));
}
