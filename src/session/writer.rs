//! The one way to add events to a session.

use super::pending::unless_recorded;
use super::recorded::recorded_graph;
use crate::error::{Error, Result};
use crate::event::own::PolicyChanged;
use crate::event::{Draft, Drafter, EventHash, Kind, Policy, SessionId};
use crate::store::{self, Redraft, Store, UncleanTail, Writer};

/// Appends to one session, which its first commit creates if need be.
///
/// After a verdict it also records the policy in the settings, if the log lacks it. So the log alone
/// is enough to tell which of its verdicts count, in any store that it is taken to.
pub(crate) struct SessionWriter<'a> {
    store: &'a Store,
    session: SessionId,
    log: Writer<'a>,
    /// Whether the caller tracks the head, and so would be upset by an event that it did not send.
    tracks_head: bool,
}

/// The outcome of one commit.
#[derive(Debug)]
pub(crate) struct Appended {
    /// The events that are now durable: one for each of the first drafts.
    pub(crate) hashes: Vec<EventHash>,
    /// Why the draft after those was refused.
    pub(crate) refusal: Option<Error>,
    /// Whether this commit created the session.
    pub(crate) created: bool,
    /// What had to be repaired first.
    pub(crate) repaired: UncleanTail,
    /// Why the policy could not be recorded after a verdict. Readers of this store apply it anyway.
    pub(crate) policy_error: Option<Error>,
}

impl Appended {
    /// The hashes, for a caller whose drafts should all be acceptable.
    pub(crate) fn all(self) -> Result<Vec<EventHash>> {
        self.refusal.map_or(Ok(self.hashes), Err)
    }
}

impl<'a> SessionWriter<'a> {
    pub(crate) fn new(store: &'a Store, session: &SessionId) -> Self {
        Self { store, session: session.clone(), log: store.writer(session), tracks_head: false }
    }

    /// Refuses to write unless the head is `head`, and from then on unless it is this writer's own.
    pub(crate) fn expect_head(&mut self, head: Option<EventHash>) {
        self.log.expect_head(head);
        self.tracks_head = true;
    }

    /// Has each draft made again just before it is sealed, when the event before it is known.
    pub(super) fn redraft_with(&mut self, redraft: Redraft<'a>) {
        self.log.redraft_with(redraft);
    }

    /// Checks the expected head, for a caller that turned out to have nothing to write.
    pub(crate) fn confirm_head(&self) -> Result<()> {
        self.log.confirm_head()
    }

    /// Closes its files and forgets what it can read again. Its marks stay.
    pub(crate) fn release_files(&mut self) {
        self.log.release_files();
    }

    /// Commits `drafts`, up to the first that is refused. After an error, none is acknowledged.
    pub(crate) fn append(&mut self, drafts: &[Draft]) -> Result<Appended> {
        let committed = self.log.append(drafts)?;
        let written = &drafts[..committed.hashes.len()];
        tracing::debug!(session = %self.session, events = written.len(), "committed");
        let needs_policy =
            !self.tracks_head && written.iter().any(|draft| draft.kind == Kind::VerdictRecorded);
        let policy_error = needs_policy.then(|| self.record_pending_policy().err()).flatten();
        Ok(Appended {
            hashes: committed.hashes,
            refusal: committed.refusal,
            created: committed.created,
            repaired: committed.repaired,
            policy_error,
        })
    }

    fn record_pending_policy(&mut self) -> Result<()> {
        let Some(policy) = self.store.policy()? else { return Ok(()) };
        match unless_recorded(Some(policy), &recorded_graph(self.store, &self.session)?) {
            Some(policy) => self.log.append(&[policy_draft(&policy)?])?.all().map(drop),
            None => Ok(()),
        }
    }
}

/// The event that puts `policy` in force.
pub(super) fn policy_draft(policy: &Policy) -> Result<Draft> {
    // Only the built-in patterns are masked, since the store's own could match a public key.
    Drafter::new(<_>::default()).own_event(&PolicyChanged::from(policy), store::now())
}
