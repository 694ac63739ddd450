//! Deciding what still holds, and going on from there: references, verdicts, forks and reuse.

mod checkout;
mod fork;
mod inherit;
mod judge;
mod policy;
mod props;
mod reference;
mod retention;
mod reuse;
mod runs;
#[cfg(test)]
mod tests;
mod traces;
mod view;
mod workspace;

pub(crate) use checkout::{Checkout, Known, Tree, Written, check_out, contained, create, files_of};
pub(crate) use fork::{ForkRequest, Forked, fork, free_name, salvage};
pub(crate) use inherit::{Inheritance, copy_moved_withdrawals, copy_withdrawals, pulse};
pub(crate) use judge::{Judged, Judgement, judge};
pub(crate) use policy::{adopt_policy, pending_policy, record_policy};
pub(crate) use props::stage_props;
pub(crate) use reference::{Scope, no_such_event};
pub(crate) use retention::{Fate, Retention, archive_old};
pub(crate) use reuse::{Earlier, Twins};
pub(crate) use runs::{Run, really_ran};
pub(crate) use traces::{ChangedStep, Outputs, traces};
pub(crate) use view::View;
pub(crate) use workspace::check_out_workspace;
