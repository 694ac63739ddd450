//! The loop: judge every stage, repair a root cause in a fork, and judge what changed.
//!
//! Each step first looks in the log for whether it has been done. So the loop starts from the top
//! both for a new review and for one that was cut short.

use super::agents::ReviewerWithRetries;
use super::checks::{self, CHECKS, CheckOptions, FindingsByStage};
use super::dialogue::Messenger;
use super::evidence::Evidence;
use super::journal::Journal;
use super::ledger::AttemptState;
use super::options::{Progress, ReviewOptions};
use super::plan::Plan;
use super::repair::{self, RepairAnswer, RepairSite, Repairer, Runner};
use super::report::{ReportInputs, ReviewReport};
use super::reviewer::ReviewerPass;
use super::strategy::{DefaultStrategy, Strategy};
use super::survey::Survey;
use super::{carry, problems};
use crate::error::{Error, Result};
use crate::event::own::{ReviewFinished, ReviewStarted};
use crate::event::{Command, SessionId};
use crate::session::OpenSession;
use crate::store::Store;
use crate::store::disk::Lock;

/// A review in progress, which holds the lock on its session's tree of forks.
pub(crate) struct ReviewLoop<'a> {
    /// The session that the review is in now. A repair moves it to a fork.
    pub(super) journal: Journal<'a>,
    pub(super) plan: &'a Plan,
    pub(super) options: &'a ReviewOptions,
    /// The commands to review. `None` is the whole session.
    pub(super) scope: Option<Vec<Command>>,
    pub(super) messenger: Messenger<'a>,
    pub(super) runner: Runner<'a>,
    strategy: &'a dyn Strategy,
    /// `None` where the checks are the only reviewer.
    reviewer: Option<ReviewerWithRetries>,
    repairer: Option<Repairer>,
    /// What kept the last pass from a verdict, or the loop from a repair.
    problems: Vec<String>,
    progress: Progress<'a>,
    _lock: Lock,
}

impl<'a> ReviewLoop<'a> {
    /// Opens a session for review, once any other review of its tree of forks has ended.
    pub(crate) fn open(
        store: &'a Store,
        session_id: &SessionId,
        plan: &'a Plan,
        options: &'a ReviewOptions,
        progress: Progress<'a>,
    ) -> Result<Self> {
        let reviewer = ReviewerWithRetries::new(&plan.reviewer, &plan.folder)?;
        let repairer = ReviewerWithRetries::new(plan.repairer(), &plan.folder)?;
        let (journal, lock) = Journal::lock_and_open(store, session_id)?;
        Ok(Self {
            journal,
            plan,
            options,
            scope: None,
            messenger: Messenger::new(plan.limits.tokens, plan.limits.receipt_retries, progress),
            runner: Runner::new(plan, options, progress),
            strategy: &DefaultStrategy,
            reviewer,
            repairer: repairer.map(Repairer::new),
            problems: Vec::new(),
            progress,
            _lock: lock,
        })
    }

    /// Follows `strategy` in place of the default one.
    pub(super) fn with_strategy(self, strategy: &'a dyn Strategy) -> Self {
        Self { strategy, ..self }
    }

    /// The session that the review has ended in.
    pub(crate) fn into_session(self) -> OpenSession {
        self.journal.session
    }

    /// Reviews the whole session, and closes the review.
    pub(crate) fn run(&mut self) -> Result<ReviewReport> {
        self.require_source_of_repairs()?;
        self.judge_and_repair()?;
        let report = self.report()?;
        self.finish(report)
    }

    /// Goes on until all in the scope is trusted, the budget is spent, or nothing is left to try.
    pub(super) fn judge_and_repair(&mut self) -> Result<()> {
        if !self.options.follows_repairs() {
            self.begin_unless_open()?;
            return self.judge();
        }
        loop {
            self.move_to_latest_attempt()?;
            self.begin_unless_open()?;
            self.run_repaired_commands()?;
            self.begin_unless_open()?;
            self.judge()?;
            match self.conclude_attempt()? {
                // The next turn returns to the parent, where the fault still is.
                Some(AttemptState::Abandoned) => continue,
                // It has to wait for a verdict from someone else.
                Some(AttemptState::Open) => return Ok(()),
                Some(AttemptState::Kept) | None => {}
            }
            if !(self.options.repair && self.plan_repair()?) {
                return Ok(());
            }
        }
    }

