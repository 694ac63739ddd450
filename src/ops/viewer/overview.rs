//! A session's row in the viewer's list, and which session the viewer opens with.

use serde::Serialize;

use crate::analysis::assess_session;
use crate::error::Result;
use crate::event::SessionId;
use crate::fold::TrustSummary;
use crate::ops::context::Context;
use crate::ops::status::StateCounts;
use crate::session::{OpenSession, SessionChoice};
use crate::store::Band;

/// How a session stands, in brief.
#[derive(Serialize)]
pub(crate) struct Overview {
    counts: StateCounts,
    /// The name of the first one.
    root_cause: Option<String>,
    indicators: Vec<ShownIndicator>,
}

/// An indicator, in words for the page.
#[derive(Serialize)]
struct ShownIndicator {
    label: &'static str,
    value: Option<String>,
    band: Option<Band>,
    text: String,
}

/// Counts a session's steps by state, and rates it.
pub(crate) fn overview(context: &mut Context<'_>, id: &SessionId) -> Result<Overview> {
    let store = context.store_at_once();
    let session = OpenSession::open(store, id)?;
    let (graph, trust) = (&session.graph, session.trust()?);
    let root_causes = TrustSummary::of(graph, &trust).root_causes;
    let indicators =
        assess_session(store, id)?.indicators.into_iter().map(|indicator| ShownIndicator {
            label: indicator.label,
            value: indicator.value_text(),
            band: indicator.band,
            text: indicator.text(),
        });
    Ok(Overview {
        counts: StateCounts::of(graph, &trust),
        root_cause: root_causes.first().map(|step| graph.name(*step).to_owned()),
        indicators: indicators.collect(),
    })
}

/// Readies the store to be viewed, and names the session to show first. `None` shows the list.
pub(crate) fn first_session(
    context: &mut Context<'_>,
    choice: &SessionChoice,
) -> Result<Option<SessionId>> {
    let store = context.store_for_copying()?;
    let session = choice.named().cloned().map_or_else(|| store.current(), |id| Ok(Some(id)))?;
    match &session {
        Some(session) => drop(store.require(session)?),
        None if store.sessions()?.is_empty() => return Err(store.no_sessions()),
        None => {}
    }
    Ok(session)
}
