//! Runs the loop in several ways, each in forks of one capture, and has a blind judge score them.

use serde::Serialize;

use super::ask::{Silence, Task};
use super::checks::{self, AllFindings};
use super::controller::{ReviewLoop, ReviewOptions, hire};
use super::evidence::Evidence;
use super::journal::Journal;
use super::judging::Exhibit;
use super::ledger::{Attempt, AttemptState, ReviewCost};
pub(crate) use super::package::Arm;
use super::package::Focus;
use super::plan::Plan;
use super::problems::run_problem;
use super::survey::Survey;
use super::units;
use crate::error::{Error, Result};
use crate::event::{EventHash, SessionId};
use crate::fold::Seq;
use crate::session::{ForkOptions, OpenSession, fork};
use crate::store::Store;

pub(crate) struct Experiment {
    pub(crate) capture: SessionId,
    /// What the names of its sessions start with.
    pub(crate) name: SessionId,
    pub(crate) arms: Vec<Arm>,
    pub(crate) repeat: u32,
    /// Whether `graph_selected` keeps its verdicts across a repair. No other arm does.
    pub(crate) carry_verdicts: bool,
    pub(crate) options: ReviewOptions,
}

#[derive(Serialize)]
pub(crate) struct ExperimentResults {
    pub(crate) session_id: SessionId,
    pub(crate) judge: String,
    /// How many units the judge does not trust in the capture itself. Null if it gave no answer.
    pub(crate) not_trusted_at_start: Option<usize>,
    pub(crate) arms: Vec<ArmResult>,
}

#[derive(Serialize)]
pub(crate) struct ArmResult {
    pub(crate) arm: Arm,
    pub(crate) input_tokens: Spread,
    pub(crate) bytes_sent: Spread,
    /// Its mean input tokens over those of `semantic_only`.
    pub(crate) relative_to_semantic: Option<f64>,
    pub(crate) not_trusted: Option<Spread>,
    pub(crate) effective_repairs: usize,
    pub(crate) repairs: usize,
    pub(crate) trials: Vec<Trial>,
}

#[derive(Serialize)]
pub(crate) struct Trial {
    /// Where it ended.
    pub(crate) session_id: SessionId,
    pub(crate) spent: ReviewCost,
    pub(crate) not_trusted: Option<usize>,
    /// Those after which the judge trusted more.
    pub(crate) effective_repairs: usize,
    pub(crate) repairs: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Spread {
    pub(crate) mean: f64,
    /// The sample standard deviation; 0 for one trial.
    pub(crate) deviation: f64,
    pub(crate) min: f64,
    pub(crate) max: f64,
}

impl Spread {
    fn of(values: &[f64]) -> Self {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count.max(1.0);
        let variance =
            values.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / (count - 1.0).max(1.0);
        let extreme = |pick| values.iter().copied().reduce(pick).unwrap_or(0.0);
        Self {
            mean,
            deviation: variance.sqrt(),
            min: extreme(f64::min as fn(f64, f64) -> f64),
            max: extreme(f64::max),
        }
    }
}

struct Forks<'a> {
    store: &'a Store,
    setup: &'a Experiment,
    /// The last event of the capture, as the first fork had it.
    head: Option<EventHash>,
}

impl Forks<'_> {
    /// A fork that keeps every step, and how many events it inherits. One that is there is taken up.
    fn named(&mut self, suffix: &str) -> Result<(SessionId, Seq)> {
        let session: SessionId = format!("{}-{suffix}", self.setup.name).parse()?;
        if self.store.residence(&session)?.is_none() {
            let mut capture = OpenSession::open(self.store, &self.setup.capture)?;
            let at = capture.graph.live().next_back();
            fork(
                self.store,
                &mut capture,
                &ForkOptions { at, name: Some(session.clone()), keep_trusted: false, force: true },
            )?;
        }
        let history = self.store.history(&session)?;
        let (own, head) = (history.own(), self.store.summary(&self.setup.capture)?.head);
        if own.start.head != Some(*self.head.get_or_insert(head)) {
            return Err(Error::refused(format!(
                "{session} is not a fork of {} as it is now",
                self.setup.capture
            ))
            .hint("give this experiment another --name"));
        }
        Ok((session, own.start.next_seq as Seq))
    }
}

