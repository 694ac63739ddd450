//! The steps of a repair, which the review loop calls in this order.
//!
//! | Module | Does |
//! |---|---|
//! | `target` | finds the function or statement behind each fault |
//! | `proposal`, `repairer` | get a new source for it, from the user's patch or from an agent |
//! | `attempt` | moves into a fork for it, and says which commands it makes stale |
//! | `runner` | runs those in a copy of the user's files |
//! | `outcome` | keeps the fork if things are better, and otherwise abandons it |
//! | `apply` | writes the kept repairs to the user's files |

mod apply;
mod attempt;
mod foreign;
mod outcome;
mod proposal;
mod python;
mod repairer;
mod runner;
mod target;

pub(super) use self::apply::apply;
pub(super) use self::attempt::{
    is_broken_by, move_to_latest_attempt, must_run_again, record_repair_applied,
};
pub(super) use self::foreign::require_local;
pub(super) use self::outcome::keep_or_abandon;
pub(super) use self::proposal::{RepairSite, loaded_sources, next_patch, record_plan};
pub(super) use self::python::syntax_problem;
pub(super) use self::repairer::{RepairAnswer, Repairer};
pub(super) use self::runner::Runner;
pub(super) use self::target::{find_targets, obstacle_to_repair};
