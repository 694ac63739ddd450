//! Verdicts to give, and the answers that say what can be trusted.

use std::path::PathBuf;
use std::time::SystemTime;

use super::hash::Hash;
use super::stored_event::system_time;
use crate::error::Result;
use crate::event::Verdict;
use crate::fold::{self, State};
use crate::ops::{steps, why};

/// A step, and how far it can be trusted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// Its event's hash.
    pub hash: Hash,
    /// Its name, its tool's, or else its event's type.
    pub name: String,
    /// Its trust state.
    pub state: State,
}

/// Where a session stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The live steps, in log order.
    pub steps: Vec<Step>,
    /// The failed or suspect steps that have no such step upstream.
    pub root_causes: Vec<Hash>,
    /// The last trusted step before the first root cause.
    pub resume_from: Option<Hash>,
    /// Reasons to doubt the states, in words for a user.
    pub warnings: Vec<String>,
}

/// A verdict to record, with who gives it and why.
///
/// ```
/// use agentlog::{Judgement, Verdict};
///
/// let judgement = Judgement::new(Verdict::Failed).by("checks").reason("it drops the refunds");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Judgement {
    pub(super) verdict: Verdict,
    pub(super) upstream: bool,
    pub(super) contained: bool,
    pub(super) by: Option<String>,
    pub(super) reason: Option<String>,
    pub(super) key_file: Option<PathBuf>,
}

impl Judgement {
    /// A verdict on one step, from nobody in particular.
    pub fn new(verdict: Verdict) -> Self {
        Self { verdict, upstream: false, contained: false, by: None, reason: None, key_file: None }
    }

    /// Says who judged. Only a signature proves it.
    pub fn by(self, judge: impl Into<String>) -> Self {
        Self { by: Some(judge.into()), ..self }
    }

    /// Says why. The reason is stored as content, so it can be erased.
    pub fn reason(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    /// With [`Verdict::Trusted`]: also trusts every step upstream that has no verdict of its own.
    pub fn upstream(self, upstream: bool) -> Self {
        Self { upstream, ..self }
    }

    /// With a bad verdict: taints only the steps that used the fault, and not those that only saw it.
    ///
    /// ```
    /// use agentlog::{Event, Judgement, Verdict};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let session = agentlog::Log::open(folder.path())?.session("job")?;
    /// let step = |name| Event::new("step_captured").data("name", name).data("used_steps", [""; 0]);
    /// let fault = session.append(&step("fetch"))?;
    /// session.append(&step("unrelated"))?;
    ///
    /// let judged = session.judge_with(fault, &Judgement::new(Verdict::Failed).contained(true))?;
    /// assert_eq!(judged.changed, [fault]);
    /// # Ok::<_, Box<dyn std::error::Error>>(())
    /// ```
    pub fn contained(self, contained: bool) -> Self {
        Self { contained, ..self }
    }

    /// Signs it with the private key in a file that `agentlog key new` made. The key's name is then
    /// the judge's.
    pub fn key_file(self, path: impl Into<PathBuf>) -> Self {
        Self { key_file: Some(path.into()), ..self }
    }
}

/// A verdict that is now durable, and what it changed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Judged {
    /// The hash of the verdict's own event.
    pub hash: Hash,
    /// The state that the step has now.
    pub state: State,
    /// The steps whose state changed, in log order.
    pub changed: Vec<Hash>,
    /// Reasons to doubt the states, in words for a user.
    pub warnings: Vec<String>,
}

/// A verdict in a log: who gave it, when and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordedVerdict {
    /// The hash of its own event.
    pub hash: Hash,
    /// The session that recorded it. If that is an ancestor, and it came after the fork, only that
    /// session has its event.
    pub session_id: String,
    /// The step that it was given on.
    pub subject: Hash,
    /// What was decided.
    pub verdict: Verdict,
    /// Whether it was given for the step's upstream too.
    pub upstream: bool,
    /// Who it says judged.
    pub by: Option<String>,
    /// The name and id of the key that signed it, if its signature holds.
    pub signer: Option<String>,
    /// When it was given, as its writer said.
    pub timestamp: SystemTime,
    /// Why, unless no reason was given or it was erased.
    pub reason: Option<String>,
}

/// Why a step has its state.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explanation {
    /// The step.
    pub step: Step,
    /// Whether no fork has dropped it, and no later run has retired it.
    pub live: bool,
    /// The verdict that covers it. It may have been given on another step, such as one that this
    /// ran inside.
    pub verdict: Option<RecordedVerdict>,
    /// A verdict that would give it another, and does not count.
    pub discounted: Option<DiscountedVerdict>,
    /// The way upstream to what makes it tainted or provisional, which is the last step here.
    /// Empty for any other state.
    pub path: Vec<Step>,
    /// Like `discounted`, for the last step of the path.
    pub cause_discounted: Option<DiscountedVerdict>,
    /// Reasons to doubt the states, in words for a user.
    pub warnings: Vec<String>,
}

/// A verdict that is in the log, and does not count for a step.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DiscountedVerdict {
    /// The verdict.
    pub verdict: RecordedVerdict,
    /// Why it does not count.
    pub reason: DiscountReason,
}

/// Why a verdict does not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DiscountReason {
    /// The policy does not admit its judge.
    JudgeNotAdmitted,
    /// The policy forbids an agent to vouch for its own work.
    SelfTrust,
    /// The step was given a new outcome after it.
    NewOutcome,
    /// The policy asks for signatures, and the step was amended after it.
    AmendedAfterSigning,
    /// The policy asks for signatures, and it was given on a step that is only the same as this one.
    SignatureNotShared,
    /// It was given in a damaged log, where a verdict that overruled it may be lost.
    VerdictsLost,
}

impl Step {
    pub(super) fn of(step: &steps::Step) -> Self {
        Self { hash: Hash(step.hash()), name: step.name().to_owned(), state: step.state() }
    }
}

impl RecordedVerdict {
    pub(super) fn of(given: steps::RecordedVerdict) -> Self {
        Self {
            hash: Hash(given.hash),
            session_id: given.session_id.to_string(),
            subject: Hash(given.subject),
            verdict: given.verdict,
            upstream: given.upstream,
            by: given.by,
            signer: given.signer,
            timestamp: system_time(given.timestamp),
            reason: given.reason,
        }
    }
}

impl Explanation {
    pub(super) fn of(explained: why::StepExplanation, warnings: Vec<String>) -> Result<Self> {
        let convert = |discounted: why::Discounted| DiscountedVerdict {
            verdict: RecordedVerdict::of(discounted.verdict),
            reason: match discounted.reason {
                fold::DiscountReason::JudgeNotAdmitted => DiscountReason::JudgeNotAdmitted,
                fold::DiscountReason::SelfTrust => DiscountReason::SelfTrust,
                fold::DiscountReason::NewOutcome => DiscountReason::NewOutcome,
                fold::DiscountReason::AmendedAfterSigning => DiscountReason::AmendedAfterSigning,
                fold::DiscountReason::SignatureNotShared => DiscountReason::SignatureNotShared,
                fold::DiscountReason::VerdictsLost => DiscountReason::VerdictsLost,
            },
        };
        Ok(Self {
            step: Step::of(&explained.step),
            live: explained.live,
            verdict: explained.step.covering_verdict()?.map(RecordedVerdict::of),
            discounted: explained.discounted.map(convert),
            cause_discounted: explained.cause_discounted.map(convert),
            path: explained.path.iter().map(|on_path| Step::of(&on_path.step)).collect(),
            warnings,
        })
    }
}
