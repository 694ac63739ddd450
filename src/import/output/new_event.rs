//! An event that waits in the buffer to be appended.

use super::event::ParsedEvent;
use crate::import::evidence::FoundUse;

/// An event that the session lacks, with its keys and edges looked up in the ledger.
pub(super) struct NewEvent {
    pub(super) event: ParsedEvent,
    /// Its keys as they are stored, with those of any amendments that were merged into it.
    pub(super) keys: Vec<String>,
    /// Its index in the ledger; for an amendment, its step's.
    pub(super) index: usize,
    /// The indices in the ledger of the steps that it follows.
    pub(super) deps: Option<Vec<usize>>,
    /// The earlier steps that it used.
    pub(super) uses: Vec<FoundUse>,
    /// Whether it is a call whose commands may start a run that agentlog records.
    pub(super) may_start_run: bool,
}
