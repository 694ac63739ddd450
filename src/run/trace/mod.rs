//! Follows a command through all its processes, and scans the Python interpreters among them.
//!
//! A small library is preloaded into each process, and appends a `record` to a log for each file that
//! it opens. `python/native/trace/` holds that library, and `folder` puts it where it can be loaded.
//! A [`Tracer`] reads the log as it grows, and `lineage` makes steps of it. An interpreter asks to be
//! scanned as it starts, and `interpreter` answers it.
//!
//! Unlike `ptrace` or a seccomp filter, a library leaves a program its debugger and its `sudo`, works
//! in any container, and stops no process. It does not see a program that goes past the C library,
//! whose step is therefore marked.

mod folder;
#[cfg(test)]
pub(super) mod fuzz;
mod interpreter;
mod lineage;
mod places;
mod programs;
mod record;

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub(super) use self::folder::TraceFolder;
pub(crate) use self::folder::install_waiting_library;
pub(super) use self::interpreter::ScannerPipes;
pub(crate) use self::interpreter::scannable_command;
use self::interpreter::{ScanRequest, renumber, scannable_child};
use self::lineage::{Lineage, ProcessIndex};
use self::places::Places;
use self::record::{Action, Record};
use super::command_line::CommandLine;
use super::identity::StepId;
use super::launch::ScannerOptions;
use super::message::{ReportedStep, ScannerMessage};
use super::protocol::{EarlierWork, Listener, serve_pipes};
use super::queue::RecorderQueue;
use super::system;
use crate::store::RunSettings;

/// How often the log is read.
const POLL: Duration = Duration::from_millis(100);
/// How long the end of a command waits for the steps of an interpreter that has ended.
const MAX_WAIT_FOR_STEPS: Duration = Duration::from_secs(10);

/// What a tracer has to know of its run.
#[derive(Clone)]
pub(super) struct TraceSettings {
    /// The folder from which files are named.
    pub(super) root: String,
    /// The store's folder, whose files are no part of the command's work.
    pub(super) store: std::path::PathBuf,
    /// Whether the values of scanned children are kept.
    pub(super) keep_content: bool,
    pub(super) run: RunSettings,
    /// The port of the proxy that records the model calls of children, if there is one.
    pub(super) proxy_port: Option<u16>,
    /// A process that has the standard streams which the command starts with.
    pub(super) streams_of: u32,
}

/// Follows one command, from [`Tracer::start`] to [`Tracer::finish`].
pub(super) struct Tracer {
    shared: Arc<Shared>,
    reader: Option<JoinHandle<()>>,
}

/// What the tracer's threads share.
struct Shared {
    state: Mutex<State>,
    settings: TraceSettings,
    folder: std::path::PathBuf,
    wake: File,
}

struct State {
    lineage: Lineage,
    /// Both are `None` once the command has ended.
    folder: Option<TraceFolder>,
    queue: Option<RecorderQueue>,
    /// What has been read of the log, and not taken in yet.
    unread: Vec<u8>,
    requests: Vec<ScanRequest>,
    /// Whether the run's own script has yet to start. What a launcher such as pyenv's does is no part of the run.
    is_launching: bool,
    /// What went wrong in the scanners of children.
    faults: Vec<String>,
}

/// How a traced command ended, as far as its tracer knows.
pub(super) struct TraceEnd {
    pub(super) exit_code: Option<i32>,
    pub(super) faults: Vec<String>,
}

impl Tracer {
    /// A tracer for the process `id`, which was started as `words` with the library in `folder`.
    ///
    /// It reads nothing until it is told to [follow](Tracer::follow) the log.
    pub(super) fn start(
        folder: TraceFolder,
        settings: TraceSettings,
        (id, words): (u32, Vec<String>),
        queue: RecorderQueue,
    ) -> io::Result<Self> {
        let (path, wake) = (folder.path().to_owned(), folder.wake.try_clone()?);
        let own = [settings.store.canonicalize()?, path.clone()];
        let places = Places { project: settings.root.clone().into(), own };
        let outer_streams = system::standard_stream_keys(settings.streams_of).into_iter().collect();
        let state = State {
            lineage: Lineage::new(places, settings.proxy_port, (id, words), outer_streams),
            folder: Some(folder),
            queue: Some(queue),
            unread: Vec::new(),
            requests: Vec::new(),
            is_launching: false,
            faults: Vec::new(),
        };
        let shared = Shared { state: Mutex::new(state), settings, folder: path, wake };
        Ok(Self { shared: Arc::new(shared), reader: None })
    }

