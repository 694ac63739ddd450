//! The cost of one history.

use super::collector::CallCollector;
use super::price_list::PriceList;
use super::total::{Cost, as_seq};
use crate::error::Result;
use crate::fold::ModelCallsFold;
use crate::session::fold_history_with_cache;
use crate::store::History;

/// What a history cost, as a whole and in its two parts. Only a fork has an inherited part.
#[derive(Clone, Copy, Default)]
pub(crate) struct HistoryCost {
    pub(crate) whole: Cost,
    pub(crate) own: Cost,
    /// With the steps that the fork dropped.
    pub(crate) inherited: Cost,
}

impl HistoryCost {
    /// Prices a history. It reads no content, and only the events that the cache has not seen.
    pub(crate) fn of(history: &History, prices: &PriceList) -> Result<Self> {
        Ok(Self::of_calls(history, &fold_history_with_cache(history)?.0, prices))
    }

    /// Like [`HistoryCost::of`], for a caller that has listed the `calls` of the history.
    pub(in crate::analysis) fn of_calls(
        history: &History,
        calls: &ModelCallsFold,
        prices: &PriceList,
    ) -> Self {
        let own_start = history.own().start.next_seq;
        let (mut cost, mut collector) = (Self::default(), CallCollector::default());
        collector.add(calls, 0, ());
        for counted in collector.end_tree() {
            let charge = prices.charge(&counted.call);
            let is_own = counted.call.seq >= as_seq(own_start);
            if is_own { &mut cost.own } else { &mut cost.inherited }.add(&charge);
            cost.whole.add(&charge);
        }
        cost.whole.add_gaps(calls, 0);
        cost.own.add_gaps(calls, own_start);
        cost.inherited.has_gaps = own_start > 0 && cost.whole.has_gaps;
        cost
    }
}
