//! The host of the Python scanner: it starts the interpreter, answers its questions about earlier
//! steps, and makes events of what it reports. `python/` holds the scanner itself.

mod launch;
mod message;
mod protocol;
mod recorded;
mod recorder;
mod reproduce;
mod reuse;
mod script;
mod signals;
mod subprocess;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(not(unix), path = "unsupported.rs")]
mod system;
mod tally;

pub(crate) use self::launch::interpreter;
pub(crate) use self::recorded::RecordedCommand;
pub(crate) use self::reproduce::{Reproduction, reproduce};
pub(crate) use self::script::{
    RunOptions, RunOutcome, ScriptRun, Unattended, command_in, run_script, session_for_run,
};
pub(crate) use self::subprocess::{Finished, MAX_OUTPUT_BYTES, finish};
pub(crate) use self::tally::Tally;
pub(crate) use self::{RecordedCommand as Recorded, ScriptRun as RunRequest, run_script as run}; // LEGACY

use crate::event::Masker;

/// It also masks the secrets in this process's environment, which the script inherits.
pub(crate) fn masker(mut masker: Masker) -> Masker {
    for (name, value) in std::env::vars_os() {
        masker.learn(&name.to_string_lossy(), &value.to_string_lossy());
    }
    masker
}
