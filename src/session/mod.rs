//! One open session: its references, its trust, and recording, judging and forking in it.
//!
//! [`OpenSession::trust`] is the one source of trust, and [`SessionWriter`] the one way to append.

mod comparable;
mod erased_folder;
mod folding;
mod fork;
mod items;
mod judge;
mod open;
#[cfg_attr(not(feature = "parquet"), allow(dead_code, reason = "only that export needs it"))]
mod pass;
mod pending;
mod record;
mod recorded;
mod reference;
mod request_body;
mod requests;
mod run_verdicts;
mod runs;
#[cfg(test)]
mod tests;
mod writer;

pub(crate) use self::comparable::comparable_steps;
pub(crate) use self::erased_folder::ErasedFolder;
pub(crate) use self::folding::{
    fold_from, fold_history, fold_history_with_cache, fold_pair_with_cache,
};
pub(crate) use self::fork::{
    ForkOptions, Forked, fork, free_name, require_boundary, salvage, steps_dropped_by_fork,
};
pub(crate) use self::items::{ContentItem, HOW_TO_KEEP};
pub(crate) use self::judge::{Judgement, judge, judge_all};
pub(crate) use self::open::OpenSession;
#[cfg(feature = "parquet")]
pub(crate) use self::pass::SessionPass;
pub(crate) use self::pending::{Inheritance, trust_inputs_digest};
pub(crate) use self::recorded::{recorded_graph, recorded_graph_uncached};
pub(crate) use self::reference::{SessionChoice, no_such_event, not_in_this_session};
pub(crate) use self::request_body::{RequestBody, RequestPart};
pub(crate) use self::requests::{RecordedRequest, failure_inside};
pub(crate) use self::run_verdicts::{RunVerdicts, WhyLeft};
pub(crate) use self::runs::{Run, RunFile, executed_steps};
pub(crate) use self::writer::{Appended, SessionWriter};
