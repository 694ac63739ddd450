//! Stands in for `unix.rs` on a system where a script cannot be scanned.

use std::fs::File;
use std::io;
use std::process::ExitStatus;

pub(super) fn inherit<T>(_: &T) -> io::Result<i32> {
    Err(io::Error::other("scanning needs Linux or macOS; on Windows, use WSL"))
}

pub(super) fn signal_of(_: ExitStatus) -> Option<i32> {
    None
}

pub(super) fn log_file() -> io::Result<File> {
    tempfile::tempfile()
}

pub(super) fn in_memory(_: &[u8]) -> Option<File> {
    None
}

pub(super) fn widen<T>(_: &T) {}
