//! What can be wrong with a run although each of its stages has been trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::checks::{self, CHECKS, Status};
use super::evidence::Evidence;
use super::journal::Journal;
use super::plan::Plan;
use super::repair::Overlay;
use super::survey::{Origin, Survey};
use crate::error::Result;
use crate::event::{Known, Record, files_of};
use crate::session::Run;

/// Why a run did not reach a good end.
pub(super) fn run_problem(
    journal: &Journal<'_>,
    survey: &Survey<'_>,
    pipeline: usize,
) -> Result<Option<String>> {
    let Some(run) = survey.current_run(pipeline) else { return Ok(None) };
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

/// All that the log has against a pipeline, besides the states of its stages.
pub(super) fn in_log(evidence: &Evidence<'_>, pipeline: usize) -> Result<Vec<String>> {
    let (journal, survey) = (evidence.journal, evidence.survey);
    let (mut problems, label) = (
        Vec::from_iter(run_problem(journal, survey, pipeline)?),
        survey.pipelines[pipeline].label(),
    );
    for stage in survey.stages_in(pipeline) {
        let found = checks::recorded(journal, stage.root)?.map(|it| it.1).unwrap_or_default();
        let is_overruled = journal.judged_by(stage.root).is_some_and(|by| by != CHECKS)
            && journal.own_verdict(stage.root) > found.at;
        if found.count(Status::Unknown) > 0 && !is_overruled && !journal.is_faulty(stage.root) {
            problems.push(format!("{}: {}", stage.name(), found.said(|it| it == Status::Unknown)));
        }
    }
    let Some(run) = survey.current_run(pipeline).filter(|it| it.succeeded) else {
        return Ok(problems);
    };
    if survey
        .stages_in(pipeline)
        .all(|it| it.origin == Origin::Statement && journal.is_unjudged(it.root))
    {
        problems.push(format!(
            "`{label}` has no stage with a verdict: declare a check on a file that it writes"
        ));
    }
    problems.extend(replaced_input(&survey.runs, run).map(|path| {
        format!("`{label}` stands on an earlier version of {path}, so it has to run again")
    }));
    let steps = &survey.pipelines[pipeline].steps;
    let capped = survey.runs.iter().flat_map(|it| &it.capped).filter(|it| steps.contains(&it.0));
    for name in capped.map(|it| &it.1).collect::<BTreeSet<_>>() {
        // A helper that has no check of its own is covered by the stage around it.
        let is_checked = |stack: &[String]| {
            survey.pipelines[pipeline].checks.iter().any(|it| it.must_see(stack))
        };
        let is_covered = |root| survey.stages_in(pipeline).any(|it| it.nested.contains(&root));
        if survey
            .stages_in(pipeline)
            .find(|it| it.name() == name)
            .is_some_and(|it| is_checked(&it.stack) || !is_covered(it.root))
        {
            problems.push(format!("only the first calls of {name} are steps, so the rest were not reviewed: raise `max_calls`, or make the function around them the stage"));
        }
    }
    Ok(problems)
}

/// A file that `run` read, or that went into one that it read, which its maker has since made anew.
pub(super) fn replaced_input<'r>(runs: &'r [Run], run: &'r Run) -> Option<&'r str> {
    let (mut pending, mut seen) = (vec![run], BTreeSet::from([run.started]));
    while let Some(run) = pending.pop() {
        for (path, found) in run
            .reads
            .iter()
            .filter(|it| it.1.is_some() && run.writes.iter().all(|own| own.1 != it.0))
        {
            let left_by = |it: &Run| it.writes.iter().rfind(|it| it.1 == *path).map(|it| it.2);
            let Some(maker) =
                runs.iter().rfind(|it| it.started < run.started && left_by(it) == Some(*found))
            else {
                continue;
            };
            let latest = runs
                .iter()
                .rfind(|it| it.command_key == maker.command_key && left_by(it).is_some())
                .unwrap_or(maker);
            if left_by(latest) != Some(*found) {
                return Some(path);
            }
            pending.extend(seen.insert(latest.started).then_some(latest));
        }
    }
    None
}

/// The files that are no longer as a run found or left them. What a later run wrote does not count.
#[derive(Default)]
pub(super) struct Changed {
    /// Sources, files that it read, and folders that it listed.
    pub(super) inputs: Vec<String>,
    pub(super) outputs: Vec<String>,
}

impl Changed {
    pub(super) fn since(
        journal: &Journal<'_>,
        plan: &Plan,
        overlay: &Overlay,
        runs: &[Run],
        run: &Run,
    ) -> Result<Self> {
        let mut files: BTreeMap<_, _> = run
            .sources
            .iter()
            .map(|(path, item)| (path.clone(), (Known::As(*item), false)))
            .collect();
        for step in &run.steps {
            for (path, known, is_write) in files_of(journal.view.event(step.seq)?.get()) {
                let was_written = files.get(&path).is_some_and(|it| it.1);
                // A read after the write may have seen what a child process made of it.
                if is_write || !was_written {
                    files.insert(path, (known, is_write));
                }
            }
        }
        let later = || {
            runs.iter()
                .filter(|it| it.started > run.started)
                .flat_map(|it| &it.writes)
                .map(|it| &it.1)
        };
        for path in later() {
            files.remove(path);
        }
        let mut changed = Self::default();
        for (path, (known, is_write)) in files {
            if !overlay.holds(journal, plan, &path, known)? {
                if is_write { &mut changed.outputs } else { &mut changed.inputs }.push(path);
            }
        }
        let Ok(command) = run.command(&mut journal.content.borrow_mut()) else {
            return Ok(changed);
        };
        let made: Vec<_> = later()
            .chain(run.writes.iter().map(|it| &it.1))
            .chain(overlay.output_names())
            .map(|it| plan.root.join(it))
            .collect();
        let is_made = |path: &Path| {
            made.iter().any(|it| it.starts_with(path))
                || path.ends_with("__pycache__")
                || path.ends_with(".agentlog")
        };
        let mut facts = BTreeSet::new();
        for item in run.steps.iter().filter_map(|it| it.record) {
            let record =
                journal.bytes(&item)?.and_then(|it| serde_json::from_slice::<Record>(&it).ok());
            facts.extend(
                record
                    .into_iter()
                    .flat_map(|it| it.inputs)
                    .filter(|it| ["listing", "entries", "kind", "file"].contains(&it.0.as_str())),
            );
        }
        for (kind, name, answer) in facts {
            let given = plan.root.join(&command.folder).join(&name);
            let path = given.canonicalize().unwrap_or(given);
            let is_changed = match kind.as_str() {
                _ if answer == "absent" => path.exists() && !is_made(&path),
                "listing" | "entries"
                    if answer.contains('\0')
                        || path.read_dir().is_ok_and(|it| it.count() <= 5000) =>
                {
                    let then: BTreeSet<_> =
                        answer.split('\0').skip(1).map(|it| path.join(it)).collect();
                    let now = path
                        .read_dir()
                        .into_iter()
                        .flatten()
                        .flatten()
                        .map(|it| it.path())
                        .collect();
                    then.symmetric_difference(&now).any(|it| !is_made(it))
                }
                _ => false,
            };
            changed.inputs.extend(is_changed.then_some(name));
        }
        Ok(changed)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.inputs.is_empty() && self.outputs.is_empty()
    }

    /// For each pipeline. A run from another store was not made on these files.
    pub(super) fn of_all(
        evidence: &Evidence<'_>,
        plan: &Plan,
        overlay: &Overlay,
    ) -> Result<Vec<Self>> {
        let (journal, survey) = (evidence.journal, evidence.survey);
        let changed = |at| match survey.current_run(at) {
            Some(run) if run.is_local(journal.store, &journal.view)? => {
                Self::since(journal, plan, overlay, &survey.runs, run)
            }
            _ => Ok(Self::default()),
        };
        (0..survey.pipelines.len()).map(changed).collect()
    }

    pub(super) fn told(&self, label: &str) -> Option<String> {
        let (first, more) = (
            self.inputs.first().or(self.outputs.first())?,
            self.inputs.len() + self.outputs.len() - 1,
        );
        let more = if more > 0 { format!(", and {more} more") } else { String::new() };
        Some(format!("the review is of `{label}` as it ran, and {first} has changed since{more}"))
    }
}
