//! Feeds the metrics fold from a session or from a whole store, and rates what it gives.

use schemars::JsonSchema;
use serde::Serialize;

use super::indicators::{Indicator, rate};
use crate::error::Result;
use crate::event::SessionId;
use crate::fold::{Metrics, MetricsFold};
use crate::store::{Cursor, Store};

/// What `metrics.json` holds.
#[derive(Serialize, JsonSchema)]
pub(crate) struct RatedMetrics {
    /// Over the whole history: work that a fork dropped was still done, and paid for.
    #[serde(flatten)]
    pub(crate) metrics: Metrics,
    #[serde(flatten)]
    pub(crate) fork: Option<ForkMetrics>,
    /// For a fork, those of its own part: else the failure that it left behind would count for ever.
    pub(crate) indicators: [Indicator; 5],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sessions: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ForkMetrics {
    pub(crate) own: Metrics,
    pub(crate) inherited: Metrics,
}

pub(crate) fn assess_session(store: &Store, session: &SessionId) -> Result<RatedMetrics> {
    let history = store.history(session)?;
    let parent = history.own().fork.as_ref().map(|fork| fork.parent.clone());
    let [mut whole, mut own, mut inherited] = <[MetricsFold; 3]>::default();
    history.scan(|event| {
        whole.step(event);
        match event.seq() < history.own().start.next_seq {
            true => inherited.step(event),
            false if parent.is_some() => own.step(event),
            false => {}
        }
        Ok(())
    })?;
    let metrics = whole.finish(Some(session.clone()));
    let fork = parent.map(|parent| ForkMetrics {
        own: own.finish(Some(session.clone())),
        inherited: inherited.finish(Some(parent)),
    });
    let rated = fork.as_ref().map_or(&metrics, |fork| &fork.own);
    let indicators = rate(rated, 1, &store.config()?.indicators);
    Ok(RatedMetrics { metrics, fork, indicators, sessions: None })
}

/// Each event counts once, however many forks share it.
pub(crate) fn assess_store(store: &Store) -> Result<RatedMetrics> {
    let (summaries, mut failures) = store.summaries()?;
    failures.pop().map_or(Ok(()), Err)?;
    let (mut fold, mut histories) = (MetricsFold::default(), store.histories());
    for tree in Store::fork_trees(&summaries) {
        for (depth, summary) in tree {
            let history = histories.open(&summary.session_id)?;
            let mut from = if depth == 0 { Cursor::default() } else { history.own_start() };
            history.scan_from(&mut from, |event| {
                fold.step(event);
                Ok(())
            })?;
        }
        fold.end_tree();
    }
    let metrics = fold.finish(None);
    let indicators = rate(&metrics, summaries.len(), &store.config()?.indicators);
    Ok(RatedMetrics { metrics, fork: None, indicators, sessions: Some(summaries.len()) })
}
