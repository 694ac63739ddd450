//! Runs that are known only through the proxy: of any program, or of those that agentlog did not start.

use std::path::Path;
use std::process;
use std::sync::mpsc;

use super::continuation::Continuation;
use super::exit::{RunExit, wait_for_exit_code};
use super::proxy::{KeptConversations, ProxyAddress};
use super::recording::{Recording, RunOutcome, RunStart, open_candidates};
use super::request::RunOptions;
use super::signals::SignalGuard;
use super::system;
use crate::error::{Error, Result};
use crate::event::{Command, SessionId};
use crate::session::{Inheritance, OpenSession};
use crate::store::Store;

/// Runs `command` in `folder`, with its model calls sent through `proxy`.
pub(super) fn run_program(
    mut recording: Recording<'_>,
    command: &Command,
    folder: &Path,
    proxy: ProxyAddress,
    kept: Option<KeptConversations>,
) -> Result<RunOutcome> {
    let program = command.target.name();
    let ran = recording.during(|recorder| {
        let mut process = process::Command::new(program);
        process.args(&command.args).current_dir(folder).envs(proxy.variables.clone());
        let child = process.spawn().map_err(|cause| Error::io("start", program.as_ref(), cause))?;
        let (id, signals) = (child.id(), SignalGuard::forward_to(&child));
        let proxy = proxy.serve(recorder, kept, Box::new(move || system::kill(id)));
        let proxy = proxy.inspect_err(|_| system::kill(id))?;
        let exit_code = wait_for_exit_code(child)?;
        let interrupted = signals.was_interrupted();
        Ok(RunExit { exit_code, interrupted, stopped: proxy.end(), ..RunExit::default() })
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
