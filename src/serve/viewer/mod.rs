//! What the page in `web/` is given. It draws; every state that it shows is worked out here.

mod card;
mod file;
mod page;
mod scene;
mod search;

use serde_json::{Value, json};

pub(super) use self::card::{Cards, Detail};
pub(crate) use self::file::write_file;
pub(super) use self::page::served_page;
pub(super) use self::scene::Scene;
pub(super) use self::search::search;
use crate::analysis::assess_session;
use crate::error::Result;
use crate::event::SessionId;
use crate::fold::Standing;
use crate::ops::status::StateCounts;
use crate::session::OpenSession;
use crate::store::Store;

/// A session's row in the list. Its states allow for what an ancestor has withdrawn.
pub(super) fn overview(store: &Store, session: &SessionId) -> Result<Value> {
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
