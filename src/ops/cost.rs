//! Say what the model calls cost, by session, model, day or project.

use super::context::Context;
use super::selection::{Selection, SessionFilter, select};
use crate::analysis::cost::{CostGrouping, CostReport, PriceList};
use crate::error::Result;

/// What to ask of [`cost`].
pub(crate) struct CostRequest {
    pub(crate) filter: SessionFilter,
    /// What each row stands for.
    pub(crate) by: CostGrouping,
}

/// Prices the model calls of the sessions that the filter leaves.
pub(crate) fn cost(context: &mut Context<'_>, request: &CostRequest) -> Result<CostReport> {
    let store = context.store();
    let prices = PriceList::new(&store.config()?.prices)?;
    let Selection { scope, failures, .. } = select(context, &request.filter)?;
    let mut report = context.reading("counting", None, || {
        CostReport::of(&scope, request.by, &prices, &mut store.content())
    });
    report.add_failures(failures);
    Ok(report)
}
