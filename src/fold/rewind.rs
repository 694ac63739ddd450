//! Which steps a fork drops.

use super::graph::Graph;
use super::seq::Seq;
use super::state::State;
use super::trust::Trust;

impl Graph {
    /// The steps, in log order, that a fork at `boundary` would drop; with no boundary, all.
    ///
    /// Given `keep_trusted`, later trusted steps stay, and so does all that is upstream of them.
    /// A contained fault can be among that: it is dropped, with the steps that used it.
    pub(crate) fn dropped_by_fork(
        &self,
        boundary: Option<Seq>,
        keep_trusted: Option<&Trust>,
    ) -> Vec<Seq> {
        let later = boundary.map_or(0, |boundary| boundary + 1)..self.len();
        let candidates = later.filter(|seq| self.is_step(*seq) && !self.is_dropped(*seq));
        let Some(trust) = keep_trusted else {
            return candidates.collect();
        };
        let trusted = candidates.clone().filter(|step| trust.state(*step) == State::Trusted);
        let kept = self.with_upstream(trusted);
        let is_bad = |step: Seq| trust.is_contained(step) || trust.is_downstream_of_fault(step);
        candidates.filter(|step| !kept[*step as usize] || is_bad(*step)).collect()
    }
}
