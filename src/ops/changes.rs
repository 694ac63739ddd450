//! A session's net change, as a patch.

use schemars::JsonSchema;
use serde::Serialize;

use super::context::Context;
use crate::analysis::{describe, gaps_of};
use crate::checkout::{NetChange, ProjectFolders, net_change};
use crate::error::Result;
use crate::event::SessionId;
use crate::session::SessionChoice;

/// What to ask of [`changes`].
pub(crate) struct ChangesRequest {
    pub(crate) session: SessionChoice,
    /// The folder from which the paths start, as the session's machine named it. Without it, the project.
    pub(crate) root: Option<String>,
}

/// What a session changed in the end.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ChangesAnswer {
    /// The session.
    pub(crate) session_id: SessionId,
    #[serde(flatten)]
    pub(crate) net: NetChange,
    /// What its record is known to lack. A missing step may have changed any file.
    pub(crate) gaps: Vec<String>,
}

/// Gives the first known text of each file against its last, and says which files are not exact.
pub(crate) fn changes(
    context: &mut Context<'_>,
    request: &ChangesRequest,
) -> Result<ChangesAnswer> {
    let session = context.open(&request.session)?;
    let store = context.store();
    let description = describe(&session.history, &mut store.content())?;
    let folders = ProjectFolders {
        root: request.root.as_deref(),
        project: description.project.as_deref(),
        of_step: &|step| description.folders.of_step(step).map(Into::into),
    };
    let net = net_change(store, &session, &folders)?;
    let mut gaps = gaps_of(&session);
    gaps.extend(session.history.require_head().err().map(|lost| lost.to_string()));
    Ok(ChangesAnswer { session_id: session.id().clone(), net, gaps })
}
