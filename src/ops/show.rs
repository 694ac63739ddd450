//! One event in full, with its links, its verdicts and the state of its content.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::context::Context;
use super::events::StoredEvent;
use super::steps::{Link, RecordedVerdict, Step, StepList, StepSource};
use super::warnings;
use crate::analysis::in_reading_order;
use crate::error::Result;
use crate::event::{ContentId, ContentRef, SessionId};
use crate::fold::{Seq, State};
use crate::session::SessionChoice;
use crate::store::StoredItem;

/// What to ask of [`show`].
pub(crate) struct ShowRequest {
    pub(crate) session: SessionChoice,
    pub(crate) reference: String,
}

/// One event, with its state, links and verdicts.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ShownEvent {
    /// The session that it was found in.
    pub(crate) session_id: SessionId,
    pub(crate) event: StoredEvent,
    /// The later events that add to the step.
    pub(crate) amendments: Vec<StoredEvent>,
    /// The verdicts given on the step itself, in order, whether or not they count.
    pub(crate) verdicts: Vec<StoredEvent>,
    /// Null unless it is a step.
    pub(crate) state: Option<State>,
    /// Null unless it is a step.
    pub(crate) live: Option<bool>,
    /// The steps that it directly depends on.
    pub(crate) upstream: Vec<Link>,
    /// The steps that directly depend on it.
    pub(crate) downstream: StepList,
    /// The items of its content, by name. An amendment's item replaces the step's.
    pub(crate) content: BTreeMap<String, ItemSummary>,
    #[serde(skip)]
    seq: Seq,
}

/// An item of content, without its bytes.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ItemSummary {
    pub(crate) id: ContentId,
    /// In bytes.
    pub(crate) size: u64,
    /// Whether a secret in it was masked.
    pub(crate) masked: bool,
    pub(crate) state: ItemState,
    /// If it was erased for some text in it, the copy without that text, which is shown in its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) copy: Option<ContentRef>,
}

/// Whether the bytes of an item of content can be read.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ItemState {
    Present,
    /// Only its id was recorded.
    NotKept,
    Erased,
    /// It was stored, and is gone or corrupt.
    Missing,
}

/// An item of content, with its bytes or those of its copy, if they are present.
pub(crate) struct ShownItem {
    pub(crate) name: String,
    pub(crate) summary: ItemSummary,
    pub(crate) bytes: Option<Vec<u8>>,
}

/// Finds one event, and gives all that the log says of it.
pub(crate) fn show(context: &mut Context<'_>, request: &ShowRequest) -> Result<ShownEvent> {
    let (session, seq) = context.resolve(&request.session, &request.reference)?;
    let source = StepSource::new(context.store(), session)?;
    let (session, graph) = (source.session(), source.graph());
    warnings::of_trust(context.observer, session);
    let read = |seq| session.event(seq).map(StoredEvent);
    let (step, is_step) = (source.step(seq), graph.is_step(seq));
    let mut shown = ShownEvent {
        session_id: session.id().clone(),
        event: read(seq)?,
        amendments: session.amendments_of(seq).map(read).collect::<Result<_>>()?,
        verdicts: graph.verdicts_on(seq).map(read).collect::<Result<_>>()?,
        state: is_step.then(|| step.state()),
        live: is_step.then(|| step.is_live()),
        upstream: step.upstream(),
        downstream: step.downstream(),
        content: BTreeMap::new(),
        seq,
    };
    let summaries = shown.items().map(|item| item.map(|item| (item.name, item.summary)));
    shown.content = summaries.collect::<Result<_>>()?;
    Ok(shown)
}

impl ShownEvent {
    fn source(&self) -> &StepSource {
        &self.downstream.source
    }

    /// The event as a step, if it is one.
    pub(crate) fn step(&self) -> Option<Step> {
        self.state.map(|_| self.source().step(self.seq))
    }

    /// The event, and then its amendments.
    pub(crate) fn with_amendments(&self) -> impl DoubleEndedIterator<Item = &StoredEvent> {
        [&self.event].into_iter().chain(&self.amendments)
    }

    /// Who gave each of `verdicts`, and why.
    pub(crate) fn recorded_verdicts(&self) -> Result<Vec<RecordedVerdict>> {
        let source = self.source();
        source.graph().verdicts_on(self.seq).map(|at| source.verdict(at)).collect()
    }

    /// Reads the content of the event and its amendments, one item at a time, inputs first.
    pub(crate) fn items(&self) -> impl Iterator<Item = Result<ShownItem>> {
        let named = self.with_amendments().flat_map(|event| in_reading_order(event.get()));
        named.map(|(name, item)| self.read_item(name.into(), item))
    }

    fn read_item(&self, name: String, item: ContentRef) -> Result<ShownItem> {
        let mut content = self.source().content();
        let copy = content.copy_of(item.id)?;
        let (state, bytes) = match content.read(&item)? {
            StoredItem::Present(bytes) if copy.is_some() => (ItemState::Erased, Some(bytes)),
            StoredItem::Present(bytes) => (ItemState::Present, Some(bytes)),
            StoredItem::NotKept => (ItemState::NotKept, None),
            StoredItem::Erased => (ItemState::Erased, None),
            StoredItem::Missing => (ItemState::Missing, None),
        };
        let summary =
            ItemSummary { id: item.id, size: item.size, masked: item.masked, state, copy };
        Ok(ShownItem { name, summary, bytes })
    }
}
