//! One run that agentlog starts, recorded in a session. A script is scanned; see `program` for others.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::continuation::Continuation;
use super::earlier_requests::EarlierRequests;
use super::environment::{hash_seed, is_program, require_interpreter};
use super::exit::{RunExit, SIGNAL_EXIT_BASE, wait_for_exit_code};
use super::launch::{Launcher, ScannerOptions};
use super::past::Past;
use super::program::run_program;
use super::protocol::{EarlierWork, serve_scanner};
use super::proxy::{Proxy, ProxyAddress};
use super::recording::{Recording, RunOutcome, RunStart, open_candidates};
use super::request::{RunOptions, ScriptRun};
use super::reuse::ReuseCandidates;
use super::signals::SignalGuard;
use super::subprocess::last_lines;
use super::system;
use super::trace::{TraceFolder, TraceSettings, Tracer};
use crate::checkout::without_root;
use crate::error::{Error, Result};
use crate::event::{Command, Machine, Target};
use crate::session::{Inheritance, OpenSession};
use crate::store::Store;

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

/// Runs a script or a program, and records it. One that fails is no error here.
///
/// If the session exists, `on_opened` is told what its ancestors had withdrawn before it starts.
pub(crate) fn run_script(
    store: &Store,
    request: &ScriptRun,
    continuation: Option<Continuation>,
    on_opened: impl FnOnce(&OpenSession, &Inheritance),
) -> Result<RunOutcome> {
    let folder = request.folder.canonicalize().map_err(|cause| {
        Error::refused(format!("cannot run in {}: {cause}", request.folder.display()))
            .caused_by(cause)
    })?;
    let working_folder = match request.options.scratch() {
        Some(scratch) => scratch.join(without_root(&folder)),
        None => folder.clone(),
    };
    // These come first, so that a typing mistake leaves no run, and no store, behind.
    let settings = store.config()?.run;
    require_target(request, &working_folder)?;
    let is_proxied = matches!(request.target, Target::Program(_));
    let has_proxy = is_proxied || request.options.python_flags.is_some();
    let proxy = has_proxy.then(|| ProxyAddress::bind(0, &working_folder));
    // An agent's sandbox may forbid sockets, and its command must run all the same.
    let may_do_without = request.options.call.is_some() && continuation.is_none();
    let proxy = proxy.filter(|bound| bound.is_ok() || !may_do_without).transpose()?;

    let candidates = open_candidates(store, &request.session, on_opened)?;
    let root = store.project()?;
    let command = command_in(&root, &folder, request.target.clone(), request.args.clone())?;
    let machine = Machine {
        root: require_unicode(&root)?.to_owned(),
        python: require_unicode(&request.python)?.to_owned(),
        max_calls: settings.max_calls.get(),
        hash_seed: hash_seed(),
        python_flags: request.options.python_flags.clone(),
    };
    let start = RunStart {
        session: &request.session,
        options: &request.options,
        command: Some((&command, &machine)),
        is_proxied,
        has_intents: true,
        continuation: continuation.as_ref(),
    };
    let recording = Recording::start(store, &start, candidates.as_ref())?;
    let (past, conversations) = continuation.map_or((None, None), |it| (it.past, it.conversations));
    let trace = TraceSettings {
        root: machine.root.clone(),
        store: store.root().to_owned(),
        keep_content: !request.options.no_content,
        run: settings,
        proxy_port: proxy.as_ref().and_then(ProxyAddress::port),
        streams_of: std::process::id(),
    };
    if is_proxied {
        return run_program(recording, (&command, &folder), trace, proxy, conversations);
    }
    let earlier = match past {
        Some(past) => EarlierWork::from(past),
        None => {
            let last_run = candidates.as_ref().and_then(|it| it.last_run_of(&command));
            let requests = last_run.map(|run| EarlierRequests::of(run, &mut store.content()));
            EarlierWork { requests: requests.transpose()?.unwrap_or_default(), candidates, past }
        }
    };
    let script = Script { request, command: &command, machine: &machine, trace: &trace };
    script.scan(recording, [&folder, &working_folder], earlier, proxy)
}

/// A script that is ready to be scanned.
struct Script<'a> {
    request: &'a ScriptRun,
    command: &'a Command,
    machine: &'a Machine,
    trace: &'a TraceSettings,
}

