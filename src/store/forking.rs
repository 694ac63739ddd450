//! Starts a session as a fork of another.

use super::disk::Lock;
use super::history::History;
use super::log::Log;
use super::root::Store;
use super::sessions::SessionStorage;
use crate::error::Result;
use crate::event::{Chain, Draft, ResolvedLinks, SessionId};

impl Store {
    /// Starts `child` at the head of `parent`, with the event that `decide` drafts for that history.
    ///
    /// The parent stays locked meanwhile, so no verdict can slip in after the decision.
    pub(crate) fn fork<T>(
        &self,
        child: &SessionId,
        parent: &SessionId,
        decide: impl FnOnce(History) -> Result<(Draft, T)>,
    ) -> Result<T> {
        self.require(parent)?;
        let _child_lock = self.lock_new(child)?;
        let _parent_lock = self.lock_session(parent)?;
        let mut history = self.history_under_lock(parent)?;
        history.require_head()?;
        // A fork may only stand on events that are durable.
        if history.tail.past_head > 0 {
            Log::open(&self.files, &self.session_dir(parent), parent)?.recover()?;
            history = self.history_under_lock(parent)?;
        }
        let chain = history.own.end;
        let (draft, decision) = decide(history)?;
        self.start_fork(child, chain, &draft)?;
        Ok(decision)
    }

    /// Starts `child` after the valid `prefix` of a damaged log, which is left as it is.
    pub(crate) fn fork_prefix(
        &self,
        child: &SessionId,
        prefix: &History,
        draft: &Draft,
    ) -> Result<()> {
        let _lock = self.lock_new(child)?;
        self.start_fork(child, prefix.own.end, draft)
    }

    /// Locks a session that is to be created, and refuses if the name is taken.
    fn lock_new(&self, session: &SessionId) -> Result<Lock> {
        let lock = self.lock_session(session)?;
        self.require_free(session).map(|()| lock)
    }

    /// Creates `child` with `draft` as its one event, which follows `chain`.
    fn start_fork(&self, child: &SessionId, mut chain: Chain, draft: &Draft) -> Result<()> {
        let mut line = Vec::new();
        draft.seal(child, &ResolvedLinks::default(), &mut chain, &mut line)?;
        self.create_session(child, chain.head, &SessionStorage::Live, |file| {
            file.write_at(0, &line)
        })
    }
}
