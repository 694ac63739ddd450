//! What an auditor asks of a store: is it whole, what does it add up to, where did a file come from,
//! and how do two runs differ.

mod diff;
mod lineage;
mod map;
mod metrics;
mod verify;

pub(crate) use diff::{Diff, Named, Side, diff, hunks};
pub(crate) use lineage::{Lineage, lineage};
pub(crate) use map::{Map, MapEdge, MapNode, map};
pub(crate) use metrics::{session_metrics, store_metrics};
pub(crate) use verify::{Verification, open_archive, verify_session, verify_store};
