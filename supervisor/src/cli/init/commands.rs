//! The likely setup and verify commands, which must work with no network. No text of the
//! repository's goes into one.

use serde_json::Value;

use super::checkout::Checkout;

const DEPENDENCY_KEYS: [&str; 4] =
    ["dependencies", "devDependencies", "optionalDependencies", "workspaces"];
const NPM_LOCKS: [&str; 2] = ["npm-shrinkwrap.json", "package-lock.json"];

/// Each ecosystem's steps, to be joined by `&&`.
#[derive(Default)]
pub struct Commands {
    pub setup: Vec<String>,
    pub verify: Vec<String>,
    /// The folders that setup makes, and that do not ignore themselves.
    pub outputs: Vec<&'static str>,
    /// The programs that the steps start.
    pub programs: Vec<&'static str>,
}

impl Commands {
    /// For the projects at the top of `checkout`, of which `python` is one.
    pub fn detect(checkout: &Checkout<'_>, python: Self) -> Self {
        let mut all = python;
        if let Some(package) = checkout.read("package.json") {
            let lock = NPM_LOCKS.iter().find_map(|file| checkout.read(file));
            all.node(&package, lock.as_deref(), |file| checkout.has(file));
        }
        if checkout.has("Cargo.toml") {
            all.setup.push("cargo test --workspace --no-run".into());
            all.outputs.push("target");
            all.test("cargo", "test --workspace");
        }
        if checkout.has("go.mod") {
            all.test("go", "test ./...");
        }
        if checkout.has("pom.xml") {
            all.test("mvn", "--offline test");
        }
        // Beside another ecosystem, a Makefile mostly runs that one's tests again.
        let makefile =
            ["GNUmakefile", "makefile", "Makefile"].iter().find_map(|f| checkout.read(f));
        if let Some(target) = makefile.filter(|_| all.verify.is_empty()).and_then(|f| target(&f)) {
            all.test("make", target);
        }
        all
    }

    fn test(&mut self, program: &'static str, arguments: &str) {
        self.verify.push(format!("{program} {arguments}"));
        self.programs.push(program);
    }

    fn node(&mut self, package: &str, npm_lock: Option<&str>, has: impl Fn(&str) -> bool) {
        let package: Value = serde_json::from_str(package).unwrap_or_default();
        let (program, install) = if has("pnpm-lock.yaml") {
            ("pnpm", "install --offline --frozen-lockfile")
        } else if has("yarn.lock") && has(".yarnrc.yml") {
            ("yarn", "install --immutable")
        } else if has("yarn.lock") {
            ("yarn", "install --offline --frozen-lockfile")
        } else if NPM_LOCKS.into_iter().any(&has) {
            ("npm", "ci --offline --no-audit --no-fund")
        } else {
            ("npm", "install --offline --no-audit --no-fund --no-package-lock")
        };
        let lists = |key: &&str| match package.get(key) {
            Some(Value::Object(entries)) => !entries.is_empty(),
            Some(Value::Array(entries)) => !entries.is_empty(),
            _ => false,
        };
        if DEPENDENCY_KEYS.iter().any(lists) || has("pnpm-workspace.yaml") {
            let step = format!("{program} {install}");
            // With no addresses in the lock, `npm ci` looks in the cache for each package's short
            // metadata. `npm install` leaves the long form there, which `--before` asks for.
            let looks_up = program == "npm" && npm_lock.is_some_and(lacks_addresses);
            self.setup.push(if looks_up {
                format!("{{ {step} --silent || {step} --before 9999-01-01; }}")
            } else {
                step
            });
            self.programs.push(program);
            self.outputs.extend((!has(".yarnrc.yml")).then_some("node_modules"));
        }
        let script = package.pointer("/scripts/test").and_then(Value::as_str).unwrap_or_default();
        if !script.trim().is_empty() && !script.contains("no test specified") {
            // Installing runs these, and they may build what the tests load, from the base's sources.
            let builds = ["postinstall", "prepare"]
                .into_iter()
                .filter(|name| package.pointer(&format!("/scripts/{name}")).is_some());
            self.verify.extend(builds.map(|name| format!("{program} run {name}")));
            self.test(program, "test");
        }
    }
}

/// As npm writes it under `omit-lockfile-registry-resolved`.
fn lacks_addresses(lock: &str) -> bool {
    let lock: Value = serde_json::from_str(lock).unwrap_or_default();
    let mut packages = lock.get("packages").and_then(Value::as_object).into_iter().flatten();
    packages.any(|(_, entry)| entry.get("integrity").is_some() && entry.get("resolved").is_none())
}

/// The Makefile's target that runs its tests.
fn target(makefile: &str) -> Option<&'static str> {
    let rules = makefile.lines().filter(|line| !line.starts_with(['\t', '#']));
    let targets: Vec<_> = rules
        .filter_map(|line| line.split_once(':'))
        .filter(|(names, rest)| {
            !names.contains('=') && !rest.trim_start_matches(':').starts_with('=')
        })
        .flat_map(|(names, _)| names.split_whitespace())
        .collect();
    ["test", "check"].into_iter().find(|target| targets.contains(target))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(package: &str, files: &[&str]) -> (String, String) {
        let mut commands = Commands::default();
        commands.node(package, None, |file| files.contains(&file));
        (commands.setup.concat(), commands.verify.concat())
    }

    #[test]
    fn a_package_gets_only_the_commands_that_have_something_to_do() {
        let new =
            r#"{"dependencies": {}, "scripts": {"test": "echo \"Error: no test specified\""}}"#;
        for package in [new, "not json", "[]"] {
            assert_eq!(node(package, &["package-lock.json"]), Default::default());
        }
        let real = r#"{"devDependencies": {"a": "1"}, "scripts": {"test": "a"}}"#;
        for (lock, setup, verify) in [
            ("package-lock.json", "npm ci --offline", "npm test"),
            ("pnpm-lock.yaml", "pnpm install --offline", "pnpm test"),
            ("yarn.lock", "yarn install --offline", "yarn test"),
            ("none", "npm install --offline", "npm test"),
        ] {
            let found = node(real, &[lock]);
            assert!(found.0.starts_with(setup) && found.1 == verify, "{found:?}");
        }
    }

    #[test]
    fn a_lock_without_addresses_is_installed_from_either_form_of_metadata() {
        for (entry, tries) in
            [(r#""resolved": "r", "integrity": "i""#, 1), (r#""integrity": "i""#, 2)]
        {
            let (mut commands, lock) =
                (Commands::default(), format!(r#"{{"packages": {{"a": {{{entry}}}}}}}"#));
            commands.node(r#"{"dependencies": {"a": "1"}}"#, Some(&lock), |file| {
                file == "package-lock.json"
            });
            assert_eq!(commands.setup.concat().matches("npm ci").count(), tries);
        }
    }

    #[test]
    fn only_a_rule_is_a_make_target() {
        assert_eq!(target("all check: x\n\ttrue\ntest:\n"), Some("test"));
        assert_eq!(target("test := 1\nall check:: x"), Some("check"));
        assert_eq!(target(".PHONY: test\n# test: x\nall:\n\ttest : x\nX = test :"), None);
    }
}
