//! Makes proofs about a signed log, which can be checked without the log.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::context::Context;
use crate::error::Result;
use crate::event::{Checkpoint, SessionId};
use crate::governance::{prove_event, prove_growth, read_checkpoint, stored_checkpoint};
use crate::session::SessionChoice;
use crate::store::{History, Store};

/// What to prove, and against which checkpoint.
pub(crate) struct ProveRequest {
    pub(crate) session: SessionChoice,
    pub(crate) claim: Claim,
    /// A file with the checkpoint. By default, a new one is signed if the settings name a key, and
    /// otherwise the session's latest is used.
    pub(crate) checkpoint: Option<PathBuf>,
}

/// A statement about a signed log.
pub(crate) enum Claim {
    /// It holds the event that this REF names.
    Includes(String),
    /// It has only grown since the checkpoint in this file. Unless a session is named, the log is
    /// that of the checkpoint's session.
    Extends(PathBuf),
}

/// A proof about one session's log.
#[derive(Serialize)]
pub(crate) struct Proof {
    session_id: SessionId,
    /// The proof, as the text to hand over.
    pub(crate) text: String,
}

/// Proves a claim, or refuses if it is not true.
pub(crate) fn prove(context: &mut Context<'_>, request: &ProveRequest) -> Result<Proof> {
    let store = context.store();
    let checkpoint_of = |history| checkpoint_to_use(store, history, request.checkpoint.as_deref());
    let (session_id, text) = match &request.claim {
        Claim::Includes(reference) => {
            let (session, seq) = context.resolve(&request.session, reference)?;
            let event = session.event(seq)?;
            let text = prove_event(&session.history, &event, &checkpoint_of(&session.history)?)?;
            (session.id().clone(), text)
        }
        Claim::Extends(file) => {
            let earlier = read_checkpoint(file)?;
            let session_id = match request.session.named().cloned().or(earlier.session()) {
                Some(session_id) => session_id,
                None => context.session_id(&request.session)?,
            };
            let history = store.history(&session_id)?;
            (session_id, prove_growth(&history, &earlier, &checkpoint_of(&history)?)?)
        }
    };
    Ok(Proof { session_id, text })
}

fn checkpoint_to_use(store: &Store, history: &History, file: Option<&Path>) -> Result<Checkpoint> {
    if let Some(file) = file {
        return read_checkpoint(file);
    }
    match store.signing_key()? {
        Some(key) => store.sign(history, &key),
        None => stored_checkpoint(history),
    }
}
