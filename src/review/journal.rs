//! One session as a review reads and writes it.

use std::borrow::Cow;
use std::cell::{RefCell, RefMut};
use std::sync::Arc;

use serde::Serialize;
use serde_json::json;

use super::ledger::{Attempt, AttemptState, Ledger, VerdictAttribution};
use crate::analysis::gaps_of;
use crate::error::Result;
use crate::event::own::{OwnData, ReviewStarted};
use crate::event::{
    Command, ContentId, ContentRef, Digest, Draft, Drafter, EventHash, FileState, Kind, Masker,
    Payload, SessionId, Verdict,
};
use crate::fold::{Graph, Seq, Trust, VerdictSource};
use crate::run::with_environment_secrets;
use crate::session::{OpenSession, Run};
use crate::store::disk::Lock;
use crate::store::{self, Content, Cursor, Store, StoredItem};

/// An open session with its trust, its [`Ledger`] and its content, all kept at the head.
pub(super) struct Journal<'a> {
    pub(super) store: &'a Store,
    pub(super) session: OpenSession,
    pub(super) trust: Arc<Trust>,
    pub(super) ledger: Ledger,
    /// How far into the history the ledger has read.
    ledger_cursor: Cursor,
    drafter: Drafter,
    content: RefCell<Content>,
}

/// A verdict that is yet to be recorded.
pub(super) struct NewVerdict {
    pub(super) step: Seq,
    pub(super) verdict: Verdict,
    pub(super) by: String,
    pub(super) reason: String,
    /// The receipt, check or earlier verdict that it rests on.
    pub(super) basis: Option<EventHash>,
    /// The steps that it cites.
    pub(super) evidence: Vec<Seq>,
}

/// The `data` of the event that records a [`NewVerdict`].
#[derive(Serialize)]
struct VerdictData {
    subject: EventHash,
    verdict: Verdict,
    by: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    basis: Option<EventHash>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    evidence: Vec<EventHash>,
}

// Opening and writing.
impl<'a> Journal<'a> {
    /// Folds the ledger of `session`. It writes nothing.
    pub(super) fn new(store: &'a Store, session: OpenSession) -> Result<Self> {
        let mut journal = Self {
            store,
            trust: session.trust()?,
            session,
            ledger: Ledger::default(),
            ledger_cursor: Cursor::default(),
            drafter: Drafter::new(with_environment_secrets(store.config()?.masker)),
            content: store.content().into(),
        };
        journal.fold_ledger()?;
        Ok(journal)
    }

    /// Opens a session for reading.
    pub(super) fn open(store: &'a Store, session_id: &SessionId) -> Result<Self> {
        Self::new(store, OpenSession::open(store, session_id)?)
    }

    /// Waits for any other review of the session's tree of forks, and opens it for writing.
    pub(super) fn lock_and_open(store: &'a Store, session_id: &SessionId) -> Result<(Self, Lock)> {
        let history = store.history(session_id)?;
        let root = history.segments().next().map_or(session_id, |segment| &segment.session);
        let lock = store.lock_reviews(root)?;
        Ok((Self::open_for_writing(store, session_id)?, lock))
    }

    /// Opens a session whose history is whole, and records the policy and withdrawals that it lacks.
    fn open_for_writing(store: &'a Store, session_id: &SessionId) -> Result<Self> {
        let mut journal = Self::open(store, session_id)?;
        journal.session.history.require_head()?;
        journal.session.record_pending(store)?;
        journal.catch_up()?;
        Ok(journal)
    }

    /// Moves to another session of the same tree of forks, and makes that the current one.
    pub(super) fn switch_to(&mut self, session_id: &SessionId) -> Result<()> {
        tracing::debug!(from = %self.session_id(), to = %session_id, "the review moves");
        *self = Self::open_for_writing(self.store, session_id)?;
        self.store.set_current(session_id)
    }

    /// Takes in what this process, or any other, has written.
    pub(super) fn refresh(&mut self) -> Result<()> {
        self.session.refresh(self.store)?;
        self.catch_up()
    }

    /// Brings the trust, the content and the ledger up to the session's head.
    fn catch_up(&mut self) -> Result<()> {
        self.trust = self.session.trust()?;
        self.content.get_mut().refresh()?;
        self.fold_ledger()
    }

    fn fold_ledger(&mut self) -> Result<()> {
        self.session.history.scan_from(&mut self.ledger_cursor, |event| {
            self.ledger.step(event);
            Ok(())
        })
    }

    /// `text`, masked, as an item of content for an event.
    pub(super) fn payload(&self, name: &str, text: impl Into<String>) -> Result<Payload> {
        self.drafter.payload(name, text.into(), true)
    }

