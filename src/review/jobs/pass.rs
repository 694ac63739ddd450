//! One pass over the jobs, in order: runs each that is out of date, and has the loop review it.

use serde_json::json;

use super::author::write_missing_script;
use super::instance::{JobInstance, JobStatus, held_back_by};
use crate::error::{Error, Result};
use crate::event::Command;
use crate::review::checks;
use crate::review::evidence::{Evidence, WrittenPart};
use crate::review::files::{ChangedFiles, MASK_START, Overlay};
use crate::review::journal::Journal;
use crate::review::plan::{FilePart, Job, Plan};
use crate::review::report::JobState;
use crate::review::review_loop::ReviewLoop;
use crate::review::survey::Survey;
use crate::run::command_in;
use crate::session::Run;
use crate::value::Datum;

/// The most items that a job fans out over.
const MAX_ITEMS: usize = 1000;

/// Takes each job as far as it can go.
///
/// `None` if a repair moved the review to a fork, where the earlier jobs have to be looked at again.
pub(super) fn run_pass<'a>(
    review: &mut ReviewLoop<'a>,
    keep_going: bool,
) -> Result<Option<Vec<JobInstance<'a>>>> {
    let plan = review.plan;
    let session_id = review.journal.session_id().clone();
    let mut done = Vec::<JobInstance<'a>>::new();
    let is_stopped = |done: &[JobInstance<'_>]| {
        !keep_going && done.iter().any(|instance| instance.is(JobState::NotTrusted))
    };
    review.scope = Some(Vec::new());
    for job in &plan.jobs {
        let items = match items_to_run(review, job, &done, is_stopped(&done))? {
            Ok(items) => items,
            Err(status) => {
                done.push(JobInstance { job, item: None, command: None, status });
                continue;
            }
        };
        for (index, item) in items.iter().map(Option::as_ref).enumerate() {
            let command = job_command(&review.journal, plan, job, item)
                .map_err(|error| in_job(error, job))?;
            let needed: Vec<_> =
                done.iter().filter(|earlier| earlier.is_needed_by(job, Some(index))).collect();
            let status = if let Some(status) = held_back_by(&needed, is_stopped(&done)) {
                status
            } else if let Some(reason) = unmet_condition(review, job, item, &done)? {
                JobStatus::new(JobState::Skipped, reason)
            } else {
                run_and_review(review, job, &command, &needed)?
            };
            tracing::debug!(job = job.name, item = index, state = ?status.state, "job considered");
            if *review.journal.session_id() != session_id {
                return Ok(None);
            }
            if status.state == JobState::NotTrusted {
                withdraw_lost_trust(review, &mut done)?;
            }
            done.push(JobInstance {
                job,
                item: item.map(|_| index),
                command: Some(command),
                status,
            });
        }
    }
    Ok(Some(done))
}

fn in_job(error: Error, job: &Job) -> Error {
    error.at(format_args!("the job {}", job.name))
}

