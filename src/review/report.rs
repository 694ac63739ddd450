//! Where a review has left things. Nothing is called trusted here that the trust fold does not.

use std::collections::BTreeSet;

use serde::Serialize;

use super::checks::{self, Status};
use super::controller::ReviewLoop;
use super::evidence::Evidence;
use super::jobs::JobReport;
use super::journal::Journal;
use super::ledger::{Attempt, AttemptState, ReviewCost};
use super::problems::{self, Changed};
use super::repair::Overlay;
use super::survey::{Origin, Stage, Survey};
use crate::error::Result;
use crate::event::{EventHash, SessionId};
use crate::fold::{Seq, Standing, State};

#[derive(Serialize)]
pub(crate) struct ReviewReport {
    pub(crate) session_id: SessionId,
    pub(crate) trusted: bool,
    pub(crate) units: Vec<StepReport>,
    pub(crate) root_causes: Vec<StepReport>,
    pub(crate) repairs: Vec<RepairReport>,
    /// What, besides the states of the units, stands in the way of trust.
    pub(crate) problems: Vec<String>,
    pub(crate) warnings: Vec<String>,
    /// The repaired sources that are not yet the user's, and the files that have just been made so.
    pub(crate) unapplied: Vec<String>,
    pub(crate) applied: Vec<String>,
    pub(crate) spent: ReviewCost,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) jobs: Vec<JobReport>,
}

#[derive(Serialize)]
pub(crate) struct StepReport {
    pub(crate) hash: EventHash,
    pub(crate) name: String,
    /// The script and its arguments.
    pub(crate) command: String,
    pub(crate) state: State,
    #[serde(rename = "glue")]
    pub(crate) is_statement: bool,
    pub(crate) by: Option<String>,
    pub(crate) reason: String,
}

#[derive(Serialize)]
pub(crate) struct RepairReport {
    pub(crate) session_id: SessionId,
    pub(crate) subject: EventHash,
    pub(crate) name: String,
    pub(crate) by: String,
    pub(crate) outcome: AttemptState,
    pub(crate) reason: String,
    pub(crate) summary: String,
    pub(crate) patch: String,
}

impl StepReport {
    pub(super) fn of(journal: &Journal<'_>, survey: &Survey<'_>, step: Seq) -> Result<Self> {
        let graph = journal.graph();
        let mut reason = journal.reason_for(step)?;
        if journal.is_unjudged(step) {
            reason = checks::recorded(journal, step)?
                .map(|it| it.1.said(|it| it != Status::Passed))
                .unwrap_or_default();
        }
        Ok(Self {
            hash: graph.hash(step),
            name: graph.name(step).into(),
            command: survey
                .pipeline_of(step)
                .map(|at| survey.pipelines[at].label())
                .unwrap_or_default(),
            state: journal.trust.state(step),
            is_statement: graph.is_glue(step),
            by: journal.judged_by(step).filter(|it| !it.is_empty()).map(Into::into),
            reason,
        })
    }
}

impl RepairReport {
    pub(super) fn of(journal: &Journal<'_>, attempt: &Attempt) -> Result<Self> {
        Ok(Self {
            session_id: attempt.fork.clone(),
            subject: attempt.step,
            name: attempt.name.clone(),
            by: attempt.by.clone(),
            outcome: attempt.fate,
            reason: journal.text(attempt.reason)?,
            summary: journal.text(attempt.summary)?,
            patch: journal.text(attempt.patch)?,
        })
    }
}

/// Those of the session that the surveyed work stands on.
pub(super) fn root_causes(journal: &Journal<'_>, survey: &Survey<'_>) -> Vec<Seq> {
    let steps =
        survey.pipelines.iter().flat_map(|it| &it.top).copied().filter(|it| !journal.is_lost(*it));
    let reached =
        journal.graph().with_upstream(steps.chain(survey.stages.iter().map(|it| it.root)));
    let causes = Standing::of(journal.graph(), &journal.trust)
        .root_causes
        .into_iter()
        .filter(|it| reached[*it as usize]);
    // A reused step shares the verdict of the one that it stands for.
    causes.map(|it| survey.original(it)).collect::<BTreeSet<_>>().into_iter().collect()
}

