//! Pushes sessions to a remote, and pulls them from one.

use super::context::Context;
use crate::error::Result;
use crate::event::SessionId;
use crate::remote::{self, PullOptions, PushOptions, Remote};
pub(crate) use crate::remote::{TransferChange, TransferReport};
use crate::session::SessionChoice;

/// What to push, and where.
pub(crate) struct PushRequest {
    /// A folder, which is created if need be, or `s3://BUCKET/PREFIX`.
    pub(crate) remote: String,
    /// The session to push, with its ancestors. `None` pushes every session.
    pub(crate) session: Option<SessionChoice>,
    /// Whether to leave out all content, and the salts that would let it be guessed.
    pub(crate) without_content: bool,
    /// Whether to read all of the log that the remote has, and send any piece that is missing.
    pub(crate) mend: bool,
}

/// What to pull, and from where.
pub(crate) struct PullRequest {
    /// A folder, or `s3://BUCKET/PREFIX`.
    pub(crate) remote: String,
    /// The session to pull, with its ancestors, and to make current. `None` pulls every session.
    pub(crate) session: Option<SessionId>,
    /// Whether to leave out all content. A later pull can add it.
    pub(crate) without_content: bool,
    /// If both sides have extended `session`, the new session that this machine's events move to.
    pub(crate) move_mine: Option<SessionId>,
}

/// Sends the events and content that the remote lacks, and erases there what was erased here.
pub(crate) fn push(context: &mut Context<'_>, request: &PushRequest) -> Result<TransferReport> {
    let store = context.store_for_copying()?;
    let sessions = match &request.session {
        Some(choice) => vec![context.session_id(choice)?],
        None => store.sessions()?,
    };
    // A push with nothing to send must not create a remote.
    store.require(sessions.first().ok_or_else(|| store.no_sessions())?)?;
    let remote = Remote::open_or_create(&request.remote)?;
    let options = PushOptions { without_content: request.without_content, mend: request.mend };
    remote::push(store, &remote, &sessions, options, &mut |doing, done, total| {
        context.observer.progress(doing, done, Some(total));
    })
}

/// Takes the events and content that this store lacks, and erases here what was erased there.
pub(crate) fn pull(context: &mut Context<'_>, request: &PullRequest) -> Result<TransferReport> {
    let store = context.store_for_copying()?;
    let remote = Remote::open(&request.remote)?;
    let options = PullOptions {
        session: request.session.clone(),
        with_content: !request.without_content,
        move_mine: request.move_mine.clone(),
    };
    remote::pull(store, &remote, &options, &mut |doing, done, total| {
        context.observer.progress(doing, done, Some(total));
    })
}