    /// Drafts one of the review's own events.
    pub(super) fn draft(&mut self, data: &impl OwnData, content: Vec<Payload>) -> Result<Draft> {
        let mut draft = self.drafter.own_event(data, store::now())?;
        draft.links_mut().content.extend(content);
        Ok(draft)
    }

    /// Drafts an event of a type that the format defines.
    pub(super) fn draft_of_kind(
        &mut self,
        kind: Kind,
        data: &impl Serialize,
        content: Vec<Payload>,
    ) -> Result<Draft> {
        let mut draft =
            self.drafter.own(&json!({ "event": kind.name(), "data": data }), store::now())?;
        draft.links_mut().content.extend(content);
        Ok(draft)
    }

    /// Appends `drafts`, and moves on to the new head.
    pub(super) fn commit(&mut self, drafts: &[Draft]) -> Result<Vec<EventHash>> {
        let hashes = self.session.record(self.store, drafts)?;
        self.catch_up()?;
        Ok(hashes)
    }

    /// Appends one of the review's own events.
    pub(super) fn record(
        &mut self,
        data: &impl OwnData,
        content: Vec<Payload>,
    ) -> Result<EventHash> {
        let draft = self.draft(data, content)?;
        Ok(self.commit(&[draft])?[0])
    }

    /// Records the start of a review, with the text of its plan unless that is empty.
    pub(super) fn begin_review(&mut self, started: &ReviewStarted, plan_text: &str) -> Result<()> {
        tracing::debug!(session = %self.session_id(), repair = started.repair, "review started");
        let content =
            if plan_text.is_empty() { Vec::new() } else { vec![self.payload("plan", plan_text)?] };
        self.record(started, content).map(drop)
    }

    /// Records `verdicts` in one commit.
    ///
    /// Those that taint go first: were the write cut short, trust must not be all that is left.
    pub(super) fn record_verdicts(&mut self, mut verdicts: Vec<NewVerdict>) -> Result<()> {
        if verdicts.is_empty() {
            return Ok(());
        }
        verdicts.sort_by_key(|new| (!new.verdict.taints(), new.step));
        let mut drafts = Vec::new();
        for NewVerdict { step, verdict, by, reason, basis, evidence } in verdicts {
            let evidence = evidence.into_iter().map(|cited| self.graph().hash(cited)).collect();
            let data =
                VerdictData { subject: self.graph().hash(step), verdict, by, basis, evidence };
            let content = vec![self.payload("reason", reason)?];
            drafts.push(self.draft_of_kind(Kind::VerdictRecorded, &data, content)?);
        }
        self.commit(&drafts).map(drop)
    }
}

// Reading content.
impl Journal<'_> {
    pub(super) fn masker(&self) -> &Masker {
        self.drafter.masker()
    }

    /// `text` with its secrets masked.
    pub(super) fn mask(&self, text: &str) -> String {
        self.masker().mask(text).unwrap_or_else(|| text.to_owned())
    }

    pub(super) fn content(&self) -> RefMut<'_, Content> {
        self.content.borrow_mut()
    }

    /// An item as it is stored. `None` if it was erased or not kept.
    pub(super) fn bytes(&self, item: &ContentRef) -> Result<Option<Vec<u8>>> {
        Ok(match self.content().read_original(item)? {
            StoredItem::Present(bytes) => Some(bytes),
            _ => None,
        })
    }

    /// An item as text. Empty if there is no such item, or the store lacks it.
    pub(super) fn text(&self, item: Option<ContentRef>) -> Result<String> {
        let bytes = item.map(|item| self.bytes(&item)).transpose()?.flatten();
        Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).into())
    }

    /// What a file held, if the store has that with nothing masked.
    pub(super) fn exact_bytes(&self, file: &FileState) -> Result<Option<Vec<u8>>> {
        match file {
            FileState::Recorded(item) => Ok(self.content().exact(item)?.ok()),
            FileState::Absent | FileState::Unrecorded => Ok(None),
        }
    }

    /// The ids that the store has for the content with this digest.
    pub(super) fn ids_of(&self, digest: Digest) -> Result<Vec<ContentId>> {
        self.content().ids_of(digest)
    }

    /// Whether `bytes` would be stored as `item`, once masked.
    pub(super) fn is_stored_as(&self, item: &ContentRef, bytes: &[u8]) -> Result<bool> {
        let digest = if item.masked {
            let masked = self.drafter.binary("file", bytes.to_vec(), false);
            masked.map_or(Digest::of(b""), |payload| payload.digest)
        } else {
            Digest::of(bytes)
        };
        Ok(self.content().names(item.id, digest)? == Some(true))
    }
}

