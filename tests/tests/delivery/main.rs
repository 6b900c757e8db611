//! Pull requests and releases, against a real Gitea and a mock of GitHub.

/// Makes a test of each function for each forge that is listed before it.
macro_rules! on {
    ($($($forge:ident)+: $test:ident,)+) => {$(
        mod $test {$(
            #[test]
            #[cfg_attr(not(feature = "forges"), ignore = "needs `tests/run --forges`")]
            fn $forge() {
                super::$test(&leasehold_tests::Host::default(), on!($forge));
            }
        )+}
    )+};
    (gitea) => { crate::world::Kind::Gitea };
    (github) => { crate::world::Kind::GitHub };
}

mod faults;
mod front;
mod gitea;
mod github;
mod merges;
mod pulls;
mod releases;
mod rounds;
mod tokens;
mod world;

#[track_caller]
fn has(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in: {text}"));
}
