//! Records events in an open session, and brings its log up to date with what is pending.

use serde_json::json;

use super::open::OpenSession;
use super::pending::Inheritance;
use super::writer::{SessionWriter, policy_draft};
use crate::error::Result;
use crate::event::own::VerdictsLost;
use crate::event::{Draft, Drafter, EventHash, Masker, Payload, Policy};
use crate::fold::Withdrawal;
use crate::store::{self, History, SessionStorage, Store, StoredItem};

impl OpenSession {
    /// Appends `drafts`, all of which must be acceptable, and moves on to the new head.
    pub(crate) fn record(&mut self, store: &Store, drafts: &[Draft]) -> Result<Vec<EventHash>> {
        let hashes = SessionWriter::new(store, self.id()).append(drafts)?.all()?;
        self.refresh(store).map(|()| hashes)
    }

    /// Records the pending policy, withdrawals and losses, so that the log alone gives the settled trust.
    ///
    /// Returns what the ancestors had withdrawn.
    pub(crate) fn record_pending(&mut self, store: &Store) -> Result<Inheritance> {
        self.record_pending_policy(store)?;
        if !self.history.ancestors().is_empty() {
            self.history.require_head()?;
        }
        let inheritance = self.pending().inheritance.clone();
        self.copy_withdrawals(store, &inheritance.withdrawn)?;
        self.record_losses(store, &inheritance.lost).map(|()| inheritance)
    }

    /// Records that ancestors' verdicts may be lost. A read-only session is left as it is.
    pub(super) fn record_losses(&mut self, store: &Store, lost: &[VerdictsLost]) -> Result<()> {
        if lost.is_empty() || store.require(self.id())? != SessionStorage::Live {
            return Ok(());
        }
        // Only the built-in patterns are masked, since the store's own could match a session's id.
        let mut drafter = Drafter::new(Masker::default());
        let drafts = lost.iter().map(|loss| drafter.own_event(loss, store::now()));
        self.record(store, &drafts.collect::<Result<Vec<_>>>()?).map(drop)
    }

    /// Records the policy in the settings, if the log lacks it.
    pub(super) fn record_pending_policy(&mut self, store: &Store) -> Result<()> {
        self.require_settings()?;
        self.pending().policy.clone().map_or(Ok(()), |policy| self.record_policy(store, &policy))
    }

    /// Puts `policy` in force. A read-only session is left as it is.
    pub(crate) fn record_policy(&mut self, store: &Store, policy: &Policy) -> Result<()> {
        if store.require(self.id())? != SessionStorage::Live {
            return Ok(());
        }
        self.history.require_head()?;
        self.record(store, &[policy_draft(policy)?]).map(drop)
    }

    /// The policy that the log itself last put in force.
    pub(crate) fn recorded_policy(&self) -> Option<Policy> {
        self.recorded_graph().policy()
    }

    /// Copies what `moved` withdrew in its own log, which was once the end of this session.
    ///
    /// Returns how many events were copied.
    pub(crate) fn copy_moved_withdrawals(
        &mut self,
        store: &Store,
        moved: &History,
    ) -> Result<usize> {
        let withdrawn = Inheritance::in_moved_log(self.recorded_graph(), moved)?.withdrawn;
        self.copy_withdrawals(store, &withdrawn).map(|()| withdrawn.len())
    }

    /// Appends a copy of each withdrawal, which cites the original.
    pub(super) fn copy_withdrawals(
        &mut self,
        store: &Store,
        withdrawn: &[Withdrawal],
    ) -> Result<()> {
        if withdrawn.is_empty() {
            return Ok(());
        }
        let mut drafter = Drafter::new(store.config()?.masker);
        let copies = withdrawn.iter().map(|original| self.copy_of(store, original, &mut drafter));
        let copies = copies.collect::<Result<Vec<_>>>()?;
        self.record(store, &copies)
            .map(drop)
            .map_err(|error| error.at("an ancestor withdrew trust, which must be copied first"))
    }

    fn copy_of(
        &self,
        store: &Store,
        withdrawal: &Withdrawal,
        drafter: &mut Drafter,
    ) -> Result<Draft> {
        let original = withdrawal.event.get();
        let mut data = original.data().to_value();
        data["subject"] = json!(self.graph.hash(withdrawal.subject));
        data["copied_from"] = json!(withdrawal.origin());
        // A signature holds only in its own place.
        data.as_object_mut().and_then(|data| data.remove("signature"));
        let mut draft =
            drafter.own(&json!({ "event": original.type_name(), "data": data }), store::now())?;
        let mut content = store.content();
        for (name, item) in original.content() {
            if let StoredItem::Present(bytes) = content.read_original(&item)? {
                draft.links_mut().content.push(Payload::new(&name, bytes, item.masked, true));
            }
        }
        Ok(draft)
    }
}
