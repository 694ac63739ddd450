//! A session's row in the list of sessions.

use serde_json::{Value, json};

use crate::analysis::assess_session;
use crate::error::Result;
use crate::event::SessionId;
use crate::fold::Standing;
use crate::ops::status::StateCounts;
use crate::session::OpenSession;
use crate::store::Store;

/// A session's row in the list. Its states allow for what an ancestor has withdrawn.
pub(crate) fn overview(store: &Store, session: &SessionId) -> Result<Value> {
    let open = OpenSession::open(store, session)?;
    let (graph, trust, assessment) = (&open.graph, open.trust()?, assess_session(store, session)?);
    let indicators = assessment.indicators.iter().map(
        |it| json!({ "label": it.label, "value": it.shown(), "band": it.band, "text": it.text() }),
    );
    let cause = Standing::of(&graph, &trust).root_causes.first().map(|step| graph.name(*step));
    Ok(json!({
        "counts": StateCounts::of(graph, &trust),
        "root_cause": cause,
        "indicators": indicators.collect::<Vec<_>>(),
    }))
}
