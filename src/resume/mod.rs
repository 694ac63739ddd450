//! Deciding what still holds, and going on from there: references, verdicts and forks.

mod fork;
mod inherit;
mod judge;
mod reference;
mod retention;
#[cfg(test)]
mod tests;
mod view;

pub(crate) use fork::{ForkRequest, Forked, fork, salvage};
pub(crate) use inherit::{Inheritance, copy_withdrawals};
pub(crate) use judge::{Judged, Judgement, judge};
pub(crate) use reference::{Scope, no_such_event};
pub(crate) use retention::{Fate, Retention, archive_old};
pub(crate) use view::View;