// Reading steps, verdicts and runs.
impl Journal<'_> {
    pub(super) fn session_id(&self) -> &SessionId {
        self.session.id()
    }

    pub(super) fn graph(&self) -> &Graph {
        &self.session.graph
    }

    /// A clause for each kind of thing that the record is known to lack.
    pub(super) fn gaps(&self) -> Vec<String> {
        gaps_of(&self.session)
    }

    /// The position of the event with this hash.
    pub(super) fn seq_of(&self, hash: EventHash) -> Option<Seq> {
        self.graph().hashes().iter().rposition(|other| *other == hash).map(|seq| seq as Seq)
    }

    /// Whether anybody has judged a step, here or in an ancestor since the fork.
    pub(super) fn has_verdicts(&self) -> bool {
        !self.ledger.verdicts.is_empty() || !self.session.pending().inheritance.withdrawn.is_empty()
    }

    /// The position of the verdict that the step has of its own, or shares with an equivalent step.
    pub(super) fn own_verdict_at(&self, step: Seq) -> Option<Seq> {
        let is_own = self.trust.verdict_source(step)? == VerdictSource::Own;
        is_own.then(|| self.trust.deciding_verdict(self.graph(), step))?
    }

    /// Who gave the step its own verdict, and why.
    ///
    /// A position past the history's end is a withdrawal that is not copied yet. Real events will
    /// take those positions, so such a verdict is looked up each time, and never kept in the ledger.
    fn verdict_attribution(&self, step: Seq) -> Option<Cow<'_, VerdictAttribution>> {
        let seq = self.own_verdict_at(step)?;
        let Some(index) = (seq as usize).checked_sub(self.session.hashes().len()) else {
            return self.ledger.verdicts.get(&seq).map(Cow::Borrowed);
        };
        let withdrawal = self.session.pending().inheritance.withdrawn.get(index)?;
        Some(Cow::Owned(VerdictAttribution::of(withdrawal.event.get())))
    }

    /// Who gave the step its own verdict; empty if the verdict does not say.
    pub(super) fn judged_by(&self, step: Seq) -> Option<Cow<'_, str>> {
        Some(match self.verdict_attribution(step)? {
            Cow::Borrowed(attribution) => Cow::Borrowed(attribution.by.as_str()),
            Cow::Owned(attribution) => Cow::Owned(attribution.by),
        })
    }

    /// The reason given for the step's own verdict; empty if there is none.
    pub(super) fn reason_for(&self, step: Seq) -> Result<String> {
        self.text(self.verdict_attribution(step).and_then(|attribution| attribution.reason))
    }

    /// Whether no verdict covers the step. That includes a statement, though it needs none.
    pub(super) fn is_unjudged(&self, step: Seq) -> bool {
        match self.trust.verdict(step) {
            Some(Verdict::NotPipelineStep) => self.own_verdict_at(step).is_none(),
            verdict => verdict.is_none(),
        }
    }

    /// Whether the step is judged failed or suspect.
    pub(super) fn is_faulty(&self, step: Seq) -> bool {
        self.trust.verdict(step).is_some_and(Verdict::is_fault)
    }

    /// Whether the step's verdict taints what follows it.
    pub(super) fn has_tainting_verdict(&self, step: Seq) -> bool {
        self.trust.verdict(step).is_some_and(Verdict::taints)
    }

    /// Whether a fork dropped the step, and it is a part of the work that has to be done again.
    pub(super) fn is_lost(&self, step: Seq) -> bool {
        self.graph().is_dropped(step) && self.trust.verdict(step) != Some(Verdict::NotPipelineStep)
    }

    pub(super) fn has_lost_steps(&self, run: &Run) -> bool {
        run.steps.iter().any(|step| self.is_lost(step.seq))
    }

    /// The repair whose fork this session is, if it has not been judged.
    pub(super) fn open_attempt(&self) -> Option<&Attempt> {
        let last = self.ledger.attempts.last()?;
        (last.fork == *self.session_id() && last.state == AttemptState::Open).then_some(last)
    }

    /// Reads every run of the history.
    pub(super) fn runs(&self) -> Result<Vec<Run>> {
        Run::all(&self.session)
    }

    /// The command that started `run`. Refuses if that was not kept, or had a secret masked.
    pub(super) fn command_of(&self, run: &Run) -> Result<Command> {
        run.command(&mut self.content())
    }

    /// Those of `runs` that are of `command`, in order.
    pub(super) fn runs_of<'r>(&self, runs: &'r [Run], command: &Command) -> Vec<&'r Run> {
        let is_of_command = |run: &&Run| self.command_of(run).is_ok_and(|other| other == *command);
        let key =
            Run::latest(runs.iter()).into_iter().rfind(is_of_command).map(|run| &run.command_key);
        runs.iter().filter(|run| Some(&run.command_key) == key).collect()
    }
}
