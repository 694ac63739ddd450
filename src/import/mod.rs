//! Imports the transcripts that agents write for themselves, as files or through hooks.
//!
//! An import has three stages:
//!
//! 1. [`plan`] finds the files, asks each [`importer::Importer`] whether they are in its format, and
//!    groups them by session.
//! 2. The importer, one of those in [`formats`], reads a group from its start with the readers in
//!    [`input`], and makes an event of each record.
//! 3. [`output`] chooses the session, drops the events that it already holds, and appends the rest,
//!    each with the [`evidence`] of what it used.
//!
//! So nothing but the log remembers what was imported, and a file that grew adds only its new part.
//! [`batch`] runs these stages for `agentlog import`, [`discovery`] for the files that it finds in the
//! clients' folders, and [`hook`] for an agent that is still running.
//! [`resume`] goes the other way, from a fork to a transcript that the agent can go on from.

mod batch;
mod client;
mod discovery;
mod evidence;
mod file;
mod formats;
pub(crate) mod hook;
mod importer;
mod input;
mod location;
mod output;
mod parallel;
mod plan;
mod report;
mod resume;
#[cfg(test)]
mod tests;

pub(crate) use self::batch::import_paths;
pub(crate) use self::client::Client;
pub(crate) use self::discovery::{Discovery, Round, SearchScope};
#[cfg(test)]
pub(crate) use self::evidence::fuzz;
pub(crate) use self::formats::otlp::{TraceFiling, file_waiting_traces, receive_traces};
pub(crate) use self::input::records::{Records, is_compressed, open_input};
pub(crate) use self::location::UserFolders;
pub(crate) use self::plan::ImportProgress;
pub(crate) use self::report::{DiscoverySummary, ImportReport, ImportedSession};
pub(crate) use self::resume::{
    CutTranscript, Handover, client_of, cut_transcript, hand_over, has_file_tools,
};
