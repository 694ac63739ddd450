//! Why a session went wrong, as far as its structure can tell. No content is read.

mod anomalies;
mod decisions;
mod errors;
mod finding;
mod grouping;
mod review_first;

use serde::Serialize;

pub(crate) use self::finding::{Finding, FindingTopic};
use self::review_first::review_first;
use super::profile::profile;
use crate::error::Result;
use crate::event::{EventHash, SessionId};
use crate::fold::{Seq, Trust};
use crate::session::OpenSession;
use crate::store::Store;

#[derive(Serialize)]
pub(crate) struct ReviewFirst {
    #[serde(skip)]
    pub(crate) step: Seq,
    hash: EventHash,
    name: String,
    pub(crate) reason: String,
}

#[derive(Serialize)]
pub(crate) struct Diagnosis {
    pub(crate) session_id: SessionId,
    pub(crate) status: Option<String>,
    pub(crate) steps: usize,
    pub(crate) failures: usize,
    /// How many other sessions it was compared with; 0 if there are too few.
    pub(crate) compared_with: usize,
    pub(crate) findings: Vec<Finding>,
    pub(crate) review_first: Option<ReviewFirst>,
}

pub(crate) fn diagnose(store: &Store, view: &OpenSession, trust: &Trust) -> Result<Diagnosis> {
    let profile = profile(view)?;
    let peers = anomalies::Peers::of(store, view)?;
    let findings: Vec<_> = [
        errors::clusters(&profile),
        errors::loops(&profile),
        decisions::findings(&profile, &store.config()?.indicators.iterations),
        anomalies::findings(&profile, &peers),
    ]
    .into_iter()
    .flatten()
    .filter(|finding| !finding.evidence.is_empty())
    .collect();
    let first = review_first(view, trust, &profile, &findings);
    Ok(Diagnosis {
        session_id: view.id().clone(),
        status: profile.status().map(str::to_owned),
        steps: profile.steps.len(),
        failures: profile.steps.iter().filter(|step| step.is_failure()).count(),
        compared_with: peers.count(),
        review_first: first.map(|(step, reason)| ReviewFirst {
            step,
            hash: view.graph.hash(step),
            name: view.graph.name(step).to_owned(),
            reason,
        }),
        findings,
    })
}
