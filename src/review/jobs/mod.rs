//! `agentlog drive`: runs dependent jobs, each only once what it needs is trusted.

mod author;
mod spec;

use serde::Serialize;
use serde_json::json;

pub(super) use self::spec::Job;
use self::spec::Output;
use super::checks;
use super::controller::ReviewLoop;
use super::evidence::Evidence;
use super::ledger::{DRIVE_FINISHED, DRIVE_STARTED};
use super::plan::Plan;
use super::problems::Changed;
use super::repair::Overlay;
use super::report::ReviewReport;
use super::survey::Survey;
use crate::error::{Error, Result};
use crate::event::{Command, Drafter, SessionId, Target};
use crate::run::command_in;
use crate::session::{Run, SessionWriter};
use crate::store::{self, Store};
use crate::value::Datum;

const MAX_ITEMS: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum JobState {
    Trusted,
    NotTrusted,
    /// Its condition does not hold, or that of a job that it needs.
    Skipped,
    /// It has not been started.
    Waiting,
}

#[derive(Serialize)]
pub(crate) struct JobReport {
    pub(crate) name: String,
    /// Empty for a job whose items are not known yet.
    pub(crate) command: String,
    pub(crate) state: JobState,
    pub(crate) reason: String,
}

/// A job, or one item of a job that fans out.
struct Instance<'p> {
    job: &'p Job,
    item: Option<usize>,
    command: Option<Command>,
    state: JobState,
    reason: String,
}

/// Makes the session that a drive is to write to, if it is not there.
pub(crate) fn prepare_drive(store: &Store, session: &SessionId, plan: &Plan) -> Result<()> {
    if plan.jobs.is_empty() {
        return Err(Error::refused("there is no [[job]] in it").hint("docs/jobs.md has an example"));
    }
    let is_missing = |job: &&Job| matches!(job.target().0, Target::Script(script) if !job.author && !plan.folder.join(&script).exists());
    if let Some(job) = plan.jobs.iter().find(is_missing) {
        return Err(Error::refused(format!("the script of the job {} is not there", job.name))
            .hint(
                "paths start from the file's own folder; with `author = true`, an agent writes it",
            ));
    }
    if store.residence(session)?.is_none() {
        let draft = Drafter::new(store.config()?.masker)
            .own(&json!({ "event": DRIVE_STARTED }), store::now())?;
        SessionWriter::new(store, session).append(&[draft])?.all()?;
    }
    Ok(())
}

pub(crate) fn drive_jobs(review: &mut ReviewLoop<'_>, keep_going: bool) -> Result<ReviewReport> {
    review.drive(keep_going)
}

