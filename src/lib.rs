//! A tamper-evident event log for AI agents, with replay, trust and fork.
//!
//! A [`Log`] is a store, and gives a [`Session`], to which you append an [`Event`] at a time. A
//! [`Verdict`] on a step changes the [`State`] of all that follows it, and a fork goes on from a
//! trusted step.
//!
//! ```
//! use agentlog::{Event, Log, State, Verdict};
//!
//! # let folder = tempfile::tempdir()?;
//! let session = Log::open(folder.path().join(".agentlog"))?.session("job")?;
//! let search = session.append(&Event::new("tool_called").data("tool_name", "search"))?;
//! session.append(&Event::new("decision_made").after([search]))?;
//! session.judge(search, Verdict::Failed)?;
//! assert_eq!(session.status()?.steps[1].state, State::Tainted);
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Call |
//! |---|---|
//! | record work | [`Session::append`], or [`Log::import`] for an agent's own transcript |
//! | read it back | [`Session::events`], [`Session::content`], [`Session::verify`] |
//! | judge a step | [`Session::judge`], or [`Session::judge_with`] to say who and why |
//! | learn what can be trusted | [`Session::status`], [`Session::why`], [`Session::verdicts`] |
//! | go on from a good step | [`Session::fork`], [`Session::fork_with`] |
//! | take it elsewhere | [`Session::archive`], [`Log::restore`], [`Session::export`] |
//!
//! These are the operations that the `agentlog` command runs, so they give the same answers. That
//! command, which is [`main`], does the rest. Every call blocks until its work is durable, and no call
//! but `main` prints. Diagnostics go through [`tracing`], under the target `agentlog`.

// Under `scripts/fuzz`, libFuzzer brings the `main` of the test binary.
#![cfg_attr(all(test, fuzzing), no_main)]

mod analysis;
mod checkout;
mod cli;
mod error;
mod event;
mod export;
mod fold;
mod governance;
mod import;
mod ops;
mod remote;
mod review;
mod run;
mod serve;
mod session;
mod shell;
mod store;
#[cfg(test)]
mod testing;
mod text;
mod unified_diff;
mod value;

pub use crate::ops::library::{
    ArchiveOptions, Archived, Content, DiscountReason, DiscountedVerdict, Event, EventData,
    Explanation, ExportFormat, ExportOptions, Exported, ForkOptions, Forked, Hash, ImportOptions,
    Imported, ImportedSession, Judged, Judgement, Log, RecordedVerdict, RestoreOptions, Restored,
    Session, Status, Step, StoredEvent, Tokens,
};
pub use cli::main;
pub use error::{Error, ErrorKind};
pub use event::Verdict;
pub use fold::State;
