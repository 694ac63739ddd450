//! The guard against running code that came from another store.

use crate::error::{Error, Result};
use crate::event::{Command, Digest};
use crate::review::journal::Journal;
use crate::review::options::ReviewOptions;
use crate::session::Run;

/// Refuses unless the runs and the unapplied repairs were made in this store, or the user allows others.
///
/// What is recorded in another store is someone else's code, here with someone else's repairs.
pub(in crate::review) fn require_local(
    journal: &Journal<'_>,
    runs: &[Run],
    options: &ReviewOptions,
    scope: Option<&[Command]>,
) -> Result<()> {
    if options.allow_foreign || is_all_local(journal, runs, scope.is_some())? {
        return Ok(());
    }
    Err(Error::refused("a run or a repair here was not finished in this store, and would be used with all your rights")
        .hint("read it with `agentlog replay --full`; if you trust it, add --yes"))
}

fn is_all_local(journal: &Journal<'_>, runs: &[Run], is_drive: bool) -> Result<bool> {
    let scanned = || runs.iter().filter(|run| run.is_scanned());
    let finished = Run::latest(scanned().filter(|run| run.finished.is_some()));
    // Only a finished run is marked as local. A drive takes its commands from the plan, not the log.
    let has_finished =
        |run: &Run| finished.iter().any(|other| other.command_key == run.command_key);
    if !is_drive && !scanned().all(has_finished) {
        return Ok(false);
    }
    for run in &finished {
        if !run.is_local(journal.store, &journal.session)? {
            return Ok(false);
        }
    }
    for change in journal.ledger.unapplied_attempts().flat_map(|attempt| &attempt.changes) {
        if !journal.store.is_local(&Digest::of(journal.text(Some(change.after))?.as_bytes()).0)? {
            return Ok(false);
        }
    }
    Ok(true)
}
