//! What a Parquet export did.

use crate::error::Error;

/// The counts of one export to a folder of Parquet tables.
#[derive(Debug, Default)]
pub(crate) struct ParquetExported {
    /// How many sessions were looked at.
    pub(crate) sessions: u64,
    /// How many of those had changed since the last export, and were written.
    pub(crate) changed_sessions: u64,
    pub(crate) new_events: u64,
    /// Why sessions could not be exported. The others still were.
    pub(crate) failures: Vec<Error>,
}
