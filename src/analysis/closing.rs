//! What is written beside the log of a session that has ended.

use super::metrics::assess_session;
use super::summary::summary_markdown;
use crate::error::{Error, Result};
use crate::event::SessionId;
use crate::store::Store;

/// Writes the reports on a session that has ended, and if a signing key is set, a checkpoint.
///
/// Each is tried even if the other fails.
pub(crate) fn close_session(store: &Store, session_id: &SessionId) -> Result<()> {
    tracing::debug!(session = %session_id, "closing the session");
    let signed = sign(store, session_id)
        .map_err(|error| error.at(format_args!("{session_id} was not signed")));
    let written = write_reports(store, session_id)
        .map_err(|error| error.at(format_args!("the reports on {session_id} were not written")));
    signed.and(written)
}

fn sign(store: &Store, session_id: &SessionId) -> Result<()> {
    if let Some(key) = store.signing_key()? {
        store.sign(&store.history(session_id)?, &key)?;
    }
    Ok(())
}

fn write_reports(store: &Store, session_id: &SessionId) -> Result<()> {
    let rated = assess_session(store, session_id)?;
    let json = serde_json::to_string_pretty(&rated).map_err(Error::encoding)?;
    store.write_derived(session_id, "metrics.json", &(json + "\n"))?;
    store.write_derived(session_id, "summary.md", &summary_markdown(store, session_id, &rated)?)
}
