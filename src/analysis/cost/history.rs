//! The cost of one history.

use super::collector::CallCollector;
use super::price_list::PriceList;
use super::total::{Cost, as_seq};
use crate::fold::ModelCallsFold;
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
    /// Prices a history, whose `calls` have been listed.
    pub(crate) fn of_calls(history: &History, calls: &ModelCallsFold, prices: &PriceList) -> Self {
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
