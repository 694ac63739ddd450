//! What the checks found of a stage, and reading that back from the log.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::event::{EventHash, Verdict};
use crate::fold::Seq;
use crate::review::journal::Journal;

/// The `by` of the verdicts that checks give.
pub(in crate::review) const CHECKS: &str = "checks";

/// How one rule came out.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::review) enum CheckStatus {
    Passed,
    Failed,
    /// A built-in check raised a doubt.
    Flagged,
    /// The check could not be made.
    Unknown,
}

/// One rule, and how it came out.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Finding {
    pub(super) rule: String,
    pub(super) status: CheckStatus,
    /// Empty if there is no more to say.
    pub(super) detail: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = match self.status {
            CheckStatus::Passed => "passed",
            CheckStatus::Failed => "failed",
            CheckStatus::Flagged => "flagged",
            CheckStatus::Unknown => "could not check",
        };
        write!(f, "{status}: {}", self.rule)?;
        if self.detail.is_empty() { Ok(()) } else { write!(f, ": {}", self.detail) }
    }
}

/// The step that a stage's failure goes back to. It is stored as `[step, reason]`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "(EventHash, String)", into = "(EventHash, String)")]
pub(super) struct Blame {
    pub(super) step: EventHash,
    pub(super) reason: String,
}

impl From<(EventHash, String)> for Blame {
    fn from((step, reason): (EventHash, String)) -> Self {
        Self { step, reason }
    }
}

impl From<Blame> for (EventHash, String) {
    fn from(blame: Blame) -> Self {
        (blame.step, blame.reason)
    }
}

/// What the checks found of one stage: the `findings` of an `agentlog.checked`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::review) struct StageFindings {
    pub(super) findings: Vec<Finding>,
    pub(super) blame: Option<Blame>,
    /// What looks wrong in its tables, for a model to weigh. These give no verdict, and are not recorded.
    #[serde(skip)]
    pub(in crate::review) warnings: Vec<String>,
    /// The event that records them, if one does.
    #[serde(skip)]
    pub(in crate::review) recorded_at: Option<Seq>,
}

/// By the root of each stage.
pub(in crate::review) type FindingsByStage = BTreeMap<Seq, StageFindings>;

impl StageFindings {
    pub(in crate::review) fn is_empty(&self) -> bool {
        self.findings.is_empty()
    }

    pub(in crate::review) fn count(&self, status: CheckStatus) -> usize {
        self.findings.iter().filter(|finding| finding.status == status).count()
    }

    pub(in crate::review) fn has(&self, status: CheckStatus) -> bool {
        self.count(status) > 0
    }

    /// A line for each finding.
    pub(in crate::review) fn describe(&self) -> String {
        self.describe_only(|_| true)
    }

    /// A line for each finding of a wanted status.
    pub(in crate::review) fn describe_only(
        &self,
        is_wanted: impl Fn(CheckStatus) -> bool,
    ) -> String {
        let wanted = self.findings.iter().filter(|finding| is_wanted(finding.status));
        wanted.map(Finding::to_string).collect::<Vec<_>>().join("\n")
    }

    /// The verdict that follows where the checks are the only reviewer.
    pub(super) fn verdict(&self) -> Option<Verdict> {
        if self.has(CheckStatus::Failed) {
            Some(Verdict::Failed)
        } else if self.has(CheckStatus::Flagged) {
            Some(Verdict::Suspect)
        } else if self.has(CheckStatus::Passed) && !self.has(CheckStatus::Unknown) {
            Some(Verdict::Trusted)
        } else {
            None
        }
    }
}

/// The last recorded run of the checks on a stage.
pub(super) struct RecordedCheck {
    /// Tells which checks those were.
    pub(super) digest: String,
    pub(super) findings: StageFindings,
}

impl RecordedCheck {
    /// That of `root`, or of an earlier step that it is the same as. `None` if it cannot be read.
    pub(super) fn of(journal: &Journal<'_>, root: Seq) -> Result<Option<Self>> {
        let graph = journal.graph();
        let mut equivalents = std::iter::successors(Some(root), |step| graph.same_as(*step));
        let Some(last) = equivalents.find_map(|step| journal.ledger.checked.get(&graph.hash(step)))
        else {
            return Ok(None);
        };
        let findings = serde_json::from_str(&journal.text(last.findings)?).ok();
        Ok(findings.map(|findings| Self {
            digest: last.checks_digest.clone(),
            findings: StageFindings { recorded_at: Some(last.recorded_at), ..findings },
        }))
    }
}

/// What the log says that the checks last found of a stage. Empty if it says nothing.
pub(in crate::review) fn recorded_findings(
    journal: &Journal<'_>,
    root: Seq,
) -> Result<StageFindings> {
    Ok(RecordedCheck::of(journal, root)?.map(|recorded| recorded.findings).unwrap_or_default())
}