    /// Gives a verdict to each stage that needs one: an earlier one if that still holds, or else
    /// that of the checks, or else the reviewer's.
    fn judge(&mut self) -> Result<()> {
        let (plan, again) = (self.plan, self.options.again);
        let survey = self.survey()?;
        self.problems.clear();

        let mut carried = carry::carried_verdicts(&self.journal, &survey)?;
        if again {
            // The reviewer is to think again, but must not lose a fault that someone else found.
            carried.retain(|old| old.verdict.taints() && old.by != self.reviewer_name());
        }
        self.journal.record_verdicts(carried)?;

        let findings = if self.options.skip_checks {
            FindingsByStage::new()
        } else {
            let options = CheckOptions { is_only_reviewer: self.reviewer.is_none(), again };
            checks::check_stages(&mut self.journal, &survey, plan, options)?
        };

        if let Some(reviewer) = &self.reviewer {
            let strategy = self.strategy;
            let pass = ReviewerPass {
                reviewer,
                survey: &survey,
                plan,
                findings: &findings,
                strategy,
                again,
            };
            self.problems = pass.run(&mut self.journal, &mut self.messenger)?;
        }

        let entry_functions = carry::entry_function_verdicts(&self.journal, &survey);
        self.journal.record_verdicts(entry_functions)
    }

    /// Finds a root cause, gets a new source for it, and records that as the next attempt.
    ///
    /// Returns whether there is now something to go on with.
    fn plan_repair(&mut self) -> Result<bool> {
        let (plan, options) = (self.plan, self.options);
        let survey = self.survey()?;
        let faults = self.strategy.faults_to_repair(&Evidence::new(&self.journal, &survey))?;
        if faults.is_empty() || self.messenger.is_over_budget() {
            return Ok(false);
        }
        if let Some(obstacle) = repair::obstacle_to_repair(&self.journal, &survey, plan, &faults) {
            self.problems.push(obstacle);
            return Ok(false);
        }
        repair::require_local(&self.journal, &survey.runs, options, self.scope.as_deref())?;
        let sources = repair::loaded_sources(&self.journal, &survey, plan)?;
        let targets = repair::find_targets(&self.journal, &survey, &faults)?;
        if targets.is_empty() {
            let name = self.journal.graph().name(faults[0]);
            self.problems.push(format!("{name} has no source to repair"));
        }
        for target in &targets {
            let site = RepairSite { survey: &survey, plan, options, sources: &sources, target };
            let patched = repair::next_patch(&self.journal, &site, &mut self.problems)?;
            let answer = match (patched, &mut self.repairer) {
                (Some(proposal), _) => RepairAnswer::Proposed(proposal),
                (None, Some(repairer)) => {
                    repairer.ask(&mut self.journal, &mut self.messenger, &site, self.strategy)?
                }
                (None, None) => RepairAnswer::None(None),
            };
            match answer {
                RepairAnswer::Proposed(proposal) => {
                    let scope = self.scope.as_deref();
                    repair::record_plan(&mut self.journal, &site, proposal, scope, self.progress)?;
                    return Ok(true);
                }
                RepairAnswer::BlamedAnotherStep => return Ok(true),
                RepairAnswer::None(problem) => self.problems.extend(problem),
            }
        }
        Ok(false)
    }

    /// Moves into the fork of a planned repair, creating it if need be, or out of an abandoned one.
    pub(super) fn move_to_latest_attempt(&mut self) -> Result<()> {
        if repair::move_to_latest_attempt(&mut self.journal)? {
            self.runner.discard_copy();
        }
        Ok(())
    }

    /// In the fork of a repair, runs each command that the repair makes stale. It stops at the first
    /// one that the repair breaks.
    fn run_repaired_commands(&mut self) -> Result<()> {
        let Some(attempt) = self.journal.open_attempt().cloned() else { return Ok(()) };
        repair::record_repair_applied(&mut self.journal, &attempt)?;
        for command in self.survey()?.current_commands() {
            if repair::must_run_again(&self.journal, &attempt, &command)? {
                if !self.judge_needs_of(&command)? {
                    continue;
                }
                self.runner.run(&mut self.journal, &command, self.scope.as_deref())?;
            }
            if repair::is_broken_by(&self.journal, &attempt, &command)? {
                break;
            }
        }
        Ok(())
    }

