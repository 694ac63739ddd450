//! A tamper-evident event log for AI agents, with replay, trust and fork.
//!
//! A [`Log`] is a store, and gives a [`Session`], to which you append an [`Event`] at a time. A
//! [`Verdict`] on a step changes the [`State`] of all that follows it, and a fork goes on from a
//! trusted step. The `agentlog` command, which is [`main`], does the rest.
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
mod store;
#[cfg(test)]
mod testing;
mod text;
mod value;

pub use crate::ops::library::{Event, Hash, Log, Session, Status, Step};
pub use cli::main;
pub use error::{Error, ErrorKind};
pub use event::Verdict;
pub use fold::State;
