//! One session as the controller reads and writes it, with its folds always at the head.

use std::cell::RefCell;
use std::sync::Arc;

use serde_json::{Value, json};

use super::ledger::Ledger;
use crate::error::Result;
use crate::event::{
    ContentId, ContentRef, Digest, Draft, Drafter, EventHash, Kind, Payload, SessionId, Verdict,
};
use crate::fold::{Graph, Ground, Seq, Trust};
use crate::run::masker;
use crate::session::{OpenSession, SessionWriter};
use crate::store::{self, Content, Cursor, Store, Stored};

pub(super) struct Journal<'a> {
    pub(super) store: &'a Store,
    pub(super) view: OpenSession,
    pub(super) trust: Arc<Trust>,
    pub(super) ledger: Ledger,
    pub(super) drafter: Drafter,
    pub(super) content: RefCell<Content>,
    cursor: Cursor,
}

/// A verdict to be recorded.
pub(super) struct Ruling {
    pub(super) step: Seq,
    pub(super) verdict: Verdict,
    pub(super) by: String,
    pub(super) reason: String,
    /// The receipt, check or earlier verdict that it rests on.
    pub(super) basis: Option<EventHash>,
    pub(super) evidence: Vec<Seq>,
}

impl<'a> Journal<'a> {
    pub(super) fn open(store: &'a Store, session: &SessionId) -> Result<Self> {
        Self::of(store, OpenSession::open(store, session)?)
    }

    pub(super) fn of(store: &'a Store, view: OpenSession) -> Result<Self> {
        let mut journal = Self {
            store,
            trust: view.trust()?,
            view,
            ledger: Ledger::default(),
            drafter: Drafter::new(masker(store.config()?.masker)),
            content: store.content().into(),
            cursor: Cursor::default(),
        };
        journal.fold_ledger().map(|()| journal)
    }

    pub(super) fn session(&self) -> &SessionId {
        self.view.id()
    }

    pub(super) fn graph(&self) -> &Graph {
        &self.view.graph
    }

    fn fold_ledger(&mut self) -> Result<()> {
        let ledger = &mut self.ledger;
        self.view.history.scan_from(&mut self.cursor, |event| {
            ledger.step(event);
            Ok(())
        })?;
        // In the graph, the withdrawals that are not copied yet follow the history's own events.
        let withdrawn = &self.view.pending().inheritance.withdrawn;
        for (at, withdrawal) in (self.view.hashes().len() as Seq..).zip(withdrawn) {
            let event = withdrawal.event.get();
            let by = event.data().get_str("by").unwrap_or_default().into();
            ledger.verdicts.insert(at, (by, event.content_named("reason")));
        }
        Ok(())
    }

    /// Takes in what this process, or any other, has written.
    pub(super) fn refresh(&mut self) -> Result<()> {
        self.view.refresh(self.store)?;
        self.trust = self.view.trust()?;
        self.content.get_mut().refresh()?;
        self.fold_ledger()
    }

    pub(super) fn draft(
        &mut self,
        event: &str,
        data: Value,
        content: Vec<Payload>,
    ) -> Result<Draft> {
        let mut draft = self.drafter.own(&json!({ "event": event, "data": data }), store::now())?;
        draft.links_mut().content.extend(content);
        Ok(draft)
    }

    pub(super) fn commit(&mut self, drafts: &[Draft]) -> Result<Vec<EventHash>> {
        let hashes = SessionWriter::new(self.store, self.session()).append(drafts)?.all()?;
        self.refresh().map(|()| hashes)
    }

    pub(super) fn write(
        &mut self,
        event: &str,
        data: Value,
        content: Vec<Payload>,
    ) -> Result<EventHash> {
        let draft = self.draft(event, data, content)?;
        Ok(self.commit(&[draft])?[0])
    }

