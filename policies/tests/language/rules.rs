//! What valid policies mean.

use std::path::Path;
use std::time::Duration;

use leasehold_policies::{GrantKind, Limits, Mode, Sources};

use crate::{gather, policy};

fn variables(body: &str, mode: Mode, caller: &[(&str, &str)]) -> String {
    let policy = policy(body).unwrap();
    let variables = policy.rules(mode).environment.apply(caller.iter().copied());
    let pairs: Vec<_> = variables.iter().map(|(k, v)| format!("{k}={v}")).collect();
    pairs.join(" ")
}

#[test]
fn the_default_is_read_only_and_shows_no_credentials() {
    let policy = Sources::default().resolve().unwrap();
    for mode in Mode::ALL {
        let rules = policy.rules(mode);
        let grants = &rules.filesystem.grants;
        assert!(grants.iter().all(|grant| grant.optional && grant.kind <= GrantKind::Read));
        let sees = |path: &str| {
            let path = Path::new(path);
            grants.iter().any(|grant| path.starts_with(&grant.path))
                && !rules.filesystem.deny.iter().any(|deny| path.starts_with(deny))
        };
        assert!(sees("/usr/bin/env") && sees("/etc/ssl/certs"));
        for secret in [
            "/etc/shadow",
            "/etc/ssh",
            "/etc/ssl/private",
            "/etc/pki/tls/private",
            "/etc/maven/settings.xml",
            "/usr/local/etc/npmrc",
            "/root",
            "/home/me",
            "/var/lib",
        ] {
            assert!(!sees(secret), "{secret}");
        }
        let caller = [("TERM", "xterm"), ("GITHUB_TOKEN", "x")];
        let names: Vec<_> = rules.environment.apply(caller).into_keys().collect();
        assert_eq!(names, ["LANG", "PATH", "TERM"]);
        let time = matches!(mode, Mode::Setup | Mode::Verify).then_some(Duration::from_hours(1));
        assert_eq!(rules.limits.time, time);
    }
}

#[test]
fn a_mode_section_refines_its_own_mode_alone() {
    for mode in Mode::ALL {
        let policy = policy(&format!("mode.{mode}.limits.pids = 7\nlimits.pids = 9")).unwrap();
        for other in Mode::ALL {
            let pids = if other == mode { 7 } else { 9 };
            assert_eq!(policy.rules(other).limits.pids, Some(pids));
        }
    }
}

#[test]
fn a_later_top_level_limit_beats_an_earlier_mode_limit() {
    let policy = policy("limits.time = '5h'").unwrap();
    assert_eq!(policy.rules(Mode::Verify).limits.time, Some(Duration::from_hours(5)));
}

#[test]
fn limits_are_read_in_their_usual_spellings() {
    let limits = |line: &str| -> Limits {
        policy(&format!("[limits]\n{line}")).unwrap().rules(Mode::Exec).limits
    };
    assert_eq!(limits("memory = '4GiB'").memory, Some(4 << 30));
    assert_eq!(limits("memory = '512 MiB'").memory, Some(512 << 20));
    assert_eq!(limits("memory = '512M'").memory, Some(512_000_000));
    assert_eq!(limits("memory = 4_194_304").memory, Some(4 << 20));
    assert_eq!(limits("file_size = '1.5kib'").file_size, Some(1536));
    assert_eq!(limits("cpus = 2").cpus, Some(2.0));
    assert_eq!(limits("cpus = 0.01").cpus, Some(0.01));
    assert_eq!(limits("time = '1h 30m'").time, Some(Duration::from_mins(90)));
    assert!(limits("time = '1y'").time.is_some());
}

