//! Records a running Claude Code or Codex, through the hooks that the client calls.
//!
//! The agent waits for a hook, so the hook only takes a ticket and starts a [`worker`]. That imports
//! the client's transcript, just as `import` does, which is why a later import adds nothing twice.

mod listing;
mod settings;
mod snapshot;
mod worker;

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;

pub(crate) use self::settings::{SettingsEdit, install, uninstall};
pub(crate) use self::worker::{record_call, record_lost_calls};
use super::live::Client;
use super::target::session_named;
use crate::error::{Error, Result};
use crate::event::MAX_CONTENT_BYTES;
use crate::store::{self, Store};

/// What was settled when the hooks were installed.
pub(crate) struct HookConfig {
    pub(crate) client: Client,
    pub(crate) project: PathBuf,
    pub(crate) keep_content: bool,
}

impl HookConfig {
    /// The command line of `hook <verb>`, from the program on.
    fn words(&self, store: &Store, verb: &str) -> Result<Vec<PathBuf>> {
        let find = |what: &Path, cause| Error::io("find", what, cause);
        let program =
            std::env::current_exe().map_err(|cause| find("this program".as_ref(), cause))?;
        let root = std::path::absolute(store.root()).map_err(|cause| find(store.root(), cause))?;
        let mut words = vec![program, "--store".into(), root];
        words.extend(["hook", verb, self.client.name(), "--project"].map(PathBuf::from));
        words.push(self.project.clone());
        words.extend(self.keep_content.then(|| "--content".into()));
        Ok(words)
    }
}

/// The fields of a hook's input that decide what is done with it.
#[derive(Deserialize)]
struct Notice {
    session_id: String,
    hook_event_name: String,
    transcript_path: Option<PathBuf>,
    cwd: Option<PathBuf>,
    tool_name: Option<String>,
    tool_use_id: Option<String>,
}

impl Notice {
    fn read(input: impl Read) -> Result<(Self, String)> {
        let mut bytes = Vec::new();
        let read = input.take(MAX_CONTENT_BYTES as u64).read_to_end(&mut bytes);
        read.map_err(|cause| Error::io("read", "the hook's input".as_ref(), cause))?;
        let text = String::from_utf8_lossy(&bytes).into_owned();
        // The parser's own message could quote the input.
        let notice = serde_json::from_str(&text).map_err(|_| {
            Error::refused("the hook's input is not a JSON object of at most 128 MiB with a `session_id` and a `hook_event_name`")
        })?;
        Ok((notice, text))
    }

    /// Of an agent that works elsewhere, the project's files would say nothing.
    fn is_in(&self, project: &Path) -> bool {
        self.cwd
            .as_ref()
            .is_none_or(|folder| folder.canonicalize().is_ok_and(|it| it.starts_with(project)))
    }

    fn transcript(&self) -> Option<&Path> {
        self.transcript_path.as_deref().filter(|path| path.is_file())
    }
}

/// Takes one call from the client. Returns a warning for the user, if there is one to give.
pub(crate) fn accept_call(
    store: &Store,
    hook: &HookConfig,
    input: impl Read,
) -> Result<Option<String>> {
    let called = store::now();
    let (notice, text) = Notice::read(input)?;
    let event = notice.hook_event_name.as_str();
    let lost =
        matches!(event, "SessionStart" | "UserPromptSubmit" | "Stop").then(|| store.lost_tickets());
    let warning =
        lost.into_iter().flatten().next().map(|(ticket, cause)| lost_warning(&ticket, &cause));
    // A batch matters only where there is no transcript to show its denied calls.
    if event == "SessionStart" || (event == "PostToolBatch" && notice.transcript().is_some()) {
        return Ok(warning);
    }
    let session = session_named(&notice.session_id);
    let (ticket, lock) = store.take_ticket(hook.client.name(), session, called)?;
    let words = hook.words(store, "work")?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).arg("--ticket").arg(ticket.name());
    // The client waits for its pipes to close, and may kill the hook's process group as it exits.
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(lock);
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let handed = command.spawn().and_then(|mut child| match child.stdin.take() {
        Some(mut pipe) => pipe.write_all(text.as_bytes()),
        None => Ok(()),
    });
    handed.map_err(|cause| Error::io("start", &words[0], cause)).map(|()| warning)
}

pub(crate) fn lost_warning(ticket: &store::Ticket, cause: &str) -> String {
    let cause = if cause.is_empty() {
        "its process was stopped"
    } else {
        cause.trim_start_matches("error: ")
    };
    format!("a hook could not record session {} at {}: {cause}", ticket.session, ticket.time())
}
