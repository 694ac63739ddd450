//! How sessions stand, in brief, and which session the viewer opens with.

use serde::Serialize;

use crate::analysis::{assess_session, gaps_of};
use crate::error::{Error, Result};
use crate::event::SessionId;
use crate::fold::TrustSummary;
use crate::ops::context::Context;
use crate::ops::status::StateCounts;
use crate::session::{OpenSession, SessionChoice};
use crate::store::Band;

/// A session's trust, for its row in a list.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Standing {
    Known {
        counts: StateCounts,
        /// The name of the first one.
        root_cause: Option<String>,
        has_gaps: bool,
    },
    Unknown {
        error: String,
    },
}

/// An indicator, in words for the page.
#[derive(Serialize)]
pub(crate) struct ShownIndicator {
    label: &'static str,
    value: Option<String>,
    band: Option<Band>,
    text: String,
}

/// How each of `sessions` stands. One that cannot be read does not keep out the others.
pub(crate) fn standings(context: &mut Context<'_>, sessions: &[SessionId]) -> Vec<Standing> {
    let store = context.store_at_once();
    let standing = |id: &SessionId| {
        let session = OpenSession::open_among_many(store, store.history(id)?)?;
        let (graph, trust) = (&session.graph, session.trust()?);
        let root_causes = TrustSummary::of(graph, &trust).root_causes;
        Ok(Standing::Known {
            counts: StateCounts::of(graph, &trust),
            root_cause: root_causes.first().map(|step| graph.name(*step).to_owned()),
            has_gaps: !gaps_of(&session).is_empty(),
        })
    };
    let unknown = |error: Error| Standing::Unknown { error: error.to_string() };
    sessions.iter().map(|id| standing(id).unwrap_or_else(unknown)).collect()
}

/// Rates a session.
pub(crate) fn indicators(context: &mut Context<'_>, id: &SessionId) -> Result<Vec<ShownIndicator>> {
    let rated = assess_session(context.store_at_once(), id)?.indicators.into_iter();
    let shown = rated.map(|indicator| ShownIndicator {
        label: indicator.label,
        value: indicator.value_text(),
        band: indicator.band,
        text: indicator.text(),
    });
    Ok(shown.collect())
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