#[test]
fn grants_are_normalised_and_sorted_and_write_beats_read_and_deny_beats_both() {
    let policy = policy(
        "extends = []
         filesystem.write = ['/b/', '/secret/key']
         filesystem.deny = ['/secret/']
         mode.exec.filesystem.read = ['//b', '/secrets', '/secret', '/a-b', '/a/./c//']",
    )
    .unwrap();
    let filesystem = &policy.rules(Mode::Exec).filesystem;
    let grants: Vec<_> = filesystem
        .grants
        .iter()
        .map(|grant| format!("{} {:?} {}", grant.path.display(), grant.kind, grant.origin))
        .collect();
    let expected =
        ["/a/c Read p.toml:5", "/a-b Read p.toml:5", "/b Write p.toml:3", "/secrets Read p.toml:5"];
    assert_eq!(grants, expected);
    assert_eq!(filesystem.deny, [Path::new("/secret")]);
}

#[test]
fn at_one_path_the_list_that_gives_more_of_the_host_wins() {
    let policy = policy(
        "extends = []
         filesystem = { write = ['/a'], copy = ['/a', '/b'], read = ['/b', '/c'], deny = ['/e'] }
         mode.exec.filesystem.scratch = ['/a', '/b', '/c', '/d', '/e']",
    )
    .unwrap();
    let grants = &policy.rules(Mode::Exec).filesystem.grants;
    let kinds: Vec<_> = grants.iter().map(|grant| grant.kind).collect();
    assert_eq!(kinds, [GrantKind::Write, GrantKind::Copy, GrantKind::Read, GrantKind::Scratch]);
}

#[test]
fn a_path_that_a_user_lists_is_not_optional() {
    let policy = policy("filesystem.read = ['/lib32']").unwrap();
    let grants = &policy.rules(Mode::Exec).filesystem.grants;
    let required: Vec<_> = grants.iter().filter(|grant| !grant.optional).collect();
    assert_eq!(required.len(), 1);
    assert_eq!(required[0].origin.to_string(), "p.toml:2");
}

#[test]
fn paths_beside_the_sandboxes_own_may_be_granted() {
    let read = "['/tmp/x', '/run/x', '/home/agent2', '/devices', '/sys/devices']";
    let policy = policy(&format!("extends = []\nfilesystem.read = {read}")).unwrap();
    assert_eq!(policy.rules(Mode::Exec).filesystem.grants.len(), 5);
}

#[test]
fn pass_beats_set_and_deny_beats_both() {
    let body = "extends = []
        [environment]
        set = { A = 'set', B = 'set', X_KEY = 'set' }
        pass = ['A', 'B', 'X_*']
        deny = ['X_K*']";
    let caller = [("A", "1"), ("AB", "2"), ("X_Y", "3"), ("X_KEYS", "4")];
    assert_eq!(variables(body, Mode::Exec, &caller), "A=1 B=set X_Y=3");
}

#[test]
fn a_later_set_beats_an_earlier_pass() {
    let body = "environment = { set.TERM = 'dumb', deny = ['PATH'], pass = ['LANG'] }
        mode.verify.environment.set.LANG = 'C'";
    let caller = [("TERM", "xterm"), ("LANG", "de")];
    assert_eq!(variables(body, Mode::Exec, &caller), "LANG=de TERM=dumb");
    assert_eq!(variables(body, Mode::Verify, &caller), "LANG=C TERM=dumb");
}

#[test]
fn a_malformed_variable_of_the_caller_is_never_passed() {
    let caller = [("A=B", "1"), ("", "2"), ("C", "\0"), ("D", "4")];
    let body = "extends = []\nenvironment.pass = ['*']";
    assert_eq!(variables(body, Mode::Exec, &caller), "D=4");
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let resolve = |text: &str| gather(&[("p.toml", text)]).and_then(|s| s.resolve());
    for (text, valid) in [
        ("version = 1\nenvironment.set.A = '''a\nb'''\nfilesystem.read = ['/a']\n", true),
        ("version = 1\n\n[limits]\npids = 0\n", false),
    ] {
        assert_eq!(resolve(text).is_ok(), valid);
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(resolve(&windows), resolve(text));
    }
}

#[test]
fn a_network_section_that_allows_nothing_is_accepted() {
    assert_eq!(policy("[network]"), Sources::default().resolve());
    assert_eq!(policy("network.allow = []"), Sources::default().resolve());
}
