//! One thing that a diagnosis found, with its evidence.

use serde::Serialize;

use crate::event::EventHash;
use crate::fold::StepProfile;

const MAX_CITED: usize = 20;
pub(super) const MAX_OF_A_KIND: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FindingTopic {
    Errors,
    Loops,
    Decisions,
    Anomalies,
}

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    pub(crate) topic: FindingTopic,
    pub(crate) kind: &'static str,
    pub(crate) text: String,
    /// The first of the events that show it. Never empty.
    pub(crate) evidence: Vec<EventHash>,
}

impl Finding {
    pub(super) fn new<'a>(
        topic: FindingTopic,
        kind: &'static str,
        text: String,
        steps: impl IntoIterator<Item = &'a StepProfile>,
    ) -> Self {
        let evidence = steps.into_iter().take(MAX_CITED).map(|step| step.hash).collect();
        Self { topic, kind, text, evidence }
    }
}
