//! Pure folds over a history: no clock, disk, randomness or hash-map order.
//!
//! A [`Fold`] takes events one at a time. The main one builds the [`Graph`] of steps. [`Trust`] is
//! a function of a graph, and everything that is shown or decided about steps comes from those two.
//! The other folds count ([`MetricsFold`], [`Profile`]), replay ([`Playback`]), or follow a fork's
//! ancestors ([`Withdrawals`]).

mod admission;
mod compare;
mod description;
mod discount;
mod edges;
mod evidence;
mod file_steps;
mod graph;
mod graph_fold;
mod lookup;
mod metrics;
mod model_calls;
mod outline;
mod playback;
mod profile;
mod query;
mod repeats;
mod rewind;
mod rules;
mod seq;
mod snapshot;
mod spread;
mod state;
mod step_usage;
#[cfg(test)]
mod tests;
mod traits;
mod trust;
mod trust_summary;
mod withdrawal;

pub(crate) use self::compare::{ComparableStep, Comparison, ObservationKey, StepPair};
pub(crate) use self::description::{DescriptionFold, NotedPlace};
pub(crate) use self::discount::{DiscountReason, DiscountedVerdict};
pub(crate) use self::edges::EdgeKind;
pub(crate) use self::evidence::{Evidence, StepLink};
pub(crate) use self::file_steps::{FileNote, FileRole, FileStep, FileStepsFold, NotedPath};
pub(crate) use self::graph::Graph;
pub(crate) use self::metrics::{AgentCounts, Metrics, MetricsFold, TokenCounts, ToolCounts};
pub(crate) use self::model_calls::{ModelCall, ModelCallsFold};
pub(crate) use self::outline::{Outline, OutlineNode};
pub(crate) use self::playback::{Frame, Playback};
pub(crate) use self::profile::{AgentProfile, Profile, StepProfile};
#[cfg(feature = "parquet")]
pub(crate) use self::repeats::RepeatDetector;
pub(crate) use self::rules::VerdictSource;
pub(crate) use self::seq::Seq;
pub(crate) use self::spread::{Reach, Spread};
pub use self::state::State;
pub(crate) use self::traits::{Fold, ResumableFold};
pub(crate) use self::trust::Trust;
pub(crate) use self::trust_summary::TrustSummary;
pub(crate) use self::withdrawal::{Withdrawal, Withdrawals};
