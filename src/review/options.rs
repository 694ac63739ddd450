//! What the caller of a review chooses, besides the plan.

use std::path::PathBuf;

use super::patch::Patch;

/// Is told of each slow thing that a review starts, and how it went, in a line for the user.
pub(super) type Progress<'a> = &'a dyn Fn(&str);

/// How to review, and whether to repair.
#[derive(Clone, Default)]
pub(crate) struct ReviewOptions {
    /// Whether to repair root causes.
    pub(crate) repair: bool,
    /// The user's own repairs, which are tried before the repairer is asked.
    pub(crate) patches: Vec<Patch>,
    /// Whether to write the repairs to the user's files, once all is trusted.
    pub(crate) apply: bool,
    /// Whether to rely on no earlier work: every unit is reviewed, and every step is run.
    pub(crate) again: bool,
    /// Whether to leave every verdict to the reviewer, and run no check.
    pub(crate) skip_checks: bool,
    /// Whether to run commands and repairs that were recorded in another store.
    pub(crate) allow_foreign: bool,
    /// The interpreter to use in place of the recorded or the default one.
    pub(crate) python: Option<PathBuf>,
    /// Whether to reuse results that only pickle's protocol can rebuild.
    pub(crate) pickle: bool,
}

impl ReviewOptions {
    /// Whether the review moves into the forks of repairs, and out of those that are abandoned.
    pub(super) fn follows_repairs(&self) -> bool {
        self.repair || self.apply
    }
}