    /// Waits for the command's own process to ask for the scanner, and gives it that.
    pub(super) fn attach_own_script(
        &self,
        command: &CommandLine,
        options: &ScannerOptions<'_>,
    ) -> io::Result<ScannerPipes> {
        let deadline = Instant::now() + MAX_WAIT_FOR_STEPS;
        while Instant::now() < deadline {
            if let Some(request) = self.shared.await_requests().and_then(|mut it| it.pop()) {
                return request.accept(&self.shared.folder, command, options);
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    /// What the scanner of the command's own process reports to. With `keeps_effects`, so do its intents.
    pub(super) fn own_script(&self, keeps_effects: bool) -> impl Listener + use<> {
        let mut state = self.shared.lock();
        state.is_launching = true;
        let id_offset = state.lineage.begin_scanning(0, true);
        ScannerListener { shared: self.shared.clone(), process: 0, id_offset, keeps_effects }
    }

    /// From now on reads the log on a thread of its own, and answers each interpreter that asks.
    pub(super) fn follow(&mut self) -> io::Result<()> {
        let shared = self.shared.clone();
        let read = move || {
            while let Some(requests) = shared.await_requests() {
                requests.into_iter().for_each(|request| shared.answer(request));
            }
        };
        self.reader = Some(thread::Builder::new().spawn(read)?);
        Ok(())
    }

    /// Reports all that is left of a command that has ended, with `exit_code` if that is known.
    pub(super) fn finish(mut self, exit_code: Option<i32>) -> TraceEnd {
        let deadline = Instant::now() + MAX_WAIT_FOR_STEPS;
        self.shared.lock().lineage.end_scanning(0);
        while !self.shared.lock().catch_up() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(2));
        }
        let mut state = self.shared.lock();
        let exit_code = exit_code.or(state.lineage.exit_code());
        let now = u64::try_from(crate::store::now().millis()).unwrap_or_default() + 1;
        state.lineage.finish(exit_code, now * 1_000_000);
        state.send_ready();
        let faults = std::mem::take(&mut state.faults);
        drop(state);
        self.stop();
        TraceEnd { exit_code, faults }
    }

    /// Lets go of the recorder and the folder. An interpreter in the background goes on unrecorded.
    fn stop(&mut self) {
        let mut state = self.shared.lock();
        (state.queue, state.folder) = (None, None);
        drop(state);
        self.shared.wake_reader();
        self.reader.take().map(JoinHandle::join);
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The steps of a command that cannot be traced: one, which says so.
pub(super) fn untraced_step(
    settings: &TraceSettings,
    words: Vec<String>,
    exit_code: i32,
) -> Vec<ReportedStep> {
    let own = [settings.store.clone(), settings.store.clone()];
    let places = Places { project: settings.root.clone().into(), own };
    let mut lineage = Lineage::new(places, None, (0, words), <_>::default());
    lineage.lose_sight(0, "commands cannot be traced on this system");
    lineage.finish(Some(exit_code), 0);
    lineage.ready
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wake_reader(&self) {
        let _ = (&self.wake).write(&[0]);
    }

    /// Waits a moment, reads the log, and returns the new requests. `None` once the command has ended.
    fn await_requests(&self) -> Option<Vec<ScanRequest>> {
        system::wait_until_readable(&self.wake, POLL);
        let _ = (&self.wake).read(&mut [0; 256]);
        let mut state = self.lock();
        state.catch_up();
        state.queue.is_some().then(|| std::mem::take(&mut state.requests))
    }

    /// Scans the interpreter of `request` on a thread of its own, or tells it to go on unscanned.
    fn answer(self: &Arc<Self>, request: ScanRequest) {
        let mut state = self.lock();
        let lineage = &mut state.lineage;
        let found = lineage.start_of(request.process).and_then(|(process, start)| {
            scannable_child(start, lineage.places()).map(|command| (process, command))
        });
        let Some((process, command)) = found else { return request.refuse(&self.folder) };
        let id_offset = lineage.begin_scanning(process, false);
        drop(state);
        let listener =
            ScannerListener { shared: self.clone(), process, id_offset, keeps_effects: false };
        // If no thread can be started, the listener is dropped, and the interpreter stops waiting in time.
        let _ = thread::Builder::new().spawn(move || listener.scan_child(&request, &command));
    }
}

impl State {
    /// Takes in what the log has gained. False if part of that has to wait for a scanner's steps.
    fn catch_up(&mut self) -> bool {
        let Some(folder) = &mut self.folder else { return true };
        if let Err(cause) = folder.log.read_to_end(&mut self.unread) {
            self.faults.push(format!("the log of its processes cannot be read: {cause}"));
            self.folder = None;
        }
        let (mut taken, mut is_whole) = (0, true);
        while let Some((record, length)) = Record::read(&self.unread[taken..]) {
            if self.lineage.must_wait(&record) {
                is_whole = false;
                break;
            }
            taken += length;
            match record.action {
                Action::AskedForScanner { output, watch_log } => {
                    self.requests.push(ScanRequest { process: record.process, output, watch_log });
                }
                Action::ScannerStarted => self.is_launching = false,
                _ if self.is_launching => {}
                _ => self.lineage.read(record),
            }
        }
        if taken > 0 {
            self.unread.drain(..taken);
            self.lineage.report_ended();
            self.send_ready();
        }
        is_whole
    }

    fn send(&self, message: ScannerMessage) {
        if let Some(queue) = &self.queue {
            queue.send(message);
        }
    }

    fn send_ready(&mut self) {
        for step in std::mem::take(&mut self.lineage.ready) {
            self.send(ScannerMessage::Step(step));
        }
    }
}

/// Passes on what one scanner reports, in its place among the steps of the other processes.
struct ScannerListener {
    shared: Arc<Shared>,
    process: ProcessIndex,
    id_offset: StepId,
    /// Whether its effects are recorded, as a continue needs them to be.
    keeps_effects: bool,
}

impl ScannerListener {
    fn scan_child(mut self, request: &ScanRequest, command: &CommandLine) {
        let shared = self.shared.clone();
        let settings = &shared.settings;
        let options = ScannerOptions {
            content: settings.keep_content,
            attached: true,
            traced: true,
            proxied: settings.proxy_port.is_some(),
            ..ScannerOptions::of(&settings.root, &settings.run)
        };
        if let Ok(mut pipes) = request.accept(&shared.folder, command, &options) {
            let exit = serve_pipes(
                &pipes.from_scanner,
                &mut pipes.to_scanner,
                EarlierWork::default(),
                &mut self,
            );
            shared.lock().faults.extend(exit.faults);
        }
    }
}

impl Listener for ScannerListener {
    fn report(&mut self, mut message: ScannerMessage) {
        if self.id_offset != 0 {
            renumber(&mut message, self.id_offset);
        }
        let mut state = self.shared.lock();
        match message {
            ScannerMessage::Step(step) => {
                state.catch_up();
                state.lineage.add_scanned_step(self.process, step);
                state.send_ready();
            }
            ScannerMessage::Spawning { step, deps } => {
                state.catch_up();
                let deps = deps.into_iter().map(|dependency| dependency.step).collect();
                state.lineage.begin_spawning(self.process, step, deps);
            }
            ScannerMessage::Outcome(_) if !self.keeps_effects => {}
            ScannerMessage::Begin(call) if self.id_offset != 0 => {
                state.lineage.begin_call(self.process, call)
            }
            message => state.send(message),
        }
    }

    fn report_intent(&mut self, intent: ReportedStep) -> bool {
        let queue = self.shared.lock().queue.clone();
        !self.keeps_effects || queue.is_some_and(|mut queue| queue.report_intent(intent))
    }
}

impl Drop for ScannerListener {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        state.lineage.end_scanning(self.process);
        state.send_ready();
        self.shared.wake_reader();
    }
}
