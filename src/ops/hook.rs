//! Installs and removes a client's hooks, and takes the calls that they make.
//!
//! None of these waits for hooks that are still recording: the agent would have to wait too, and a
//! worker would wait for itself.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::context::Context;
use crate::error::{Error, Result};
pub(crate) use crate::import::Client;
pub(crate) use crate::import::hook::SettingsEdit;
use crate::import::hook::{self, HookConfig};
use crate::store::HookJob;

/// Which agent to record, and how.
pub(crate) struct HookRequest {
    pub(crate) client: Client,
    /// The project's folder.
    pub(crate) project: PathBuf,
    /// Whether to store prompts, arguments, outputs and changed files. The store's settings can
    /// also ask for that.
    pub(crate) keep_content: bool,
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
    Ok(InstalledHooks { edit: hook::install(store, &config)?, keeps_content })
}

/// Removes the hooks from the project's settings for the client. It does not use the store.
pub(crate) fn uninstall_hooks(
    _context: &mut Context<'_>,
    request: &UninstallHooksRequest,
) -> Result<SettingsEdit> {
    hook::uninstall(request.client, &existing_folder(&request.project)?)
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
    let message = match hook::accept_call(store, &request.installed_config(), input) {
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

impl HookRequest {
    fn config(&self, project: PathBuf) -> HookConfig {
        HookConfig { client: self.client, project, keep_content: self.keep_content }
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
