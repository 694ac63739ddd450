//! Pure folds over a history: no clock, disk, randomness or hash-map order.
//!
//! [`Graph`] takes events one at a time. [`Trust`] is a function of a graph, and everything that
//! is shown or decided about steps comes from those two.

mod admission;
mod compare;
mod discount;
mod edges;
mod graph;
mod graph_fold;
mod lookup;
mod metrics;
mod outline;
mod playback;
mod profile;
mod query;
mod repeats;
mod rewind;
mod rules;
mod seq;
mod snapshot;
mod standing;
mod state;
#[cfg(test)]
mod tests;
mod trust;
mod withdrawal;

pub(crate) use compare::{Comparison, Pair, Trace};
pub(crate) use discount::{DiscountReason, DiscountedVerdict};
pub(crate) use edges::EdgeKind;
pub(crate) use graph::Graph;
pub(crate) use metrics::{AgentCounts, Metrics, MetricsFold, TokenCounts, ToolCounts};
pub(crate) use outline::{Outline, OutlineNode};
pub(crate) use playback::{Frame, Playback};
pub(crate) use profile::{AgentProfile, Profile, StepProfile};
#[cfg(feature = "parquet")]
pub(crate) use repeats::Repeats;
pub(crate) use rules::Ground;
pub(crate) use seq::Seq;
pub(crate) use standing::Standing;
pub use state::State;
pub(crate) use trust::Trust;
pub(crate) use withdrawal::{Withdrawal, Withdrawals};
