//! Runs of any program, which is traced, and of those that agentlog did not start and only proxies.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process;
use std::sync::mpsc;

use super::continuation::Continuation;
use super::exit::{RunExit, wait_for_exit_code};
use super::message::ScannerMessage;
use super::proxy::{KeptConversations, Proxy, ProxyAddress};
use super::recording::{Recording, RunOutcome, RunStart, open_candidates};
use super::request::RunOptions;
use super::signals::SignalGuard;
use super::system;
use super::trace::{TraceFolder, TraceSettings, Tracer, untraced_step};
use crate::error::{Error, Result};
use crate::event::{Command, SessionId};
use crate::session::{Inheritance, OpenSession};
use crate::store::Store;

/// The program that starts a traced command. It has the library, which can then tell whether the
/// command can load it too.
const STARTER: &str = "/usr/bin/env";

/// Runs and traces `command` in `folder`, with its model calls sent through any `proxy`.
pub(super) fn run_program(
    mut recording: Recording<'_>,
    (command, folder): (&Command, &Path),
    settings: TraceSettings,
    proxy: Option<ProxyAddress>,
    kept: Option<KeptConversations>,
) -> Result<RunOutcome> {
    let program = command.target.name();
    let words: Vec<_> = command.words().into_iter().map(String::from).collect();
    // The starter would take a name with `=` in it for a variable.
    let can_start = !program.contains('=') && Path::new(STARTER).is_file();
    let trace_folder = can_start.then(TraceFolder::create).flatten();
    let ran = recording.during(|(queue, run_id)| {
        let failed = |cause| Error::io("start", program.as_ref(), cause);
        let mut process = process::Command::new(trace_folder.as_ref().map_or(program, |_| STARTER));
        if let Some(trace_folder) = &trace_folder {
            let mut preload = OsString::from(trace_folder.library());
            preload.extend(
                std::env::var_os("LD_PRELOAD").iter().flat_map(|it| [":".as_ref(), it.as_os_str()]),
            );
            process.args(["--", program]).env("LD_PRELOAD", preload);
        }
        process.args(&command.args).current_dir(folder);
        let child = process
            .envs(proxy.iter().flat_map(|it| it.variables.clone()))
            .spawn()
            .map_err(failed)?;
        let (id, signals) = (child.id(), SignalGuard::forward_to(&child));
        let tracer = trace_folder.map(|trace_folder| {
            let mut tracer =
                Tracer::start(trace_folder, settings.clone(), (id, words.clone()), queue.clone())?;
            tracer.follow().map(|()| tracer)
        });
        let tracer = tracer.and_then(io::Result::ok);
        let proxy = proxy
            .map(|it| it.serve((queue.clone(), run_id), kept, Box::new(move || system::kill(id))));
        let proxy = proxy.transpose().inspect_err(|_| system::kill(id))?;
        let exit_code = wait_for_exit_code(child)?;
        let (interrupted, stopped) = (signals.was_interrupted(), proxy.and_then(Proxy::end));
        let faults = match tracer {
            Some(tracer) => tracer.finish(Some(exit_code)).faults,
            None => {
                let steps = untraced_step(&settings, words, exit_code).into_iter();
                steps.for_each(|step| queue.send(ScannerMessage::Step(step)));
                Vec::new()
            }
        };
        Ok(RunExit { exit_code, interrupted, stopped, faults, ..RunExit::default() })
    })?;
    finish(recording, ran)
}

/// Records the end of a run. A failure of the store is no failure of the program's.
fn finish(recording: Recording<'_>, (exit, recorded): (RunExit, Result<()>)) -> Result<RunOutcome> {
    match recorded {
        Ok(()) => recording.finish(exit, None),
        Err(error) => {
            Ok(recording.abandon(exit, format!("it was not recorded to its end: {error}")))
        }
    }
}

/// A proxy for programs that the user starts.
pub(crate) struct ProxyRun {
    /// The session to record in, which is created if need be.
    pub(crate) session: SessionId,
    /// 0 takes any that is free.
    pub(crate) port: u16,
    pub(crate) options: RunOptions,
}

/// Is given the variables that a program needs, once it may connect.
pub(crate) type ProxyReady<'a> = &'a mut dyn FnMut(&[(&str, String)]) -> Result<()>;

/// Serves and records until a signal comes, or until a continue cannot be honoured.
pub(crate) fn run_proxy(
    store: &Store,
    request: &ProxyRun,
    continuation: Option<Continuation>,
    on_opened: impl FnOnce(&OpenSession, &Inheritance),
    ready: ProxyReady<'_>,
) -> Result<RunOutcome> {
    let proxy = ProxyAddress::bind(request.port, ".".as_ref())?;
    let candidates = open_candidates(store, &request.session, on_opened)?;
    let start = RunStart {
        session: &request.session,
        options: &request.options,
        command: None,
        is_proxied: true,
        has_intents: true,
        continuation: continuation.as_ref(),
    };
    let mut recording = Recording::start(store, &start, candidates.as_ref())?;
    let ran = recording.during(|recorder| {
        let (end, ended) = mpsc::channel();
        let _signals = SignalGuard::notify(end.clone());
        let (variables, kept) =
            (proxy.variables.clone(), continuation.and_then(|it| it.conversations));
        let proxy =
            proxy.serve(recorder, kept, Box::new(move || end.send(()).unwrap_or_default()))?;
        let announced = ready(&variables).map(|()| ended.recv());
        let stopped = proxy.end();
        announced.map(|_| RunExit { stopped, ..RunExit::default() })
    })?;
    finish(recording, ran)
}
