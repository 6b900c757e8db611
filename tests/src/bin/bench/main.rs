//! Times the command line, as a whole process, beside its peers. Run it with `tests/bench`.

mod audit;
mod bubblewrap;
mod checkpoints;
mod compile;
mod fixture;
mod generate;
mod inside;
mod launches;
mod lifecycle;
mod mcp;
mod memory;
mod network;
mod options;
mod publish;
mod report;
mod scale;
mod sources;
mod takeover;
mod tasks;
mod timing;
mod wide;

use std::process::ExitCode;

use fixture::Fixture;
use options::Options;
use report::Line;

/// What one name on the command line selects.
pub struct Row {
    name: &'static str,
    about: &'static str,
    measure: Measure,
}

enum Measure {
    OnEachTree(fn(&Fixture) -> Vec<Line>),
    /// Takes the number of rounds, and makes its own repository.
    Once(fn(usize) -> Vec<Line>),
}

/// In the order in which they run. The disk is measured before other rows leave things to reclaim,
/// and the idle supervisor after it has done all their work.
const ROWS: &[Row] = {
    use Measure::{OnEachTree, Once};
    const fn row(name: &'static str, about: &'static str, measure: Measure) -> Row {
        Row { name, about, measure }
    }
    &const {
        [
            row("disk", "the disk that an idle task takes", OnEachTree(tasks::disk)),
            row("run", "`run -- true`, against bubblewrap", OnEachTree(launches::run)),
            row("exec", "`exec -- true`, against bubblewrap", OnEachTree(launches::exec)),
            row("new", "a new task, against a new worktree", OnEachTree(tasks::new)),
            row("cold", "a workspace's first task, against a clone", OnEachTree(tasks::cold)),
            row(
                "freeze",
                "a checkpoint, against `git write-tree`",
                OnEachTree(checkpoints::freeze),
            ),
            row("diff", "`diff`, against `git diff`", OnEachTree(checkpoints::diff)),
            row(
                "verify",
                "`verify` and `review`, against a worktree",
                OnEachTree(checkpoints::examine),
            ),
            row("inside", "`git status` in a sandbox and outside", OnEachTree(inside::git_status)),
            row("writes", "writing files in a sandbox and outside", OnEachTree(inside::writes)),
            row("moved", "a new task on a base that has just moved", OnEachTree(tasks::moved)),
            row("sync", "`sync`, against `git merge`", OnEachTree(lifecycle::sync)),
            row("merge", "`merge`, against `git merge`", OnEachTree(lifecycle::merge)),
            row("idle", "the idle supervisor's memory", OnEachTree(memory::idle)),
            row("status", "`status` with 1,000 tasks, against `true`", Once(lifecycle::status)),
            row("publish", "pushing to 10 repositories, against `git push`", Once(publish::push)),
            row("build", "a C build, inside a sandbox and outside", Once(compile::build)),
            row("takeover", "a takeover, against `cgroup.kill`", Once(takeover::takeover)),
            row("capture", "the memory to capture a 1 GiB file", Once(memory::capture)),
            row("proxy", "the proxy, against direct loopback", Once(network::proxy)),
            row("mcp", "an MCP call, against the command line", Once(mcp::calls)),
            row("audit", "`audit verify`, at a million entries", Once(audit::verify)),
            row("scale", "a crowded host, against an empty one", Once(scale::crowded)),
            row("wide", "a task's life on unusual inputs", Once(wide::inputs)),
        ]
    }
};

fn main() -> ExitCode {
    let options = match Options::parse(std::env::args().skip(1)) {
        Ok(options) if options.help => {
            print!("{}", options::usage());
            return ExitCode::SUCCESS;
        }
        Ok(options) => options,
        Err(problem) => {
            eprint!("error: {problem}\n\n{}", options::usage());
            return ExitCode::from(2);
        }
    };
    timing::unwind_on_interrupt();

    let mut lines = Vec::new();
    for &size in &options.sizes {
        let mut fixture = None;
        for row in options.rows() {
            let Measure::OnEachTree(measure) = row.measure else { continue };
            let fixture = fixture.get_or_insert_with(|| Fixture::new(size, options.rounds));
            eprintln!("{size}: {}", row.about);
            let tree = format!("{size}, {} files", fixture.files);
            lines.extend(measure(fixture).into_iter().map(|line| (tree.clone(), line)));
        }
    }
    for row in options.rows() {
        let Measure::Once(measure) = row.measure else { continue };
        eprintln!("{}", row.about);
        lines.extend(measure(options.rounds).into_iter().map(|line| ("its own".to_owned(), line)));
    }

    report::print(&lines, options.rounds);
    let missed = lines.iter().any(|(_, line)| line.met() == Some(false));
    ExitCode::from(u8::from(missed && options.strict))
}
