//! Descriptors, as the host needs them on Unix.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// Lets a child have the descriptor, and returns its number.
pub(super) fn inherit(file: &impl AsFd) -> io::Result<i32> {
    rustix::io::fcntl_setfd(file, rustix::io::FdFlags::empty())?;
    Ok(file.as_fd().as_raw_fd())
}

pub(super) fn signal_of(status: ExitStatus) -> Option<i32> {
    status.signal()
}

pub(super) fn log_file() -> io::Result<File> {
    let file = in_memory(b"").map_or_else(tempfile::tempfile, Ok)?;
    rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::APPEND)?;
    Ok(file)
}

#[cfg(target_os = "linux")]
pub(super) fn in_memory(bytes: &[u8]) -> Option<File> {
    let memory = rustix::fs::memfd_create("agentlog", rustix::fs::MemfdFlags::CLOEXEC);
    let mut file =
        File::from(memory.ok().filter(|_| std::path::Path::new("/proc/self/fd").exists())?);
    file.write_all(bytes).ok().map(|()| file)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn in_memory(_: &[u8]) -> Option<File> {
    None
}

/// A larger buffer means fewer turns for a large value.
pub(super) fn widen(_pipe: &impl AsFd) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(_pipe, 1 << 20);
}
