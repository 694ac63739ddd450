//! All that a review remembers, as a pure fold over a session's events.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use crate::event::own::{
    DriveFinished, DriveStarted, FilesApplied, OwnData, ReceiptReceived, RepairJudged,
    RepairOutcome, RepairPlanned, RequestSent, ReviewCost, ReviewFinished, ReviewStarted,
    ScriptAuthored, StageChecked,
};
use crate::event::{ContentId, ContentRef, Event, EventHash, Kind, SessionId};
use crate::fold::Seq;

/// How many tokens a text of this size is taken to have, where no agent has counted them.
pub(super) fn estimated_tokens(bytes: u64) -> u64 {
    bytes.div_ceil(4)
}

/// The reviews, checks, repairs and drives that a history records.
#[derive(Default)]
pub(super) struct Ledger {
    /// The review that has not finished, which the next one goes on with.
    pub(super) open_review: Option<OpenReview>,
    pub(super) last_finished_review: Option<FinishedReview>,
    /// Every repair that was planned, in order.
    pub(super) attempts: Vec<Attempt>,
    /// The last time that each step was checked.
    pub(super) checked: HashMap<EventHash, LastCheck>,
    /// By the position of the verdict's event.
    pub(super) verdicts: HashMap<Seq, VerdictAttribution>,
    /// Where repairs were last written to the user's files; 0 if never.
    pub(super) files_applied_at: Seq,
    /// Where the last run started; 0 if there is none.
    pub(super) last_run_at: Seq,
    /// Where a pass over the jobs started, if it has not reached their end.
    pub(super) open_drive_at: Option<Seq>,
    /// The boundaries that the author of each job's script declared, by the job's name.
    pub(super) authored_boundaries: BTreeMap<String, Vec<String>>,
}

/// A review that has started and not finished.
#[derive(Default)]
pub(super) struct OpenReview {
    pub(super) started_at: Seq,
    pub(super) spent: ReviewCost,
    /// By the agent's name and the package that it was sent.
    answers: HashMap<(String, ContentId), RecordedAnswer>,
    unanswered: Option<UnansweredRequest>,
}

/// A review that ran to its end.
#[derive(Clone, Copy)]
pub(super) struct FinishedReview {
    pub(super) started_at: Seq,
    pub(super) spent: ReviewCost,
}

/// An agent's answer to a package.
pub(super) struct RecordedAnswer {
    pub(super) receipt: EventHash,
    pub(super) answer: ContentRef,
}

/// A request that counts at its estimate, until its receipt gives the real cost.
struct UnansweredRequest {
    estimated_tokens: u64,
    /// Whether the review's cost held any estimate before this request.
    was_cost_estimated: bool,
}

/// The last run of the checks on a step.
pub(super) struct LastCheck {
    pub(super) checks_digest: String,
    pub(super) findings: Option<ContentRef>,
    pub(super) recorded_at: Seq,
}

/// Who gave a verdict, and why.
#[derive(Clone)]
pub(super) struct VerdictAttribution {
    /// Empty if the verdict does not say.
    pub(super) by: String,
    pub(super) reason: Option<ContentRef>,
}

/// A repair that was planned, and what has become of it.
#[derive(Clone)]
pub(super) struct Attempt {
    pub(super) planned_at: Seq,
    pub(super) parent: SessionId,
    pub(super) fork: SessionId,
    /// The step whose source it changes, and that step's name.
    pub(super) step: EventHash,
    pub(super) name: String,
    pub(super) by: String,
    pub(super) changes: Vec<SourceChange>,
    /// The changes as a unified diff.
    pub(super) patch: Option<ContentRef>,
    pub(super) summary: Option<ContentRef>,
    /// The user's own patch, if it came from one.
    pub(super) given_patch: Option<ContentRef>,
    /// In a drive, the commands that had been reached.
    pub(super) scope: Option<ContentRef>,
    /// Whether this history goes through its fork, and so has the repair.
    pub(super) is_in_history: bool,
    pub(super) state: AttemptState,
    /// Why it was kept or abandoned.
    pub(super) reason: Option<ContentRef>,
}

