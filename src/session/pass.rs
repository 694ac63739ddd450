//! Opens many sessions in one pass over a store, and reads what they share only once.

use foldhash::HashMap;

use super::folding::fold_from;
use super::open::OpenSession;
use super::pending::{Pending, QuietAncestors, digest_of_heads};
use crate::error::Result;
use crate::event::{Chain, Digest, EventHash, Policy, SessionId};
use crate::fold::Graph;
use crate::store::{Cursor, History, Store};

/// Without it, a chain of forks would be read once for each fork in it.
///
/// It uses no cache, and does not notice a change to an ancestor that it has met. It saves the most
/// if each session comes right after its parent.
pub(crate) struct SessionPass<'a> {
    store: &'a Store,
    /// The last event of each ancestor; `None` if that cannot be read.
    heads: HashMap<SessionId, Option<EventHash>>,
    quiet_ancestors: QuietAncestors,
    /// What the last fork inherited.
    inherited: Option<InheritedGraph>,
}

/// The graph of all the ancestors of a session.
struct InheritedGraph {
    graph: Graph,
    cursor: Cursor,
    /// How many ancestors there are, and where the last of them ends.
    ancestors: usize,
    end: Chain,
}

impl<'a> SessionPass<'a> {
    pub(crate) fn new(store: &'a Store) -> Self {
        Self { store, heads: <_>::default(), quiet_ancestors: <_>::default(), inherited: None }
    }

    /// Like [`super::trust_inputs_digest`].
    pub(crate) fn trust_inputs_digest(
        &mut self,
        history: &History,
        policy: Option<&Policy>,
    ) -> Digest {
        digest_of_heads(history, policy, |session| match self.heads.get(session) {
            Some(head) => *head,
            None => {
                let head = self.store.summary(session).ok().map(|summary| summary.head);
                *self.heads.entry(session.clone()).or_insert(head)
            }
        })
    }

    /// Like [`OpenSession::open_uncached`].
    pub(crate) fn open(&mut self, history: History) -> Result<OpenSession> {
        let (mut graph, mut cursor) = self.inherited_by(&history)?;
        fold_from(&history, &mut cursor, &mut graph)?;
        let pending =
            Pending::find_unless_quiet(self.store, &history, &graph, &mut self.quiet_ancestors)?;
        OpenSession::with_pending(history, graph, cursor, pending)
    }

    /// The graph of the ancestors of `history`, and where it ends.
    fn inherited_by(&mut self, history: &History) -> Result<(Graph, Cursor)> {
        let ancestors = history.ancestors();
        let (Some(parent), Some(start)) = (ancestors.last(), history.inherited()) else {
            return Ok(<_>::default());
        };
        let is_start_of_it = |last: &InheritedGraph| {
            ancestors.get(last.ancestors - 1).is_some_and(|ancestor| ancestor.end == last.end)
        };
        let last = self.inherited.take().filter(is_start_of_it);
        let (mut graph, mut cursor) =
            last.map(|last| (last.graph, last.cursor)).unwrap_or_default();
        fold_from(&start, &mut cursor, &mut graph)?;
        let (ancestors, end) = (ancestors.len(), parent.end);
        self.inherited = Some(InheritedGraph { graph: graph.clone(), cursor, ancestors, end });
        Ok((graph, cursor))
    }
}
