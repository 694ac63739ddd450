//! Places and lifts legal holds.

use serde::Serialize;

use super::context::Context;
use crate::error::Result;
use crate::event::{EventHash, SessionId};
use crate::governance::set_hold;
use crate::session::SessionChoice;

/// A decision to place a hold on a session, or to lift it.
pub(crate) struct HoldRequest {
    pub(crate) session: SessionChoice,
    /// True to place the hold, and false to lift it.
    pub(crate) held: bool,
    /// Who decides this.
    pub(crate) by: String,
    /// Why. It goes into the log itself, and cannot be erased.
    pub(crate) reason: String,
}

/// The event that records the decision.
#[derive(Serialize)]
pub(crate) struct RecordedHold {
    pub(crate) session_id: SessionId,
    pub(crate) hash: EventHash,
    /// Whether the session is now under a hold.
    pub(crate) held: bool,
}

/// Records that a session is under a legal hold, or no longer is.
pub(crate) fn hold(context: &mut Context<'_>, request: &HoldRequest) -> Result<RecordedHold> {
    let session_id = context.session_id(&request.session)?;
    let hash = set_hold(context.store(), &session_id, request.held, &request.by, &request.reason)?;
    Ok(RecordedHold { session_id, hash, held: request.held })
}
