//! Signs a session as it stands.

use std::path::PathBuf;

use serde::Serialize;

use super::context::Context;
use crate::error::Result;
use crate::event::{Checkpoint, SessionId};
use crate::governance::require_signing_key;
use crate::session::SessionChoice;

/// Which session to sign, and with which key.
pub(crate) struct CheckpointRequest {
    pub(crate) session: SessionChoice,
    /// A file with the private key. By default, the one that the settings name.
    pub(crate) key_file: Option<PathBuf>,
}

/// A checkpoint that has been signed.
#[derive(Serialize)]
pub(crate) struct SignedCheckpoint {
    session_id: SessionId,
    /// The name under which the history is signed.
    origin: String,
    /// How many events it covers.
    events: u64,
    /// The checkpoint, as the text to hand over.
    pub(crate) text: String,
}

/// Signs a session's history, and keeps the checkpoint beside its log.
pub(crate) fn checkpoint(
    context: &mut Context<'_>,
    request: &CheckpointRequest,
) -> Result<SignedCheckpoint> {
    let store = context.store();
    let history = store.history(&context.session_id(&request.session)?)?;
    let key = require_signing_key(store, request.key_file.as_deref())?;
    tracing::debug!(session = %history.session(), events = history.len(), "signing a checkpoint");
    let Checkpoint { origin, size, text, .. } = store.sign(&history, &key)?;
    Ok(SignedCheckpoint { session_id: history.session().clone(), origin, events: size, text })
}
