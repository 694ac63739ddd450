//! The host of the Python scanner: it starts the interpreter, answers its questions about earlier
//! steps, and makes events of what it reports. `python/` holds the scanner itself.

mod conversation;
mod launch;
mod message;
mod recorder;
mod run;
mod tally;

pub(crate) use launch::default_python;
pub(crate) use run::{RunOptions, RunRequest, run, session_for_run};
pub(crate) use tally::Tally;
