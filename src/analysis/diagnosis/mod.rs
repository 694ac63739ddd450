//! Why a session went wrong, as far as its structure, its signals and the shapes of its tables can tell.

mod anomalies;
mod data;
mod decisions;
mod errors;
mod finding;
mod grouping;
mod review_first;

use schemars::JsonSchema;
use serde::Serialize;

pub(crate) use self::finding::{Finding, FindingTopic};
use self::review_first::StepToReview;
use super::profile::live_profile;
use super::signals::{Signals, signals_of};
use super::stage_graph::data_warnings;
use super::tables::Dataflow;
use crate::error::Result;
use crate::event::SessionId;
use crate::fold::Trust;
use crate::session::OpenSession;
use crate::store::Store;

/// What stands out among a session's live steps.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Diagnosis {
    pub(crate) session_id: SessionId,
    /// How the session says that it ended.
    pub(crate) status: Option<String>,
    /// How many live steps it has.
    pub(crate) steps: usize,
    /// How many of those are errors, or reported a failure.
    pub(crate) failures: usize,
    /// How many other sessions it was compared with; 0 if there are too few.
    pub(crate) compared_with: usize,
    /// What needs attention, and which failures do not.
    pub(crate) signals: Signals,
    pub(crate) findings: Vec<Finding>,
    /// Null if no step stands out.
    pub(crate) review_first: Option<StepToReview>,
}

/// Runs every check on the live steps of `session`, whose trust is `trust`.
pub(crate) fn diagnose(store: &Store, session: &OpenSession, trust: &Trust) -> Result<Diagnosis> {
    let profile = live_profile(session)?;
    let signals = signals_of(store, session)?;
    let peers = anomalies::PeerSessions::of(store, session)?;
    let findings: Vec<_> = [
        errors::clusters(&profile),
        errors::loops(&profile),
        vec![errors::refusals(&profile)],
        data::findings(
            &session.graph,
            &data_warnings(session, trust, &Dataflow::new(store, session))?,
        ),
        decisions::findings(&profile, &store.config()?.indicators.iterations),
        anomalies::findings(&profile, &peers),
    ]
    .into_iter()
    .flatten()
    .filter(|finding| !finding.evidence.is_empty())
    .collect();
    tracing::debug!(session = %session.id(), findings = findings.len(), peers = peers.count(), "diagnosed");
    Ok(Diagnosis {
        session_id: session.id().clone(),
        status: profile.status().map(str::to_owned),
        steps: profile.steps.len(),
        failures: profile.steps.iter().filter(|step| step.is_failure()).count(),
        compared_with: peers.count(),
        review_first: StepToReview::choose(&session.graph, trust, &profile, &findings, &signals),
        signals,
        findings,
    })
}
