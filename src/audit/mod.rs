//! What an auditor asks of a store: is it whole, what does it add up to, where did a file come from,
//! how do two runs differ, and why did one fail.

mod attestation;
mod diagnosis;
mod diff;
mod erasure;
mod export;
#[cfg(feature = "parquet")]
mod fleet;
mod gate;
mod indicators;
mod lineage;
mod map;
mod markdown;
mod metrics;
mod patterns;
mod summary;
mod verify;

pub(crate) use attestation::{
    MAX_PROOF_BYTES, Proved, Signed, carried_by, check_proof, check_signed, prove_event,
    prove_growth,
};
pub(crate) use diagnosis::{Diagnosis, Topic, diagnose};
pub(crate) use diff::{Diff, Named, Side, diff, hunks};
pub(crate) use erasure::{
    Plan, Selection, erase, finish_erasure, follow_erasure, items_of_event, items_of_session,
    set_hold, share_hold,
};
pub(crate) use export::{Export, Format};
#[cfg(feature = "parquet")]
pub(crate) use fleet::export_fleet;
pub(crate) use gate::require_trusted;
pub(crate) use lineage::{Lineage, lineage};
pub(crate) use map::{Map, MapEdge, MapNode, map};
pub(crate) use metrics::{Assessment, assess_session, assess_store, close_session};
pub(crate) use patterns::{Patterns, success_patterns};
pub(crate) use summary::summary;
pub(crate) use verify::{Verification, open_archive, verify_session, verify_store};
