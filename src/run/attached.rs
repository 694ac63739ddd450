//! Scans an interpreter that an agent's own command has started, as a part of that call.
//!
//! The interpreter is no child of this process. It has started this one, and waits to be told of a
//! library to start again with.

use super::command_line::CommandLine;
use super::launch::ScannerOptions;
use super::protocol::{EarlierWork, serve_pipes};
use super::recording::{Recording, RunStart, open_candidates};
use super::request::RunOptions;
use super::script::{command_in, require_unicode};
use super::trace::{ScannerPipes, TraceFolder, TraceSettings, Tracer};
use crate::error::{Error, Result};
use crate::event::{Machine, SessionId};
use crate::store::Store;

/// An interpreter that waits to be scanned. It works in the folder that this process does.
pub(crate) struct WaitingInterpreter {
    pub(crate) process: u32,
    pub(crate) command: CommandLine,
    /// The agent's session.
    pub(crate) session: SessionId,
    pub(crate) options: RunOptions,
}

/// Records the interpreter's run to its end. `announce` tells it the path of the library.
///
/// No step is reused, since the agent has to see just what it would have seen.
pub(crate) fn scan_interpreter(
    store: &Store,
    interpreter: &WaitingInterpreter,
    announce: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    let WaitingInterpreter { process, command: line, session, options } = interpreter;
    let trace_folder =
        TraceFolder::create().ok_or_else(|| Error::refused("no folder can hold the library"))?;
    let folder =
        std::fs::canonicalize(".").map_err(|cause| Error::io("find", ".".as_ref(), cause))?;
    let (root, settings) = (store.project()?, store.config()?.run);
    let command = command_in(&root, &folder, line.target.clone(), line.args.clone())?;
    let (python, python_flags) = line.python.clone().unzip();
    let machine = Machine {
        root: require_unicode(&root)?.to_owned(),
        python: require_unicode(&python.unwrap_or_default())?.to_owned(),
        max_calls: settings.max_calls.get(),
        hash_seed: std::env::var("PYTHONHASHSEED").unwrap_or_else(|_| "random".into()),
        python_flags,
    };
    let trace = TraceSettings {
        root: machine.root.clone(),
        store: store.root().to_owned(),
        keep_content: !options.no_content,
        run: settings,
        proxy_port: None,
        streams_of: *process,
    };
    let scanner_options = ScannerOptions {
        content: trace.keep_content,
        traced: true,
        attached: true,
        awaits_host: true,
        ..ScannerOptions::of(&trace.root, &trace.run)
    };
    let candidates = open_candidates(store, session, |_, _| ())?;
    let start = RunStart {
        session,
        options,
        command: Some((&command, &machine)),
        is_proxied: false,
        has_intents: false,
        continuation: None,
    };
    let mut recording = Recording::start(store, &start, candidates.as_ref())?;
    // The interpreter waits at its end for these to close, so they outlast the recording.
    let mut pipes = None;
    let (exit, recorded) = recording.during(|(queue, _)| {
        let failed = |cause| Error::io("scan", line.target.name().as_ref(), cause);
        let library = trace_folder.library();
        let mut tracer = Tracer::start(trace_folder, trace.clone(), (*process, Vec::new()), queue)
            .map_err(failed)?;
        announce(&library)?;
        let ScannerPipes { from_scanner, to_scanner } =
            pipes.insert(tracer.attach_own_script(line, &scanner_options).map_err(failed)?);
        let mut listener = tracer.own_script(false);
        tracer.follow().map_err(failed)?;
        let mut exit = serve_pipes(from_scanner, to_scanner, EarlierWork::default(), &mut listener);
        let end = tracer.finish((!exit.is_exit_unknown).then_some(exit.exit_code));
        (exit.exit_code, exit.is_exit_unknown) =
            (end.exit_code.unwrap_or(1), end.exit_code.is_none());
        exit.faults.extend(end.faults);
        Ok(exit)
    })?;
    recorded.and_then(|()| recording.finish(exit, None)).map(drop)
}
