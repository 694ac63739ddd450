//! The edges of a graph, as three flat lists that a snapshot holds just as they are.

use std::ops::Range;

use serde::Serialize;

use super::seq::Seq;

/// Why one step is upstream of another. Where several hold, the first is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[repr(u8)]
pub(crate) enum EdgeKind {
    /// It is in the step's `parts`.
    Part,
    /// It wrote what the step read.
    Read,
    /// It is in the step's `deps`.
    Dep,
    /// It was the last step of an agent that the spawn waited for.
    Awaited,
    /// It was the same agent's previous step.
    Previous,
}

/// Every kind of edge, in the order of their numbers.
const KINDS: [EdgeKind; 5] =
    [EdgeKind::Part, EdgeKind::Read, EdgeKind::Dep, EdgeKind::Awaited, EdgeKind::Previous];

/// From each event to the steps directly upstream of it, earliest first.
#[derive(Clone, Default)]
pub(super) struct Edges {
    /// For each event, where its edges end in the other two lists.
    pub(super) ends: Vec<usize>,
    /// The upstream step of each edge.
    pub(super) targets: Vec<Seq>,
    /// The number of each edge's kind.
    pub(super) kinds: Vec<u8>,
}

impl Edges {
    /// Adds the next event. `upstream` must name each step once, earliest first.
    pub(super) fn push(&mut self, upstream: &[(Seq, EdgeKind)]) {
        self.targets.extend(upstream.iter().map(|(target, _)| target));
        self.kinds.extend(upstream.iter().map(|(_, kind)| *kind as u8));
        self.ends.push(self.targets.len());
    }

    /// Where the edges of the event `at` lie in `targets` and `kinds`.
    fn span(&self, at: Seq) -> Range<usize> {
        at.checked_sub(1).map_or(0, |before| self.ends[before as usize])..self.ends[at as usize]
    }

    /// The steps directly upstream of the event `at`.
    pub(super) fn targets_of(&self, at: Seq) -> &[Seq] {
        &self.targets[self.span(at)]
    }

    /// Like [`Edges::targets_of`], with the kind of each edge.
    pub(super) fn of(&self, at: Seq) -> impl Iterator<Item = (Seq, EdgeKind)> + '_ {
        self.span(at).map(|edge| (self.targets[edge], KINDS[usize::from(self.kinds[edge])]))
    }

    /// For each event, whether it is one of `steps` or upstream of one.
    pub(super) fn reached_from(&self, steps: impl Iterator<Item = Seq>) -> Vec<bool> {
        let mut reached = vec![false; self.ends.len()];
        steps.for_each(|step| reached[step as usize] = true);
        // Every edge points to an earlier event, so one pass from the end follows them all.
        for at in (0..reached.len()).rev() {
            if reached[at] {
                self.targets_of(at as Seq).iter().for_each(|step| reached[*step as usize] = true);
            }
        }
        reached
    }

    /// Whether lists that were read back are such as [`Edges::push`] makes.
    pub(super) fn is_sound(&self) -> bool {
        let points_back = |at: Seq| {
            self.targets.get(self.span(at)).is_some_and(|targets| {
                targets.is_sorted_by(|a, b| a < b) && targets.last().is_none_or(|last| *last < at)
            })
        };
        [self.targets.len(), self.kinds.len()] == [self.ends.last().copied().unwrap_or(0); 2]
            && self.kinds.iter().max().is_none_or(|kind| usize::from(*kind) < KINDS.len())
            && (0..self.ends.len() as Seq).all(points_back)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_comes_back_and_only_lists_that_push_could_make_are_sound() {
        let upstream: Vec<_> = (0..).zip(KINDS).collect();
        let mut edges = Edges::default();
        KINDS.iter().for_each(|_| edges.push(&[]));
        edges.push(&upstream);
        assert_eq!(edges.of(5).collect::<Vec<_>>(), upstream);
        assert!(edges.is_sound());

        let damage: [fn(&mut Edges); 6] = [
            |edges| edges.targets[4] = 5,
            |edges| edges.targets[1] = 0,
            |edges| edges.kinds[0] = 5,
            |edges| edges.kinds.truncate(4),
            |edges| edges.ends[2] = 1,
            |edges| edges.ends[2] = usize::MAX,
        ];
        for (case, damage) in damage.iter().enumerate() {
            let mut edges = edges.clone();
            damage(&mut edges);
            assert!(!edges.is_sound(), "case {case}");
        }
    }
}
