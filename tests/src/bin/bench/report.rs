//! Results, their targets, and the Markdown table.

use std::fmt;
use std::process::Command;
use std::time::Duration;

use leasehold_tests::Run;

use crate::launches::LAUNCHES_PER_ROUND;

#[derive(Clone, Copy)]
pub enum Figure {
    Time(Duration),
    Bytes(u64),
}

#[derive(Clone, Copy)]
pub enum Target {
    /// At least this many times as fast as the peer.
    Faster(f64),
    /// At most this many times the peer's time.
    Within(f64),
    /// Under this percentage of the peer's figure.
    UnderPercent(f64),
    UnderMegabytes(f64),
    /// Less than this much longer than the peer.
    AddsUnder(Duration),
}

pub struct Line {
    pub operation: String,
    pub ours: Figure,
    pub peer: Option<(&'static str, Figure)>,
    pub target: Option<Target>,
}

impl Line {
    pub fn timed(
        operation: impl Into<String>,
        ours: Duration,
        (peer, theirs): (&'static str, Duration),
        target: Option<Target>,
    ) -> Self {
        let peer = Some((peer, Figure::Time(theirs)));
        Self { operation: operation.into(), ours: Figure::Time(ours), peer, target }
    }

    /// `None` if it has no target.
    pub fn met(&self) -> Option<bool> {
        Some(match self.target? {
            Target::Faster(times) => self.share()? * times <= 1.0,
            Target::Within(times) => self.share()? <= times,
            Target::UnderPercent(percent) => self.share()? * 100.0 < percent,
            Target::UnderMegabytes(megabytes) => self.ours.value() < megabytes * 1e6,
            Target::AddsUnder(time) => {
                self.ours.value() - self.peer?.1.value() < time.as_secs_f64()
            }
        })
    }

    /// Our figure over the peer's.
    fn share(&self) -> Option<f64> {
        self.peer.map(|(_, theirs)| self.ours.value() / theirs.value())
    }

    fn ratio(&self) -> Option<String> {
        let share = self.share()?;
        Some(match (self.ours, self.target) {
            (Figure::Bytes(_), _) => format!("{:.2}%", share * 100.0),
            (_, Some(Target::Within(_))) => format!("{share:.3}x the time"),
            _ if share <= 1.0 => format!("{}x faster", three_digits(1.0 / share)),
            _ => format!("{}x slower", three_digits(share)),
        })
    }
}

impl Figure {
    fn value(self) -> f64 {
        match self {
            Self::Time(time) => time.as_secs_f64(),
            Self::Bytes(bytes) => bytes as f64,
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scale, unit) = match self {
            Self::Time(time) if time.as_secs() == 0 => (1e-3, "ms"),
            Self::Time(_) => (1.0, "s"),
            Self::Bytes(..1_000_000) => (1e3, "kB"),
            Self::Bytes(_) => (1e6, "MB"),
        };
        write!(f, "{} {unit}", three_digits(self.value() / scale))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Faster(1.0) => write!(f, "no slower"),
            Self::Faster(times) => write!(f, "{times}x faster"),
            Self::Within(times) => write!(f, "at most {times}x"),
            Self::UnderPercent(percent) => write!(f, "under {percent}%"),
            Self::UnderMegabytes(megabytes) => write!(f, "under {megabytes} MB"),
            Self::AddsUnder(time) => write!(f, "adds under {}", Figure::Time(*time)),
        }
    }
}

/// Each line comes with the name of its tree.
pub fn print(lines: &[(String, Line)], rounds: usize) {
    let ask = |script| Command::new("sh").args(["-ec", script]).ok();
    println!(
        "{}, {} cores ({}), {}; {}, {}. Medians of {rounds} rounds, or for a launch of {} times {LAUNCHES_PER_ROUND} in a row.\n",
        ask("uname -sr"),
        ask("nproc"),
        ask("(sed -n 's/^model name.*: //p' /proc/cpuinfo; uname -m) | head -n 1"),
        ask("df --output=fstype /var/tmp | tail -n 1"),
        ask("git --version"),
        ask("bwrap --version"),
        rounds * 3,
    );
    println!("| tree | operation | Leasehold | peer | peer's figure | ratio | target | result |");
    println!("| --- | --- | ---: | --- | ---: | --- | --- | --- |");
    for (tree, line) in lines {
        let cells = [
            line.peer.map(|(name, _)| name.to_owned()),
            line.peer.map(|(_, figure)| figure.to_string()),
            line.ratio(),
            line.target.map(|target| target.to_string()),
            line.met().map(|met| if met { "met" } else { "**missed**" }.to_owned()),
        ];
        let cells = cells.map(Option::unwrap_or_default).join(" | ");
        println!("| {tree} | {} | {} | {cells} |", line.operation, line.ours);
    }
}

fn three_digits(value: f64) -> String {
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$}")
}
