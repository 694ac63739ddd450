//! A history together with its graph.

use super::policy::pending_policy;
use super::withdrawals::Inheritance;
use crate::error::Result;
use crate::event::{Event, OwnedEvent, Policy, SessionId};
use crate::fold::{Frame, Graph, Playback, Seq, Trust};
use crate::store::{Cursor, History, Store};

/// With fewer new events than this, folding them again costs less than saving the graph.
const SNAPSHOT_AFTER: Seq = if cfg!(test) { 5 } else { 2000 };

const GRAPH: (&str, &str) = ("graph", Graph::SNAPSHOT_VERSION);

pub(crate) struct View {
    pub(crate) history: History,
    pub(crate) graph: Graph,
    cursor: Cursor,
}

impl View {
    /// Goes on from the cached graph, if there is a sound one.
    pub(crate) fn cached(store: &Store, session: &SessionId) -> Result<Self> {
        let history = store.history(session)?;
        let snapshot =
            history.load_snapshot(GRAPH, |mut input, size| Graph::read_snapshot(&mut input, size));
        let (graph, cursor) = snapshot.unwrap_or_default();
        let folded_before = graph.len();
        let mut view = Self { history, graph, cursor };
        view.fold_rest()?;
        if view.graph.len() - folded_before >= SNAPSHOT_AFTER {
            let write = |mut out: &mut dyn std::io::Write| view.graph.write_snapshot(&mut out);
            view.history.save_snapshot(GRAPH, view.cursor, write);
        }
        Ok(view)
    }

    /// Reads and checks every byte of the history, and uses no cache.
    pub(crate) fn checked(history: History) -> Result<Self> {
        let mut view = Self { history, graph: Graph::default(), cursor: Cursor::default() };
        view.fold_rest()?;
        Ok(view)
    }

    /// Like [`View::checked`], with the frames to replay it; one is for the moment `wanted`.
    pub(crate) fn played(
        history: History,
        wanted: Option<Seq>,
        mut each: impl FnMut(Event<'_>),
    ) -> Result<(Self, Trust, Vec<Frame>)> {
        let (mut playback, mut cursor) = (Playback::new(history.len(), wanted), Cursor::default());
        history.scan_from(&mut cursor, |event| playback.step(event).map(|()| each(event)))?;
        let (graph, trust, frames) = playback.finish()?;
        Ok((Self { history, graph, cursor }, trust, frames))
    }

    /// Takes in what the session has gained; `history` is the same session, opened later.
    pub(crate) fn advance(&mut self, history: History) -> Result<()> {
        self.history = history;
        self.fold_rest()
    }

    fn fold_rest(&mut self) -> Result<()> {
        let graph = &mut self.graph;
        self.history.scan_from(&mut self.cursor, |event: Event<'_>| graph.step(event))
    }

    pub(crate) fn session(&self) -> &SessionId {
        self.history.session()
    }

    pub(crate) fn trust(&self) -> Result<Trust> {
        Trust::of(&self.graph)
    }

    /// As it would be if `policy` were recorded now.
    pub(crate) fn trust_under(&self, policy: &Policy) -> Result<Trust> {
        let mut graph = self.graph.clone();
        graph.adopt(policy);
        Trust::of(&graph)
    }

    /// The graph as it will be once the policy in the settings, and what ancestors withdrew, are in it.
    pub(crate) fn settled_graph(&self, store: &Store) -> Result<Graph> {
        let withdrawn = Inheritance::of(store, self, &self.trust()?)?.withdrawn;
        let mut graph = self.graph.with_withdrawals(&withdrawn)?;
        pending_policy(store, self)?.iter().for_each(|policy| graph.adopt(policy));
        Ok(graph)
    }

    pub(crate) fn event(&self, seq: Seq) -> Result<OwnedEvent> {
        self.history.event(seq.into(), self.graph.hash(seq))
    }

    /// An event and, if it is a step, its amendments.
    pub(crate) fn with_amendments(&self, seq: Seq) -> Result<Vec<OwnedEvent>> {
        [seq].into_iter().chain(self.graph.amendments_of(seq)).map(|seq| self.event(seq)).collect()
    }
}
