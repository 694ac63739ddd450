//! How a program ended.

use std::process::Child;

use super::system;
use crate::error::{Error, Result};

/// The exit code of a process that a signal ended is this plus the signal's number, as in a shell.
pub(super) const SIGNAL_EXIT_BASE: i32 = 128;

/// How a recorded program ended.
#[derive(Default)]
pub(super) struct RunExit {
    pub(super) exit_code: i32,
    /// Whether it was not seen to end, so that `exit_code` says nothing.
    pub(super) is_exit_unknown: bool,
    /// `None` if no scanner started in it.
    pub(super) python_version: Option<String>,
    /// Whether native code was watched.
    pub(super) watched: bool,
    /// Whether a signal asked for it to stop.
    pub(super) interrupted: bool,
    /// Whether part of it ran with nothing recording it.
    pub(super) is_incomplete: bool,
    /// Why it was stopped, if it left the record that it was continuing or replaying.
    pub(super) stopped: Option<String>,
    /// What went wrong in capturing it.
    pub(super) faults: Vec<String>,
}

/// Waits for a program to end, and returns its exit code as a shell would give it.
pub(super) fn wait_for_exit_code(mut program: Child) -> Result<i32> {
    let status =
        program.wait().map_err(|cause| Error::io("wait for", "the program".as_ref(), cause))?;
    let by_signal = || Some(SIGNAL_EXIT_BASE + system::signal_of(status)?);
    Ok(status.code().or_else(by_signal).unwrap_or(1))
}