impl Experiment {
    /// It goes on from whatever an earlier call with the same name has done.
    pub(crate) fn run(
        &self,
        store: &Store,
        plan: &Plan,
        progress: &dyn Fn(&str),
    ) -> Result<ExperimentResults> {
        experiment(store, plan, self, progress)
    }
}

fn experiment(
    store: &Store,
    plan: &Plan,
    setup: &Experiment,
    progress: &dyn Fn(&str),
) -> Result<ExperimentResults> {
    if hire(plan, &[])?.is_none() {
        return Err(Error::usage(
            "the arms differ in what a model is shown, so checks cannot be their reviewer",
        )
        .hint("name one with --reviewer, or under [reviewer]"));
    }
    let judge = hire(plan, &[&plan.judge])?;
    let capture = Journal::open(store, &setup.capture)?;
    let survey = Survey::of(&capture, plan, None)?;
    if survey.pipelines.iter().any(|it| it.run.is_none()) || survey.stages.is_empty() {
        return Err(Error::refused(format!(
            "{} is not a capture of pipelines alone",
            setup.capture
        ))
        .hint("record one with `agentlog run --new`"));
    } else if !capture.ledger.verdicts.is_empty() {
        return Err(Error::refused(format!(
            "{} has verdicts, which the arms would inherit unequally",
            setup.capture
        ))
        .hint("record a capture that nobody has judged, with `agentlog run --new`"));
    }
    let mut forks = Forks { store, setup, head: None };
    let (bench, _) = forks.named("judge")?;
    let mut ended = Vec::new();
    for (round, arm) in
        (1..=setup.repeat).flat_map(|round| setup.arms.iter().map(move |arm| (round, *arm)))
    {
        let (session, inherited) = forks.named(&format!("{}-{round}", arm.name()))?;
        progress(&format!("{}, round {round} of {}", arm.name(), setup.repeat));
        let again = arm != Arm::GraphSelected || !setup.carry_verdicts;
        let options = ReviewOptions {
            arm,
            again,
            repair: true,
            without_checks: true,
            ..setup.options.clone()
        };
        let mut controller = ReviewLoop::open(store, &session, plan, &options, progress)?;
        controller.enter_attempt()?;
        let ledger = &controller.journal.ledger;
        if ledger.finished.is_none_or(|(started, _)| started < inherited) {
            if ledger.open.as_ref().is_none_or(|it| it.started < inherited) {
                controller.begin_anew()?;
            }
            for problem in controller.run()?.problems {
                controller.say(problem);
            }
        }
        let ledger = &controller.journal.ledger;
        let attempts: Vec<_> =
            ledger.attempts.iter().filter(|it| it.planned > inherited).cloned().collect();
        ended.push((
            arm,
            controller.journal.session().clone(),
            ledger.finished.map(|it| it.1).unwrap_or_default(),
            attempts,
        ));
    }

    let mut court = ReviewLoop::open(store, &bench, plan, &ReviewOptions::default(), progress)?;
    court.reviewer = judge;
    court.token_budget = plan.limits.tokens.saturating_mul(ended.len() as u64);
    court.begin()?;
    let mut results = ExperimentResults {
        session_id: setup.capture.clone(),
        judge: court.reviewer.as_ref().map_or(checks::CHECKS, |it| &it.name).into(),
        not_trusted_at_start: court.not_trusted(&setup.capture)?,
        arms: Vec::new(),
    };
    for arm in &setup.arms {
        let trials = ended
            .iter()
            .filter(|it| it.0 == *arm)
            .map(|(_, session, spent, attempts)| court.trial(session, *spent, attempts));
        results.arms.push(ArmResult::of(*arm, trials.collect::<Result<_>>()?));
    }
    let base = results
        .arms
        .iter()
        .find(|it| it.arm == Arm::SemanticOnly)
        .map(|it| it.input_tokens.mean)
        .filter(|it| *it > 0.0);
    results
        .arms
        .iter_mut()
        .for_each(|it| it.relative_to_semantic = base.map(|base| it.input_tokens.mean / base));
    Ok(results)
}

