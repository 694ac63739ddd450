//! Review and repair over the graph.
//!
//! A [`Plan`] says what to check and whom to ask. The [`Controller`] surveys a session for its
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
mod experiment;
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

pub(crate) use agents::AgentKind;
pub(crate) use context::{DEFAULT_SIZE, HandOff, hand_off};
pub(crate) use controller::{Controller, Options};
pub(crate) use experiment::{Experiment, Results, Spread, experiment};
pub(crate) use jobs::{JobState, start_session};
pub(crate) use ledger::{Fate, Spent};
pub(crate) use package::{Arm, inspect, summary};
pub(crate) use plan::Plan;
pub(crate) use repair::Patch;
pub(crate) use report::{Judged, Report};
