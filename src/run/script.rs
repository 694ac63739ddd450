//! One scanned run of a script, recorded in a session.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::environment::{hash_seed, require_interpreter, with_environment_secrets};
use super::launch::{Launcher, ScannerOptions};
use super::protocol::{SIGNAL_EXIT_BASE, ScriptExit, wait_for_exit_code};
use super::queue::serve_and_record;
use super::recorder::Recorder;
use super::request::{RunOptions, ScriptRun};
use super::reuse::ReuseCandidates;
use super::signals::SignalGuard;
use super::subprocess::last_lines;
use super::system;
use super::tally::Tally;
use super::writer::RunWriter;
use crate::checkout::without_root;
use crate::error::{Error, Result};
use crate::event::{Command, Machine, SessionId, Target};
use crate::session::{Inheritance, OpenSession, Run, recorded_graph};
use crate::store::{self, SessionStorage, Store};

/// How a recorded run ended, and what it did.
pub(crate) struct RunOutcome {
    pub(crate) session_id: SessionId,
    pub(crate) run_id: String,
    pub(crate) exit_code: i32,
    pub(crate) tally: Tally,
    /// Whether native code was watched.
    pub(crate) watched: bool,
    /// Whether a signal asked for it to stop.
    pub(crate) interrupted: bool,
}

/// The session for a run that names none: the current one, or else a new one.
///
/// The current one is passed over if it is read-only, has ended, or is the import of a transcript.
pub(crate) fn session_for_run(store: &Store) -> Result<SessionId> {
    match store.current()? {
        Some(id)
            if store.require(&id)? == SessionStorage::Live
                && store.summary(&id)?.source.is_none()
                && !recorded_graph(store, &id)?.has_ended() =>
        {
            Ok(id)
        }
        _ => store::new_session_id(),
    }
}

/// The command as it is recorded, with the canonical `folder` named from the project's `root`.
pub(crate) fn command_in(
    root: &Path,
    folder: &Path,
    target: Target,
    args: Vec<String>,
) -> Result<Command> {
    let folder = match require_unicode(folder.strip_prefix(root).unwrap_or(folder))? {
        "" => ".",
        folder => folder,
    };
    Ok(Command { folder: folder.to_owned(), target, args })
}

/// Runs a script under the scanner, and records it. A script that fails is no error here.
///
/// If the session exists, `on_opened` is told what its ancestors had withdrawn before the script
/// starts.
pub(crate) fn run_script(
    store: &Store,
    request: &ScriptRun,
    on_opened: impl FnOnce(&OpenSession, &Inheritance),
) -> Result<RunOutcome> {
    let options = &request.options;
    let config = store.config()?;
    let folder = request.folder.canonicalize().map_err(|cause| {
        Error::refused(format!("cannot run in {}: {cause}", request.folder.display()))
            .caused_by(cause)
    })?;
    let working_folder = match options.scratch() {
        Some(scratch) => scratch.join(without_root(&folder)),
        None => folder.clone(),
    };
    // These come first, so that a typing mistake leaves no run, and no store, behind.
    require_script(&request.target, &working_folder)?;
    require_interpreter(&request.python)?;
    store.create()?;

    let root = store.project()?;
    let mut candidates = open_candidates(store, &request.session, on_opened)?;
    let command = command_in(&root, &folder, request.target.clone(), request.args.clone())?;
    let machine = Machine {
        root: require_unicode(&root)?.to_owned(),
        python: require_unicode(&request.python)?.to_owned(),
        max_calls: config.run.max_calls.get(),
        hash_seed: hash_seed(),
    };
    let scanner_options = ScannerOptions {
        content: !options.no_content,
        max_calls: machine.max_calls,
        max_value: config.run.max_value_size,
        pickle: options.pickle,
        reuse: !options.fresh,
        root: &machine.root,
        scratch: options.scratch().map_or(Ok(""), require_unicode)?,
        copied: require_unicode(&folder)?,
        replay: false,
        stateless: &config.run.stateless_libraries,
        known: candidates.iter().flat_map(ReuseCandidates::names).collect(),
    };
    let stderr = options.unattended.is_some().then(tempfile::tempfile);
    let mut stderr = stderr.transpose().map_err(|cause| temporary_file_error("write in", cause))?;
    let launcher = Launcher {
        python: &request.python,
        command: &command,
        folder: &working_folder,
        hash_seed: &machine.hash_seed,
        stderr: stderr.as_ref(),
    };

    let mut writer = RunWriter::new(store, request, with_environment_secrets(config.masker))?;
    let run_id = writer.run_id().to_owned();
    let equivalents = candidates.as_ref().map(ReuseCandidates::equivalents).unwrap_or_default();
    writer.record_start(&command, &machine, options.scratch().is_some())?;
    let mut recorder = Recorder::new(writer, equivalents, options.item_of());
    tracing::info!(session = %request.session, run = %run_id, "starting a run");

    let started = Instant::now();
    let scanner = launcher.start_scanned(&scanner_options, None)?;
    let watchdog =
        options.time_limit().and_then(|limit| Watchdog::start(scanner.child.id(), limit));
    let exit = serve_and_record(scanner, candidates.as_mut(), &mut recorder);
    let timed_out = watchdog.is_some_and(Watchdog::stop);
    let mut exit = exit?;
    if options.unattended.is_none() {
        fall_back_to_plain_run(&launcher, &mut exit)?;
    }

    let error = failure_text(options, &exit, timed_out, stderr.as_mut())?;
    let tally = recorder.finish(&exit, error, started.elapsed())?;
    tracing::info!(run = %run_id, exit_code = exit.exit_code, calls = tally.calls, "the run ended");
    Ok(RunOutcome {
        session_id: request.session.clone(),
        run_id,
        exit_code: exit.exit_code,
        tally,
        watched: exit.watched,
        interrupted: exit.interrupted,
    })
}

