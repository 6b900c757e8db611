//! All that `init` has found, put together.

use std::collections::BTreeSet;

use super::InitArgs;
use super::checkout::Checkout;
use super::commands::Commands;
use super::exposure::Exposure;
use super::owner::Owner;
use super::python;
use super::toolchains::{self, Table};
use crate::error::Result;
use crate::names::Name;

const REPOSITORY_FILE: &str = ".leasehold.toml";

pub struct Proposal<'a> {
    pub name: Name,
    pub repo: Name,
    pub checkout: Checkout<'a>,
    pub setup: Option<String>,
    pub verify: Option<String>,
    pub exposure: Exposure<'a>,
}

impl<'a> Proposal<'a> {
    pub fn new(
        (name, repo): (Name, Name),
        owner: &'a Owner,
        checkout: Checkout<'a>,
        args: &InitArgs,
    ) -> Result<Self> {
        let (table, mut exposure) = (Table::load()?, Exposure::new(owner));
        let needs = table.needs(&checkout);
        table.expose(&needs, &checkout, &mut exposure);
        toolchains::cargo_git_dependencies(&checkout, &mut exposure);

        let supplied = supplied(&checkout);
        let detect_setup = args.setup.is_none() && !args.no_setup && !supplied.contains("setup");
        let python = needs.contains("python").then(|| {
            python::plan(&checkout, &format!("/workspace/{repo}"), !args.no_setup, &mut exposure)
        });
        let found = Commands::detect(&checkout, python.unwrap_or_default());
        let joined = |steps: &[String]| Some(steps.join(" && ")).filter(|all| !all.is_empty());
        let setup = args.setup.clone().or(joined(&found.setup).filter(|_| detect_setup));
        let verify =
            args.verify.clone().or(joined(&found.verify).filter(|_| !supplied.contains("verify")));

        for program in found.programs.into_iter().collect::<BTreeSet<_>>() {
            if exposure.which(program).is_none() {
                exposure.note(format_args!(
                    "no {program} was found: add its folder to `read` and to PATH in the policy"
                ));
            }
        }
        for folder in found.outputs.iter().filter(|it| detect_setup && !checkout.ignores(it)) {
            exposure.note(format_args!(
                "only ignored files are kept from setup: add {folder} to .gitignore, and commit that"
            ));
        }
        for (key, command) in [("setup", &setup), ("verify", &verify)] {
            if command.is_none() && supplied.contains(key) {
                exposure.note(format_args!(
                    "{REPOSITORY_FILE} has a {key} command: `leasehold trust` shows and approves it"
                ));
            } else if command.is_none() && key == "verify" {
                exposure.note("no tests that can run were found, so a commit needs only approval");
            }
        }
        Ok(Self { name, repo, checkout, setup, verify, exposure })
    }
}

/// The keys of the repository's own settings.
fn supplied(checkout: &Checkout<'_>) -> BTreeSet<String> {
    let table = checkout.read(REPOSITORY_FILE).and_then(|text| text.parse::<toml::Table>().ok());
    table.unwrap_or_default().into_iter().map(|(key, _)| key).collect()
}