impl Script<'_> {
    /// Runs it in `working_folder`, which is `folder` or a copy of that.
    ///
    /// With a `proxy`, the model calls of its child processes are recorded too.
    fn scan(
        &self,
        mut recording: Recording<'_>,
        [folder, working_folder]: [&Path; 2],
        earlier: EarlierWork<'_>,
        proxy: Option<ProxyAddress>,
    ) -> Result<RunOutcome> {
        let (options, is_continued) = (&self.request.options, earlier.past.is_some());
        let stderr = options.unattended.is_some().then(tempfile::tempfile);
        let mut stderr =
            stderr.transpose().map_err(|cause| temporary_file_error("write in", cause))?;
        // In a copy, a child's files would be named as the copy has them.
        let trace_folder = options.scratch().is_none().then(TraceFolder::create).flatten();
        let launcher = Launcher {
            python: &self.request.python,
            command: self.command,
            machine: self.machine,
            folder: working_folder,
            stderr: stderr.as_ref(),
            tracer: trace_folder.as_ref().map(TraceFolder::library),
        };
        let scanner_options = ScannerOptions {
            content: !options.no_content,
            traced: trace_folder.is_some(),
            pickle: options.pickle,
            reuse: !options.fresh && !is_continued,
            scratch: options.scratch().map_or(Ok(""), require_unicode)?,
            copied: require_unicode(folder)?,
            known: earlier.candidates.iter().flat_map(ReuseCandidates::names).collect(),
            continuing: is_continued,
            draw_places: earlier.past.iter().flat_map(Past::draw_places).collect(),
            changed_files: earlier.past.iter().flat_map(Past::changed_files).collect(),
            child_variables: proxy.iter().flat_map(|it| it.variables.clone()).collect(),
            ..ScannerOptions::of(&self.machine.root, &self.trace.run)
        };
        let scanner = launcher.start_scanned(&scanner_options, None)?;
        let watchdog =
            options.time_limit().and_then(|limit| Watchdog::start(scanner.child.id(), limit));
        let ran = recording.during(|(mut queue, run_id)| {
            let proxy = proxy.map(|it| it.serve((queue.clone(), run_id), None, Box::new(|| ())));
            let proxy = proxy.transpose()?;
            let process = (scanner.child.id(), Vec::new());
            let tracer = trace_folder
                .map(|it| Tracer::start(it, self.trace.clone(), process, queue.clone()));
            let Some(Ok(mut tracer)) = tracer else {
                return serve_scanner(scanner, earlier, &mut queue)
                    .inspect(|_| drop(proxy.map(Proxy::end)));
            };
            let mut listener = tracer.own_script(true);
            let mut faults = Vec::from_iter(tracer.follow().err().map(|cause| cause.to_string()));
            let mut exit = serve_scanner(scanner, earlier, &mut listener)?;
            proxy.map(Proxy::end);
            faults.extend(tracer.finish(Some(exit.exit_code)).faults);
            exit.faults.extend(faults);
            Ok(exit)
        });
        let timed_out = watchdog.is_some_and(Watchdog::stop);
        let (mut exit, recorded) = ran?;
        recorded.map_err(|error| error.at("the script ran, but was not recorded to its end"))?;
        if is_continued && exit.python_version.is_none() {
            exit.stopped = Some("the scanner could not start, so nothing could be served".into());
        } else if options.unattended.is_none() {
            fall_back_to_plain_run(&launcher, &mut exit)?;
        }
        let error = failure_text(options, &exit, timed_out, stderr.as_mut())?;
        recording.finish(exit, error)
    }
}

pub(super) fn require_unicode(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| {
        Error::refused(format!("{} is not Unicode, so it cannot be recorded", path.display()))
    })
}

/// Refuses a script that is not in `folder`, or a program or interpreter that cannot be found.
///
/// Whether a module exists is for Python to say.
fn require_target(request: &ScriptRun, folder: &Path) -> Result<()> {
    match &request.target {
        Target::Script(script) if !folder.join(script).exists() => {
            Err(Error::refused(format!("there is no script {script}"))
                .hint("agentlog's own flags go before the script, and a module after -m"))
        }
        Target::Program(program) if !is_program(program, folder) => {
            Err(Error::refused(format!("there is no program {program}"))
                .hint("put it on the PATH, or start it yourself with `agentlog run`"))
        }
        Target::Program(_) => Ok(()),
        _ => require_interpreter(&request.python),
    }
}

/// Runs the script without the scanner if the scanner never started, and updates `exit`.
///
/// A scanner that a signal ended is not at fault: the user wished to stop. Python alone cannot
/// run a notebook.
fn fall_back_to_plain_run(launcher: &Launcher<'_>, exit: &mut RunExit) -> Result<()> {
    let is_notebook = launcher.command.target.name().to_lowercase().ends_with(".ipynb");
    if exit.python_version.is_some() || exit.exit_code >= SIGNAL_EXIT_BASE || is_notebook {
        return Ok(());
    }
    tracing::debug!(exit_code = exit.exit_code, "the scanner did not start; running without it");
    exit.faults.push("the scanner could not start, so the script ran without it".to_owned());
    exit.is_incomplete = true;
    let script = launcher.start_plain()?;
    let _signals = SignalGuard::forward_to(&script);
    exit.exit_code = wait_for_exit_code(script)?;
    Ok(())
}

/// Why an unattended run failed: its time limit, or else the end of its `stderr`.
fn failure_text(
    options: &RunOptions,
    exit: &RunExit,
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