impl ReviewLoop<'_> {
    /// Whether a stage stands in nobody's way.
    fn is_clear(&self, stage: &Stage) -> Result<bool> {
        let journal = &self.journal;
        let found = checks::recorded(journal, stage.root)?;
        let needs_verdict = stage.origin != Origin::Statement
            || self.reviewer.is_some()
            || found.is_some_and(|it| !it.1.findings.is_empty());
        Ok(match journal.trust.state(stage.root) {
            State::NotPipelineStep => !journal.is_unjudged(stage.root) || !needs_verdict,
            state => state == State::Trusted,
        })
    }

    /// Whether a run has a stage that is trusted, none in doubt, and nothing else against it.
    pub(super) fn is_trusted(&self, evidence: &Evidence<'_>, pipeline: usize) -> Result<bool> {
        let (journal, survey) = (&self.journal, evidence.survey);
        let mut is_clear = problems::in_log(evidence, pipeline)?.is_empty();
        for stage in survey.stages_in(pipeline) {
            is_clear &= self.is_clear(stage)?;
        }
        let reached = survey.upstream_of(journal.graph(), &survey.pipelines[pipeline].top);
        let is_bad = |step: Seq| {
            reached[step as usize] && journal.trust.verdict(step).is_some_and(|it| it.taints())
        };
        let has_trusted =
            survey.stages_in(pipeline).any(|it| journal.trust.state(it.root) == State::Trusted);
        Ok(is_clear
            && (has_trusted || !survey.pipelines[pipeline].is_current)
            && !(0..journal.graph().len()).any(is_bad))
    }

    pub(super) fn report(&self) -> Result<ReviewReport> {
        let (journal, survey) = (&self.journal, self.survey()?);
        let (evidence, overlay) =
            (Evidence::new(journal, &survey), Overlay::of(journal, self.plan, &survey.runs)?);
        let (mut problems, mut warnings, mut trusted) =
            (Vec::new(), Vec::new(), !survey.pipelines.is_empty());
        problems.extend(overlay.left_out.iter().cloned());
        let is_applying = self.options.apply && !overlay.sources.is_empty();
        for (at, changed) in
            Changed::of_all(&evidence, self.plan, &overlay)?.into_iter().enumerate()
        {
            let pipeline = &survey.pipelines[at];
            trusted &= self.is_trusted(&evidence, at)?;
            problems.extend(problems::in_log(&evidence, at)?);
            // A verdict is on the record, and holds when files change; but not for what is about to be written.
            let is_checked =
                |name: &String| pipeline.checks.iter().any(|it| it.is_of_file(self.plan, name));
            let is_problem = changed.outputs.iter().any(is_checked)
                || (is_applying && !changed.inputs.is_empty());
            if is_problem { &mut problems } else { &mut warnings }
                .extend(changed.told(&pipeline.label()));
            if survey.current_run(at).is_some_and(|run| run.succeeded) {
                let unobserved = survey
                    .unobserved(at)
                    .into_iter()
                    .filter(|it| self.scope.is_none() || !self.plan.boundaries.contains(it));
                warnings
                    .extend(unobserved.map(|it| format!("the boundary {it} was never observed")));
            }
        }
        if !self.options.without_checks {
            problems.extend(checks::unmatched(&evidence, self.plan, self.scope.is_none())?);
        }
        problems.extend(overlay.mixed.iter().map(|it| format!("{it} could not be put back as it was before the faulty run, so the repaired run built on what that left; put it right, and run again")));
        trusted &= problems.is_empty();
        if let Some(barred) = journal.graph().barred_verdicts().last().filter(|_| !trusted) {
            let short = journal.graph().hash(*barred).short();
            problems.push(format!("the policy bars verdicts such as {short}; list the reviewer among its judges, or have a judge sign"));
        }
        let known = problems.len();
        problems.extend(self.problems.iter().cloned());
        problems.extend(
            self.is_over_budget
                .then(|| format!("the budget of {} tokens is spent", self.token_budget)),
        );
        // The verdicts that a unit had before do not stand in for one that was asked for again.
        trusted &= !self.options.again || problems.len() == known;
        let judged = |steps: Vec<Seq>| {
            steps
                .into_iter()
                .map(|it| StepReport::of(journal, &survey, it))
                .collect::<Result<Vec<_>>>()
        };
        let is_shown = |it: &&Attempt| {
            journal.ledger.recent_attempts().any(|recent| recent.planned == it.planned)
                || (it.is_applied && it.planned > journal.ledger.applied)
        };
        Ok(ReviewReport {
            session_id: journal.session().clone(),
            trusted,
            units: judged(survey.stages.iter().map(|it| it.root).collect())?,
            root_causes: judged(root_causes(journal, &survey))?,
            repairs: journal
                .ledger
                .attempts
                .iter()
                .filter(is_shown)
                .map(|it| RepairReport::of(journal, it))
                .collect::<Result<_>>()?,
            problems: distinct(problems),
            warnings: distinct(warnings),
            unapplied: overlay.sources.into_keys().collect(),
            applied: Vec::new(),
            spent: journal.ledger.spent(),
            jobs: Vec::new(),
        })
    }
}

fn distinct(mut lines: Vec<String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    lines.retain(|it| seen.insert(it.clone()));
    lines
}
