//! The built binary, driven as a user would. The library's own tests cover the edge cases.

#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod agreement;
mod append;
mod audit;
mod auditor;
mod blame;
mod changes;
mod compatibility;
mod continued;
mod conventions;
mod cost;
mod diagnostics;
mod discover;
mod erase_matching;
mod governance;
mod graph;
mod library;
mod output;
mod reports;
mod sandbox;
mod search;
mod servers;
mod signals;
mod stages;
mod transcript;
mod trust_run;
