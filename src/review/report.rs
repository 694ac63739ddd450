//! Where a review has left things. Nothing is called trusted here that the trust fold does not.

use indexmap::IndexSet;
use serde::Serialize;

use super::checks::{self, CheckStatus};
use super::evidence::Evidence;
use super::files::{ChangedFiles, Overlay};
use super::journal::Journal;
use super::ledger::{Attempt, AttemptState};
use super::options::ReviewOptions;
use super::plan::Plan;
use super::problems::{is_pipeline_trusted, pipeline_problems};
use super::survey::Survey;
use crate::error::Result;
use crate::event::own::ReviewCost;
use crate::event::{EventHash, SessionId};
use crate::fold::{Seq, State};

/// The answer of a review or a drive.
#[derive(Serialize)]
pub(crate) struct ReviewReport {
    /// Where it ended, which after a repair is a fork.
    pub(crate) session_id: SessionId,
    /// Whether it passed.
    pub(crate) trusted: bool,
    /// Every stage.
    pub(crate) units: Vec<StepReport>,
    pub(crate) root_causes: Vec<StepReport>,
    /// The repairs that this review tried, and earlier ones that the user's files still lack.
    pub(crate) repairs: Vec<RepairReport>,
    /// What, besides the states of the units, stands in the way of trust.
    pub(crate) problems: Vec<String>,
    pub(crate) warnings: Vec<String>,
    /// The repaired sources that the user's files lack.
    pub(crate) unapplied: Vec<String>,
    /// The user's files that have just been written or removed.
    pub(crate) applied: Vec<String>,
    pub(crate) spent: ReviewCost,
    /// Only for a drive.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) jobs: Vec<JobReport>,
}

/// A step, with its state and its own verdict.
#[derive(Serialize)]
pub(crate) struct StepReport {
    pub(crate) hash: EventHash,
    pub(crate) name: String,
    /// The script and its arguments. Empty for a step of no run.
    pub(crate) command: String,
    pub(crate) state: State,
    #[serde(rename = "glue")]
    pub(crate) is_statement: bool,
    pub(crate) by: Option<String>,
    /// The verdict's reason, or with no verdict, what the checks did not pass.
    pub(crate) reason: String,
}

/// A repair that was tried.
#[derive(Serialize)]
pub(crate) struct RepairReport {
    /// Its fork.
    pub(crate) session_id: SessionId,
    /// The step whose source it changes.
    pub(crate) subject: EventHash,
    /// That step's name.
    pub(crate) name: String,
    pub(crate) by: String,
    pub(crate) outcome: AttemptState,
    /// Why it was kept or abandoned.
    pub(crate) reason: String,
    /// What its author said of it.
    pub(crate) summary: String,
    pub(crate) patch: String,
}

/// A job of a drive, or one item of a job that fans out.
#[derive(Serialize)]
pub(crate) struct JobReport {
    pub(crate) name: String,
    /// Empty for a job whose items are not known yet.
    pub(crate) command: String,
    pub(crate) state: JobState,
    /// Why it did not run, if it did not.
    pub(crate) reason: String,
}

/// How far a job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum JobState {
    Trusted,
    NotTrusted,
    /// Its condition does not hold, or that of a job that it needs.
    Skipped,
    /// It has not been started.
    Waiting,
}

/// What a report needs to know that the log does not say.
pub(super) struct ReportInputs<'a> {
    pub(super) plan: &'a Plan,
    pub(super) options: &'a ReviewOptions,
    /// Whether the survey is of every command, and not only of the jobs that a drive has reached.
    pub(super) is_whole_session: bool,
    /// Whether there is a reviewer besides the checks.
    pub(super) has_reviewer: bool,
    /// What kept the loop from a verdict or a repair.
    pub(super) loop_problems: Vec<String>,
}

