//! The descriptors, process groups and signals that running a child needs, on Unix.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{Mode, OFlags};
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

/// A new folder in `parent` that only its owner may enter.
pub(in crate::run) fn private_folder(prefix: &str, parent: &Path) -> io::Result<tempfile::TempDir> {
    tempfile::Builder::new()
        .prefix(prefix)
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in(parent)
}

/// Whether the file system of `folder` lets code be loaded from it.
pub(in crate::run) fn may_execute_in(_folder: &Path) -> bool {
    #[cfg(target_os = "linux")]
    let forbids =
        |it: rustix::fs::StatVfs| it.f_flag.contains(rustix::fs::StatVfsMountFlags::NOEXEC);
    #[cfg(target_os = "linux")]
    return !rustix::fs::statvfs(_folder).is_ok_and(forbids);
    #[cfg(not(target_os = "linux"))]
    true
}

/// Makes a named pipe, and opens it to read and write without ever waiting.
pub(in crate::run) fn create_named_pipe(path: &Path) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    rustix::fs::mkfifoat(rustix::fs::CWD, path, Mode::RUSR | Mode::WUSR)?;
    Ok(rustix::fs::open(path, OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?
        .into())
}

/// Opens one end of a named pipe, whose other end has to be open already.
pub(in crate::run) fn open_named_pipe(path: &Path, is_for_writing: bool) -> io::Result<File> {
    let access = if is_for_writing { OFlags::WRONLY } else { OFlags::RDONLY };
    let pipe = rustix::fs::open(path, access | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
    rustix::fs::fcntl_setfl(&pipe, OFlags::empty())?;
    enlarge_pipe(&pipe);
    Ok(pipe.into())
}

/// Waits until `file` has something to read, but no longer than `limit`.
pub(in crate::run) fn wait_until_readable(file: &File, limit: Duration) {
    let mut awaited = [PollFd::new(file, PollFlags::IN)];
    let _ = rustix::event::poll(&mut awaited, limit.try_into().ok().as_ref());
}

/// When the regular file at `path` last changed in any way, in nanoseconds since 1970.
pub(in crate::run) fn change_time(path: &Path) -> Option<u64> {
    let file = path.metadata().ok().filter(|file| file.is_file())?;
    u64::try_from(file.ctime().checked_mul(1_000_000_000)? + file.ctime_nsec()).ok()
}

/// The keys that the preloaded library gives to the standard streams of `process`.
pub(in crate::run) fn standard_stream_keys(process: u32) -> Vec<u64> {
    let streams =
        (0..3).filter_map(|number| std::fs::metadata(format!("/proc/{process}/fd/{number}")).ok());
    streams.map(|stream| (stream.ino() ^ stream.dev() << 40) & (u64::MAX >> 1)).collect()
}

/// The command lines of `process` and of the processes above it, as far as the system shows them.
pub(in crate::run) fn command_lines_above(process: u32) -> Vec<Vec<String>> {
    let parent = |process: &u32| {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
    };
    let words = |process: u32| {
        let line = std::fs::read(format!("/proc/{process}/cmdline")).ok()?;
        Some(String::from_utf8_lossy(&line).split_terminator('\0').map(String::from).collect())
    };
    std::iter::successors(Some(process), parent).map_while(words).collect()
}
