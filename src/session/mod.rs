//! One open session: its references, its trust, and recording, judging and forking in it.

mod fork;
mod items;
mod judge;
mod open;
mod policy;
mod reference;
mod runs;
#[cfg(test)]
mod tests;
mod traces;
mod withdrawals;

pub(crate) use self::fork::{ForkRequest, Forked, fork, free_name, salvage};
pub(crate) use self::items::{HOW_TO_KEEP, Item};
pub(crate) use self::judge::{Judged, Judgement, judge};
pub(crate) use self::open::View;
pub(crate) use self::policy::{adopt_policy, pending_policy, record_policy};
pub(crate) use self::reference::{Scope, no_such_event};
pub(crate) use self::runs::{Run, really_ran};
pub(crate) use self::traces::traces;
pub(crate) use self::withdrawals::{Inheritance, copy_moved_withdrawals, copy_withdrawals, pulse};
