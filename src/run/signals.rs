//! What a signal means while a child process runs. At any other time it has its usual effect.

use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

#[derive(Clone, Copy)]
#[cfg_attr(not(unix), expect(dead_code, reason = "only Unix has signals to pass on"))]
enum Running {
    Script(u32),
    Group(u32),
}

static RUNNING: Mutex<Option<Running>> = Mutex::new(None);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

fn set(running: Option<Running>) {
    *RUNNING.lock().unwrap_or_else(PoisonError::into_inner) = running;
}

/// Holds until it is dropped. There is one at a time.
pub(super) struct Signals(());

impl Signals {
    /// Signals are the script's to act on, and this process stays to record the end.
    pub(super) fn pass_to(script: &Child) -> Self {
        Self::during(Running::Script(script.id()))
    }

    /// A signal ends the group that `leader` leads, and then this process.
    pub(super) fn end_with(leader: &Child) -> Self {
        Self::during(Running::Group(leader.id()))
    }

    fn during(running: Running) -> Self {
        INTERRUPTED.store(false, Ordering::Relaxed);
        set(Some(running));
        system::listen();
        Self(())
    }

    pub(super) fn was_interrupted(&self) -> bool {
        INTERRUPTED.load(Ordering::Relaxed)
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        set(None);
    }
}

pub(super) use system::{kill, kill_group, own_group};

#[cfg(unix)]
mod system {
    use std::os::unix::process::CommandExt;
    use std::process::Command;
    use std::sync::Once;

    use rustix::process::{Pid, Signal, kill_process, kill_process_group};
    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

    use super::{INTERRUPTED, Ordering, PoisonError, RUNNING, Running};

    fn pid(id: u32) -> Option<Pid> {
        Pid::from_raw(id.try_into().ok()?)
    }

    pub(in crate::run) fn kill(id: u32) {
        let _ = pid(id).map(|pid| kill_process(pid, Signal::KILL));
    }

    pub(in crate::run) fn kill_group(id: u32) {
        let _ = pid(id).map(|pid| kill_process_group(pid, Signal::KILL));
    }

    pub(in crate::run) fn own_group(command: &mut Command) {
        command.process_group(0);
    }

    /// As `nohup` leaves one. A handler would bring it back to life.
    fn is_ignored(signal: i32) -> bool {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
        let mask = mask.and_then(|hex| u64::from_str_radix(hex.trim(), 16).ok());
        mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
    }

    /// A handler cannot be taken back, so one thread serves for the life of the process.
    pub(super) fn listen() {
        static STARTED: Once = Once::new();
        STARTED.call_once(|| {
            let wanted =
                [SIGINT, SIGQUIT, SIGTERM, SIGHUP].into_iter().filter(|it| !is_ignored(*it));
            if let Ok(mut signals) = signal_hook::iterator::Signals::new(wanted) {
                let _ = std::thread::Builder::new().spawn(move || signals.forever().for_each(act));
            }
        });
    }

    fn act(signal: i32) {
        let running = *RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(Running::Script(id)) = running {
            INTERRUPTED.store(true, Ordering::Relaxed);
            // A terminal sends the other two to the script as well.
            let passed =
                Signal::from_named_raw(signal).filter(|_| [SIGTERM, SIGHUP].contains(&signal));
            let _ = pid(id).zip(passed).map(|(pid, signal)| kill_process(pid, signal));
            return;
        }
        if let Some(Running::Group(id)) = running {
            kill_group(id);
        }
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
}

#[cfg(not(unix))]
mod system {
    pub(in crate::run) fn kill(_: u32) {}

    pub(in crate::run) fn kill_group(_: u32) {}

    pub(in crate::run) fn own_group(_: &mut std::process::Command) {}

    pub(super) fn listen() {}
}
