//! Carries a planned repair out: forks, runs the copy, and keeps or abandons the fork. Each stage
//! looks in the log for whether it has been done.

use std::time::Duration;

use serde_json::json;

use super::outcome::{Judgement, weigh};
use super::overlay::Overlay;
use super::workspace::Workspace;
use crate::error::{Error, Result};
use crate::event::{Command, Digest, Kind};
use crate::fold::Standing;
use crate::review::controller::ReviewLoop;
use crate::review::evidence::Evidence;
use crate::review::journal::Journal;
use crate::review::ledger::{Attempt, AttemptState, REPAIR_JUDGED, ReviewCost};
use crate::review::survey::Survey;
use crate::run::{self, Recorded, RunOptions, RunRequest, Unattended, interpreter};
use crate::session::{ForkOptions, Run, fork};

/// A repaired run is stopped once it has taken this long, and this many times its slowest run.
const MIN_PATIENCE: Duration = Duration::from_secs(600);
const PATIENCE: f64 = 10.0;

impl ReviewLoop<'_> {
    /// The attempt whose fork this is, if it has not been judged.
    pub(in crate::review) fn open_attempt(&self) -> Option<Attempt> {
        let last = self.journal.ledger.attempts.last();
        last.filter(|it| it.fork == *self.journal.session() && it.fate == AttemptState::Open)
            .cloned()
    }

    /// Moves to the session where the repairs have got to: into a planned fork, or out of an abandoned one.
    pub(in crate::review) fn enter_attempt(&mut self) -> Result<()> {
        while let Some(attempt) = self.journal.ledger.attempts.last().cloned() {
            let (store, session) = (self.journal.store, self.journal.session());
            if attempt.fate == AttemptState::Abandoned && attempt.fork == *session {
                let (reason, spent) =
                    (self.journal.text(attempt.reason)?, self.journal.ledger.spent());
                self.switch_to(&attempt.parent)?;
                if self
                    .journal
                    .ledger
                    .attempts
                    .last()
                    .is_some_and(|it| it.fork == attempt.fork && it.fate == AttemptState::Open)
                {
                    self.record(&attempt, "abandoned", reason, spent)?;
                }
            } else if attempt.fate == AttemptState::Open
                && attempt.parent == *session
                && self.journal.ledger.last_run < attempt.planned
            {
                if store.residence(&attempt.fork)?.is_none() {
                    let at = Standing::of(self.journal.graph(), &self.journal.trust).resume_from;
                    let request = ForkOptions {
                        at,
                        name: Some(attempt.fork.clone()),
                        keep_trusted: true,
                        force: false,
                    };
                    fork(store, &mut self.journal.view, &request)?;
                }
                self.switch_to(&attempt.fork)?;
                if !self
                    .journal
                    .ledger
                    .attempts
                    .iter()
                    .any(|it| it.fork == attempt.fork && it.parent == attempt.parent)
                {
                    return Err(Error::refused(format!(
                        "a repair was planned in {}, which is now another session",
                        attempt.fork
                    ))
                    .hint(format!(
                        "run the pipeline again in {}, and then review it",
                        attempt.parent
                    )));
                }
            } else {
                break;
            }
        }
        Ok(())
    }

    /// Runs what the open attempt makes stale, up to the first command that it breaks.
    pub(in crate::review) fn run_attempt(&mut self) -> Result<()> {
        let Some(attempt) = self.open_attempt() else { return Ok(()) };
        if !attempt.is_applied {
            let files: Vec<_> = attempt.changes.iter().map(|it| &it.path).collect();
            let data = json!({ "subject": attempt.step, "name": attempt.name, "by": attempt.by, "files": files });
            let item = |name, item| self.journal.item(name, self.journal.text(item)?);
            let content = vec![item("patch", attempt.patch)?, item("summary", attempt.summary)?];
            self.journal.write(Kind::RepairApplied.name().unwrap_or_default(), data, content)?;
        }
        let current = self.survey()?.pipelines.into_iter().filter(|it| it.is_current);
        for command in current.filter_map(|it| it.command).collect::<Vec<_>>() {
            let mut runs = Run::all(&self.journal.view)?;
            if self
                .runs_of(&runs, &command)
                .last()
                .is_some_and(|run| is_stale(&self.journal, &attempt, &runs, run))
            {
                if !self.has_trusted_needs(&command)? {
                    continue;
                }
                self.run_command(&command)?;
                runs = Run::all(&self.journal.view)?;
            }
            let its = self.runs_of(&runs, &command);
            let had_worked =
                its.iter().rfind(|it| it.started < attempt.planned).is_some_and(|it| it.succeeded);
            if had_worked && its.last().is_some_and(|it| !it.succeeded) {
                break;
            }
        }
        Ok(())
    }

    pub(in crate::review) fn runs_of<'r>(
        &self,
        runs: &'r [Run],
        command: &Command,
    ) -> Vec<&'r Run> {
        let is_it = |run: &&Run| {
            run.command(&mut self.journal.content.borrow_mut()).is_ok_and(|it| it == *command)
        };
        let key = Run::latest(runs.iter()).into_iter().rfind(is_it).map(|it| &it.command_key);
        runs.iter().filter(|it| Some(&it.command_key) == key).collect()
    }

    /// What is recorded in another store is someone else's code, here with someone else's repairs.
    pub(super) fn require_local(&self, runs: &[Run]) -> Result<()> {
        let (journal, store) = (&self.journal, self.journal.store);
        let planned = journal
            .ledger
            .attempts
            .iter()
            .filter(|it| it.is_applied && it.planned > journal.ledger.applied);
        let finished =
            Run::latest(runs.iter().filter(|it| it.is_scanned() && it.finished.is_some()));
        let mut unfinished = runs.iter().filter(|run| {
            run.is_scanned() && finished.iter().all(|it| it.command_key != run.command_key)
        });
        let mut is_local = self.scope.is_some() || unfinished.next().is_none();
        for run in &finished {
            is_local &= run.is_local(store, &journal.view)?;
        }
        for change in planned.flat_map(|it| &it.changes) {
            is_local &=
                store.is_local(&Digest::of(journal.text(Some(change.after))?.as_bytes()).0)?;
        }
        match is_local || self.options.allow_foreign {
            true => Ok(()),
            false => Err(Error::refused("a run or a repair here was not finished in this store, and would be used with all your rights")
                .hint("read it with `agentlog replay --full`; if you trust it, add --yes")),
        }
    }

    /// Makes the copy, if there are repairs for one to hold. Says whether that ran anything.
    pub(in crate::review) fn prepare_copy(&mut self) -> Result<bool> {
        let runs = Run::all(&self.journal.view)?;
        let overlay = Overlay::of(&self.journal, self.plan, &runs)?;
        if self.workspace.is_some() || overlay.sources.is_empty() {
            return Ok(false);
        }
        self.require_local(&runs)?;
        let (workspace, lacking) = Workspace::build(&self.journal, self.plan, &runs, &overlay)?;
        self.workspace = Some(workspace);
        let is_due = |run: &Run| {
            self.open_attempt().is_some_and(|it| is_stale(&self.journal, &it, &runs, run))
        };
        let again: Vec<_> =
            runs.iter().filter(|it| lacking.contains(&it.started) && !is_due(it)).collect();
        for run in &again {
            let command = run.command(&mut self.journal.content.borrow_mut())?;
            self.run_command(&command)?;
        }
        Ok(!again.is_empty())
    }

    /// The interpreter and the agent of the last run of a command, unless the user has chosen.
    pub(in crate::review) fn recorded(
        &self,
        runs: &[Run],
        command: &Command,
    ) -> Result<Option<Recorded>> {
        let last = self.runs_of(runs, command).into_iter().rfind(|it| it.finished.is_some());
        last.map(|run| {
            Recorded::of(self.journal.store, &self.journal.view, run, self.options.python.clone())
        })
        .transpose()
    }

    /// In the copy if there are repairs that the user's files lack, and otherwise in place.
    pub(in crate::review) fn run_command(&mut self, command: &Command) -> Result<()> {
        self.prepare_copy()?;
        let (runs, is_repair) = (Run::all(&self.journal.view)?, self.open_attempt().is_some());
        if is_repair && self.workspace.is_none() {
            return Err(Error::refused(
                "the repaired source has changed since the repair was planned",
            )
            .hint("run it as it is now with `agentlog run`, and review that"));
        }
        let recorded = self.recorded(&runs, command)?.filter(|_| is_repair || self.scope.is_none());
        let slowest = self
            .runs_of(&runs, command)
            .iter()
            .filter(|it| !it.in_copy)
            .map(|it| it.duration_ms)
            .fold(0.0, f64::max);
        let patience = Duration::try_from_secs_f64(slowest * PATIENCE / 1000.0)
            .unwrap_or_default()
            .max(MIN_PATIENCE);
        let limit = self.plan.limits.run_timeout.map(|it| it.0).or(is_repair.then_some(patience));
        let scratch = self.workspace.as_ref().map(|it| it.scratch.clone());
        let line = command.words().join(" ");
        self.say(format_args!(
            "running {line}{}",
            if scratch.is_some() { ", in the repaired copy" } else { "" }
        ));
        let (job, mut item_of) = (self.plan.job_of(command), None);
        if let Some(list) = job.and_then(|it| it.for_each.as_ref()) {
            let source = list.read(&Evidence::new(&self.journal, &self.survey()?), self.plan)?;
            item_of = source.map(|it| self.journal.graph().hash(it.0));
        }
        let job = job.map(|it| it.name.clone());
        let (python, agent) = recorded.map_or_else(
            || (interpreter(self.options.python.clone()), job),
            |it| (it.python, it.agent),
        );
        let unattended = Some(Unattended { limit, scratch, item_of });
        let request = RunRequest {
            session: self.journal.session().clone(),
            python,
            folder: self.plan.root.join(&command.folder),
            target: command.target.clone(),
            args: command.args.clone(),
            options: RunOptions {
                agent,
                fresh: self.options.again,
                no_content: false,
                pickle: self.options.pickle,
                unattended,
            },
        };
        let ran = run::run(self.journal.store, &request, |_, _| {})?;
        if ran.interrupted {
            return Err(Error::refused(format!("`{line}` was interrupted"))
                .hint("the same command goes on from here"));
        }
        if ran.tally.reused.count() > 0 {
            let names: Vec<_> = ran.tally.reused.0.iter().take(8).map(|it| it.0.as_str()).collect();
            self.say(format_args!("reused {}", names.join(", ")));
        }
        self.journal.refresh()
    }

    /// `Kept` also where there is no attempt to conclude.
    pub(in crate::review) fn conclude_attempt(&mut self) -> Result<AttemptState> {
        let Some(attempt) = self.open_attempt() else { return Ok(AttemptState::Kept) };
        let parent = Journal::open(self.journal.store, &attempt.parent)?;
        let before = Survey::of(&parent, self.plan, self.scope.as_deref())?;
        let (fate, word, reason) =
            match weigh(&attempt, self.plan, (&parent, &before), (&self.journal, &self.survey()?))?
            {
                Judgement::Better(reason) => (AttemptState::Kept, "kept", reason),
                Judgement::NoBetter(reason) => (AttemptState::Abandoned, "abandoned", reason),
                Judgement::Undecided => {
                    self.problems.push(format!(
                        "the repair of {} has no verdict yet: judge it, and review again",
                        attempt.name
                    ));
                    return Ok(AttemptState::Open);
                }
            };
        self.say(format_args!(
            "{} is {word}: {}",
            attempt.fork,
            reason.lines().next().unwrap_or_default()
        ));
        self.record(&attempt, word, reason, self.journal.ledger.spent()).map(|()| fate)
    }

    fn record(
        &mut self,
        attempt: &Attempt,
        outcome: &str,
        reason: String,
        spent: ReviewCost,
    ) -> Result<()> {
        let data = json!({ "fork": attempt.fork, "name": attempt.name, "outcome": outcome, "spent": spent });
        let reason = self.journal.item("reason", reason)?;
        self.journal.write(REPAIR_JUDGED, data, vec![reason]).map(drop)
    }
}

/// Whether `run`, the last of its command, has to be made again for the attempt.
fn is_stale(journal: &Journal<'_>, attempt: &Attempt, runs: &[Run], run: &Run) -> bool {
    if run.started > attempt.planned {
        return run.finished.is_none() || run.interrupted;
    }
    let rewritten =
        || runs.iter().filter(|it| it.started > attempt.planned).flat_map(|it| &it.writes);
    let has_changed = |(path, found): &(String, _)| {
        rewritten().rfind(|it| it.1 == *path).is_some_and(|it| it.2.is_none() || it.2 != *found)
    };
    run.steps.iter().any(|it| journal.is_lost(it.seq))
        || run.sources.iter().any(|(path, _)| attempt.changes.iter().any(|it| it.path == *path))
        || run.reads.iter().any(has_changed)
}
