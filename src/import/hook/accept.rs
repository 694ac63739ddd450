//! The part of a hook that the agent waits for: it hands the call to a worker, and returns.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use super::config::HookConfig;
use super::input::HookInput;
use crate::error::{Error, Result};
use crate::import::file::session_id_for;
use crate::store::{self, HookJob, Store};

/// Takes one call from the client, and starts a worker for it if it can have anything to record.
///
/// At the start of a session and at either end of a turn, it returns a warning for the user if an
/// earlier call was lost. At the start of a session it also calls `on_start`.
pub(crate) fn accept_call(
    store: &Store,
    config: &HookConfig,
    input: &mut dyn Read,
    on_start: impl FnOnce() -> Result<()>,
) -> Result<Option<String>> {
    let called_at = store::now();
    let input = HookInput::read(input)?;
    if input.event == "SessionStart" {
        on_start()?;
    }
    let warning = match input.event.as_str() {
        "SessionStart" | "UserPromptSubmit" | "Stop" => {
            store.failed_hook_jobs().first().map(|failed| lost_warning(&failed.job, &failed.cause))
        }
        _ => None,
    };
    let needs_worker = match input.event.as_str() {
        "SessionStart" => false,
        // A batch matters only where there is no transcript to show its denied calls.
        "PostToolBatch" => input.transcript().is_none(),
        _ => true,
    };
    if needs_worker {
        let session_id = session_id_for(&input.session_id);
        let (job, locked_file) =
            store.start_hook_job(config.client.name(), session_id, called_at)?;
        start_worker(store, config, &job, locked_file, &input)?;
    }
    Ok(warning)
}

/// Starts `agentlog hook work` in the background, and gives it `input`.
///
/// The job's file is its stderr, so it holds the lock while it lives and leaves its error there.
fn start_worker(
    store: &Store,
    config: &HookConfig,
    job: &HookJob,
    job_file: File,
    input: &HookInput,
) -> Result<()> {
    let words = config.command_line(store, "work")?;
    let cannot_start = |cause| Error::io("start", &words[0], cause);
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).arg("--ticket").arg(job.name());
    // Diagnostics in the job's file would be taken for the worker's error.
    command.env_remove("AGENTLOG_LOG");
    // The client waits for its pipes to close, and may kill the hook's process group as it exits.
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(job_file);
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let mut worker = command.spawn().map_err(cannot_start)?;
    tracing::debug!(session = %job.session, pid = worker.id(), "started a worker");
    match worker.stdin.take() {
        Some(mut pipe) => pipe.write_all(input.json.as_bytes()).map_err(cannot_start),
        None => Ok(()),
    }
}

/// The warning that the call with this `job` was not recorded. `cause` is what its worker said.
pub(crate) fn lost_warning(job: &HookJob, cause: &str) -> String {
    let cause = match cause {
        "" => "its process was stopped",
        _ => cause.trim_start_matches("error: "),
    };
    format!("a hook could not record session {} at {}: {cause}", job.session, job.time())
}
