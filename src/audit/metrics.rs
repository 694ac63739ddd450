//! Feeds the metrics fold from a session or from a whole store.

use crate::error::Result;
use crate::event::SessionId;
use crate::fold::{Metrics, MetricsFold};
use crate::store::{Cursor, History, Store};

/// Over the whole history: work that a fork dropped was still done, and paid for.
pub(crate) fn session_metrics(store: &Store, session: &SessionId) -> Result<Metrics> {
    let mut fold = MetricsFold::default();
    feed(&mut fold, &store.history(session)?, Cursor::default())?;
    Ok(fold.finish(Some(session.clone())))
}

/// Each event counts once, however many forks share it. Also returns the number of sessions.
pub(crate) fn store_metrics(store: &Store) -> Result<(Metrics, usize)> {
    let (summaries, mut failures) = store.summaries()?;
    failures.pop().map_or(Ok(()), Err)?;
    let mut fold = MetricsFold::default();
    for tree in Store::fork_trees(&summaries) {
        for (depth, summary) in tree {
            let history = store.history(&summary.session_id)?;
            feed(
                &mut fold,
                &history,
                if depth == 0 { Cursor::default() } else { history.own_start() },
            )?;
        }
        fold.end_tree();
    }
    Ok((fold.finish(None), summaries.len()))
}

fn feed(fold: &mut MetricsFold, history: &History, mut from: Cursor) -> Result<()> {
    history.scan_from(&mut from, |event| {
        fold.step(event);
        Ok(())
    })
}
