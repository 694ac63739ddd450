//! Review and repair over the graph.
//!
//! A [`Plan`] says what to check and whom to ask. The [`ReviewLoop`] surveys a session for its
//! stages, runs the checks, sends what is left to a reviewer in bounded packages, and repairs root
//! causes in forks. All that it does goes into the log through the `journal`, and all that it
//! remembers comes back from there through the `ledger`.

mod agents;
mod ask;
mod carry;
mod checks;
mod context;
mod controller;
mod evidence;
pub(crate) mod experiment;
mod jobs;
mod journal;
mod judging;
mod ledger;
mod package;
mod plan;
mod problems;
mod receipt;
mod repair;
mod report;
#[cfg(test)]
mod schemas;
mod survey;
mod units;

pub(crate) use agents::{AgentKind, AgentOverrides};
pub(crate) use context::{DEFAULT_HAND_OFF_BYTES, HandOff, TrustedOutput, hand_off_that_fits};
pub(crate) use context::{DEFAULT_HAND_OFF_BYTES as DEFAULT_SIZE, hand_off}; // LEGACY
pub(crate) use controller::{ReviewLoop, ReviewOptions};
pub(crate) use jobs::{JobReport, JobState, drive_jobs, prepare_drive};
pub(crate) use ledger::{AttemptState, ReviewCost};
pub(crate) use package::inspect; // LEGACY
pub(crate) use package::{SliceRequest, slice_rows, summary};
pub(crate) use plan::Plan;
pub(crate) use repair::Patch;
pub(crate) use report::{RepairReport, ReviewReport, StepReport};
