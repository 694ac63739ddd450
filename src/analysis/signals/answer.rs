//! The signals of a session, as an answer gives them.

use schemars::JsonSchema;
use serde::Serialize;

use crate::event::EventHash;
use crate::fold::Seq;
use crate::text::counted;

/// The most characters in a quotation.
pub(super) const QUOTE_WIDTH: usize = 120;
/// The most events in one list of evidence.
pub(super) const MAX_EVIDENCE: usize = 20;

/// What needs attention in a session, and which of its failures do not. Each list is in log order.
#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Signals {
    /// Replies that claim success while a check is failing, and do not admit that.
    pub(crate) unsupported_claims: Vec<UnsupportedClaim>,
    /// Failures that nothing later in the record makes good.
    pub(crate) unresolved_failures: Vec<UnresolvedFailure>,
    /// Where a person corrected the agent.
    pub(crate) corrections: Vec<Correction>,
    /// The other failures, by why they need no attention.
    pub(crate) expected_failures: Vec<ExpectedFailures>,
    /// How many steps could not be judged, because their content was not kept or was erased.
    pub(crate) unread_steps: usize,
    /// A clause for each reason why these lists may lack something.
    pub(crate) limits: Vec<String>,
    /// Whether it is a conversation with an agent, and its content is there.
    #[serde(skip)]
    pub(crate) is_conversation: bool,
}

impl Signals {
    /// How many there are of one kind.
    pub(crate) fn count(&self, kind: SignalKind) -> usize {
        let failures = self.unresolved_failures.iter();
        match kind {
            SignalKind::UnsupportedClaim => self.unsupported_claims.len(),
            SignalKind::FailingCheck => failures.filter(|failure| failure.check.is_some()).count(),
            SignalKind::UnresolvedFailure => failures.count(),
            SignalKind::Correction => self.corrections.len(),
        }
    }
}

/// A kind of signal that a gate can forbid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SignalKind {
    UnsupportedClaim,
    /// An unresolved failure of a test, a linter or a build.
    FailingCheck,
    /// Any unresolved failure, failing checks included.
    UnresolvedFailure,
    Correction,
}

impl SignalKind {
    pub(crate) const ALL: [Self; 4] =
        [Self::UnsupportedClaim, Self::FailingCheck, Self::UnresolvedFailure, Self::Correction];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::UnsupportedClaim => "unsupported_claim",
            Self::FailingCheck => "failing_check",
            Self::UnresolvedFailure => "unresolved_failure",
            Self::Correction => "correction",
        }
    }

    /// As in `2 failing checks`.
    pub(crate) fn counted(self, count: usize) -> String {
        counted(count, &self.name().replace('_', " "))
    }
}

/// A step, and a few of its words.
#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct QuotedStep {
    #[serde(skip)]
    pub(crate) step: Seq,
    pub(crate) hash: EventHash,
    /// Its tool, or else `reply`, `prompt` or its own name.
    pub(crate) name: String,
    /// Its command, its file or its words, on one line. Null if it has none, or they were not kept.
    pub(crate) quote: Option<String>,
}

/// What a command checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CheckKind {
    Test,
    /// A linter, or a check of formatting.
    Lint,
    /// A compiler, or a check of types.
    Build,
}

/// A failure that was left as it was.
#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct UnresolvedFailure {
    /// The last attempt.
    pub(crate) call: QuotedStep,
    /// What it checks. Null if it is no test, linter or build.
    pub(crate) check: Option<CheckKind>,
    /// The line of its output that shows the failure.
    pub(crate) error: Option<String>,
    /// Whether only the output shows it, as when a test is piped into `tail`.
    pub(crate) reported_success: bool,
    /// How many times it failed.
    pub(crate) attempts: usize,
    /// Whether a file was edited after a failing check, which may have mended it.
    pub(crate) edited_since: bool,
    /// The first later reply that admits a failing check.
    pub(crate) admitted_in: Option<EventHash>,
}

impl UnresolvedFailure {
    /// A phrase for each further thing that a reader should know of it.
    pub(crate) fn remarks(&self) -> Vec<String> {
        let remarks = [
            (self.attempts > 1).then(|| format!("failed {} times", self.attempts)),
            self.reported_success.then(|| "only its output shows the failure".to_owned()),
            self.edited_since.then(|| "files were edited after it".to_owned()),
            self.admitted_in.map(|reply| format!("admitted in {}", reply.short())),
        ];
        remarks.into_iter().flatten().collect()
    }
}

/// A claim of success that the last check before it contradicts.
#[derive(Serialize, JsonSchema)]
pub(crate) struct UnsupportedClaim {
    /// The reply, with the sentence that makes the claim.
    pub(crate) claim: QuotedStep,
    /// The check, as it stood then. It may have passed later.
    pub(crate) failure: UnresolvedFailure,
}

/// Something that a person said to set the agent right.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Correction {
    /// The prompt, or the refused call, with the person's words.
    pub(crate) said: QuotedStep,
    /// The call that was stopped, the edit that the words refer to, or else the agent's last step.
    pub(crate) corrected: QuotedStep,
    pub(crate) basis: CorrectionBasis,
}

/// Why something is taken for a correction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CorrectionBasis {
    /// The words say that the agent was wrong, or that its work does not work.
    Words,
    /// The agent answered that it had been wrong.
    Conceded,
    /// The person refused a call or interrupted the agent, and said what to do.
    Stopped,
}

/// The failures that need no attention for one reason.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ExpectedFailures {
    pub(crate) reason: ExpectedReason,
    pub(crate) count: usize,
    /// The first 20.
    pub(crate) evidence: Vec<EventHash>,
}

/// Why a failure needs no attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ExpectedReason {
    /// A test, a linter or a build that passed later.
    Fixed,
    /// The same tool, program or file worked later.
    Retried,
    /// It only looked: a search with no match, a probe for a file, a comparison.
    Lookup,
    /// The call was malformed, or its error was handled, and the work went on.
    WorkedAround,
    /// It was cancelled because a call beside it failed.
    Cancelled,
    /// A person or a rule refused it, or a person interrupted it.
    Stopped,
}

impl ExpectedFailures {
    /// As in `3 passed later`.
    pub(crate) fn text(&self) -> String {
        let what = match self.reason {
            ExpectedReason::Fixed => "passed later",
            ExpectedReason::Retried => "worked on a retry",
            ExpectedReason::Lookup => "only looked for something",
            ExpectedReason::WorkedAround => "worked around",
            ExpectedReason::Cancelled => "cancelled",
            ExpectedReason::Stopped => "refused or interrupted",
        };
        format!("{} {what}", self.count)
    }
}
