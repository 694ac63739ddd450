//! Runs the review loop in several ways, each in forks of one capture, and has a blind judge score them.
//!
//! Each [`Arm`] is a strategy that is handed to the loop, which knows nothing of the experiment.

mod arm;
mod history;
mod judge;
mod results;

pub(crate) use self::arm::Arm;
use self::judge::BlindJudge;
use self::results::{ArmResult, Trial, compare_with_semantic};
pub(crate) use self::results::{ExperimentResults, Spread};
use super::agents::ReviewerWithRetries;
use super::dialogue::Messenger;
use super::journal::Journal;
use super::ledger::{Attempt, AttemptState};
use super::options::{Progress, ReviewOptions};
use super::plan::Plan;
use super::review_loop::ReviewLoop;
use super::survey::Survey;
use crate::error::{Error, Result};
use crate::event::own::ReviewCost;
use crate::event::{EventHash, SessionId};
use crate::fold::Seq;
use crate::session::{ForkOptions, OpenSession, fork};
use crate::store::Store;

/// Which arms to run on which capture.
pub(crate) struct Experiment {
    /// A session of pipelines alone, which nobody has judged.
    pub(crate) capture: SessionId,
    /// What the names of its sessions start with.
    pub(crate) name: SessionId,
    pub(crate) arms: Vec<Arm>,
    /// How many times to run each arm.
    pub(crate) repeat: u32,
    /// Whether `graph_selected` keeps its verdicts across a repair. No other arm does.
    pub(crate) carry_verdicts: bool,
    /// How to run the pipelines. The options for reviewing and repairing are the experiment's own.
    pub(crate) options: ReviewOptions,
}

/// A trial that has ended, and is yet to be scored.
struct FinishedTrial {
    arm: Arm,
    /// Where it ended.
    session_id: SessionId,
    spent: ReviewCost,
    attempts: Vec<Attempt>,
}

impl Experiment {
    /// Runs every trial and scores it. It goes on from whatever a call with the same name has done.
    pub(crate) fn run(
        &self,
        store: &Store,
        plan: &Plan,
        progress: Progress<'_>,
    ) -> Result<ExperimentResults> {
        if ReviewerWithRetries::new(&plan.reviewer, &plan.folder)?.is_none() {
            return Err(Error::usage(
                "the arms differ in what a model is shown, so checks cannot be their reviewer",
            )
            .hint("name one with --reviewer, or under [reviewer]"));
        }
        let judge = ReviewerWithRetries::new(plan.judge(), &plan.folder)?;
        self.require_fit_capture(store, plan)?;
        let mut forks = CaptureForks { store, experiment: self, capture_head: None };
        let judges_fork = forks.get_or_create("judge")?;

        let mut finished = Vec::new();
        for round in 1..=self.repeat {
            for &arm in &self.arms {
                let fork = forks.get_or_create(&format!("{}-{round}", arm.name()))?;
                progress(&format!("{}, round {round} of {}", arm.name(), self.repeat));
                finished.push(self.run_trial(store, plan, arm, &fork, progress)?);
            }
        }

        let token_budget = plan.limits.tokens.saturating_mul(finished.len() as u64);
        let messenger = Messenger::new(token_budget, plan.limits.receipt_retries, progress);
        let mut judge = BlindJudge::open(store, &judges_fork.session_id, plan, judge, messenger)?;
        let not_trusted_at_start = judge.count_not_trusted(&self.capture)?;
        let mut arms = Vec::new();
        for &arm in &self.arms {
            let trials = finished
                .iter()
                .filter(|trial| trial.arm == arm)
                .map(|trial| trial.score(&mut judge));
            arms.push(ArmResult::of(arm, trials.collect::<Result<_>>()?));
        }
        compare_with_semantic(&mut arms);
        Ok(ExperimentResults {
            session_id: self.capture.clone(),
            judge: judge.name().into(),
            not_trusted_at_start,
            arms,
        })
    }

