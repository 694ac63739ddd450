//! Runs a recorded run again in a scratch folder, and compares each step. Nothing is added to the log.

mod collector;
mod compare;
mod scratch;

use std::path::Path;

use foldhash::HashSet;

use self::collector::StepCollector;
use self::compare::RunComparison;
pub(crate) use self::compare::{ExitCodes, Reproduction};
use self::scratch::{ScratchFolder, scratch_error};
use super::environment::with_environment_secrets;
use super::launch::{Launcher, RecordedDraws, ScannerOptions, ServedInputs};
use super::past::{History, Keeping, Past};
use super::protocol::{EarlierWork, serve_scanner};
use super::reuse::ReuseCandidates;
use crate::checkout::create_placeholder_files;
use crate::error::{Error, Result};
use crate::fold::{ComparableStep, Seq};
use crate::session::{OpenSession, Run, comparable_steps, executed_steps};
use crate::store::{Content, Store, StoredItem};

/// Which code a replay executes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReplayedCode {
    Recorded,
    /// The project's Python files as they are now.
    Current,
}

/// Executes the `code` of `run` on its recorded inputs, in the interpreter `python`.
///
/// `runs` are all the runs of `session`, since a step that `run` reused is compared with its original.
pub(crate) fn reproduce(
    store: &Store,
    session: &OpenSession,
    runs: &[Run],
    run: &Run,
    python: &Path,
    code: ReplayedCode,
) -> Result<Reproduction> {
    let is_current = code == ReplayedCode::Current;
    let config = store.config()?;
    let mut content = store.content();
    let command = run.command(&mut content)?;
    let machine = run.machine(&mut content)?;
    let steps = steps_to_compare(session, runs, run)?;
    let recorded = comparable_steps(session, &mut content, &steps)?;
    tracing::debug!(run = %run.id, steps = steps.len(), "executing a recorded run");

    let scratch = ScratchFolder::create(store, Path::new(&machine.root), &command.folder)?;
    let inputs = scratch.write_inputs(session, run, &mut content)?;
    if is_current {
        scratch.write_current_code(&store.project()?, run)?;
    }
    let served = ServedInputs {
        listings: create_placeholder_files(&recorded, &|name| scratch.path_as_script_saw(name)),
        draws: recorded_draws(session, &mut content, run, &recorded)?,
    };
    // The candidates follow the log as it grows, and so need a session of their own.
    let growing = OpenSession::open(store, session.id())?;
    let candidates = ReuseCandidates::new(store, growing, runs.to_vec(), Some(&steps))?;
    let history = History::read(session, &mut content, (runs, run), Keeping::AsRecorded)?;
    let past = Past::for_replay(history, store.content(), is_current);
    let options = ScannerOptions {
        content: true,
        max_calls: machine.max_calls,
        max_value: config.run.max_value_size,
        root: &machine.root,
        scratch: &scratch.root().to_string_lossy(),
        replay: true,
        stateless: &config.run.stateless_libraries,
        known: candidates.names(),
        current: is_current,
        ignores_tool_calls: !run.has_intents,
        finds_stages: !run.has_other_digests,
        draw_places: past.draw_places().into_iter().filter(|_| is_current).collect(),
        ..ScannerOptions::default()
    };
    let launcher = Launcher {
        python,
        command: &command,
        folder: &scratch.working_folder(),
        machine: &machine,
        stderr: Some(&tempfile::tempfile().map_err(scratch_error)?),
        tracer: None,
    };

    let scanner = launcher.start_scanned(&options, Some(&served))?;
    let masker = with_environment_secrets(config.masker);
    let mut collector = StepCollector::new(&recorded, masker, scratch.blob_folder());
    let earlier = EarlierWork { candidates: Some(candidates), ..past.into() };
    let exit = serve_scanner(scanner, earlier, &mut collector)?;
    if exit.python_version.is_none() {
        return Err(Error::refused(format!("the scanner cannot start in {}", python.display()))
            .hint("name a Python of 3.10 to 3.14 with --python"));
    }
    RunComparison::new(run, &recorded, collector.into_steps(), is_current).conclude(
        session,
        &mut content,
        exit,
        inputs,
    )
}

/// The steps that really ran for `run`, and have a record. Refuses if there is none.
fn steps_to_compare(session: &OpenSession, runs: &[Run], run: &Run) -> Result<Vec<Seq>> {
    let all_steps = runs.iter().flat_map(|run| &run.steps);
    let with_record: HashSet<_> =
        all_steps.filter(|step| step.record.is_some()).map(|step| step.seq).collect();
    let mut steps = executed_steps(session, runs, run);
    steps.retain(|step| with_record.contains(step));
    if steps.is_empty() {
        return Err(Error::refused(format!("{} recorded no step that could be compared", run.id)));
    }
    Ok(steps)
}

/// What each of the `recorded` steps drew from the clock and from entropy, where that was kept.
fn recorded_draws<'a>(
    session: &OpenSession,
    content: &mut Content,
    run: &Run,
    recorded: &'a [ComparableStep],
) -> Result<Vec<RecordedDraws<'a>>> {
    let mut draws = Vec::new();
    for step in recorded {
        let item = session.event(step.step)?.get().content_named("draws");
        let hex = match item.map(|item| content.read_original(&item)).transpose()? {
            Some(StoredItem::Present(bytes)) => const_hex::encode(bytes),
            _ => String::new(),
        };
        // A key is made of digests. Without it, the steps with one code are matched in their order.
        let may_have_other_key =
            run.has_other_digests || step.record.inputs.iter().any(|input| input.is_unhashed());
        let code_key = may_have_other_key
            .then(|| format!("code {}", step.record.statement_code().unwrap_or_default()));
        if !hex.is_empty() || code_key.is_some() {
            draws.push(RecordedDraws {
                step_name: &step.name,
                key: &step.record.key,
                code_key,
                hex,
            });
        }
    }
    Ok(draws)
}
