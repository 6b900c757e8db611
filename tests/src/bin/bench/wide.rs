//! A task's whole life on inputs that strain one thing each, against the same on a plain one.

use std::time::Duration;

use leasehold_tests::{Host, Repo, Run};

use crate::report::Line;
use crate::timing::{median, time};

/// Each `fill` prints the commands of git-fast-import(1) for one or more commits on `main`.
struct Input {
    name: &'static str,
    repositories: usize,
    fill: &'static str,
    /// Runs in the task before its edit.
    in_task: &'static str,
    /// Runs on the host before each command.
    on_host: &'static str,
}

const PLAIN: Input = Input {
    name: "1,000 files",
    repositories: 1,
    fill: "commit; files 1000 100",
    in_task: ":",
    on_host: "sync",
};

const INPUTS: [Input; 7] = [
    Input { name: "20 repositories", repositories: 20, ..PLAIN },
    Input { name: "800,000 files", fill: "commit; files 800000 100", ..PLAIN },
    Input {
        name: "a tree 500 deep",
        fill: "commit; p=d; for _ in $(seq 500); do p=$p/d; echo M 644 :1 $p/f; done",
        in_task: "find d -name f | tail -n 1 | xargs sed -i 1ideep",
        ..PLAIN
    },
    Input {
        name: "400 MB of binaries",
        fill: "commit; for n in 1 2 3 4; do
            echo M 644 inline $n.bin; echo data 100000000; head -c 100000000 /dev/urandom; done",
        ..PLAIN
    },
    Input {
        name: "100,000 commits and 5,000 tags",
        fill: r"for n in $(seq 100000); do commit; printf 'M 644 inline log\ndata <<E\n%s\nE\n' $n
            case $n in *[02468]0) printf 'reset refs/tags/v%s\nfrom refs/heads/main\n' $n; esac; done",
        ..PLAIN
    },
    Input {
        name: "200,000 ignored files",
        in_task: "mkdir ignored; seq 200000 | split -l 1 -a 4 - ignored/f",
        ..PLAIN
    },
    Input {
        name: "400 MB of dirty data",
        on_host: "rm -f dirty; head -c 400M /dev/zero >dirty",
        ..PLAIN
    },
];

const TOOLS: &str = r#"
    commit() { printf 'commit refs/heads/main\ncommitter T <t@example.com> 0 +0000\ndata 0\n'; }
    files() { seq "$1" | awk -v n="$2" '{ printf "M 644 :1 %d/%d/%d\n", $1 / n / n, $1 / n, $1 }'; }
    printf 'blob\nmark :1\ndata 2\nx\n'"#;
const LAST: &str = r"commit; printf 'M 644 inline .gitignore\ndata 8\nignored\nM 644 :1 ours\n'";

/// In the order of a task's life. `T` is the task, and `D` its checkpoint.
const COMMANDS: [&str; 14] = [
    "task new T",
    "run T -- true",
    "status T",
    "diff T",
    "freeze T",
    "diff T --binary",
    "review T -- true",
    "verify T -- true",
    "sync T",
    "approve T --checkpoint D",
    "commit T -m edit",
    "publish T --no-pr",
    "merge T",
    "log T",
];

/// Reports, for each input, the whole life and the command that it slows the most.
pub fn inputs(rounds: usize) -> Vec<Line> {
    let rounds = rounds.min(3);
    let plain = lives(&PLAIN, rounds);
    let mut lines = Vec::new();
    for input in &INPUTS {
        let times = lives(input, rounds);
        let [whole, usual] = [&times, &plain].map(|times| times.iter().sum());
        lines.push(Line::timed(
            format!("{}: all 14 commands", input.name),
            whole,
            (PLAIN.name, usual),
            None,
        ));
        let each = COMMANDS.iter().zip(times).zip(&plain);
        let worst = each.max_by_key(|((_, time), usual)| time.saturating_sub(**usual));
        lines.extend(worst.map(|((command, time), usual)| {
            let command = command.split(" T").next().unwrap_or_default();
            Line::timed(format!("{}: `{command}`", input.name), time, (PLAIN.name, *usual), None)
        }));
    }
    lines
}

/// The median time of each command.
fn lives(input: &Input, rounds: usize) -> [Duration; COMMANDS.len()] {
    let (host, mut samples) = (Host::default(), [const { Vec::new() }; COMMANDS.len()]);
    let source = |number| {
        let source = Repo { path: host.folder().join(format!("r{number}.git")) };
        host.program("git").args(["init", "-q", "--bare", "-b", "main", source.source()]).ok();
        let import = "git -c core.compression=1 fast-import --quiet";
        source.sh(&format!("({TOOLS}\n{}\n{LAST}) | {import}; git pack-refs", input.fill));
        source
    };
    let sources: Vec<_> = (0..input.repositories).map(source).collect();
    let mut add = host.cli(&["workspace", "add", "w"]);
    add.args(sources.iter().flat_map(|source| ["--repo", source.source()])).ok();
    host.cli(&["run", "first", "--", "true"]).ok();

    for round in 0..rounds {
        let task = format!("t{round}");
        for (number, command) in COMMANDS.iter().enumerate() {
            let checkpoint = command.ends_with(" D").then(|| host.freeze(&task));
            if *command == "status T" {
                let each = format!("{}; echo {task} >>ours", input.in_task);
                host.write(&task, &format!("for tree in /workspace/*; do cd $tree; {each}; done"));
            } else if *command == "sync T" {
                sources.iter().for_each(|source| move_on(source, &task));
            }
            host.program("/bin/sh").args(["-ec", input.on_host]).ok();
            let words = command.split(' ').map(|word| match word {
                "T" => &task,
                "D" => checkpoint.as_deref().unwrap_or_default(),
                word => word,
            });
            samples[number].push(time([host.cli(&words.collect::<Vec<_>>())]).0);
        }
        assert!(sources.iter().all(|source| source.git(&["show", "main:ours"]).ends_with(&task)));
    }
    let times = samples.map(median);
    eprintln!("{}: {:.1?}", input.name, COMMANDS.iter().zip(times).collect::<Vec<_>>());
    times
}

fn move_on(source: &Repo, name: &str) {
    let commit = format!("commit; echo from refs/heads/main^0; echo M 644 :1 upstream-{name}");
    source.sh(&format!("({TOOLS}\n{commit}) | git fast-import --quiet"));
}
