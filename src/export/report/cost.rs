//! What the model calls cost, in sentences.

use crate::analysis::Scope;
use crate::analysis::cost::{CostGrouping, CostReport, PriceList};
use crate::error::Result;
use crate::store::Store;
use crate::text::as_text;

/// The cost of `scope`, with a row for each session. Refuses if any of it cannot be read.
pub(super) fn cost_by_session(store: &Store, scope: &Scope) -> Result<CostReport> {
    let prices = PriceList::new(&store.config()?.prices)?;
    let mut report = CostReport::of(scope, CostGrouping::Session, &prices, &mut store.content());
    report.failures.pop().map_or(Ok(report), Err)
}

/// The total, the prices that it rests on, and what the forks saved and wasted.
pub(super) fn cost_sentences(report: &CostReport) -> String {
    if report.total.calls == 0 {
        return "No model call is recorded.".to_owned();
    }
    let settings =
        if report.has_price_settings { " and those in this store's settings" } else { "" };
    let mut text = format!(
        "At the list prices of {}{settings}: {}.",
        report.prices_date,
        as_text(&report.total.text())
    );
    if let [fork] = &report.forks[..] {
        let [kept, dropped] = [fork.saved, fork.wasted].map(|cost| match cost.calls {
            0 => "no model call".to_owned(),
            _ => as_text(&cost.text()),
        });
        let name = as_text(fork.session_id.as_str());
        text += &format!(" What the fork {name} kept: {kept}. What it dropped: {dropped}.");
    }
    text
}
