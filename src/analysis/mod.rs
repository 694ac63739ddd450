//! Questions about what a session did: lineage, differences, metrics and diagnosis.

pub(crate) mod actions;
mod call_outcome;
mod closing;
mod conversation;
pub(crate) mod cost;
mod description;
mod diagnosis;
mod diff;
mod gaps;
mod graph_data;
mod headline;
mod indicators;
mod lineage;
mod metrics;
mod path_graph;
mod patterns;
pub(crate) mod preview;
mod profile;
mod reach;
mod scope;
pub(crate) mod search;
pub(crate) mod signals;
mod stage_graph;
mod step_change;
mod summary;
mod tables;

pub(crate) use self::call_outcome::CallOutcome;
pub(crate) use self::closing::close_session;
pub(crate) use self::conversation::{
    Conversation, Ending, Said, SaidKind, answers_in, reason_for_refusal,
};
pub(crate) use self::description::{
    SessionDescription, command_as_typed, describe, describe_folded,
};
pub(crate) use self::diagnosis::{Diagnosis, Finding, FindingTopic, diagnose};
pub(crate) use self::diff::{Diff, DiffSide, Fates, OutputChange, Positions, RowChanges, diff};
pub(crate) use self::gaps::gaps_of;
pub(crate) use self::graph_data::add_shapes;
pub(crate) use self::headline::{details, event_title, outcome_text};
pub(crate) use self::indicators::Indicator;
pub(crate) use self::lineage::{
    FileInRecord, Lineage, lineage, lineage_of_file, places_changed_by,
};
#[cfg(test)]
pub(crate) use self::metrics::assess_store;
pub(crate) use self::metrics::{RatedMetrics, assess_session, assess_sessions};
pub(crate) use self::path_graph::{PathEnds, path_graph};
pub(crate) use self::patterns::{SuccessPatterns, success_patterns};
pub(crate) use self::preview::{about, about_up_to, in_reading_order, is_bulk, state_name};
pub(crate) use self::reach::{FaultSpread, LinkEvidence, UNSEEN_USES};
pub(crate) use self::scope::{Period, Scope, ScopedSession};
pub(crate) use self::stage_graph::{StageEdge, StageGraph, StageNode, data_warnings, stage_graph};
pub(crate) use self::step_change::{ChangedStep, OutputDifference, StepOutputs, UnpairedStep};
pub(crate) use self::summary::summary_markdown;
pub(crate) use self::tables::{
    CellKey, DataWarning, DataWarningKind, Dataflow, StepInputs, StepValue, has_word,
};
