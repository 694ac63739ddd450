//! What earlier runs of a command did, for a run that continues or replays them.
//!
//! `history` reads their work and says which of it is kept. `plan` says, before anything runs, what
//! a continue would serve and repeat. [`Past`] then serves the work, and decides on each new effect.

mod history;
mod plan;
mod serving;
mod work;

pub(super) use self::history::{History, Keeping, run_to_continue};
pub(crate) use self::plan::{ContinuePlan, GivenResult};
pub(super) use self::serving::{Past, Permission, UNRECORDED_EFFECT};
pub(super) use self::work::{Status, Work};
