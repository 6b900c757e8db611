//! Leasehold's supervisor and its front ends. Imports point one way:
//!
//! ```text
//! cli -> protocol <- daemon -> actions -> rules
//!                                 |
//!                  store, trees -> executions, git, forge, helper::job
//!                                      |
//!                                    egress
//! ```
//!
//! `helper` is the other side of a sandbox wall: the code that reads what agents wrote.
//! `egress::proxy` is likewise the code that reads what they send, and `forge::client` what forges do.
//! `audit`, `error`, `names`, `records` and `state_root` are the vocabulary that all of these share,
//! and `cancel`, `files`, `parallel`, `patterns` and `tail` their tools.

#![forbid(unsafe_code)]

mod actions;
mod audit;
mod bell;
mod cancel;
pub mod cli;
mod daemon;
mod egress;
mod error;
mod executions;
mod files;
mod forge;
mod git;
mod helper;
mod names;
mod parallel;
mod patterns;
mod protocol;
mod records;
mod rules;
mod state_root;
mod store;
mod tail;
mod trees;
