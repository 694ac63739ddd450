//! The graph of exactly what a log holds, before any policy or withdrawal from outside it.
//!
//! It is for work on the log's structure. To learn what can be trusted, open an `OpenSession`.

use super::folding::{fold_history, fold_history_with_cache};
use crate::error::Result;
use crate::event::SessionId;
use crate::fold::Graph;
use crate::store::{History, Store};

/// The graph of a session's history, going on from the cached one if that is sound.
pub(crate) fn recorded_graph(store: &Store, session: &SessionId) -> Result<Graph> {
    fold_history_with_cache(&store.history(session)?).map(|(graph, _)| graph)
}

/// The graph of `history`, for which every byte is read and checked.
pub(crate) fn recorded_graph_uncached(history: &History) -> Result<Graph> {
    fold_history(history).map(|(graph, _)| graph)
}
