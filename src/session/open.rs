//! A session's history, with its graph and the one answer for its trust.

use std::sync::{Arc, OnceLock};

use super::folding::{fold_from, fold_history, fold_history_saving_after, fold_history_with_cache};
use super::pending::Pending;
use crate::error::Result;
use crate::event::{Event, EventHash, OwnedEvent, SessionId};
use crate::fold::{Fold, Frame, Graph, Playback, Seq, State, Trust};
use crate::store::{Cursor, EventFinder, History, Store};

/// A session as it stood when it was opened or last refreshed. Opening one writes nothing.
///
/// Its graph and trust are *settled*: they apply the policy in the settings and all that an ancestor
/// has withdrawn, whether or not the log has recorded those yet.
pub(crate) struct OpenSession {
    pub(crate) history: History,
    /// The settled graph. After the history's events, it has one for each pending withdrawal.
    pub(crate) graph: Graph,
    /// The graph of the history alone, kept only where that differs.
    recorded: Option<Graph>,
    pending: Pending,
    trust: OnceLock<Result<Arc<Trust>>>,
    /// Where in the history the graph ends.
    cursor: Cursor,
    finder: EventFinder,
}

impl OpenSession {
    /// Opens a session, going on from its cached graph if that is sound.
    pub(crate) fn open(store: &Store, id: &SessionId) -> Result<Self> {
        let history = store.history(id)?;
        let (graph, cursor) = fold_history_with_cache(&history)?;
        Self::settled(store, history, graph, cursor)
    }

    /// Like [`OpenSession::open`], for a question that opens many sessions.
    ///
    /// It caches the graph of a short history too, since the time that each takes then adds up.
    pub(crate) fn open_among_many(store: &Store, history: History) -> Result<Self> {
        const SNAPSHOT_AFTER: Seq = 20;
        let (graph, cursor) = fold_history_saving_after(&history, SNAPSHOT_AFTER)?;
        Self::settled(store, history, graph, cursor)
    }

    /// Opens `history`, reading and checking every byte of it.
    pub(crate) fn open_uncached(store: &Store, history: History) -> Result<Self> {
        let (graph, cursor) = fold_history(&history)?;
        Self::settled(store, history, graph, cursor)
    }

