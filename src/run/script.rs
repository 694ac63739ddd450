//! `agentlog run`: one scanned run of a script, recorded in a session.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::launch::{Launch, Options, hash_seed};
use super::message::Message;
use super::protocol::{Ending, converse, wait};
use super::recorder::Recorder;
use super::reuse::{Earlier, Twins};
use super::signals::{Signals, kill};
use super::subprocess::last_lines;
use super::tally::Tally;
use crate::checkout::contained;
use crate::error::{Error, Result};
use crate::event::{Command, Drafter, EventHash, Kind, Machine, SessionId, Target, Timestamp};
use crate::session::{Inheritance, OpenSession, Run, recorded_graph};
use crate::store::{self, Store};

/// The script waits once this much of what it has reported is still to be stored.
const MAX_WAITING_BYTES: usize = 256 << 20;
/// Steps that end within this time of one another share a commit.
const GATHER_FOR: Duration = Duration::from_millis(20);

#[derive(Clone, Default)]
pub(crate) struct RunOptions {
    pub(crate) agent: Option<String>,
    pub(crate) fresh: bool,
    pub(crate) no_content: bool,
    pub(crate) pickle: bool,
    pub(crate) unattended: Option<Unattended>,
}

/// A run that nobody watches. It gets no input, and its output goes only to the log.
#[derive(Clone)]
pub(crate) struct Unattended {
    pub(crate) limit: Option<Duration>,
    /// The step that its arguments came from, which all of it therefore stands on.
    pub(crate) item_of: Option<EventHash>,
    /// A folder that stands for `/`, and holds a copy of the working folder. The run changes only
    /// that, and names its files as if it had run in place.
    pub(crate) scratch: Option<PathBuf>,
}

pub(crate) struct ScriptRun {
    pub(crate) session: SessionId,
    pub(crate) python: PathBuf,
    pub(crate) folder: PathBuf,
    pub(crate) target: Target,
    pub(crate) args: Vec<String>,
    pub(crate) options: RunOptions,
}

pub(crate) struct RunOutcome {
    pub(crate) session_id: SessionId,
    pub(crate) id: String,
    pub(crate) exit_code: i32,
    pub(crate) tally: Tally,
    /// Whether native code was watched.
    pub(crate) watched: bool,
    /// Whether a signal came for it.
    pub(crate) interrupted: bool,
}

/// The current session, unless it is over or is the import of a transcript.
pub(crate) fn session_for_run(store: &Store) -> Result<SessionId> {
    match store.current()? {
        Some(session)
            if store.require(&session)? == store::Residence::Live
                && store.summary(&session)?.source.is_none()
                && !recorded_graph(store, &session)?.has_ended() =>
        {
            Ok(session)
        }
        _ => store::new_session_id(),
    }
}

fn text(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| {
        Error::refused(format!("{} is not Unicode, so it cannot be recorded", path.display()))
    })
}

/// `folder` is canonical.
pub(crate) fn command_in(
    root: &Path,
    folder: &Path,
    target: Target,
    args: Vec<String>,
) -> Result<Command> {
    let place = text(folder.strip_prefix(root).unwrap_or(folder))?;
    Ok(Command { folder: if place.is_empty() { "." } else { place }.to_owned(), target, args })
}

