//! Ways in: lines given to `append`, and transcripts that agents wrote themselves.

pub(crate) mod append;
pub(crate) mod import;
mod records;

pub(crate) use records::open_input;