/// One source, before and after a repair.
#[derive(Clone)]
pub(super) struct SourceChange {
    pub(super) path: String,
    pub(super) before: ContentRef,
    pub(super) after: ContentRef,
}

/// How far a repair has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AttemptState {
    /// It has not been judged yet.
    Open,
    Kept,
    Abandoned,
}

impl From<RepairOutcome> for AttemptState {
    fn from(outcome: RepairOutcome) -> Self {
        match outcome {
            RepairOutcome::Kept => Self::Kept,
            RepairOutcome::Abandoned => Self::Abandoned,
        }
    }
}

impl Ledger {
    /// Takes in the next event of the history.
    ///
    /// A malformed or misplaced event is passed over, since only another's log can hold one.
    pub(super) fn step(&mut self, event: Event<'_>) {
        self.try_step(event);
    }

    fn try_step(&mut self, event: Event<'_>) -> Option<()> {
        let seq = event.seq() as Seq;
        match (event.kind(), event.type_name()) {
            (Kind::VerdictRecorded, _) => {
                self.verdicts.insert(seq, VerdictAttribution::of(event));
            }
            (Kind::RunStarted, _) => {
                self.last_run_at = seq;
                // A run that the user starts is new work, and gets a review and a budget of its own.
                if self.open_drive_at.is_none() && event.data().get("in_copy").is_none() {
                    self.open_review = None;
                }
            }
            (Kind::RepairApplied, _) => {
                self.last_attempt_in(event.session_id())?.is_in_history = true
            }
            (_, ReviewStarted::TYPE) => {
                self.open_review = Some(OpenReview { started_at: seq, ..OpenReview::default() });
            }
            (_, ReviewFinished::TYPE) => {
                self.last_finished_review =
                    (self.open_review.take()).map(|OpenReview { started_at, spent, .. }| {
                        FinishedReview { started_at, spent }
                    });
            }
            (_, StageChecked::TYPE) => {
                let StageChecked { step, checks, .. } = StageChecked::of(event)?;
                let findings = event.content_named("findings");
                self.checked
                    .insert(step, LastCheck { checks_digest: checks, findings, recorded_at: seq });
            }
            (_, RequestSent::TYPE) => {
                self.open_review.as_mut()?.add_request(&RequestSent::of(event)?)
            }
            (_, ReceiptReceived::TYPE) => self.open_review.as_mut()?.add_receipt(event)?,
            (_, RepairPlanned::TYPE) => self.attempts.push(Attempt::planned_by(event)?),
            (_, RepairJudged::TYPE) => {
                let judged = RepairJudged::of(event)?;
                let attempt = self.last_attempt_in(judged.fork.as_str())?;
                attempt.state = judged.outcome.into();
                attempt.reason = event.content_named("reason");
                self.open_review.as_mut()?.spent = judged.spent;
            }
            (_, FilesApplied::TYPE) => self.files_applied_at = seq,
            (_, DriveStarted::TYPE) => self.open_drive_at = Some(seq),
            (_, DriveFinished::TYPE) => self.open_drive_at = None,
            (_, ScriptAuthored::TYPE) => {
                let ScriptAuthored { job, boundaries, .. } = ScriptAuthored::of(event)?;
                self.authored_boundaries.insert(job, boundaries);
            }
            _ => {}
        }
        Some(())
    }

    /// The last attempt, if it is the one in `fork`.
    fn last_attempt_in(&mut self, fork: &str) -> Option<&mut Attempt> {
        self.attempts.last_mut().filter(|attempt| attempt.fork.as_str() == fork)
    }

    /// Where the open review started.
    pub(super) fn review_started_at(&self) -> Option<Seq> {
        self.open_review.as_ref().map(|review| review.started_at)
    }