/// `inherited` is told what the session's ancestors had withdrawn, before the script starts.
pub(crate) fn run_script(
    store: &Store,
    request: &ScriptRun,
    inherited: impl FnOnce(&OpenSession, &Inheritance),
) -> Result<RunOutcome> {
    let (config, ScriptRun { session, options, .. }) = (store.config()?, request);
    let folder = (request.folder.canonicalize()).map_err(|cause| {
        Error::refused(format!("cannot run in {}: {cause}", request.folder.display()))
    })?;
    let scratch = options.unattended.as_ref().and_then(|it| it.scratch.as_deref());
    let start_in = scratch.map_or_else(|| folder.clone(), |it| it.join(contained(&folder)));
    require_startable(request, &start_in)?;
    store.create()?;
    let root = store.project()?;
    let mut earlier = match store.residence(session)? {
        None => None,
        Some(_) => {
            let mut view = OpenSession::open(store, session)?;
            let withdrawn = view.record_pending(store)?;
            inherited(&view, &withdrawn);
            let runs = Run::all(&view)?;
            Some(Earlier::new(store, view, runs, None)?)
        }
    };
    let command = command_in(&root, &folder, request.target.clone(), request.args.clone())?;
    let machine = Machine {
        root: text(&root)?.to_owned(),
        python: text(&request.python)?.to_owned(),
        max_calls: config.run.max_calls.get(),
        hash_seed: hash_seed(),
    };
    let id = format!("run_{}", const_hex::encode(&store::random_bytes()?[..5]));
    let mut common = json!({ "run_id": id });
    if let Some(agent) = &options.agent {
        common["agent_id"] = agent.as_str().into();
    }
    let drafter = Drafter::new(super::masker(config.masker));
    let twins = earlier.as_ref().map_or_else(Twins::default, Earlier::twins);
    let mut recorder = Recorder::new(store, session, drafter, !options.no_content, common, twins);
    recorder.item_of = options.unattended.as_ref().and_then(|it| it.item_of);
    let failed = |cause| Error::io("write in", &std::env::temp_dir(), cause);
    let errors = options.unattended.as_ref().map(|_| tempfile::tempfile());
    let mut errors = errors.transpose().map_err(failed)?;
    start(&mut recorder, &command, &machine, scratch.is_some())?;

    let launch = Launch {
        python: &request.python,
        command: &command,
        folder: &start_in,
        hash_seed: &machine.hash_seed,
        errors: errors.as_ref(),
    };
    let scanner_options = Options {
        content: !options.no_content,
        max_calls: machine.max_calls,
        max_value: config.run.max_value_size,
        pickle: options.pickle,
        reuse: !options.fresh,
        root: &machine.root,
        scratch: scratch.map_or(Ok(""), text)?,
        copied: text(&folder)?,
        replay: false,
        stateless: &config.run.stateless_libraries,
        known: earlier.iter().flat_map(Earlier::names).collect(),
    };
    let began = Instant::now();
    let running = launch.scanned(&scanner_options, Value::Null)?;
    let limit = options.unattended.as_ref().and_then(|it| it.limit);
    let (ending, is_late) = within(limit, running.child.id(), || {
        record(&mut recorder, |report| converse(running, earlier.as_mut(), report))
    });
    let mut ending = ending?;
    // A signal is the user's wish to stop. Anything else that stopped the scanner is its own fault.
    if ending.python.is_none() && ending.exit_code < 128 && errors.is_none() {
        ending.faults.push("the scanner could not start, so the script ran without it".to_owned());
        let child = launch.plain()?;
        let _signals = Signals::pass_to(&child);
        ending.exit_code = wait(child)?;
    }
    let last_words = match (limit.filter(|_| is_late), errors.as_mut()) {
        (Some(limit), _) => {
            Some(format!("it was stopped after {}", humantime::format_duration(limit)))
        }
        (None, Some(errors)) if ending.exit_code != 0 => Some(last_lines(errors).map_err(failed)?),
        _ => None,
    };
    let last_words =
        last_words.map(|it| it.replace(scratch.and_then(Path::to_str).unwrap_or("\0"), ""));
    finish(store, &mut recorder, &ending, last_words, began.elapsed())?;
    let Ending { exit_code, watched, interrupted, .. } = ending;
    Ok(RunOutcome {
        session_id: session.clone(),
        id,
        exit_code,
        tally: recorder.tally,
        watched,
        interrupted,
    })
}

/// Kills the process `script` if `work` takes longer than `limit`, and says whether it did.
fn within<T>(limit: Option<Duration>, script: u32, work: impl FnOnce() -> T) -> (T, bool) {
    let Some(limit) = limit else { return (work(), false) };
    let (done, waiting) = mpsc::channel::<()>();
    let watchdog = thread::Builder::new().spawn(move || {
        let is_late = waiting.recv_timeout(limit) == Err(mpsc::RecvTimeoutError::Timeout);
        is_late.then(|| kill(script)).is_some()
    });
    let result = work();
    drop(done);
    (result, watchdog.is_ok_and(|it| it.join().unwrap_or(false)))
}