impl ReviewReport {
    pub(super) fn of(
        journal: &Journal<'_>,
        survey: &Survey<'_>,
        inputs: ReportInputs<'_>,
    ) -> Result<Self> {
        let (graph, ledger) = (journal.graph(), &journal.ledger);
        let overlay = Overlay::of(journal, inputs.plan, &survey.runs)?;
        let Objections { mut problems, warnings } =
            Objections::of(journal, survey, &overlay, &inputs)?;
        let mut trusted = !survey.pipelines.is_empty() && problems.is_empty();
        for pipeline in 0..survey.pipelines.len() {
            trusted =
                trusted && is_pipeline_trusted(journal, survey, pipeline, inputs.has_reviewer)?;
        }
        if !trusted && let Some(barred) = graph.barred_verdicts().last() {
            let short = graph.hash(*barred).short();
            problems.insert(format!("the policy bars verdicts such as {short}; list the reviewer among its judges, or have a judge sign"));
        }
        // The verdicts that a unit had before do not stand in for one that was asked for again.
        trusted &= !inputs.options.again || inputs.loop_problems.is_empty();
        problems.extend(inputs.loop_problems);

        let step_report = |step| StepReport::of(journal, survey, step);
        let repairs = ledger
            .attempts
            .iter()
            .filter(|attempt| ledger.is_of_open_review(attempt) || ledger.is_unapplied(attempt));
        Ok(Self {
            session_id: journal.session_id().clone(),
            trusted,
            units: survey
                .stages
                .iter()
                .map(|stage| step_report(stage.root))
                .collect::<Result<_>>()?,
            root_causes: survey
                .root_causes(journal)
                .into_iter()
                .map(step_report)
                .collect::<Result<_>>()?,
            repairs: repairs
                .map(|attempt| RepairReport::of(journal, attempt))
                .collect::<Result<_>>()?,
            problems: problems.into_iter().collect(),
            warnings: warnings.into_iter().collect(),
            unapplied: overlay.sources.into_keys().collect(),
            applied: Vec::new(),
            spent: ledger.spent(),
            jobs: Vec::new(),
        })
    }
}

/// What the log and the user's files have against the surveyed work. Only a problem fails a review.
#[derive(Default)]
struct Objections {
    problems: IndexSet<String>,
    warnings: IndexSet<String>,
}

impl Objections {
    fn of(
        journal: &Journal<'_>,
        survey: &Survey<'_>,
        overlay: &Overlay,
        inputs: &ReportInputs<'_>,
    ) -> Result<Self> {
        let ReportInputs { plan, options, is_whole_session, .. } = *inputs;
        let Self { mut problems, mut warnings } = Self::default();
        problems.extend(overlay.unusable_repairs.iter().cloned());
        let is_about_to_apply = options.apply && !overlay.sources.is_empty();
        let changed_by_pipeline = ChangedFiles::by_pipeline(journal, survey, plan, overlay)?;
        for (index, (pipeline, changed)) in
            survey.pipelines.iter().zip(changed_by_pipeline).enumerate()
        {
            problems.extend(pipeline_problems(journal, survey, index)?);
            // A verdict is on the record, and holds when files change; but not for a file that was
            // checked, nor for what is about to be written.
            let change = changed.describe(&pipeline.label());
            if checks::checks_any_file(&pipeline.checks, plan, &changed.outputs)
                || (is_about_to_apply && !changed.inputs.is_empty())
            {
                problems.extend(change);
            } else {
                warnings.extend(change);
            }
            if survey.current_run(index).is_some_and(|run| run.succeeded) {
                // In a drive, a boundary of the whole plan may be in a job that is yet to run.
                let unobserved = survey.unobserved_boundaries(index).into_iter();
                let unobserved =
                    unobserved.filter(|name| is_whole_session || !plan.boundaries.contains(name));
                warnings.extend(
                    unobserved.map(|name| format!("the boundary {name} was never observed")),
                );
            }
        }
        if !options.skip_checks {
            let evidence = Evidence::new(journal, survey);
            warnings.extend(checks::warnings_about_data(&evidence, plan)?);
            problems.extend(if is_whole_session {
                checks::unmatched_checks(&evidence, plan)?
            } else {
                checks::unmatched_job_checks(&evidence, plan)?
            });
        }
        for path in &overlay.contaminated_files {
            problems.insert(format!("{path} could not be put back as it was before the faulty run, so the repaired run built on what that left; put it right, and run again"));
        }
        Ok(Self { problems, warnings })
    }
}

impl StepReport {
    pub(super) fn of(journal: &Journal<'_>, survey: &Survey<'_>, step: Seq) -> Result<Self> {
        let graph = journal.graph();
        let reason = if journal.is_unjudged(step) {
            checks::recorded_findings(journal, step)?
                .describe_only(|status| status != CheckStatus::Passed)
        } else {
            journal.reason_for(step)?
        };
        Ok(Self {
            hash: graph.hash(step),
            name: graph.name(step).into(),
            command: survey
                .pipeline_of(step)
                .map(|index| survey.pipelines[index].label())
                .unwrap_or_default(),
            state: journal.trust.state(step),
            is_statement: graph.is_statement(step),
            by: journal.judged_by(step).filter(|by| !by.is_empty()).map(Into::into),
            reason,
        })
    }
}

impl RepairReport {
    fn of(journal: &Journal<'_>, attempt: &Attempt) -> Result<Self> {
        Ok(Self {
            session_id: attempt.fork.clone(),
            subject: attempt.step,
            name: attempt.name.clone(),
            by: attempt.by.clone(),
            outcome: attempt.state,
            reason: journal.text(attempt.reason)?,
            summary: journal.text(attempt.summary)?,
            patch: journal.text(attempt.patch)?,
        })
    }
}
