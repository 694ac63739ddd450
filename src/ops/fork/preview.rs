//! What a fork would do, worked out before it is made.

use crate::error::Result;
use crate::fold::Seq;
use crate::session::{ForkOptions, OpenSession, steps_dropped_by_fork};
use crate::store::Store;

/// The boundary of a fork that is not made yet, and the steps that it would drop.
pub(super) struct ForkPreview {
    pub(super) boundary: Option<Seq>,
    /// In log order.
    pub(super) dropped: Vec<Seq>,
}

impl ForkPreview {
    pub(super) fn of(store: &Store, parent: &OpenSession, options: &ForkOptions) -> Result<Self> {
        // A verdict stands for the step that it was given on.
        let step_at = |seq| parent.graph.verdict_at(seq).map_or(seq, |(subject, _)| subject);
        let boundary = options.at.map(step_at);
        let dropped = steps_dropped_by_fork(store, parent, boundary, options.keep_trusted)?;
        Ok(Self { boundary, dropped })
    }

    /// The live steps of `parent` that it would keep, in log order.
    pub(super) fn kept(&self, parent: &OpenSession) -> Vec<Seq> {
        parent.graph.live().filter(|step| self.dropped.binary_search(step).is_err()).collect()
    }
}