    /// Refuses a capture that has steps of no run, has no stage, or has been judged.
    fn require_fit_capture(&self, store: &Store, plan: &Plan) -> Result<()> {
        let capture = &self.capture;
        let journal = Journal::open(store, capture)?;
        let survey = Survey::of(&journal, plan, None)?;
        if survey.pipelines.iter().any(|pipeline| pipeline.run.is_none())
            || survey.stages.is_empty()
        {
            return Err(Error::refused(format!("{capture} is not a session of pipelines alone"))
                .hint("record one with `agentlog run --new`"));
        }
        if journal.has_verdicts() {
            return Err(Error::refused(format!(
                "{capture} has verdicts, which the arms would inherit unequally"
            ))
            .hint("record a session that nobody has judged, with `agentlog run --new`"));
        }
        Ok(())
    }

    /// Runs the loop under `arm` in `fork`, unless the log shows that it has already ended there.
    fn run_trial(
        &self,
        store: &Store,
        plan: &Plan,
        arm: Arm,
        fork: &CaptureFork,
        progress: Progress<'_>,
    ) -> Result<FinishedTrial> {
        let again = !(arm == Arm::GraphSelected && self.carry_verdicts);
        let options =
            ReviewOptions { again, repair: true, skip_checks: true, ..self.options.clone() };
        let mut review = ReviewLoop::open(store, &fork.session_id, plan, &options, progress)?
            .with_strategy(&arm);
        review.move_to_latest_attempt()?;
        // The capture may have had reviews of its own, which are no part of the trial.
        let is_own = |seq: Seq| seq >= fork.inherited_events;
        if !review
            .journal
            .ledger
            .last_finished_review
            .is_some_and(|finished| is_own(finished.started_at))
        {
            if !review.journal.ledger.review_started_at().is_some_and(is_own) {
                review.begin()?;
            }
            for problem in review.run()?.problems {
                progress(&problem);
            }
        }
        let ledger = &review.journal.ledger;
        Ok(FinishedTrial {
            arm,
            session_id: review.journal.session_id().clone(),
            spent: ledger.last_finished_review.map(|finished| finished.spent).unwrap_or_default(),
            attempts: ledger
                .attempts
                .iter()
                .filter(|attempt| is_own(attempt.planned_at))
                .cloned()
                .collect(),
        })
    }
}

impl FinishedTrial {
    /// Has the judge count what is not trusted at its end, and before and after each repair that stands.
    fn score(&self, judge: &mut BlindJudge<'_>) -> Result<Trial> {
        let mut effective_repairs = 0;
        for attempt in
            self.attempts.iter().filter(|attempt| attempt.state != AttemptState::Abandoned)
        {
            let before = judge.count_not_trusted(&attempt.parent)?;
            let after = judge.count_not_trusted(&attempt.fork)?;
            if before.zip(after).is_some_and(|(before, after)| after < before) {
                effective_repairs += 1;
            }
        }
        Ok(Trial {
            session_id: self.session_id.clone(),
            spent: self.spent,
            not_trusted: judge.count_not_trusted(&self.session_id)?,
            effective_repairs,
            repairs: self.attempts.len(),
        })
    }
}

/// Makes the experiment's forks, all at the same head of the capture.
struct CaptureForks<'a> {
    store: &'a Store,
    experiment: &'a Experiment,
    /// The capture's last event, once the first fork is there.
    capture_head: Option<EventHash>,
}

/// A fork that keeps every step of the capture.
struct CaptureFork {
    session_id: SessionId,
    inherited_events: Seq,
}

impl CaptureForks<'_> {
    /// The fork named after the experiment and `suffix`. One that is there must be of the same head.
    fn get_or_create(&mut self, suffix: &str) -> Result<CaptureFork> {
        let (store, Experiment { capture, name, .. }) = (self.store, self.experiment);
        let session_id: SessionId = format!("{name}-{suffix}").parse()?;
        if store.storage_of(&session_id)?.is_none() {
            let mut session = OpenSession::open(store, capture)?;
            let at = session.graph.live().next_back();
            let options = ForkOptions {
                at,
                name: Some(session_id.clone()),
                keep_trusted: false,
                force: true,
            };
            fork(store, &mut session, &options)?;
        }
        let history = store.history(&session_id)?;
        let start = &history.own().start;
        let capture_head = *self.capture_head.get_or_insert(store.summary(capture)?.head);
        if start.head != Some(capture_head) {
            return Err(Error::refused(format!(
                "{session_id} is not a fork of {capture} as it is now"
            ))
            .hint("give this experiment another --name"));
        }
        Ok(CaptureFork { session_id, inherited_events: start.next_seq as Seq })
    }
}
