//! One thing that a diagnosis found, with its evidence.

use schemars::JsonSchema;
use serde::Serialize;

use crate::event::EventHash;
use crate::fold::StepProfile;

/// The most events that one finding cites.
const MAX_CITED: usize = 20;
/// The most findings of one kind, and the most names in the text of one.
pub(super) const MAX_OF_A_KIND: usize = 5;

/// The section of a diagnosis that a finding belongs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FindingTopic {
    /// Where the failures lie.
    Errors,
    /// Calls that fail again and again.
    Loops,
    /// What looks wrong in the tables that stages gave.
    Data,
    /// What was planned and decided, against what happened.
    Decisions,
    /// Figures that are far above what is usual.
    Anomalies,
}

/// Something that stands out in a session.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Finding {
    pub(crate) topic: FindingTopic,
    /// Which check found it, such as `same_call`.
    pub(crate) kind: &'static str,
    /// What was found, in a sentence.
    pub(crate) text: String,
    /// The first of the events that show it. A diagnosis drops a finding that has none.
    pub(crate) evidence: Vec<EventHash>,
}

impl Finding {
    /// Whether it is worth a reader's time in a conversation with an agent.
    ///
    /// The signals say more of its failures and refusals, and its size says little of how it went.
    pub(crate) fn matters_in_conversation(&self) -> bool {
        match self.topic {
            FindingTopic::Errors | FindingTopic::Loops | FindingTopic::Anomalies => false,
            FindingTopic::Decisions => self.kind != "refusals",
            FindingTopic::Data => true,
        }
    }

    /// A finding whose evidence is the first of `steps`.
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