fn require_unicode(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| {
        Error::refused(format!("{} is not Unicode, so it cannot be recorded", path.display()))
    })
}

/// Refuses a script that is not in `folder`. Whether a module exists is for Python to say.
fn require_script(target: &Target, folder: &Path) -> Result<()> {
    match target {
        Target::Script(script) if !folder.join(script).exists() => {
            Err(Error::refused(format!("there is no script {script}"))
                .hint("agentlog's own flags go before the script, and a module after -m"))
        }
        _ => Ok(()),
    }
}

/// The steps that a run in `session_id` could reuse, once its log holds all that was pending.
///
/// A session that does not exist yet has none.
fn open_candidates<'a>(
    store: &'a Store,
    session_id: &SessionId,
    on_opened: impl FnOnce(&OpenSession, &Inheritance),
) -> Result<Option<ReuseCandidates<'a>>> {
    if store.storage_of(session_id)?.is_none() {
        return Ok(None);
    }
    let mut session = OpenSession::open(store, session_id)?;
    let inheritance = session.record_pending(store)?;
    on_opened(&session, &inheritance);
    let runs = Run::all(&session)?;
    ReuseCandidates::new(store, session, runs, None).map(Some)
}

/// Runs the script without the scanner if the scanner never started, and updates `exit`.
///
/// A scanner that a signal ended is not at fault: the user wished to stop.
fn fall_back_to_plain_run(launcher: &Launcher<'_>, exit: &mut ScriptExit) -> Result<()> {
    if exit.python_version.is_some() || exit.exit_code >= SIGNAL_EXIT_BASE {
        return Ok(());
    }
    tracing::debug!(exit_code = exit.exit_code, "the scanner did not start; running without it");
    exit.faults.push("the scanner could not start, so the script ran without it".to_owned());
    let script = launcher.start_plain()?;
    let _signals = SignalGuard::forward_to(&script);
    exit.exit_code = wait_for_exit_code(script)?;
    Ok(())
}

/// Why an unattended run failed: its time limit, or else the end of its `stderr`.
fn failure_text(
    options: &RunOptions,
    exit: &ScriptExit,
    timed_out: bool,
    stderr: Option<&mut File>,
) -> Result<Option<String>> {
    if timed_out && let Some(limit) = options.time_limit() {
        return Ok(Some(format!("it was stopped after {}", humantime::format_duration(limit))));
    }
    let Some(stderr) = stderr.filter(|_| exit.exit_code != 0) else { return Ok(None) };
    let text = last_lines(stderr).map_err(|cause| temporary_file_error("read a file in", cause))?;
    // A traceback should name the user's files, and not their copies.
    Ok(Some(match options.scratch().and_then(Path::to_str) {
        Some(scratch) => text.replace(scratch, ""),
        None => text,
    }))
}

fn temporary_file_error(action: &str, cause: io::Error) -> Error {
    Error::io(action, &std::env::temp_dir(), cause)
}

/// A thread that kills a process at a time limit, unless it is stopped before that.
struct Watchdog {
    /// Nothing is sent. The thread wakes when this is dropped.
    cancel: mpsc::Sender<()>,
    thread: thread::JoinHandle<bool>,
}

impl Watchdog {
    /// `None` if no thread can be started.
    fn start(process: u32, limit: Duration) -> Option<Self> {
        let (cancel, cancelled) = mpsc::channel();
        let watch = move || {
            let timed_out = cancelled.recv_timeout(limit) == Err(RecvTimeoutError::Timeout);
            if timed_out {
                system::kill(process);
            }
            timed_out
        };
        Some(Self { cancel, thread: thread::Builder::new().spawn(watch).ok()? })
    }

    /// Ends the watch, and returns whether the process had been killed.
    fn stop(self) -> bool {
        drop(self.cancel);
        self.thread.join().unwrap_or(false)
    }
}