impl<'a> ReviewLoop<'a> {
    /// A pass that stopped short is taken up where it was. Once one has reached the end, the next
    /// runs every job again, and the scanner decides what can be reused.
    pub(crate) fn drive(&mut self, keeps_going: bool) -> Result<ReviewReport> {
        if self.options.repair {
            self.require_repairer()?;
        }
        if self.follows_repairs() {
            self.enter_attempt()?;
        }
        if self.journal.ledger.drive.is_none() {
            self.journal.write(DRIVE_STARTED, json!({}), Vec::new())?;
        }
        self.begin()?;
        if let Some(attempt) = self.open_attempt().filter(|_| self.follows_repairs()) {
            self.scope = serde_json::from_str(&self.journal.text(attempt.scope)?).ok();
            self.settle()?;
        }
        let instances = loop {
            if let Some(instances) = self.walk(keeps_going)? {
                break instances;
            }
        };
        let mut report = self.report()?;
        report.trusted &=
            instances.iter().all(|it| matches!(it.state, JobState::Trusted | JobState::Skipped));
        if report.trusted {
            let survey = self.survey()?;
            let unmatched =
                checks::unmatched(&Evidence::new(&self.journal, &survey), self.plan, true)?;
            report.trusted = unmatched.is_empty();
            report.problems.extend(unmatched);
        }
        let job = |it: Instance<'_>| JobReport {
            name: it.job.name.clone(),
            command: it.command.map(|it| it.words().join(" ")).unwrap_or_default(),
            state: it.state,
            reason: it.reason,
        };
        report.jobs = instances.into_iter().map(job).collect();
        let report = self.finish(report)?;
        // With a repair still to apply, `drive --apply` is the rest of this pass.
        if report.trusted && report.unapplied.is_empty() {
            self.journal.write(DRIVE_FINISHED, json!({ "jobs": report.jobs.len() }), Vec::new())?;
        }
        Ok(report)
    }

    /// `None` if a repair was kept, after which the jobs before it have to be looked at again.
    fn walk(&mut self, keeps_going: bool) -> Result<Option<Vec<Instance<'a>>>> {
        let (plan, session, mut done) =
            (self.plan, self.journal.session().clone(), Vec::<Instance<'_>>::new());
        self.scope = Some(Vec::new());
        for job in &plan.jobs {
            let is_stopped = |done: &[Instance<'_>]| {
                !keeps_going && done.iter().any(|it| it.state == JobState::NotTrusted)
            };
            let is_paired = |it: &Instance<'_>| {
                job.for_each.is_some() && it.job.for_each == job.for_each && it.item.is_some()
            };
            let needs = |it: &&Instance<'_>| job.needs.contains(&it.job.name);
            let held =
                held_back(done.iter().filter(needs).filter(|it| !is_paired(it)), is_stopped(&done));
            let items = match (&job.for_each, held) {
                (_, Some((state, reason))) => Err((state, reason)),
                (Some(list), None) => Some(self.items(job, list, &done)?)
                    .filter(|it| !it.is_empty())
                    .ok_or((JobState::Skipped, format!("{} has no items", list.file))),
                (None, None) => Ok(vec![None]),
            };
            let items = items.unwrap_or_else(|(state, reason)| {
                done.push(Instance { job, item: None, command: None, state, reason });
                Vec::new()
            });
            for (at, item) in items.iter().map(Option::as_ref).enumerate() {
                let command = self
                    .command_of(job, item)
                    .map_err(|it| it.at(format_args!("the job {}", job.name)))?;
                let needed: Vec<_> = done
                    .iter()
                    .filter(needs)
                    .filter(|it| !is_paired(it) || it.item == Some(at))
                    .collect();
                let (state, reason) = match held_back(needed.iter().copied(), is_stopped(&done)) {
                    Some(held) => held,
                    None => match self.closed_gate(job, item, &done)? {
                        Some(reason) => (JobState::Skipped, reason),
                        None => self.run_job(job, &command, &needed)?,
                    },
                };
                if *self.journal.session() != session {
                    return Ok(None);
                }
                // Its review may have put the blame on an earlier job.
                if state == JobState::NotTrusted {
                    let survey = self.survey()?;
                    for earlier in done.iter_mut().filter(|it| it.state == JobState::Trusted) {
                        if let Some(command) = &earlier.command
                            && !self.is_job_trusted(&survey, command)?
                        {
                            earlier.state = JobState::NotTrusted;
                        }
                    }
                }
                done.push(Instance {
                    job,
                    item: item.map(|_| at),
                    command: Some(command),
                    state,
                    reason,
                });
            }
        }
        Ok(Some(done))
    }

    /// A part of a file that a trusted job wrote.
    fn trusted_output(&self, job: &Job, output: &Output, done: &[Instance<'_>]) -> Result<Datum> {
        let survey = self.survey()?;
        let is_trusted = |step| {
            let run = survey.runs.iter().find(|run| run.has(step));
            let command =
                run.and_then(|run| run.command(&mut self.journal.content.borrow_mut()).ok());
            done.iter().any(|it| it.state == JobState::Trusted && it.command == command)
        };
        let found = output
            .read(&Evidence::new(&self.journal, &survey), self.plan)?
            .filter(|it| is_trusted(it.0));
        let place = if output.at.is_empty() {
            output.file.clone()
        } else {
            format!("`{}` in {}", output.at, output.file)
        };
        match found {
            Some((_, data)) if data.to_string().contains("[masked:") => Err(Error::refused(
                format!("the job {} reads {place}, in which a secret was masked", job.name),
            )),
            Some((_, data)) => Ok(data),
            None => Err(Error::refused(format!(
                "the job {} reads {place}, which no trusted job has written",
                job.name
            ))
            .hint("check its `file` and `at`, and that it `needs` the job that writes it")),
        }
    }

    fn items(&self, job: &Job, list: &Output, done: &[Instance<'_>]) -> Result<Vec<Option<Datum>>> {
        let refused = |problem| {
            Err(Error::refused(format!(
                "the job {} cannot fan out over {}: {problem}",
                job.name, list.file
            )))
        };
        match self.trusted_output(job, list, done)? {
            data if data.len() > Some(MAX_ITEMS) => {
                refused(format!("it has more than {MAX_ITEMS} items"))
            }
            Datum::List(items) => Ok(items.iter().cloned().map(Some).collect()),
            Datum::Table(table) => Ok((0..table.rows).map(|at| Some(table.row(at))).collect()),
            Datum::Text(text) => Ok(text
                .lines()
                .filter(|it| !it.trim().is_empty())
                .map(|it| Some(Datum::Text(it.into())))
                .collect()),
            _ => refused("it is no list, table or text; `at` can lead to one inside it".into()),
        }
    }

    fn closed_gate(
        &self,
        job: &Job,
        item: Option<&Datum>,
        done: &[Instance<'_>],
    ) -> Result<Option<String>> {
        let Some(gate) = &job.when else { return Ok(None) };
        let value = self.trusted_output(job, &gate.output(item)?, done)?;
        gate.objection(&value).map_err(|it| it.at(format_args!("the job {}", job.name)))
    }

    fn run_job(
        &mut self,
        job: &Job,
        command: &Command,
        needed: &[&Instance<'_>],
    ) -> Result<(JobState, String)> {
        if self.is_out_of_date(command, needed)? {
            if let Some(problem) = self.author(job, command)? {
                return Ok((JobState::NotTrusted, problem));
            }
            if self.prepare_copy()? && !self.has_trusted_needs(command)? {
                return Ok((
                    JobState::Waiting,
                    "what it needs had to run again, and is not trusted".into(),
                ));
            }
            self.run_command(command).map_err(|it| it.at(format_args!("the job {}", job.name)))?;
        }
        self.scope.get_or_insert_default().push(command.clone());
        self.settle()?;
        let survey = self.survey()?;
        let is_trusted = self.is_job_trusted(&survey, command)?
            && checks::unmatched(&Evidence::new(&self.journal, &survey), self.plan, false)?
                .is_empty();
        Ok((if is_trusted { JobState::Trusted } else { JobState::NotTrusted }, String::new()))
    }

    fn are_trusted(
        &self,
        survey: &Survey<'_>,
        is_wanted: impl Fn(&Command) -> bool,
    ) -> Result<bool> {
        let wanted = survey
            .pipelines
            .iter()
            .enumerate()
            .filter(|(_, it)| it.is_current && it.command.as_ref().is_some_and(&is_wanted));
        wanted.into_iter().try_fold(true, |all, (at, _)| {
            Ok(all && self.is_trusted(&Evidence::new(&self.journal, survey), at)?)
        })
    }

    /// For a job that has to run again in the middle of a pass. Any other command needs nothing.
    pub(super) fn has_trusted_needs(&mut self, command: &Command) -> Result<bool> {
        let plan = self.plan;
        let Some(job) =
            plan.job_of(command).filter(|it| self.scope.is_some() && !it.needs.is_empty())
        else {
            return Ok(true);
        };
        self.judge_all()?;
        self.are_trusted(&self.survey()?, |it| {
            plan.job_of(it).is_some_and(|it| job.needs.contains(&it.name))
        })
    }

    fn is_out_of_date(&self, command: &Command, needed: &[&Instance<'_>]) -> Result<bool> {
        let (journal, ledger) = (&self.journal, &self.journal.ledger);
        let runs = Run::all(&journal.view)?;
        let last = |command| self.runs_of(&runs, command).pop();
        let Some(run) = last(command).filter(|it| {
            Some(it.started) > ledger.drive && it.finished.is_some() && !it.interrupted
        }) else {
            return Ok(true);
        };
        // What failed before this review began gets another chance; the cause may have passed.
        let is_old_failure =
            !run.succeeded && ledger.open.as_ref().is_some_and(|it| it.started > run.started);
        let is_overtaken = needed
            .iter()
            .filter_map(|it| last(it.command.as_ref()?))
            .any(|it| it.started > run.started);
        if is_old_failure || is_overtaken || run.steps.iter().any(|it| journal.is_lost(it.seq)) {
            return Ok(true);
        }
        Ok(!self.changed_since(&runs, run)?.is_empty())
    }

    fn changed_since(&self, runs: &[Run], run: &Run) -> Result<Changed> {
        Changed::since(
            &self.journal,
            self.plan,
            &Overlay::of(&self.journal, self.plan, runs)?,
            runs,
            run,
        )
    }

    /// Whether the job's last run is trusted, with the files that were checked as they were then.
    fn is_job_trusted(&self, survey: &Survey<'_>, command: &Command) -> Result<bool> {
        let is_it = |at: &usize| survey.pipelines[*at].command.as_ref() == Some(command);
        let Some((at, run)) = (0..survey.pipelines.len())
            .filter(is_it)
            .find_map(|at| Some((at, survey.current_run(at)?)))
        else {
            return Ok(false);
        };
        let is_checked = |name: &String| {
            survey.pipelines[at].checks.iter().any(|it| it.is_of_file(self.plan, name))
        };
        Ok(self.is_trusted(&Evidence::new(&self.journal, survey), at)?
            && !self.changed_since(&survey.runs, run)?.outputs.iter().any(is_checked))
    }

    /// A command must lead back to its job, or the job's checks would not be made.
    fn command_of(&self, job: &Job, item: Option<&Datum>) -> Result<Command> {
        let command =
            command_in(&self.plan.root, &self.plan.folder, job.target().0, job.args(item)?)?;
        if self.journal.drafter.masker().mask_value(&mut json!(command)) {
            return Err(Error::refused(
                "an argument looks like a secret, so the command could not be recorded",
            )
            .hint("give it to the script in an environment variable"));
        }
        match self.plan.job_of(&command) {
            Some(other) if other.name != job.name => Err(Error::refused(format!(
                "`{}` could also be the job {}",
                command.words().join(" "),
                other.name
            ))
            .hint("give one of them an argument that tells them apart")),
            _ => Ok(command),
        }
    }
}

/// Why a job that needs these cannot start, if it cannot.
fn held_back<'a>(
    needed: impl Iterator<Item = &'a Instance<'a>> + Clone,
    is_stopped: bool,
) -> Option<(JobState, String)> {
    let unready =
        needed.clone().find(|it| matches!(it.state, JobState::NotTrusted | JobState::Waiting));
    let is_barren = |job: &Job| {
        needed.clone().all(|it| it.job.name != job.name || it.state == JobState::Skipped)
    };
    match (unready, needed.clone().find(|it| is_barren(it.job))) {
        (Some(it), _) => Some((JobState::Waiting, format!("it needs {}", it.job.name))),
        _ if is_stopped => Some((JobState::Waiting, "an earlier job is not trusted".into())),
        (_, skipped) => {
            skipped.map(|it| (JobState::Skipped, format!("{} was skipped", it.job.name)))
        }
    }
}
