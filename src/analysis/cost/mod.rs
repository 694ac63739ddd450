//! What model calls cost.
//!
//! The fold `ModelCallsFold` lists a history's calls, and a [`PriceList`] gives each a charge. A
//! [`Cost`] sums charges: those of one history in [`HistoryCost`], and of a scope in [`CostReport`].

mod collector;
mod forks;
mod history;
mod model_names;
mod price_list;
mod report;
#[cfg(test)]
mod tests;
mod total;

pub(super) use self::collector::CallCollector;
pub(crate) use self::forks::ForkCost;
pub(crate) use self::history::HistoryCost;
pub(crate) use self::price_list::PriceList;
pub(crate) use self::report::{CostGrouping, CostReport, CostRow};
pub(crate) use self::total::Cost;