    /// Like [`OpenSession::open_uncached`], and also returns the frames that replay the history.
    ///
    /// The moment `wanted` is sure to have a frame. `each` is given every event in order.
    pub(crate) fn open_with_frames(
        store: &Store,
        history: History,
        wanted: Option<Seq>,
        mut each: impl FnMut(Event<'_>),
    ) -> Result<(Self, Vec<Frame>)> {
        let (mut playback, mut cursor) = (Playback::new(history.len(), wanted), Cursor::default());
        history.scan_from(&mut cursor, |event| playback.step(event).map(|()| each(event)))?;
        let pending = Pending::find(store, &history, playback.graph())?;
        let settled = pending.applied_to(playback.graph())?;
        let (graph, frames) = playback.finish(settled.as_ref())?;
        let mut session = Self::unsettled(history, graph, cursor, pending);
        session.use_graph(settled);
        Ok((session, frames))
    }

    fn settled(store: &Store, history: History, graph: Graph, cursor: Cursor) -> Result<Self> {
        let pending = Pending::find(store, &history, &graph)?;
        Self::with_pending(history, graph, cursor, pending)
    }

    /// The session whose `history`, which ends at `cursor`, has this `graph` and lacks what is `pending`.
    pub(super) fn with_pending(
        history: History,
        graph: Graph,
        cursor: Cursor,
        pending: Pending,
    ) -> Result<Self> {
        let mut session = Self::unsettled(history, graph, cursor, pending);
        session.apply_pending().map(|()| session)
    }

    /// The session before what is `pending` has been applied to its `graph`.
    fn unsettled(history: History, graph: Graph, cursor: Cursor, pending: Pending) -> Self {
        let (trust, finder) = (OnceLock::new(), EventFinder::default());
        Self { history, graph, recorded: None, pending, trust, cursor, finder }
    }

    /// Takes in what the session, its ancestors and the settings have gained.
    pub(crate) fn refresh(&mut self, store: &Store) -> Result<()> {
        self.fold_new_events(store.history(self.id())?)?;
        self.pending = Pending::find(store, &self.history, &self.graph)?;
        self.apply_pending()
    }

    /// Takes in the new events of `history`, which is this session opened later.
    ///
    /// Unlike [`OpenSession::refresh`], it does not read the ancestors or the settings again. So it
    /// is quick, and safe while a lock is held.
    pub(crate) fn advance_to(&mut self, history: History) -> Result<()> {
        self.fold_new_events(history)?;
        self.pending.drop_recorded(&self.graph);
        self.apply_pending()
    }

    /// Leaves `graph` as the graph of `history` alone.
    fn fold_new_events(&mut self, history: History) -> Result<()> {
        if let Some(recorded) = self.recorded.take() {
            self.graph = recorded;
        }
        (self.history, self.trust) = (history, OnceLock::new());
        fold_from(&self.history, &mut self.cursor, &mut self.graph)
    }

    fn apply_pending(&mut self) -> Result<()> {
        let settled = self.pending.applied_to(&self.graph)?;
        self.use_graph(settled);
        Ok(())
    }

    fn use_graph(&mut self, settled: Option<Graph>) {
        self.recorded = settled.map(|settled| std::mem::replace(&mut self.graph, settled));
    }

    pub(crate) fn id(&self) -> &SessionId {
        self.history.session()
    }

    /// The state of every step. Refuses if the history holds a rule that this version does not know.
    pub(crate) fn trust(&self) -> Result<Arc<Trust>> {
        self.trust.get_or_init(|| Trust::of(&self.graph).map(Arc::new)).clone()
    }

    /// The state that `step` has for someone who is handed the log, and nothing that is pending.
    pub(crate) fn state_in_log_alone(&self, step: Seq) -> Result<State> {
        match &self.recorded {
            Some(recorded) => Trust::of(recorded).map(|trust| trust.state(step)),
            None => self.trust().map(|trust| trust.state(step)),
        }
    }

    /// The verdicts that the log's own policy bars, and the pending one would let count.
    pub(crate) fn verdicts_readmitted(&self) -> Vec<Seq> {
        let mut barred = self.recorded.as_ref().map(Graph::barred_verdicts).unwrap_or_default();
        if !barred.is_empty() {
            let still_barred = self.graph.barred_verdicts();
            barred.retain(|verdict| still_barred.binary_search(verdict).is_err());
        }
        barred
    }

    /// What the graph applies, and the log does not hold yet.
    pub(crate) fn pending(&self) -> &Pending {
        &self.pending
    }

    /// Refuses if the settings could not be read, for an answer that cannot carry a warning.
    pub(crate) fn require_settings(&self) -> Result<()> {
        self.pending.settings_error.clone().map_or(Ok(()), Err)
    }

    /// The graph of the history alone. A fork event is folded against this one.
    pub(super) fn recorded_graph(&self) -> &Graph {
        self.recorded.as_ref().unwrap_or(&self.graph)
    }

    /// The hashes of the history's own events, in order.
    pub(crate) fn hashes(&self) -> &[EventHash] {
        self.recorded_graph().hashes()
    }

    /// The event at `seq` in the graph. For a pending withdrawal, that is the ancestor's event.
    pub(crate) fn event(&self, seq: Seq) -> Result<OwnedEvent> {
        let past_head = (seq as usize).checked_sub(self.hashes().len());
        match past_head.and_then(|index| self.pending.inheritance.withdrawn.get(index)) {
            Some(withdrawal) => Ok(withdrawal.event.clone()),
            None => self.finder.event(&self.history, seq.into(), self.graph.hash(seq)),
        }
    }

    /// The amendments of `step` that the history holds.
    ///
    /// A pending one bears only on the step's state and outcome. Its content is the ancestor's, which
    /// no check of this session covers, and no erasure in it should reach.
    pub(crate) fn amendments_of(&self, step: Seq) -> impl Iterator<Item = Seq> {
        self.recorded_graph().amendments_of(step)
    }

    /// An event and, if it is a step, its amendments.
    pub(crate) fn with_amendments(&self, seq: Seq) -> Result<Vec<OwnedEvent>> {
        [seq].into_iter().chain(self.amendments_of(seq)).map(|seq| self.event(seq)).collect()
    }
}
