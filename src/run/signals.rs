//! What a signal means while a child process runs. At any other time it has its usual effect.

use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Mutex, Once, PoisonError};

use super::system;

/// What to do when a signal asks this process to stop.
#[derive(Clone)]
enum Reaction {
    Exit,
    /// Pass it on to the process with this id, and go on.
    Forward(u32),
    /// Kill the process group with this id, and exit.
    KillGroupAndExit(u32),
    /// Tell whoever is waiting for it, and go on.
    Notify(Sender<()>),
}

static REACTION: Mutex<Reaction> = Mutex::new(Reaction::Exit);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Changes what signals do, until it is dropped. There can be only one at a time.
pub(super) struct SignalGuard(());

impl SignalGuard {
    /// Leaves it to `script` to act on a signal, so that this process stays to record the end.
    pub(super) fn forward_to(script: &Child) -> Self {
        Self::install(Reaction::Forward(script.id()))
    }

    /// Makes a signal end the process group of `leader`, and then this process.
    pub(super) fn kill_group_of(leader: &Child) -> Self {
        Self::install(Reaction::KillGroupAndExit(leader.id()))
    }

    /// Makes a signal send a message, so that this process can end in its own time.
    pub(super) fn notify(sender: Sender<()>) -> Self {
        Self::install(Reaction::Notify(sender))
    }

    fn install(reaction: Reaction) -> Self {
        // A handler cannot be taken back, so one serves for the life of the process.
        static HANDLER: Once = Once::new();
        INTERRUPTED.store(false, Ordering::Relaxed);
        set_reaction(reaction);
        HANDLER.call_once(|| system::handle_stop_signals(react));
        Self(())
    }

    /// Whether a signal has come for the script.
    pub(super) fn was_interrupted(&self) -> bool {
        INTERRUPTED.load(Ordering::Relaxed)
    }
}

impl Drop for SignalGuard {
    fn drop(&mut self) {
        set_reaction(Reaction::Exit);
    }
}

fn set_reaction(reaction: Reaction) {
    *REACTION.lock().unwrap_or_else(PoisonError::into_inner) = reaction;
}

fn react(signal: i32) {
    let reaction = REACTION.lock().unwrap_or_else(PoisonError::into_inner).clone();
    match reaction {
        Reaction::Exit => system::exit_by_signal(signal),
        Reaction::Forward(script) => {
            INTERRUPTED.store(true, Ordering::Relaxed);
            system::forward_signal(script, signal);
        }
        Reaction::Notify(sender) => sender.send(()).unwrap_or_default(),
        Reaction::KillGroupAndExit(group) => {
            system::kill_group(group);
            system::exit_by_signal(signal);
        }
    }
}
