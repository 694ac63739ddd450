//! What an auditor asks of a store: is it whole, what does it add up to, where did a file come from,
//! how do two runs differ, and why did one fail.

mod diagnosis;
mod diff;
mod indicators;
mod lineage;
mod map;
mod metrics;
mod patterns;
mod summary;
mod verify;

pub(crate) use diagnosis::{Diagnosis, Topic, diagnose};
pub(crate) use diff::{Diff, Named, Side, diff, hunks};
pub(crate) use lineage::{Lineage, lineage};
pub(crate) use map::{Map, MapEdge, MapNode, map};
pub(crate) use metrics::{Assessment, assess_session, assess_store, write_reports};
pub(crate) use patterns::{Patterns, success_patterns};
pub(crate) use summary::summary;
pub(crate) use verify::{Verification, open_archive, verify_session, verify_store};
