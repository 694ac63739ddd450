//! Ways in: lines given to `append`, transcripts that agents wrote, hooks, and scanned scripts.

pub(crate) mod append;
mod batch;
pub(crate) mod child;
pub(crate) mod group;
pub(crate) mod handover;
pub(crate) mod hook;
pub(crate) mod import;
mod records;
pub(crate) mod scanner;
mod signals;
mod skim;

pub(crate) use records::{is_compressed, open_input};