/// A slip must not leave a run, or a store, behind.
fn require_startable(request: &ScriptRun, folder: &Path) -> Result<()> {
    if let Target::Script(script) = &request.target
        && !folder.join(script).exists()
    {
        return Err(Error::refused(format!("there is no script {script}"))
            .hint("agentlog's own flags go before the script, and a module after -m"));
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_named = request.python.components().count() == 1;
    let mut places =
        std::env::split_paths(&path).filter(|_| is_named).map(|it| it.join(&request.python));
    if places.any(|it| it.is_file()) || (!is_named && request.python.is_file()) {
        return Ok(());
    }
    Err(Error::refused(format!("there is no interpreter {}", request.python.display()))
        .hint("activate a virtual environment, or name an interpreter with --python"))
}

fn start(
    recorder: &mut Recorder<'_>,
    command: &Command,
    machine: &Machine,
    is_copy: bool,
) -> Result<()> {
    let mut line = json!({
        "event": Kind::RunStarted.name(),
        "data": { "name": command.words().into_iter().find(|word| *word != "-m") },
        "content": { "command": command, "machine": machine },
    });
    if is_copy {
        line["data"]["in_copy"] = true.into();
    }
    // The item's id is equal for equal commands, and lets nobody test a guess at the arguments.
    let mut draft = recorder.draft(line.clone(), store::now())?;
    for item in draft.links_mut().content.iter().filter(|item| item.name == "command") {
        line["data"]["command_key"] = json!(recorder.keep(item)?);
    }
    let draft = recorder.draft(line, store::now())?;
    recorder.push(draft);
    recorder.commit().map(drop)
}

/// Stores what `listen` reports, on another thread. If the store fails, the script still runs on.
fn record(
    recorder: &mut Recorder<'_>,
    listen: impl FnOnce(&mut dyn FnMut(Message)) -> Result<Ending>,
) -> Result<Ending> {
    let (sender, messages) = mpsc::channel();
    let waiting = &AtomicUsize::new(0);
    thread::scope(|scope| {
        let failed = |cause| Error::io("start", "a thread".as_ref(), cause);
        let store_all = move || store_all(recorder, &messages, waiting);
        let storing = thread::Builder::new().spawn_scoped(scope, store_all).map_err(failed)?;
        let ending = listen(&mut |message: Message| {
            while waiting.load(Ordering::Relaxed) > MAX_WAITING_BYTES && !storing.is_finished() {
                thread::sleep(Duration::from_millis(1));
            }
            waiting.fetch_add(message.weight(), Ordering::Relaxed);
            let _ = sender.send((message, store::now()));
        });
        drop(sender);
        let stored = storing.join().map_err(|_| failed(std::io::Error::other("it failed")))?;
        stored.map_err(|error| error.at("the script ran, but was not recorded to its end"))?;
        ending
    })
}

fn store_all(
    recorder: &mut Recorder<'_>,
    messages: &Receiver<(Message, Timestamp)>,
    waiting: &AtomicUsize,
) -> Result<()> {
    while let Ok(first) = messages.recv() {
        let mut taken = 0;
        let due = Instant::now() + GATHER_FOR;
        let more = || messages.recv_timeout(due.saturating_duration_since(Instant::now())).ok();
        for (message, time) in [first].into_iter().chain(std::iter::from_fn(more)) {
            taken += message.weight();
            recorder.take(message, time)?;
            if taken > MAX_WAITING_BYTES / 8 {
                break;
            }
        }
        recorder.commit()?;
        waiting.fetch_sub(taken, Ordering::Relaxed);
    }
    Ok(())
}

fn finish(
    store: &Store,
    recorder: &mut Recorder<'_>,
    ending: &Ending,
    last_words: Option<String>,
    took: Duration,
) -> Result<()> {
    recorder.abort_unfinished()?;
    // The mark goes before the end, so that no crash leaves a finished run without one.
    recorder.commit()?.map_or(Ok(()), |last| store.mark_local(&last.0))?;
    recorder.tally.faults.extend(ending.faults.iter().cloned());
    let mut data = json!({
        "success": ending.exit_code == 0,
        "exit_code": ending.exit_code,
        "duration_ms": took.as_millis() as u64,
    });
    if let Some(version) = &ending.python {
        data["python"] = version.as_str().into();
    }
    if let Some(fault) = recorder.tally.faults.first() {
        data["degraded"] = fault.as_str().into();
    }
    if ending.interrupted {
        data["interrupted"] = true.into();
    }
    let content = last_words.map(|text| json!({ "error": text }));
    let line = json!({ "event": Kind::RunFinished.name(), "data": data, "content": content });
    let draft = recorder.draft(line, store::now())?;
    recorder.push(draft);
    recorder.commit().map(drop)
}
