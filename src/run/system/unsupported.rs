//! Stands in for `unix.rs` on a system where a script cannot be scanned, and there are no signals.

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

pub(in crate::run) fn share_with_child<T>(_: &T) -> io::Result<i32> {
    Err(io::Error::other("scanning needs Linux or macOS; on Windows, use WSL"))
}

pub(in crate::run) fn append_only_file() -> io::Result<File> {
    tempfile::tempfile()
}

pub(in crate::run) fn memory_file(_: &[u8]) -> Option<File> {
    None
}

pub(in crate::run) fn enlarge_pipe<T>(_: &T) {}

pub(in crate::run) fn start_in_own_group(_: &mut Command) {}

pub(in crate::run) fn kill(_: u32) {}

pub(in crate::run) fn kill_group(_: u32) {}

pub(in crate::run) fn signal_of(_: ExitStatus) -> Option<i32> {
    None
}

pub(in crate::run) fn handle_stop_signals(_: fn(i32)) {}

pub(in crate::run) fn forward_signal(_: u32, _: i32) {}

pub(in crate::run) fn exit_by_signal(_: i32) {}

pub(in crate::run) fn private_folder(_: &str, _: &Path) -> io::Result<tempfile::TempDir> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(in crate::run) fn may_execute_in(_: &Path) -> bool {
    false
}

pub(in crate::run) fn create_named_pipe(_: &Path) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(in crate::run) fn open_named_pipe(_: &Path, _: bool) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(in crate::run) fn wait_until_readable(_: &File, _: Duration) {}

pub(in crate::run) fn change_time(_: &Path) -> Option<u64> {
    None
}

pub(in crate::run) fn standard_stream_keys(_: u32) -> Vec<u64> {
    Vec::new()
}

pub(in crate::run) fn command_lines_above(_: u32) -> Vec<Vec<String>> {
    Vec::new()
}
