//! A tamper-evident event log for AI agents, with replay, trust and fork.
//!
//! The interface is the `agentlog` command, its JSON output and the stored format. This library is
//! that command; [`main`] is all of it that is public.
//!
//! Each layer imports only from those below it:
//!
//! | Layer | Job |
//! |---|---|
//! | `cli` | parse, call, print; one file a command |
//! | `review` | units, packages, reviewers, the repair loop, jobs |
//! | `capture`, `resume`, `audit` | append and import; judge and fork; verify and retain |
//! | `fold`, `store` | graph, trust and metrics, all pure; the only code that touches the store |
//! | `event` | envelope, kinds, canonical JSON, hashes and masking, all pure |

mod audit;
mod capture;
mod cli;
mod error;
mod event;
mod figures;
mod fold;
mod resume;
mod review;
mod store;
#[cfg(test)]
mod testing;

pub use cli::main;
