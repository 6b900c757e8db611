//! Who may do what, and when: plain data and pure functions.

pub mod agents;
pub mod brief;
pub mod callers;
pub mod commands;
#[cfg(test)]
mod docs;
pub mod errands;
pub mod gates;
pub mod jobs;
pub mod postings;
pub mod refusals;
pub mod retention;
pub mod stages;
pub mod steps;
#[cfg(test)]
mod tests;
pub mod texts;
