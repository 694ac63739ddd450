//! Counts of agents, tools and tokens, and the indicators that rate them.

use schemars::JsonSchema;
use serde::Serialize;

use super::context::Context;
use super::selection::{SessionFilter, select_whole};
use crate::analysis::{Indicator, RatedMetrics, assess_session, assess_sessions, summary_markdown};
use crate::error::{Error, Result};
use crate::session::SessionChoice;
pub(crate) use crate::store::Band;

/// What to ask of [`metrics`].
pub(crate) struct MetricsRequest {
    pub(crate) scope: MetricsScope,
    /// A band that no indicator may be in, or be worse than.
    pub(crate) fail_on: Option<Band>,
}

/// What to count.
pub(crate) enum MetricsScope {
    /// One session's whole history. `with_summary` also asks for the text of its `summary.md`.
    Session { session: SessionChoice, with_summary: bool },
    /// Every session that the filter leaves, counting shared history once.
    Store(SessionFilter),
}

/// The metrics of a session or of a store.
#[derive(Serialize, JsonSchema)]
pub(crate) struct MetricsAnswer {
    #[serde(flatten)]
    pub(crate) rated: RatedMetrics,
    /// The session on one page of Markdown, if that was asked for.
    #[serde(skip)]
    pub(crate) summary: Option<String>,
    /// Names the indicators that have reached the band in `fail_on`, if any has.
    #[serde(skip)]
    pub(crate) gate_failure: Option<Error>,
}

/// Counts the work of a session or of the whole store, and rates it against the configured bands.
pub(crate) fn metrics(
    context: &mut Context<'_>,
    request: &MetricsRequest,
) -> Result<MetricsAnswer> {
    let store = context.store();
    let (rated, summary) = match &request.scope {
        MetricsScope::Session { session, with_summary } => {
            let session_id = context.session_id(session)?;
            let rated = assess_session(store, &session_id)?;
            let summary = with_summary.then(|| summary_markdown(store, &session_id, &rated));
            (rated, summary.transpose()?)
        }
        MetricsScope::Store(filter) => {
            let chosen = select_whole(context, filter)?;
            if chosen.is_empty() && filter.needs_description() && request.fail_on.is_some() {
                // A misspelt filter must not pass a gate.
                return Err(Error::refused("there is no session to hold against --fail-on")
                    .hint("`agentlog sessions` lists them, with their projects and dates"));
            }
            (context.reading("counting", None, || assess_sessions(store, &chosen))?, None)
        }
    };
    let gate_failure = request.fail_on.and_then(|band| gate_failure(&rated.indicators, band));
    Ok(MetricsAnswer { rated, summary, gate_failure })
}

/// The refusal for the indicators that are in `band` or a worse one. One with no value passes.
fn gate_failure(indicators: &[Indicator], band: Band) -> Option<Error> {
    let failing: Vec<_> = indicators
        .iter()
        .filter(|indicator| indicator.band >= Some(band))
        .map(|indicator| format!("{} is {}", indicator.name, indicator.text()))
        .collect();
    let hint = "the default bands suit short, unattended tasks, and [indicators] in config.toml moves them; \
        `agentlog diagnose --fail-on failing_check,unsupported_claim` gates on how the work went";
    (!failing.is_empty()).then(|| Error::refused(failing.join("; ")).hint(hint))
}