    /// Bad verdicts go first: were the write cut short, trust must not be all that is left of it.
    pub(super) fn rule(&mut self, mut rulings: Vec<Ruling>) -> Result<()> {
        rulings.sort_by_key(|it| (!it.verdict.taints(), it.step));
        let draft = |ruling: Ruling| {
            let graph = self.graph();
            let mut data = json!({ "subject": graph.hash(ruling.step), "verdict": ruling.verdict, "by": ruling.by });
            if let Some(basis) = ruling.basis {
                data["basis"] = json!(basis);
            }
            if !ruling.evidence.is_empty() {
                data["evidence"] =
                    ruling.evidence.iter().map(|it| json!(graph.hash(*it))).collect();
            }
            let reason = self.item("reason", ruling.reason)?;
            self.draft(Kind::VerdictRecorded.name().unwrap_or_default(), data, vec![reason])
        };
        let drafts = rulings.into_iter().map(draft).collect::<Result<Vec<_>>>()?;
        if drafts.is_empty() { Ok(()) } else { self.commit(&drafts).map(drop) }
    }

    /// `text`, masked, as an item of content.
    pub(super) fn item(&self, name: &str, text: impl Into<String>) -> Result<Payload> {
        self.drafter.payload(name, text.into(), true)
    }

    pub(super) fn bytes(&self, item: &ContentRef) -> Result<Option<Vec<u8>>> {
        Ok(match self.content.borrow_mut().read(item)? {
            Stored::Present(bytes) => Some(bytes),
            _ => None,
        })
    }

    /// Empty if there is no such item, or the store lacks it.
    pub(super) fn text(&self, item: Option<ContentRef>) -> Result<String> {
        let bytes = item.map(|item| self.bytes(&item)).transpose()?.flatten();
        Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).into())
    }

    pub(super) fn ids_of(&self, digest: Digest) -> Result<Vec<ContentId>> {
        self.content.borrow_mut().ids_of(digest)
    }

    /// Whether `bytes`, once masked, are that item.
    pub(super) fn is_item(&self, item: &ContentRef, bytes: &[u8]) -> Result<bool> {
        let digest = match item.masked {
            true => self
                .drafter
                .binary("file", bytes.to_vec(), false)
                .map_or(Digest::of(b""), |it| it.digest),
            false => Digest::of(bytes),
        };
        Ok(self.content.borrow_mut().names(item.id, digest)? == Some(true))
    }

    /// The event of the verdict that the step has of its own, or shares with a twin.
    pub(super) fn own_verdict(&self, step: Seq) -> Option<Seq> {
        self.trust.ground(self.graph(), step).filter(|it| it.0 == Ground::Own)?.1
    }

    /// Who gave the step its own verdict; empty if the verdict does not say.
    pub(super) fn judged_by(&self, step: Seq) -> Option<&str> {
        Some(&self.ledger.verdicts.get(&self.own_verdict(step)?)?.0)
    }

    pub(super) fn reason_for(&self, step: Seq) -> Result<String> {
        self.text(self.own_verdict(step).and_then(|at| self.ledger.verdicts.get(&at)?.1))
    }

    /// A statement counts, though it needs no verdict.
    pub(super) fn is_unjudged(&self, step: Seq) -> bool {
        let verdict = self.trust.verdict(step);
        verdict.is_none()
            || (verdict == Some(Verdict::NotPipelineStep) && self.own_verdict(step).is_none())
    }

    /// Whether a fork has dropped a step that mattered.
    pub(super) fn is_lost(&self, step: Seq) -> bool {
        self.graph().is_dropped(step) && self.trust.verdict(step) != Some(Verdict::NotPipelineStep)
    }

    pub(super) fn is_faulty(&self, step: Seq) -> bool {
        self.trust.verdict(step).is_some_and(Verdict::is_fault)
    }

    pub(super) fn step_of(&self, hash: EventHash) -> Option<Seq> {
        self.graph().hashes().iter().rposition(|it| *it == hash).map(|at| at as Seq)
    }
}
