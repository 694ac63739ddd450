//! The JSON object that a client gives a hook on standard input.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::event::MAX_CONTENT_BYTES;

/// One call of a hook, with the fields that decide what is done with it.
#[derive(Deserialize)]
pub(super) struct HookInput {
    /// The client's id for the session.
    pub(super) session_id: String,
    /// Why the hook was called, such as `PostToolUse`.
    #[serde(rename = "hook_event_name")]
    pub(super) event: String,
    pub(super) transcript_path: Option<PathBuf>,
    /// The folder in which the agent is working.
    pub(super) cwd: Option<PathBuf>,
    pub(super) tool_name: Option<String>,
    pub(super) tool_use_id: Option<String>,
    /// The whole input.
    #[serde(skip)]
    pub(super) json: String,
}

impl HookInput {
    pub(super) fn read(input: &mut dyn Read) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = input.take(MAX_CONTENT_BYTES as u64).read_to_end(&mut bytes);
        read.map_err(|cause| Error::io("read", "the hook's input".as_ref(), cause))?;
        let json = String::from_utf8_lossy(&bytes).into_owned();
        // The parser's own error is dropped, since it could quote the input.
        let fields: Self = serde_json::from_str(&json).map_err(|_| {
            Error::refused("the hook's input is not a JSON object of at most 128 MiB with a `session_id` and a `hook_event_name`")
        })?;
        Ok(Self { json, ..fields })
    }

    /// Whether the agent is working in or under `project`, as far as the input says.
    pub(super) fn is_in(&self, project: &Path) -> bool {
        self.cwd
            .as_ref()
            .is_none_or(|cwd| cwd.canonicalize().is_ok_and(|cwd| cwd.starts_with(project)))
    }

    /// The session's transcript, if the input names one and it exists now.
    pub(super) fn transcript(&self) -> Option<&Path> {
        self.transcript_path.as_deref().filter(|path| path.is_file())
    }

    pub(super) fn is_session_end(&self) -> bool {
        self.event == "SessionEnd"
    }
}
