//! Stands in for `unix.rs` on a system where a script cannot be scanned, and there are no signals.

use std::fs::File;
use std::io;
use std::process::{Command, ExitStatus};

pub(super) fn share_with_child<T>(_: &T) -> io::Result<i32> {
    Err(io::Error::other("scanning needs Linux or macOS; on Windows, use WSL"))
}

pub(super) fn append_only_file() -> io::Result<File> {
    tempfile::tempfile()
}

pub(super) fn memory_file(_: &[u8]) -> Option<File> {
    None
}

pub(super) fn enlarge_pipe<T>(_: &T) {}

pub(super) fn start_in_own_group(_: &mut Command) {}

pub(super) fn kill(_: u32) {}

pub(super) fn kill_group(_: u32) {}

pub(super) fn signal_of(_: ExitStatus) -> Option<i32> {
    None
}

pub(super) fn handle_stop_signals(_: fn(i32)) {}

pub(super) fn forward_signal(_: u32, _: i32) {}

pub(super) fn exit_by_signal(_: i32) {}