impl ArmResult {
    fn of(arm: Arm, trials: Vec<Trial>) -> Self {
        let spread = |value: fn(&Trial) -> u64| {
            Spread::of(&trials.iter().map(|it| value(it) as f64).collect::<Vec<_>>())
        };
        let judged: Option<Vec<_>> =
            trials.iter().map(|it| it.not_trusted.map(|it| it as f64)).collect();
        Self {
            arm,
            input_tokens: spread(|it| it.spent.input_tokens),
            bytes_sent: spread(|it| it.spent.bytes_sent),
            relative_to_semantic: None,
            not_trusted: judged.map(|it| Spread::of(&it)),
            effective_repairs: trials.iter().map(|it| it.effective_repairs).sum(),
            repairs: trials.iter().map(|it| it.repairs).sum(),
            trials,
        }
    }
}

impl ReviewLoop<'_> {
    fn trial(
        &mut self,
        session: &SessionId,
        spent: ReviewCost,
        attempts: &[Attempt],
    ) -> Result<Trial> {
        let mut effective_repairs = 0;
        for attempt in attempts.iter().filter(|it| it.fate != AttemptState::Abandoned) {
            let counts = self.not_trusted(&attempt.parent)?.zip(self.not_trusted(&attempt.fork)?);
            effective_repairs += usize::from(counts.is_some_and(|(before, after)| after < before));
        }
        Ok(Trial {
            session_id: session.clone(),
            spent,
            not_trusted: self.not_trusted(session)?,
            effective_repairs,
            repairs: attempts.len(),
        })
    }

    /// The judge is shown sources, inputs and outputs, and no id, verdict or history. So two arms
    /// that end alike give it the same package, which it is asked about once.
    fn not_trusted(&mut self, session: &SessionId) -> Result<Option<usize>> {
        let (plan, findings) = (self.plan, AllFindings::new());
        let journal = Journal::open(self.journal.store, session)?;
        let survey = Survey::of(&journal, plan, None)?;
        let (evidence, mut count) = (Evidence::new(&journal, &survey), 0);
        for pipeline in (0..survey.pipelines.len()).filter(|at| survey.pipelines[*at].is_current) {
            let units = units::as_declared(&evidence, pipeline)?;
            if run_problem(&journal, &survey, pipeline)?.is_some() {
                count += units.len();
            } else if let Some(judge) = self.reviewer.clone().filter(|_| !units.is_empty()) {
                let focus =
                    Focus { arm: Arm::SemanticDeclared, pipeline, units, ..Focus::default() };
                let mut exhibit = Exhibit::new(&journal, &survey, plan, &findings, focus)?;
                exhibit.built.package.run_id = None;
                match self.converse(&judge, Task::Review, false, &mut exhibit)? {
                    Ok((verdicts, _)) => {
                        count += verdicts.iter().filter(|it| it.decision.taints()).count()
                    }
                    Err(Silence::OverBudget | Silence::NoAnswer(_)) => return Ok(None),
                }
            } else {
                count += checks::count_failing(&evidence, plan, pipeline)?;
            }
        }
        Ok(Some(count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spread_is_that_of_a_sample() {
        assert_eq!(
            Spread::of(&[2.0, 4.0, 6.0]),
            Spread { mean: 4.0, deviation: 2.0, min: 2.0, max: 6.0 }
        );
        assert_eq!(Spread::of(&[3.0]), Spread { mean: 3.0, deviation: 0.0, min: 3.0, max: 3.0 });
    }
}
