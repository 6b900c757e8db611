//! Who may do what, and when: plain data and pure functions.

pub mod callers;
pub mod commands;
pub mod gates;
pub mod stages;
