//! Review and repair: gives each stage of a session a verdict, and repairs faults in forks.
//!
//! Start at [`ReviewLoop`], which calls each of these in turn:
//!
//! | Module | Does |
//! |---|---|
//! | `survey` | finds the session's runs, and the *stages* in them: the steps that each get a verdict |
//! | `carry` | copies verdicts to steps that ran again unchanged after a fork |
//! | `checks` | runs the declared and built-in checks |
//! | `reviewer` | sends what is left to a model or program, as bounded *packages* |
//! | `repair` | gets a new source for a root cause, tries it in a fork, and keeps or abandons that |
//! | `report` | says where that has left things |
//!
//! A [`Plan`] is the user's file of checks, agents, limits and jobs. Every stage reads and writes the
//! session through a `Journal`. Nothing is remembered but the events written there, which the
//! `Ledger` folds, so a review that was killed goes on where it was.
//!
//! `jobs` and `experiment` use the loop from outside, and `hand_off` only reads.

mod agents;
mod carry;
mod checks;
mod dialogue;
mod evidence;
pub(crate) mod experiment;
mod files;
mod hand_off;
mod jobs;
mod journal;
mod ledger;
mod options;
mod package;
mod patch;
mod plan;
mod problems;
mod repair;
mod report;
mod review_loop;
mod reviewer;
#[cfg(test)]
mod schemas;
mod served_files;
mod strategy;
mod survey;
#[cfg(test)]
mod tests;
mod units;

pub(crate) use self::hand_off::{
    DEFAULT_HAND_OFF_BYTES, HandOff, TrustedOutput, hand_off_that_fits,
};
pub(crate) use self::jobs::{drive_jobs, prepare_drive};
pub(crate) use self::ledger::AttemptState;
pub(crate) use self::options::ReviewOptions;
pub(crate) use self::package::{RowSlice, ShownTable, SliceRequest, slice_rows, summary};
pub(crate) use self::patch::Patch;
pub(crate) use self::plan::{AgentKind, AgentOverrides, Plan};
pub(crate) use self::report::{JobReport, JobState, RepairReport, ReviewReport, StepReport};
pub(crate) use self::review_loop::ReviewLoop;
