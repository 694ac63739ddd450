//! Feeds the metrics fold from a session or from a whole store, and rates what it gives.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::cost::{CallCollector, Cost, HistoryCost, PriceList};
use super::indicators::{Indicator, rate};
use crate::error::Result;
use crate::event::{Event, SessionId};
use crate::fold::{Fold, Metrics, MetricsFold, ModelCallsFold};
use crate::session::{fold_from, fold_history, fold_history_with_cache};
use crate::store::{Cursor, Store};

/// The metrics of a session or a store, with the indicators that rate them. `metrics.json` holds
/// this.
#[derive(Serialize, JsonSchema)]
pub(crate) struct RatedMetrics {
    /// The figures of the whole history: work that a fork dropped was still done, and paid for.
    #[serde(flatten)]
    pub(crate) metrics: Metrics,
    /// What those model calls cost.
    pub(crate) cost: Cost,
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
    /// What its own model calls cost.
    pub(crate) own_cost: Cost,
    /// What the model calls that it inherited cost.
    pub(crate) inherited_cost: Cost,
}

/// Runs a fold, and in the same pass lists the model calls.
#[derive(Default)]
struct WithCalls<F> {
    fold: F,
    calls: ModelCallsFold,
}

impl<F: Fold> Fold for WithCalls<F> {
    fn step(&mut self, event: Event<'_>) -> Result<()> {
        self.fold.step(event)?;
        self.calls.step(event)
    }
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
    let config = store.config()?;
    let prices = PriceList::new(&config.prices)?;
    let (whole, cost, fork) = match &history.own().fork {
        None => {
            let (WithCalls { fold, calls }, _) = fold_history::<WithCalls<MetricsFold>>(&history)?;
            (fold, HistoryCost::of_calls(&history, &calls, &prices).whole, None)
        }
        Some(forked) => {
            let fold = ForkFold { own_start: history.own().start.next_seq, ..ForkFold::default() };
            let mut both = WithCalls { fold, calls: ModelCallsFold::default() };
            fold_from(&history, &mut Cursor::default(), &mut both)?;
            let cost = HistoryCost::of_calls(&history, &both.calls, &prices);
            let fork = ForkMetrics {
                own: both.fold.own.finish(Some(session_id.clone())),
                inherited: both.fold.inherited.finish(Some(forked.parent.clone())),
                own_cost: cost.own,
                inherited_cost: cost.inherited,
            };
            (both.fold.whole, cost.whole, Some(fork))
        }
    };
    let metrics = whole.finish(Some(session_id.clone()));
    let rated = fork.as_ref().map_or(&metrics, |fork| &fork.own);
    let indicators = rate(rated, 1, &config.indicators);
    Ok(RatedMetrics { metrics, cost, fork, indicators, sessions: None })
}

/// [`assess_sessions`] on the whole store.
#[cfg(test)]
pub(crate) fn assess_store(store: &Store) -> Result<RatedMetrics> {
    assess_sessions(store, &store.sessions()?.into_iter().collect())
}

/// Counts the `chosen` sessions, and rates the average one. Each event counts once, for the session
/// that wrote it.
pub(crate) fn assess_sessions(store: &Store, chosen: &BTreeSet<SessionId>) -> Result<RatedMetrics> {
    let (summaries, mut failures) = store.summaries()?;
    if let Some(failure) = failures.pop() {
        return Err(failure);
    }
    tracing::debug!(sessions = chosen.len(), "counting the whole store");
    let config = store.config()?;
    let prices = PriceList::new(&config.prices)?;
    let mut fold = MetricsFold::default();
    let (mut collector, mut cost) = (CallCollector::default(), Cost::default());
    let mut histories = store.histories();
    for tree in Store::fork_trees(&summaries) {
        for (depth, summary) in tree.into_iter().filter(|(_, it)| chosen.contains(&it.session_id)) {
            let history = histories.open(&summary.session_id)?;
            let (calls, first_seq) = if depth == 0 {
                let mut both = WithCalls { fold, calls: ModelCallsFold::default() };
                fold_from(&history, &mut Cursor::default(), &mut both)?;
                fold = both.fold;
                (both.calls, 0)
            } else {
                fold_from(&history, &mut history.own_start(), &mut fold)?;
                (fold_history_with_cache(&history)?.0, history.own().start.next_seq)
            };
            collector.add(&calls, first_seq, ());
            cost.add_gaps(&calls, first_seq);
        }
        collector.end_tree().for_each(|counted| cost.add(&prices.charge(&counted.call)));
        fold.end_tree();
    }
    let metrics = fold.finish(None);
    let indicators = rate(&metrics, chosen.len(), &config.indicators);
    Ok(RatedMetrics { metrics, cost, fork: None, indicators, sessions: Some(chosen.len()) })
}