/// The items that `job` fans out over, or one `None` if it does not; or why none of it can run.
fn items_to_run(
    review: &ReviewLoop<'_>,
    job: &Job,
    done: &[JobInstance<'_>],
    is_stopped: bool,
) -> Result<Result<Vec<Option<Datum>>, JobStatus>> {
    let needed: Vec<_> = done.iter().filter(|earlier| earlier.is_needed_by(job, None)).collect();
    if let Some(status) = held_back_by(&needed, is_stopped) {
        return Ok(Err(status));
    }
    let Some(list) = &job.for_each else { return Ok(Ok(vec![None])) };
    let items = items_of(&trusted_value(review, job, list, done)?).map_err(|problem| {
        Error::refused(format!("the job {} cannot fan out over {}: {problem}", job.name, list.file))
    })?;
    if items.is_empty() {
        return Ok(Err(JobStatus::new(JobState::Skipped, format!("{} has no items", list.file))));
    }
    Ok(Ok(items.into_iter().map(Some).collect()))
}

/// The items of a list, the rows of a table, or the lines of a text that are not blank.
fn items_of(data: &Datum) -> Result<Vec<Datum>, String> {
    match data {
        _ if data.len() > Some(MAX_ITEMS) => Err(format!("it has more than {MAX_ITEMS} items")),
        Datum::List(items) => Ok(items.to_vec()),
        Datum::Table(table) => Ok((0..table.rows).map(|row| table.row(row)).collect()),
        Datum::Text(text) => Ok(text
            .lines()
            .filter(|line| !line.trim().is_empty())
            .map(|line| Datum::Text(line.into()))
            .collect()),
        _ => Err("it is no list, table or text; `at` can lead to one inside it".into()),
    }
}

/// Why the job's `when` does not hold for `item`, if it has one and it does not.
fn unmet_condition(
    review: &ReviewLoop<'_>,
    job: &Job,
    item: Option<&Datum>,
    done: &[JobInstance<'_>],
) -> Result<Option<String>> {
    let Some(condition) = &job.when else { return Ok(None) };
    let value = trusted_value(review, job, &condition.subject(item)?, done)?;
    condition.why_unmet(&value).map_err(|error| in_job(error, job))
}

/// A part of a file that `job` reads, as a trusted job among `done` wrote it.
fn trusted_value(
    review: &ReviewLoop<'_>,
    job: &Job,
    part: &FilePart,
    done: &[JobInstance<'_>],
) -> Result<Datum> {
    let (journal, survey) = (&review.journal, review.survey()?);
    let is_trusted = |written: &WrittenPart| {
        let run = survey.runs.iter().find(|run| run.has(written.step));
        let command = run.and_then(|run| journal.command_of(run).ok());
        done.iter().any(|earlier| earlier.is(JobState::Trusted) && earlier.command == command)
    };
    let refusal = |problem: &str| {
        let location = if part.at.is_empty() {
            part.file.clone()
        } else {
            format!("`{}` in {}", part.at, part.file)
        };
        Error::refused(format!("the job {} reads {location}, {problem}", job.name))
    };
    let Some(written) =
        Evidence::new(journal, &survey).written_part(review.plan, part)?.filter(is_trusted)
    else {
        return Err(refusal("which no trusted job has written")
            .hint("check its `file` and `at`, and that it `needs` the job that writes it"));
    };
    if written.value.to_string().contains(MASK_START) {
        return Err(refusal("in which a secret was masked"));
    }
    Ok(written.value)
}

/// The command of `job` for `item`. It must lead back to that job, or the job's checks would not be made.
fn job_command(
    journal: &Journal<'_>,
    plan: &Plan,
    job: &Job,
    item: Option<&Datum>,
) -> Result<Command> {
    let command = command_in(&plan.project_root, &plan.folder, job.target(), job.args(item)?)?;
    if journal.masker().mask_value(&mut json!(command)) {
        return Err(Error::refused(
            "an argument looks like a secret, so the command could not be recorded",
        )
        .hint("give it to the script in an environment variable"));
    }
    if let Some(other) = plan.job_of(&command).filter(|other| other.name != job.name) {
        return Err(Error::refused(format!(
            "`{}` could also be the job {}",
            command.words().join(" "),
            other.name
        ))
        .hint("give one of them an argument that tells them apart"));
    }
    Ok(command)
}

/// Runs a job's command if it is out of date, adds it to the review's scope, and runs the loop.
fn run_and_review(
    review: &mut ReviewLoop<'_>,
    job: &Job,
    command: &Command,
    needed: &[&JobInstance<'_>],
) -> Result<JobStatus> {
    if is_out_of_date(&review.journal, review.plan, command, needed)? {
        if let Some(problem) = write_missing_script(review, job, command)? {
            return Ok(JobStatus::new(JobState::NotTrusted, problem));
        }
        let has_run_others =
            review.runner.prepare_copy(&mut review.journal, review.scope.as_deref())?;
        if has_run_others && !review.judge_needs_of(command)? {
            return Ok(JobStatus::new(
                JobState::Waiting,
                "what it needs had to run again, and is not trusted",
            ));
        }
        review
            .runner
            .run(&mut review.journal, command, review.scope.as_deref())
            .map_err(|error| in_job(error, job))?;
    }
    review.scope.get_or_insert_default().push(command.clone());
    review.judge_and_repair()?;
    let survey = review.survey()?;
    let is_trusted = is_command_trusted(review, &survey, command)?
        && checks::unmatched_job_checks(&Evidence::new(&review.journal, &survey), review.plan)?
            .is_empty();
    Ok(JobStatus::new(if is_trusted { JobState::Trusted } else { JobState::NotTrusted }, ""))
}

/// Whether `command` has to run: this drive has no whole run of it, or that run no longer stands.
fn is_out_of_date(
    journal: &Journal<'_>,
    plan: &Plan,
    command: &Command,
    needed: &[&JobInstance<'_>],
) -> Result<bool> {
    let runs = journal.runs()?;
    let last_run_of = |command| journal.runs_of(&runs, command).pop();
    let is_whole_and_of_this_drive = |run: &&Run| {
        Some(run.started) > journal.ledger.open_drive_at
            && run.finished.is_some()
            && !run.interrupted
    };
    let Some(run) = last_run_of(command).filter(is_whole_and_of_this_drive) else {
        return Ok(true);
    };
    // What failed before this review began gets another chance; the cause may have passed.
    let is_old_failure = !run.succeeded && journal.ledger.review_started_at() > Some(run.started);
    let mut runs_of_needs = needed.iter().filter_map(|need| last_run_of(need.command.as_ref()?));
    Ok(is_old_failure
        || runs_of_needs.any(|need| need.started > run.started)
        || journal.has_lost_steps(run)
        || !changed_since(journal, plan, &runs, run)?.is_empty())
}

fn changed_since(
    journal: &Journal<'_>,
    plan: &Plan,
    runs: &[Run],
    run: &Run,
) -> Result<ChangedFiles> {
    ChangedFiles::since(journal, plan, &Overlay::of(journal, plan, runs)?, runs, run)
}

/// Whether the last run of `command` is trusted, with the files that were checked as they were then.
fn is_command_trusted(
    review: &ReviewLoop<'_>,
    survey: &Survey<'_>,
    command: &Command,
) -> Result<bool> {
    for (index, pipeline) in survey.pipelines.iter().enumerate() {
        if pipeline.command.as_ref() == Some(command)
            && let Some(run) = survey.current_run(index)
        {
            if !review.is_trusted(survey, index)? {
                return Ok(false);
            }
            let changed = changed_since(&review.journal, review.plan, &survey.runs, run)?;
            return Ok(!checks::checks_any_file(&pipeline.checks, review.plan, &changed.outputs));
        }
    }
    Ok(false)
}

/// Marks the earlier jobs that are no longer trusted, as the review of a later one may have blamed them.
fn withdraw_lost_trust(review: &ReviewLoop<'_>, done: &mut [JobInstance<'_>]) -> Result<()> {
    let survey = review.survey()?;
    for earlier in done.iter_mut().filter(|earlier| earlier.is(JobState::Trusted)) {
        if let Some(command) = &earlier.command
            && !is_command_trusted(review, &survey, command)?
        {
            earlier.status.state = JobState::NotTrusted;
        }
    }
    Ok(())
}
