//! Runs a program, records what it does, and decides what it is served from earlier runs.
//!
//! [`run_script`] starts a Python script under the scanner, which is in `python/` (`launch`), and
//! reads its messages (`message`, `protocol`). Any other program, and every child of a script, is
//! followed by `trace`, and its model calls by `proxy`. On another thread (`queue`), what those
//! report becomes events (`recorder`, `conversations`, `writer`).
//!
//! A run inside a recorded agent is a part of its call (`agent_call`, `origin`), also where the agent
//! only started Python (`attached`).
//!
//! A run that is made again is offered trusted steps with equal inputs (`reuse`). A
//! [`Continuation`] is served the kept steps, whatever has changed (`past`). [`reproduce`] runs a
//! recorded run again and compares the steps, but records nothing.

mod advice;
mod agent_call;
mod attached;
mod command_line;
mod continuation;
mod conversations;
mod earlier_requests;
mod environment;
mod equivalent;
mod exit;
#[cfg(test)]
pub(crate) mod fuzz;
mod identity;
mod launch;
mod message;
mod models;
mod origin;
mod past;
mod program;
mod protocol;
mod proxy;
mod queue;
mod recorded;
mod recorder;
mod recording;
mod reproduce;
mod request;
mod request_parts;
mod reuse;
mod script;
mod signals;
mod subprocess;
mod system;
mod tally;
mod tools;
mod trace;
mod writer;

pub(crate) use self::advice::advice_for;
pub(crate) use self::agent_call::AgentCall;
pub(crate) use self::attached::{WaitingInterpreter, scan_interpreter};
pub(crate) use self::command_line::CommandLine;
pub(crate) use self::continuation::{Continuation, ContinueOptions};
pub(crate) use self::environment::{interpreter, with_environment_secrets};
pub(crate) use self::past::{ContinuePlan, GivenResult};
pub(crate) use self::program::{ProxyReady, ProxyRun, run_proxy};
pub(crate) use self::recorded::RecordedCommand;
pub(crate) use self::recording::{RunOutcome, session_for_run};
pub(crate) use self::reproduce::{ExitCodes, ReplayedCode, Reproduction, reproduce};
pub(crate) use self::request::{RunOptions, ScriptRun, Unattended};
pub(crate) use self::script::{command_in, run_script};
pub(crate) use self::subprocess::{MAX_OUTPUT_BYTES, ProgramOutput, run_to_completion};
pub(crate) use self::tally::{StepGroup, StepGroups, Tally};
pub(crate) use self::trace::{install_waiting_library, scannable_command};
