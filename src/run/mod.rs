//! Runs a Python script under the scanner, which is in `python/`, and records what it reports.
//!
//! [`run_script`] starts the interpreter (`launch`), and reads the scanner's messages (`message`,
//! `protocol`). It answers the scanner's questions about earlier steps (`reuse`), and on another
//! thread (`queue`) makes events of the rest (`recorder`, `writer`). [`reproduce`] runs a recorded
//! run again in the same way, but compares the steps and records nothing.

mod environment;
mod equivalent;
mod launch;
mod message;
mod protocol;
mod queue;
mod recorded;
mod recorder;
mod reproduce;
mod request;
mod reuse;
mod script;
mod signals;
mod subprocess;
mod system;
mod tally;
mod writer;

pub(crate) use self::environment::{interpreter, with_environment_secrets};
pub(crate) use self::recorded::RecordedCommand;
pub(crate) use self::reproduce::{ExitCodes, Reproduction, reproduce};
pub(crate) use self::request::{RunOptions, ScriptRun, Unattended};
pub(crate) use self::script::{RunOutcome, command_in, run_script, session_for_run};
pub(crate) use self::subprocess::{MAX_OUTPUT_BYTES, ProgramOutput, run_to_completion};
pub(crate) use self::tally::{StepGroup, StepGroups, Tally};