    /// Where `command` is a job that needs others, judges what has run, and says whether those are
    /// trusted. Any other command needs nothing.
    pub(super) fn judge_needs_of(&mut self, command: &Command) -> Result<bool> {
        let plan = self.plan;
        let needs = match plan.job_of(command) {
            Some(job) if self.scope.is_some() && !job.needs.is_empty() => &job.needs,
            _ => return Ok(true),
        };
        self.judge()?;
        let survey = self.survey()?;
        for (index, pipeline) in survey.pipelines.iter().enumerate() {
            let is_needed =
                pipeline.is_current && pipeline.job.is_some_and(|job| needs.contains(&job.name));
            if is_needed && !self.is_trusted(&survey, index)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// In the fork of a repair, keeps or abandons it, and returns its state. `None` anywhere else.
    fn conclude_attempt(&mut self) -> Result<Option<AttemptState>> {
        let Some(attempt) = self.journal.open_attempt().cloned() else { return Ok(None) };
        let scope = self.scope.as_deref();
        let state =
            repair::keep_or_abandon(&mut self.journal, &attempt, self.plan, scope, self.progress)?;
        if state == AttemptState::Open {
            self.problems.push(format!(
                "the repair of {} has no verdict yet: judge it, and review again",
                attempt.name
            ));
        }
        Ok(Some(state))
    }

    /// Where things stand now.
    pub(super) fn report(&self) -> Result<ReviewReport> {
        let mut loop_problems = self.problems.clone();
        loop_problems.extend(self.messenger.budget_problem());
        let inputs = ReportInputs {
            plan: self.plan,
            options: self.options,
            is_whole_session: self.scope.is_none(),
            has_reviewer: self.reviewer.is_some(),
            loop_problems,
        };
        ReviewReport::of(&self.journal, &self.survey()?, inputs)
    }

    /// Applies the repairs if that was asked for and all is trusted, and closes the review.
    pub(super) fn finish(&mut self, mut report: ReviewReport) -> Result<ReviewReport> {
        if self.options.apply && report.trusted {
            let scope = self.scope.as_deref();
            if let Some(applied) = repair::apply(&mut self.journal, self.plan, self.options, scope)?
            {
                report.trusted = applied.problems.is_empty();
                report.problems = applied.problems;
                report.warnings.extend(applied.warnings);
                report.applied = applied.files;
                report.unapplied.clear();
            }
        }
        let (trusted, spent) = (report.trusted, report.spent);
        tracing::debug!(session = %report.session_id, trusted, spent.requests, "review finished");
        self.journal.record(&ReviewFinished { trusted, spent }, Vec::new())?;
        Ok(report)
    }

    /// Starts a review, unless the log has one that did not finish.
    pub(super) fn begin_unless_open(&mut self) -> Result<()> {
        if self.journal.ledger.open_review.is_some() { Ok(()) } else { self.begin() }
    }

    /// Starts a review, with a new budget.
    pub(super) fn begin(&mut self) -> Result<()> {
        let started = ReviewStarted {
            reviewer: self.reviewer_name().into(),
            strategy: self.strategy.name().into(),
            repair: self.options.repair,
        };
        self.journal.begin_review(&started, &self.plan.text)
    }

    /// Refuses to start repairing with no repairer, no patch and no repair already planned.
    pub(super) fn require_source_of_repairs(&self) -> Result<()> {
        let last_attempt = self.journal.ledger.attempts.last();
        let has_source = self.repairer.is_some()
            || !self.options.patches.is_empty()
            || last_attempt.is_some_and(|attempt| attempt.state == AttemptState::Open);
        if self.options.repair && !has_source {
            return Err(Error::usage("checks can find a fault, but not write its repair")
                .hint("give a --patch, or name an agent with --reviewer or under [repairer]"));
        }
        Ok(())
    }

    /// The pipelines and stages in the scope, as the log has them now.
    pub(super) fn survey(&self) -> Result<Survey<'a>> {
        Survey::of(&self.journal, self.plan, self.scope.as_deref())
    }

    /// Whether one pipeline of `survey` passes.
    pub(super) fn is_trusted(&self, survey: &Survey<'_>, pipeline: usize) -> Result<bool> {
        problems::is_pipeline_trusted(&self.journal, survey, pipeline, self.reviewer.is_some())
    }

    fn reviewer_name(&self) -> &str {
        self.reviewer.as_ref().map_or(CHECKS, |reviewer| &reviewer.name)
    }
}
