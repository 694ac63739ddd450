//! What to ask of a fork.

use std::path::PathBuf;

use crate::event::SessionId;
use crate::session::SessionChoice;

/// Which session to fork, where, and what to do besides.
#[derive(Clone, Debug)]
pub(crate) struct ForkRequest {
    pub(crate) session: SessionChoice,
    pub(crate) at: ForkPoint,
    /// The new session's id. By default, the next free `SESSION-fork-N`.
    pub(crate) name: Option<SessionId>,
    /// Whether to keep later trusted steps too, with all that is upstream of them.
    pub(crate) keep_trusted: bool,
    /// Whether to fork even if the boundary is not trusted. The fork records that.
    pub(crate) force: bool,
    pub(crate) checkout: Option<CheckoutRequest>,
}

impl ForkRequest {
    /// A plain fork of `session`, with no option set.
    pub(crate) fn new(session: SessionChoice, at: ForkPoint) -> Self {
        Self { session, at, name: None, keep_trusted: false, force: false, checkout: None }
    }
}

/// Where a fork leaves its parent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ForkPoint {
    /// At the step that this REF names, or that the verdict which it names made trusted.
    Boundary(String),
    /// At the start: it keeps no step, or with `keep_trusted` only the trusted ones.
    Restart,
    /// After the last valid event of a damaged log.
    Salvage,
}

/// Where to write the files as they were at the boundary.
#[derive(Clone, Debug)]
pub(crate) struct CheckoutRequest {
    /// A new or empty folder.
    pub(crate) folder: PathBuf,
    /// The agent's transcript, if it is no longer where it was recorded from.
    pub(crate) transcript: Option<PathBuf>,
    /// Whether to make the folder a Git worktree of the commit that the agent's session started from.
    pub(crate) worktree: bool,
}
