//! The command line.

use crate::sources::{CACHE, Size};
use crate::{ROWS, Row};

const DEFAULT_ROUNDS: usize = 7;

#[derive(Default)]
pub struct Options {
    pub sizes: Vec<Size>,
    /// Empty for all.
    rows: Vec<String>,
    pub rounds: usize,
    pub strict: bool,
    pub help: bool,
}

impl Options {
    pub fn parse(mut args: impl Iterator<Item = String>) -> Result<Self, String> {
        let mut options = Self { rounds: DEFAULT_ROUNDS, ..Self::default() };
        while let Some(arg) = args.next() {
            match arg.as_str() {
                "small" => options.sizes.push(Size::Small),
                "large" => options.sizes.push(Size::Large),
                "--rounds" => {
                    let rounds = args.next().and_then(|text| text.parse().ok());
                    options.rounds =
                        rounds.filter(|&n| n > 0).ok_or("--rounds takes a number from 1 up")?;
                }
                "--strict" => options.strict = true,
                "--help" => options.help = true,
                name if ROWS.iter().any(|row| row.name == name) => options.rows.push(arg),
                _ => return Err(format!("`{arg}` is not a size, a row or an option")),
            }
        }
        if options.sizes.is_empty() {
            options.sizes = vec![Size::Small, Size::Large];
        }
        Ok(options)
    }

    pub fn rows(&self) -> impl Iterator<Item = &'static Row> {
        ROWS.iter().filter(|row| self.rows.is_empty() || self.rows.iter().any(|n| n == row.name))
    }
}

pub fn usage() -> String {
    let rows: String = ROWS.iter().map(|row| format!("  {:12}{}\n", row.name, row.about)).collect();
    format!(
        "\
usage: tests/bench [SIZE]... [ROW]... [--rounds N] [--strict]

Sizes (default: both), which are kept in {CACHE}:
  small       5,000 generated C files
  large       the Linux source, from /usr/src

Rows (default: all):
{rows}
Options:
  --rounds N  take each median over N rounds (default: {DEFAULT_ROUNDS})
  --strict    exit with 1 if a target is missed
"
    )
}
