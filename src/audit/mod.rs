//! What an auditor asks of a store: is it whole, what does it add up to, and where did a file come from.

mod lineage;
mod metrics;
mod verify;

pub(crate) use lineage::{Lineage, lineage};
pub(crate) use metrics::{session_metrics, store_metrics};
pub(crate) use verify::{Verification, open_archive, verify_session, verify_store};
