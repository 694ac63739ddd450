//! Whether a pipeline passes, and what can be wrong with it although each of its stages is trusted.

use std::collections::BTreeSet;

use super::checks::{self, CHECKS, CheckStatus};
use super::journal::Journal;
use super::survey::{Stage, StageOrigin, Survey};
use crate::error::Result;
use crate::fold::State;
use crate::session::{Run, RunFile};

/// Whether a pipeline has a stage that is trusted, none in doubt, and nothing else against it.
pub(super) fn is_pipeline_trusted(
    journal: &Journal<'_>,
    survey: &Survey<'_>,
    pipeline: usize,
    has_reviewer: bool,
) -> Result<bool> {
    if !pipeline_problems(journal, survey, pipeline)?.is_empty() {
        return Ok(false);
    }
    for stage in survey.stages_in(pipeline) {
        if !has_stage_passed(journal, stage, has_reviewer)? {
            return Ok(false);
        }
    }
    let graph = journal.graph();
    let upstream = survey.with_upstream(graph, &survey.pipelines[pipeline].top_steps);
    let stands_on_distrusted =
        (0..graph.len()).any(|step| upstream[step as usize] && journal.has_tainting_verdict(step));
    let has_trusted_stage =
        survey.stages_in(pipeline).any(|stage| journal.trust.state(stage.root) == State::Trusted);
    Ok(!stands_on_distrusted && (has_trusted_stage || !survey.pipelines[pipeline].is_current))
}

/// Whether a stage is trusted, is judged to be no part of the work, or needs no verdict.
///
/// With no reviewer, a statement needs a verdict only if a check had something to say of it.
fn has_stage_passed(journal: &Journal<'_>, stage: &Stage, has_reviewer: bool) -> Result<bool> {
    Ok(match journal.trust.state(stage.root) {
        State::NotPipelineStep if journal.is_unjudged(stage.root) => {
            stage.origin == StageOrigin::Statement
                && !has_reviewer
                && checks::recorded_findings(journal, stage.root)?.is_empty()
        }
        state => matches!(state, State::Trusted | State::NotPipelineStep),
    })
}

/// Why the pipeline's run did not reach a good end, if it is current and did not.
pub(super) fn run_problem(
    journal: &Journal<'_>,
    survey: &Survey<'_>,
    pipeline: usize,
) -> Result<Option<String>> {
    let Some(run) = survey.current_run(pipeline) else { return Ok(None) };
    let problem = match run.exit_code {
        None => "has not finished".to_owned(),
        Some(_) if journal.has_lost_steps(run) => {
            "has to run again, as a fork dropped some of its steps".to_owned()
        }
        Some(_) if run.succeeded => return Ok(None),
        Some(code) => match journal.text(run.error)?.lines().next_back() {
            Some(last_line) => format!("failed (exit {code}): {last_line}"),
            None => format!("failed (exit {code})"),
        },
    };
    Ok(Some(format!("`{}` {problem}", survey.pipelines[pipeline].label())))
}

/// All that the log has against a pipeline, besides the states of its stages.
pub(super) fn pipeline_problems(
    journal: &Journal<'_>,
    survey: &Survey<'_>,
    pipeline: usize,
) -> Result<Vec<String>> {
    let mut problems = Vec::from_iter(run_problem(journal, survey, pipeline)?);
    for stage in survey.stages_in(pipeline) {
        problems.extend(check_not_made(journal, stage)?);
    }
    let Some(run) = survey.current_run(pipeline).filter(|run| run.succeeded) else {
        return Ok(problems);
    };
    let label = survey.pipelines[pipeline].label();
    if survey
        .stages_in(pipeline)
        .all(|stage| stage.origin == StageOrigin::Statement && journal.is_unjudged(stage.root))
    {
        problems.push(format!(
            "`{label}` has no stage with a verdict: declare a check on a file that it writes"
        ));
    }
    if let Some(path) = outdated_input(&survey.runs, run) {
        problems.push(format!(
            "`{label}` stands on an earlier version of {path}, so it has to run again"
        ));
    }
    for name in partly_recorded_stages(survey, pipeline) {
        problems.push(format!("only the first calls of {name} are steps, so the rest were not reviewed: raise `max_calls`, or make the function around them the stage"));
    }
    Ok(problems)
}

/// Which checks of a stage could not be made, unless it is faulty anyway or was judged since.
fn check_not_made(journal: &Journal<'_>, stage: &Stage) -> Result<Option<String>> {
    let findings = checks::recorded_findings(journal, stage.root)?;
    let is_overruled = journal.judged_by(stage.root).is_some_and(|by| by != CHECKS)
        && journal.own_verdict_at(stage.root) > findings.recorded_at;
    if !findings.has(CheckStatus::Unknown) || is_overruled || journal.is_faulty(stage.root) {
        return Ok(None);
    }
    Ok(Some(format!(
        "{}: {}",
        stage.name(),
        findings.describe_only(|status| status == CheckStatus::Unknown)
    )))
}

/// The stages that were called past `max_calls`, so that some of their calls are not steps.
///
/// A nested stage with no check of its own does not count: the stage around it covers it.
fn partly_recorded_stages<'s>(survey: &'s Survey<'_>, pipeline: usize) -> BTreeSet<&'s str> {
    let (steps, declared_checks) =
        (&survey.pipelines[pipeline].steps, &survey.pipelines[pipeline].checks);
    let needs_every_call = |stage: &Stage| {
        declared_checks.iter().any(|check| checks::requires_every_call(check, &stage.stack))
            || !survey.stages_in(pipeline).any(|outer| outer.nested.contains(&stage.root))
    };
    let capped = survey.runs.iter().flat_map(|run| &run.capped);
    let mut names: BTreeSet<_> = capped
        .filter(|function| steps.contains(&function.step))
        .map(|function| function.name.as_str())
        .collect();
    names.retain(|name| {
        survey.stages_in(pipeline).find(|stage| stage.name() == *name).is_some_and(needs_every_call)
    });
    names
}

/// A file that `run` read, or that went into one that it read, which its maker has since made anew.
pub(super) fn outdated_input<'r>(runs: &'r [Run], run: &'r Run) -> Option<&'r str> {
    let mut seen = BTreeSet::from([run.started]);
    let mut to_visit = vec![run];
    while let Some(reader) = to_visit.pop() {
        for RunFile { path, content: read, .. } in &reader.reads {
            let last_write = |run: &Run| {
                run.writes.iter().rfind(|write| write.path == *path).map(|write| write.content)
            };
            if read.is_none() || last_write(reader).is_some() {
                continue;
            }
            let Some(maker) = runs
                .iter()
                .rfind(|run| run.started < reader.started && last_write(run) == Some(*read))
            else {
                continue;
            };
            let latest = runs
                .iter()
                .rfind(|run| run.command_key == maker.command_key && last_write(run).is_some());
            let latest = latest.unwrap_or(maker);
            if last_write(latest) != Some(*read) {
                return Some(path);
            }
            if seen.insert(latest.started) {
                to_visit.push(latest);
            }
        }
    }
    None
}
