//! Where a review has left things. Nothing is called trusted here that the trust fold does not.

use std::collections::BTreeSet;

use serde::Serialize;

use super::checks::{self, Status};
use super::controller::Controller;
use super::evidence::Evidence;
use super::jobs::JobReport;
use super::journal::Journal;
use super::ledger::{Attempt, Fate, Spent};
use super::repair::Overlay;
use super::survey::{Origin, Stage, Survey};
use crate::error::Result;
use crate::event::{EventHash, SessionId};
use crate::fold::{Seq, Standing, State};

#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) session_id: SessionId,
    pub(crate) trusted: bool,
    pub(crate) units: Vec<Judged>,
    pub(crate) root_causes: Vec<Judged>,
    pub(crate) repairs: Vec<Repair>,
    /// What, besides the states of the units, stands in the way of trust.
    pub(crate) problems: Vec<String>,
    pub(crate) warnings: Vec<String>,
    /// The repaired sources that are not yet the user's, and the files that have just been made so.
    pub(crate) unapplied: Vec<String>,
    pub(crate) applied: Vec<String>,
    pub(crate) spent: Spent,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) jobs: Vec<JobReport>,
}

#[derive(Serialize)]
pub(crate) struct Judged {
    pub(crate) hash: EventHash,
    pub(crate) name: String,
    /// The script and its arguments.
    pub(crate) command: String,
    pub(crate) state: State,
    pub(crate) glue: bool,
    pub(crate) by: Option<String>,
    pub(crate) reason: String,
}

#[derive(Serialize)]
pub(crate) struct Repair {
    pub(crate) session_id: SessionId,
    pub(crate) subject: EventHash,
    pub(crate) name: String,
    pub(crate) by: String,
    pub(crate) outcome: Fate,
    pub(crate) reason: String,
    pub(crate) summary: String,
    pub(crate) patch: String,
}

impl Judged {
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
            glue: graph.is_glue(step),
            by: journal.judged_by(step).filter(|it| !it.is_empty()).map(Into::into),
            reason,
        })
    }
}

impl Repair {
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

/// What is wrong with a run as a whole.
pub(super) fn run_problem(
    journal: &Journal<'_>,
    survey: &Survey<'_>,
    pipeline: usize,
) -> Result<Option<String>> {
    let Some(run) = survey.run(pipeline).filter(|_| survey.pipelines[pipeline].is_current) else {
        return Ok(None);
    };
    let problem = match run.exit_code {
        None => "has not finished".to_owned(),
        Some(_) if run.steps.iter().any(|it| journal.is_lost(it.seq)) => {
            "has to run again, as a fork dropped some of its steps".to_owned()
        }
        Some(_) if run.succeeded => return Ok(None),
        Some(code) => {
            let error = journal.text(run.error)?;
            format!(
                "failed (exit {code}){}",
                error.lines().next_back().map_or(String::new(), |it| format!(": {it}"))
            )
        }
    };
    Ok(Some(format!("`{}` {problem}", survey.pipelines[pipeline].label())))
}

impl Controller<'_> {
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

    /// Whether a run finished, has a stage that is trusted, and has none in doubt.
    pub(super) fn is_trusted(&self, survey: &Survey<'_>, pipeline: usize) -> Result<bool> {
        let journal = &self.journal;
        let mut is_clear = run_problem(journal, survey, pipeline)?.is_none();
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

    pub(super) fn report(&self) -> Result<Report> {
        let (journal, survey) = (&self.journal, self.survey()?);
        let evidence = Evidence::new(journal, &survey);
        let (mut problems, mut warnings, mut trusted) =
            (Vec::new(), Vec::new(), !survey.pipelines.is_empty());
        for (at, pipeline) in survey.pipelines.iter().enumerate() {
            trusted &= self.is_trusted(&survey, at)?;
            problems.extend(run_problem(journal, &survey, at)?);
            if survey.run(at).is_some_and(|run| run.succeeded) && pipeline.is_current {
                let is_bare = survey
                    .stages_in(at)
                    .all(|it| it.origin == Origin::Statement && journal.is_unjudged(it.root));
                problems.extend(is_bare.then(|| format!("`{}` has no stage with a verdict: declare a check on a file that it writes", pipeline.label())));
                let unobserved = survey
                    .unobserved(at)
                    .into_iter()
                    .filter(|it| self.scope.is_none() || !self.plan.boundaries.contains(it));
                warnings
                    .extend(unobserved.map(|it| format!("the boundary {it} was never observed")));
            }
            for step in pipeline
                .top
                .iter()
                .filter(|it| survey.stage_of(**it).is_none())
                .chain(&pipeline.entries)
            {
                let details = evidence.step(*step)?;
                let capped = details.data["capped"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(|it| it.as_str());
                let is_stage = |name: &&str| survey.stages_in(at).any(|it| it.name() == *name);
                warnings.extend(capped.filter(is_stage).map(|it| format!("only the first calls of {it} are steps, so the rest were not reviewed; raise `max_calls`, or check what they lead to")));
            }
        }
        if !self.options.without_checks {
            problems.extend(checks::unmatched(&evidence, self.plan, self.scope.is_none())?);
        }
        let overlay = Overlay::of(journal, self.plan, &survey.runs)?;
        problems.extend(overlay.superseded.iter().map(|it| format!("{it} has changed since it was repaired, so the repair no longer fits; run it as it is now")));
        trusted &= problems.is_empty();
        problems.extend(self.problems.iter().cloned());
        if self.is_over_budget {
            problems.push(format!("the budget of {} tokens is spent", self.plan.limits.tokens));
        }
        let judged = |steps: Vec<Seq>| {
            steps.into_iter().map(|it| Judged::of(journal, &survey, it)).collect::<Result<Vec<_>>>()
        };
        let is_shown = |it: &&Attempt| {
            journal.ledger.recent_attempts().any(|recent| recent.planned == it.planned)
                || (it.is_applied && it.planned > journal.ledger.applied)
        };
        Ok(Report {
            session_id: journal.session().clone(),
            trusted,
            units: judged(survey.stages.iter().map(|it| it.root).collect())?,
            root_causes: judged(root_causes(journal, &survey))?,
            repairs: journal
                .ledger
                .attempts
                .iter()
                .filter(is_shown)
                .map(|it| Repair::of(journal, it))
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
