//! Feeds the metrics fold from a session or from a whole store, and rates what it gives.

use schemars::JsonSchema;
use serde::Serialize;

use super::indicators::{Indicator, rate};
use crate::error::Result;
use crate::event::{Event, SessionId};
use crate::fold::{Fold, Metrics, MetricsFold};
use crate::session::{fold_from, fold_history};
use crate::store::{Cursor, Store};

/// The metrics of a session or a store, with the indicators that rate them. `metrics.json` holds
/// this.
#[derive(Serialize, JsonSchema)]
pub(crate) struct RatedMetrics {
    /// The figures of the whole history: work that a fork dropped was still done, and paid for.
    #[serde(flatten)]
    pub(crate) metrics: Metrics,
    /// Only for a fork.
    #[serde(flatten)]
    pub(crate) fork: Option<ForkMetrics>,
    /// A fork is rated on its own work, or else the failure that it left behind would count for
    /// ever. A store is rated on its average session.
    pub(crate) indicators: [Indicator; 5],
    /// How many sessions were counted. Only for a whole store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sessions: Option<usize>,
}

/// The figures of a fork's two parts.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ForkMetrics {
    /// What the fork itself did.
    pub(crate) own: Metrics,
    /// What it inherited, including the steps that it dropped.
    pub(crate) inherited: Metrics,
}

/// Counts a fork's history as a whole, and its two parts apart.
#[derive(Default)]
struct ForkFold {
    /// The `seq` of the fork's first event of its own.
    own_start: u64,
    whole: MetricsFold,
    own: MetricsFold,
    inherited: MetricsFold,
}

impl Fold for ForkFold {
    fn step(&mut self, event: Event<'_>) -> Result<()> {
        let part = if event.seq() < self.own_start { &mut self.inherited } else { &mut self.own };
        Fold::step(part, event)?;
        Fold::step(&mut self.whole, event)
    }
}

/// Counts the history of one session, and rates it against the store's bands.
pub(crate) fn assess_session(store: &Store, session_id: &SessionId) -> Result<RatedMetrics> {
    let history = store.history(session_id)?;
    let (whole, fork) = match &history.own().fork {
        None => (fold_history::<MetricsFold>(&history)?.0, None),
        Some(forked) => {
            let mut fold =
                ForkFold { own_start: history.own().start.next_seq, ..ForkFold::default() };
            fold_from(&history, &mut Cursor::default(), &mut fold)?;
            let own = fold.own.finish(Some(session_id.clone()));
            let inherited = fold.inherited.finish(Some(forked.parent.clone()));
            (fold.whole, Some(ForkMetrics { own, inherited }))
        }
    };
    let metrics = whole.finish(Some(session_id.clone()));
    let rated = fork.as_ref().map_or(&metrics, |fork| &fork.own);
    let indicators = rate(rated, 1, &store.config()?.indicators);
    Ok(RatedMetrics { metrics, fork, indicators, sessions: None })
}

/// Counts every session of the store, and rates the average one. Each event counts once, however
/// many forks share it.
pub(crate) fn assess_store(store: &Store) -> Result<RatedMetrics> {
    let (summaries, mut failures) = store.summaries()?;
    if let Some(failure) = failures.pop() {
        return Err(failure);
    }
    tracing::debug!(sessions = summaries.len(), "counting the whole store");
    let mut fold = MetricsFold::default();
    let mut histories = store.histories();
    for tree in Store::fork_trees(&summaries) {
        for (depth, summary) in tree {
            let history = histories.open(&summary.session_id)?;
            let mut from = if depth == 0 { Cursor::default() } else { history.own_start() };
            fold_from(&history, &mut from, &mut fold)?;
        }
        fold.end_tree();
    }
    let metrics = fold.finish(None);
    let indicators = rate(&metrics, summaries.len(), &store.config()?.indicators);
    Ok(RatedMetrics { metrics, fork: None, indicators, sessions: Some(summaries.len()) })
}
