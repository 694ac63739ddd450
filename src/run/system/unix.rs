//! The descriptors, process groups and signals that running a child needs, on Unix.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

/// Lets a child inherit the descriptor of `file`, and returns its number.
pub(in crate::run) fn share_with_child(file: &impl AsFd) -> io::Result<i32> {
    rustix::io::fcntl_setfd(file, rustix::io::FdFlags::empty())?;
    Ok(file.as_fd().as_raw_fd())
}

/// A file with no name, to which every write is appended.
pub(in crate::run) fn append_only_file() -> io::Result<File> {
    let file = memory_file(b"").map_or_else(tempfile::tempfile, Ok)?;
    rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::APPEND)?;
    Ok(file)
}

/// A file in memory that holds `bytes`, if a child will be able to open it under `/proc/self/fd`.
#[cfg(target_os = "linux")]
pub(in crate::run) fn memory_file(bytes: &[u8]) -> Option<File> {
    use std::io::Write;

    if !std::path::Path::new("/proc/self/fd").exists() {
        return None;
    }
    let memory = rustix::fs::memfd_create("agentlog", rustix::fs::MemfdFlags::CLOEXEC).ok()?;
    let mut file = File::from(memory);
    file.write_all(bytes).ok()?;
    Some(file)
}

#[cfg(not(target_os = "linux"))]
pub(in crate::run) fn memory_file(_: &[u8]) -> Option<File> {
    None
}

/// Gives a pipe a larger buffer where that is possible, so that a large value needs fewer writes.
pub(in crate::run) fn enlarge_pipe(_pipe: &impl AsFd) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(_pipe, 1 << 20);
}

/// Makes the child of `command` the leader of a new process group.
pub(in crate::run) fn start_in_own_group(command: &mut Command) {
    command.process_group(0);
}

/// Kills a process, unless it has gone already.
pub(in crate::run) fn kill(process: u32) {
    if let Some(process) = pid(process) {
        let _ = kill_process(process, Signal::KILL);
    }
}

/// Kills whatever is left of the process group of `leader`.
pub(in crate::run) fn kill_group(leader: u32) {
    if let Some(leader) = pid(leader) {
        let _ = kill_process_group(leader, Signal::KILL);
    }
}

fn pid(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?)
}

/// The signal that ended a process, if one did.
pub(in crate::run) fn signal_of(status: ExitStatus) -> Option<i32> {
    status.signal()
}

/// From now on, calls `handler` on another thread for each signal that asks this process to stop.
///
/// A signal that is ignored, as after `nohup`, stays ignored.
pub(in crate::run) fn handle_stop_signals(handler: fn(i32)) {
    let wanted =
        [SIGINT, SIGQUIT, SIGTERM, SIGHUP].into_iter().filter(|signal| !is_ignored(*signal));
    if let Ok(mut signals) = signal_hook::iterator::Signals::new(wanted) {
        let _ = std::thread::Builder::new().spawn(move || signals.forever().for_each(handler));
    }
}

fn is_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|hex| u64::from_str_radix(hex.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}

/// Passes SIGTERM or SIGHUP on to a child. A terminal sends it SIGINT and SIGQUIT directly.
pub(in crate::run) fn forward_signal(child: u32, signal: i32) {
    let signal = match signal {
        SIGTERM => Signal::TERM,
        SIGHUP => Signal::HUP,
        _ => return,
    };
    if let Some(child) = pid(child) {
        let _ = kill_process(child, signal);
    }
}

/// Ends this process as `signal` would if it had no handler.
pub(in crate::run) fn exit_by_signal(signal: i32) {
    let _ = signal_hook::low_level::emulate_default_handler(signal);
}
