//! Which script or program to run, and how.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::agent_call::AgentCall;
use crate::event::{EventHash, SessionId, Target};

/// One run of a script or a program that is to be made.
pub(crate) struct ScriptRun {
    /// The session to record it in, which is created if need be.
    pub(crate) session: SessionId,
    pub(crate) python: PathBuf,
    /// The working folder.
    pub(crate) folder: PathBuf,
    pub(crate) target: Target,
    pub(crate) args: Vec<String>,
    pub(crate) options: RunOptions,
}

/// How a run is recorded, and what it may reuse.
#[derive(Clone, Default)]
pub(crate) struct RunOptions {
    /// The agent that its steps are recorded for.
    pub(crate) agent: Option<String>,
    /// The call of a recorded agent that it is a part of.
    pub(crate) call: Option<AgentCall>,
    /// Whether to run every step, and reuse none.
    pub(crate) fresh: bool,
    /// Whether to keep no values, files, output or code.
    pub(crate) no_content: bool,
    /// Whether to reuse results that only pickle's protocol can rebuild.
    pub(crate) pickle: bool,
    /// The interpreter's own flags, if the user gave it as a command.
    pub(crate) python_flags: Option<Vec<String>>,
    pub(crate) unattended: Option<Unattended>,
    /// Tells the user, from any thread, that the store has failed while the program runs on.
    pub(crate) warn: Option<fn(&str)>,
}

/// The settings of a run that nobody watches. It gets no input, and its output goes only to the log.
#[derive(Clone)]
pub(crate) struct Unattended {
    /// The time after which it is killed.
    pub(crate) limit: Option<Duration>,
    /// The step that its arguments came from, which all of it therefore depends on.
    pub(crate) item_of: Option<EventHash>,
    /// A folder that stands for `/`, and holds a copy of the working folder. The run changes only
    /// that, and names its files as if it had run in place.
    pub(crate) scratch: Option<PathBuf>,
}

impl RunOptions {
    pub(super) fn time_limit(&self) -> Option<Duration> {
        self.unattended.as_ref()?.limit
    }

    pub(super) fn item_of(&self) -> Option<EventHash> {
        self.unattended.as_ref()?.item_of
    }

    pub(super) fn scratch(&self) -> Option<&Path> {
        self.unattended.as_ref()?.scratch.as_deref()
    }
}
