//! Runs a pipeline's command: in the repaired copy if there are unapplied repairs, and otherwise in place.

use std::time::Duration;

use super::attempt::is_stale;
use super::foreign::require_local;
use crate::error::{Error, Result};
use crate::event::{Command, EventHash};
use crate::review::evidence::Evidence;
use crate::review::files::{Overlay, Workspace};
use crate::review::journal::Journal;
use crate::review::options::{Progress, ReviewOptions};
use crate::review::plan::{Plan, Timeout};
use crate::review::survey::Survey;
use crate::run::{RecordedCommand, RunOptions, ScriptRun, Unattended, interpreter, run_script};
use crate::session::Run;

/// Unless the plan says otherwise, a repaired run may take this many times the command's slowest run.
const REPAIR_TIME_FACTOR: f64 = 10.0;
/// And it may always take this long.
const MIN_REPAIR_TIME: Duration = Duration::from_secs(600);
/// How many of the reused functions are named.
const MAX_REUSED_NAMED: usize = 8;

/// Runs commands for a review, and keeps the repaired copy between them.
///
/// Each method takes the review's `scope`, which is `None` unless it is a drive.
pub(in crate::review) struct Runner<'a> {
    plan: &'a Plan,
    options: &'a ReviewOptions,
    progress: Progress<'a>,
    workspace: Option<Workspace>,
}

impl<'a> Runner<'a> {
    pub(in crate::review) fn new(
        plan: &'a Plan,
        options: &'a ReviewOptions,
        progress: Progress<'a>,
    ) -> Self {
        Self { plan, options, progress, workspace: None }
    }

    /// Removes the copy, which no longer matches the log or the user's files.
    pub(in crate::review) fn discard_copy(&mut self) {
        self.workspace = None;
    }

    /// Makes the copy, if there are repairs for one to hold, and runs again each command whose
    /// outputs the log cannot supply. Returns whether that ran anything.
    pub(in crate::review) fn prepare_copy(
        &mut self,
        journal: &mut Journal<'_>,
        scope: Option<&[Command]>,
    ) -> Result<bool> {
        if self.workspace.is_some() {
            return Ok(false);
        }
        let runs = journal.runs()?;
        let overlay = Overlay::of(journal, self.plan, &runs)?;
        if overlay.sources.is_empty() {
            return Ok(false);
        }
        require_local(journal, &runs, self.options, scope)?;
        let workspace =
            self.workspace.insert(Workspace::build(journal, self.plan, &runs, &overlay)?);
        let will_run_anyway = |run: &Run| {
            journal.open_attempt().is_some_and(|attempt| is_stale(journal, attempt, &runs, run))
        };
        let commands = (runs.iter())
            .filter(|run| {
                workspace.runs_with_missing_outputs.contains(&run.started) && !will_run_anyway(run)
            })
            .map(|run| journal.command_of(run))
            .collect::<Result<Vec<_>>>()?;
        for command in &commands {
            self.run(journal, command, scope)?;
        }
        Ok(!commands.is_empty())
    }

    /// Runs `command` under the recorder, in the journal's session. That it fails is no error.
    pub(in crate::review) fn run(
        &mut self,
        journal: &mut Journal<'_>,
        command: &Command,
        scope: Option<&[Command]>,
    ) -> Result<()> {
        self.prepare_copy(journal, scope)?;
        let request = self.request_for(journal, command, scope)?;
        let line = command.words().join(" ");
        let location = if self.workspace.is_some() { ", in the repaired copy" } else { "" };
        (self.progress)(&format!("running {line}{location}"));
        let finished = run_script(journal.store, &request, None, |_, _| {})?;
        if finished.interrupted {
            return Err(Error::refused(format!("`{line}` was interrupted"))
                .hint("the same command goes on from here"));
        }
        if finished.tally.reused.count() > 0 {
            let names: Vec<_> = finished
                .tally
                .reused
                .groups()
                .iter()
                .take(MAX_REUSED_NAMED)
                .map(|group| group.name.as_str())
                .collect();
            (self.progress)(&format!("reused {}", names.join(", ")));
        }
        journal.refresh()
    }

    fn request_for(
        &self,
        journal: &Journal<'_>,
        command: &Command,
        scope: Option<&[Command]>,
    ) -> Result<ScriptRun> {
        let (plan, options) = (self.plan, self.options);
        let is_repair = journal.open_attempt().is_some();
        if is_repair && self.workspace.is_none() {
            return Err(Error::refused(
                "the repaired source has changed since the repair was planned",
            )
            .hint("run it as it is now with `agentlog run`, and review that"));
        }
        let runs = journal.runs()?;
        // A drive starts a job afresh, unless it is repeating a run with a repair.
        let recorded = recorded_launch(journal, &runs, command, options)?
            .filter(|_| is_repair || scope.is_none());
        let (python, agent) = match recorded {
            Some(recorded) => (recorded.python, recorded.agent),
            None => (
                interpreter(options.python.clone()),
                plan.job_of(command).map(|job| job.name.clone()),
            ),
        };
        let default_limit = is_repair.then(|| repair_time_limit(&journal.runs_of(&runs, command)));
        let unattended = Unattended {
            limit: plan.limits.run_timeout.map(Timeout::duration).or(default_limit),
            scratch: self.workspace.as_ref().map(|workspace| workspace.root.clone()),
            item_of: writer_of_items(journal, plan, command, scope)?,
        };
        Ok(ScriptRun {
            session: journal.session_id().clone(),
            python,
            folder: plan.path_on_disk(&command.folder),
            target: command.target.clone(),
            args: command.args.clone(),
            options: RunOptions {
                call: None,
                agent,
                fresh: options.again,
                no_content: false,
                python_flags: None,
                warn: None,
                pickle: options.pickle,
                unattended: Some(unattended),
            },
        })
    }
}

/// How long a repaired run may take, given the earlier runs of its command.
fn repair_time_limit(runs: &[&Run]) -> Duration {
    let slowest_ms =
        runs.iter().filter(|run| !run.in_copy).map(|run| run.duration_ms).fold(0.0, f64::max);
    Duration::try_from_secs_f64(slowest_ms * REPAIR_TIME_FACTOR / 1000.0)
        .unwrap_or_default()
        .max(MIN_REPAIR_TIME)
}

/// If `command` is of a job that fans out, the step that wrote the list of items.
fn writer_of_items(
    journal: &Journal<'_>,
    plan: &Plan,
    command: &Command,
    scope: Option<&[Command]>,
) -> Result<Option<EventHash>> {
    let Some(list) = plan.job_of(command).and_then(|job| job.for_each.as_ref()) else {
        return Ok(None);
    };
    let survey = Survey::of(journal, plan, scope)?;
    let items = Evidence::new(journal, &survey).written_part(plan, list)?;
    Ok(items.map(|items| journal.graph().hash(items.step)))
}

/// The interpreter and the agent of the last finished run of `command`. The user's choice of
/// interpreter comes first.
pub(super) fn recorded_launch(
    journal: &Journal<'_>,
    runs: &[Run],
    command: &Command,
    options: &ReviewOptions,
) -> Result<Option<RecordedCommand>> {
    let last = journal.runs_of(runs, command).into_iter().rfind(|run| run.finished.is_some());
    last.map(|run| {
        RecordedCommand::of(journal.store, &journal.session, run, options.python.clone())
    })
    .transpose()
}
