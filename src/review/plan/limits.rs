//! The `[limits]` and `[copy]` tables of a plan.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, de};

use super::values::Timeout;
use crate::store::parse_size;

/// The bounds on a review's cost, and on the size of what an agent is sent.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    /// Tokens in one review, with its abandoned forks.
    pub(crate) tokens: u64,
    /// Repairs in one review.
    pub(crate) repairs: usize,
    /// Abandoned repairs of one function or statement.
    pub(in crate::review) attempts: usize,
    /// Times that an agent may ask for more evidence, in one section.
    pub(in crate::review) rounds: u32,
    /// Times that a refused answer is asked for again, in one section.
    pub(in crate::review) receipt_retries: u32,
    pub(in crate::review) unit_nodes: NonZeroUsize,
    pub(in crate::review) unit_edges: NonZeroUsize,
    pub(in crate::review) section_units: NonZeroUsize,
    pub(in crate::review) section_nodes: NonZeroUsize,
    pub(in crate::review) section_edges: NonZeroUsize,
    pub(in crate::review) section_tokens: NonZeroUsize,
    /// Earlier units that a section shows as context.
    pub(in crate::review) overlap: usize,
    /// The size of the largest artifact that is shown whole.
    pub(in crate::review) inline_characters: usize,
    /// The time of one run.
    pub(in crate::review) run_timeout: Option<Timeout>,
}

impl Default for Limits {
    fn default() -> Self {
        let at_least_one = |count| NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MIN);
        Self {
            tokens: 2_000_000,
            repairs: 6,
            attempts: 2,
            rounds: 3,
            receipt_retries: 2,
            unit_nodes: at_least_one(256),
            unit_edges: at_least_one(512),
            section_units: at_least_one(8),
            section_nodes: at_least_one(300),
            section_edges: at_least_one(600),
            section_tokens: at_least_one(100_000),
            overlap: 1,
            inline_characters: 4000,
            run_timeout: None,
        }
    }
}

/// What goes into the copy of the user's files that a repair runs in.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(in crate::review) struct CopySettings {
    /// What a copy holds besides the working folder.
    pub(in crate::review) include: Vec<PathBuf>,
    /// Folders that a copy links to, and does not hold.
    pub(in crate::review) share: Vec<PathBuf>,
    /// The most bytes that are copied.
    #[serde(deserialize_with = "size")]
    pub(in crate::review) max_size: u64,
}

impl Default for CopySettings {
    fn default() -> Self {
        Self { include: Vec::new(), share: Vec::new(), max_size: 2 << 30 }
    }
}

fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    parse_size(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}
