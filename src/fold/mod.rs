//! Pure folds over a history: no clock, disk, randomness or hash-map order.
//!
//! [`Graph`] takes events one at a time. [`Trust`] is a function of a graph, and everything that
//! is shown or decided about steps comes from those two.

mod admission;
mod compare;
mod discount;
mod edges;
mod graph;
mod lookup;
mod metrics;
mod outline;
mod playback;
mod profile;
mod query;
mod rewind;
mod snapshot;
mod standing;
#[cfg(test)]
mod tests;
mod trust;
mod withdrawal;

pub(crate) use compare::{Comparison, Pair, Trace};
pub(crate) use discount::{DiscountReason, DiscountedVerdict};
pub(crate) use graph::{EdgeKind, Graph};
#[cfg(feature = "parquet")]
pub(crate) use metrics::Repeats;
pub(crate) use metrics::{AgentCounts, Metrics, MetricsFold, TokenCounts, ToolCounts};
pub(crate) use outline::{Outline, OutlineNode};
pub(crate) use playback::{Frame, Playback};
pub(crate) use profile::{AgentProfile, Profile, StepProfile};
pub(crate) use standing::Standing;
pub use trust::State;
pub(crate) use trust::{Ground, Trust};
pub(crate) use withdrawal::{Withdrawal, Withdrawals};

/// An event's `seq`, which is also its node in the graph. Edges only point to smaller numbers, so
/// log order is a topological order and no fold needs recursion.
pub(crate) type Seq = u32;
