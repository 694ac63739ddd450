//! Installs and removes a client's hooks, and takes the calls that they make.
//!
//! A hook does not wait for those that are still recording: the agent would have to wait too, and a
//! worker would wait for itself.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::context::Context;
use crate::error::{Error, Result};
pub(crate) use crate::import::Client;
pub(crate) use crate::import::hook::SettingsEdit;
use crate::import::hook::{self, HookConfig};
use crate::run::{
    AgentCall, RunOptions, WaitingInterpreter, install_waiting_library, scan_interpreter,
    scannable_command,
};
use crate::store::{HookJob, Store};

/// Which agent to record, and how.
pub(crate) struct HookRequest {
    pub(crate) client: Client,
    /// The project's folder.
    pub(crate) project: PathBuf,
    /// Whether to store prompts, arguments, outputs and changed files. The store's settings can
    /// also ask for that.
    pub(crate) keep_content: bool,
    /// Whether to scan the Python that the agent's commands start.
    pub(crate) scan: bool,
}

/// Whose hooks to remove.
pub(crate) struct UninstallHooksRequest {
    pub(crate) client: Client,
    /// The project's folder.
    pub(crate) project: PathBuf,
}

/// The outcome of installing the hooks.
pub(crate) struct InstalledHooks {
    pub(crate) edit: SettingsEdit,
    /// Whether the hooks will store content, without which a fork cannot resume the agent.
    pub(crate) keeps_content: bool,
}

/// A hook's reply to its client, which shows the message to the user and goes on.
#[derive(Serialize)]
pub(crate) struct HookReply {
    #[serde(rename = "systemMessage")]
    pub(crate) message: String,
}

/// Adds the hooks to the project's settings for the client, keeping all else that is there.
pub(crate) fn install_hooks(
    context: &mut Context<'_>,
    request: &HookRequest,
) -> Result<InstalledHooks> {
    let store = context.store_at_once();
    let config = request.config(existing_folder(&request.project)?);
    let keeps_content = request.keep_content || store.config()?.content;
    let library = request.scan.then(|| install_library(store, &config)).transpose()?;
    let mut edit = hook::install(store, &config)?;
    edit.changed |= hook::preload_in_settings(config.client, &config.project, library.as_deref())?;
    Ok(InstalledHooks { edit, keeps_content })
}

/// Installs the library that starts [`scan_python`] for each interpreter, and returns its path.
fn install_library(store: &Store, config: &HookConfig) -> Result<PathBuf> {
    install_waiting_library(&format!("{} --", config.shell_line(store, "scan")?))
}

/// Removes the hooks from the project's settings for the client. It does not use the store.
pub(crate) fn uninstall_hooks(
    _context: &mut Context<'_>,
    request: &UninstallHooksRequest,
) -> Result<SettingsEdit> {
    let project = existing_folder(&request.project)?;
    let has_changed = hook::preload_in_settings(request.client, &project, None)?;
    let edit = hook::uninstall(request.client, &project)?;
    Ok(SettingsEdit { changed: edit.changed || has_changed, ..edit })
}

/// Takes one call from the client, and starts a worker process to record it.
///
/// It never fails, since that could stop the agent. What went wrong is said in the reply.
pub(crate) fn record_hook_call(
    context: &mut Context<'_>,
    request: &HookRequest,
    input: &mut dyn Read,
) -> Option<HookReply> {
    let store = context.store_at_once();
    let config = request.installed_config();
    // The library lies in a cache, and has to be that of this very version.
    let on_start = || match config.scan {
        true => hook::preload_in_session(&install_library(store, &config)?),
        false => Ok(()),
    };
    let message = match hook::accept_call(store, &config, input, on_start) {
        Ok(warning) => format!("agentlog: {}", warning?),
        Err(error) => format!("agentlog could not record: {error}"),
    };
    Some(HookReply { message })
}

/// Does the work of the process that [`record_hook_call`] starts, which is given a `job`.
pub(crate) fn run_hook_worker(
    context: &mut Context<'_>,
    request: &HookRequest,
    job: &str,
    input: &mut dyn Read,
) -> Result<()> {
    let job = HookJob::parse(job).ok_or_else(|| Error::usage("that names no hook job"))?;
    hook::record_call(context.store_at_once(), &request.installed_config(), &job, input)
}

/// Scans the interpreter `process`, which a recorded agent has started as `words`, to its end.
///
/// `announce` tells it to go ahead. If this returns without that, it goes on unscanned.
pub(crate) fn scan_python(
    context: &mut Context<'_>,
    request: &HookRequest,
    (process, words): (u32, &[String]),
    announce: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    let Some(command) = scannable_command(words) else { return Ok(()) };
    let store = context.store_for_copying()?;
    let Some(session) = hook::enclosing_session(store)? else { return Ok(()) };
    let options = RunOptions {
        call: Some(AgentCall::find(store, &session, process)?),
        no_content: !(request.keep_content || store.config()?.content),
        ..RunOptions::default()
    };
    scan_interpreter(store, &WaitingInterpreter { process, command, session, options }, announce)
}

impl HookRequest {
    fn config(&self, project: PathBuf) -> HookConfig {
        HookConfig {
            client: self.client,
            project,
            keep_content: self.keep_content,
            scan: self.scan,
        }
    }

    /// The configuration of hooks that are running. A project that has moved must not stop them.
    fn installed_config(&self) -> HookConfig {
        self.config(existing_folder(&self.project).unwrap_or_else(|_| self.project.clone()))
    }
}

/// The canonical path of a folder that must exist.
fn existing_folder(path: &Path) -> Result<PathBuf> {
    let no_folder = || Error::refused(format!("there is no folder {}", path.display()));
    let folder = path.canonicalize().map_err(|cause| no_folder().caused_by(cause))?;
    if folder.is_dir() { Ok(folder) } else { Err(no_folder()) }
}