    /// What the open review has cost.
    pub(super) fn spent(&self) -> ReviewCost {
        self.open_review.as_ref().map(|review| review.spent).unwrap_or_default()
    }

    pub(super) fn is_of_open_review(&self, attempt: &Attempt) -> bool {
        self.review_started_at().is_some_and(|started_at| attempt.planned_at > started_at)
    }

    pub(super) fn attempts_of_open_review(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| self.is_of_open_review(attempt))
    }

    /// Whether this history has the repair, and the user's files do not.
    pub(super) fn is_unapplied(&self, attempt: &Attempt) -> bool {
        attempt.is_in_history && attempt.planned_at > self.files_applied_at
    }

    pub(super) fn unapplied_attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| self.is_unapplied(attempt))
    }

    pub(super) fn abandoned_attempts(&self) -> impl DoubleEndedIterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| attempt.state == AttemptState::Abandoned)
    }
}

impl OpenReview {
    /// What `agent` has already answered to `package` in this review.
    pub(super) fn answer_to(&self, agent: &str, package: ContentId) -> Option<&RecordedAnswer> {
        self.answers.get(&(agent.to_owned(), package))
    }

    fn add_request(&mut self, request: &RequestSent) {
        let estimated_tokens = estimated_tokens(request.bytes);
        let spent = &mut self.spent;
        self.unanswered =
            Some(UnansweredRequest { estimated_tokens, was_cost_estimated: spent.estimated });
        spent.requests = spent.requests.saturating_add(1);
        spent.bytes_sent = spent.bytes_sent.saturating_add(request.bytes);
        spent.input_tokens = spent.input_tokens.saturating_add(estimated_tokens);
        spent.estimated = true;
    }

    /// Replaces the request's estimate with its usage, and keeps the answer if there is one.
    fn add_receipt(&mut self, event: Event<'_>) -> Option<()> {
        let receipt = ReceiptReceived::of(event)?;
        if let (Some(request), Some(usage)) = (self.unanswered.take(), receipt.usage) {
            let spent = &mut self.spent;
            let before = spent.input_tokens.saturating_sub(request.estimated_tokens);
            let inputs = [usage.input, usage.cache_read, usage.cache_write].into_iter().flatten();
            spent.input_tokens = inputs.fold(before, u64::saturating_add);
            spent.output_tokens = spent.output_tokens.saturating_add(usage.output.unwrap_or(0));
            spent.estimated = request.was_cost_estimated || usage.estimated;
        }
        let answer =
            RecordedAnswer { receipt: event.hash(), answer: event.content_named("answer")? };
        self.answers.insert((receipt.agent, event.content_named("package")?.id), answer);
        Some(())
    }
}

impl VerdictAttribution {
    pub(super) fn of(verdict: Event<'_>) -> Self {
        let by = verdict.data().get_str("by").unwrap_or_default().into();
        Self { by, reason: verdict.content_named("reason") }
    }
}

impl Attempt {
    fn planned_by(event: Event<'_>) -> Option<Self> {
        let RepairPlanned { fork, step, name, by, files } = RepairPlanned::of(event)?;
        let changes = files.into_iter().enumerate().map(|(number, path)| {
            let before = event.content_named(&format!("before:{number}"))?;
            let after = event.content_named(&format!("after:{number}"))?;
            Some(SourceChange { path, before, after })
        });
        Some(Self {
            planned_at: event.seq() as Seq,
            parent: event.session_id().parse().ok()?,
            fork,
            step,
            name,
            by,
            changes: changes.collect::<Option<_>>()?,
            patch: event.content_named("patch"),
            summary: event.content_named("summary"),
            given_patch: event.content_named("given"),
            scope: event.content_named("scope"),
            is_in_history: false,
            state: AttemptState::Open,
            reason: None,
        })
    }

    /// Whether it changes the source at `path`.
    pub(super) fn changes_source(&self, path: &str) -> bool {
        self.changes.iter().any(|change| change.path == path)
    }
}
