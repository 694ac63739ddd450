//! Questions about what a session did: lineage, differences, metrics and diagnosis.

mod diagnosis;
mod diff;
mod headline;
mod indicators;
mod lineage;
mod map;
mod metrics;
mod patterns;
pub(crate) mod preview;
mod step_change;
mod summary;

pub(crate) use self::diagnosis::{Diagnosis, FindingTopic, diagnose};
pub(crate) use self::diff::DiffSide as Side; // LEGACY
pub(crate) use self::diff::{Diff, DiffSide, UnpairedStep, diff, hunks};
pub(crate) use self::headline::{details, outcome_text, title};
pub(crate) use self::indicators::Indicator;
pub(crate) use self::lineage::{Lineage, lineage};
pub(crate) use self::map::stage_graph as map; // LEGACY
pub(crate) use self::map::{StageEdge, StageGraph, StageNode, stage_graph};
pub(crate) use self::metrics::{RatedMetrics, assess_session, assess_store, close_session};
pub(crate) use self::patterns::{SuccessPatterns, success_patterns};
pub(crate) use self::preview::{about, in_reading_order, is_bulk, state_name};
pub(crate) use self::step_change::{ChangedStep, Outputs};
pub(crate) use self::summary::summary_markdown;
