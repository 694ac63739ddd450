//! Descriptors and signals, as the host needs them on Unix.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Handle;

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

/// While it lasts, signals are the script's to act on, and the host stays to record the end.
pub(super) struct Signals(Option<Handle>);

impl Signals {
    pub(super) fn pass_to(child: &Child) -> Self {
        let child = Pid::from_child(child);
        let watch = || {
            let mut signals =
                signal_hook::iterator::Signals::new([SIGINT, SIGQUIT, SIGTERM, SIGHUP])?;
            let handle = signals.handle();
            std::thread::Builder::new().spawn(move || {
                // A terminal sends the other two to the script as well.
                for signal in signals.forever().filter(|it| [SIGTERM, SIGHUP].contains(it)) {
                    let _ = Signal::from_named_raw(signal).map(|it| kill_process(child, it));
                }
            })?;
            Ok::<_, io::Error>(handle)
        };
        Self(watch().ok())
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.0.iter().for_each(Handle::close);
    }
}
