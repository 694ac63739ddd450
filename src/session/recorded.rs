//! The graph of exactly what a log holds, before any policy or withdrawal from outside it.
//!
//! It is for work on the log's structure. To learn what can be trusted, open an `OpenSession`.

use crate::error::Result;
use crate::event::SessionId;
use crate::fold::{Graph, Seq};
use crate::store::{Cursor, History, Store};

/// With fewer new events than this, folding them again costs less than saving the graph.
const SNAPSHOT_AFTER: Seq = if cfg!(test) { 5 } else { 2000 };

/// The name and version under which the graph is cached.
const SNAPSHOT: (&str, &str) = ("graph", Graph::SNAPSHOT_VERSION);

/// The graph of a session's history, going on from the cached one if that is sound.
pub(crate) fn recorded_graph(store: &Store, session: &SessionId) -> Result<Graph> {
    fold_with_cache(&store.history(session)?).map(|(graph, _)| graph)
}

/// The graph of `history`, for which every byte is read and checked.
pub(crate) fn recorded_graph_uncached(history: &History) -> Result<Graph> {
    fold_without_cache(history).map(|(graph, _)| graph)
}

/// Returns the graph, and where in the history it ends.
pub(super) fn fold_with_cache(history: &History) -> Result<(Graph, Cursor)> {
    let snapshot =
        history.load_snapshot(SNAPSHOT, |mut input, size| Graph::read_snapshot(&mut input, size));
    let (mut graph, mut cursor): (Graph, Cursor) = snapshot.unwrap_or_default();
    let cached = graph.len();
    history.scan_from(&mut cursor, |event| graph.step(event))?;
    tracing::debug!(session = %history.session(), cached, folded = graph.len() - cached, "read the graph");
    if graph.len() - cached >= SNAPSHOT_AFTER {
        let write = |mut out: &mut dyn std::io::Write| graph.write_snapshot(&mut out);
        history.save_snapshot(SNAPSHOT, cursor, write);
    }
    Ok((graph, cursor))
}

/// Returns the graph, and where in the history it ends.
pub(super) fn fold_without_cache(history: &History) -> Result<(Graph, Cursor)> {
    let (mut graph, mut cursor) = (Graph::default(), Cursor::default());
    history.scan_from(&mut cursor, |event| graph.step(event))?;
    tracing::debug!(session = %history.session(), folded = graph.len(), "read the graph, with no cache");
    Ok((graph, cursor))
}
