//! Finds the lines of one text again in another.
//!
//! A shortest diff pairs as many lines as it can, and so pairs a `}` with any other. That suits the
//! two sides of one edit. Between texts that anyone may have changed, a line is only paired outward
//! from lines that occur once in each, as in Heckel's "A technique for isolating differences between
//! files" (1978).

use std::ops::Range;

use foldhash::HashMap;
use similar::DiffOp;

use super::lines::{LineId, LineTable};
use crate::unified_diff::edits;

/// The lengths of the groups of lines that are looked for, in turn.
const ANCHOR_LENGTHS: [usize; 3] = [1, 2, 4];
/// How many lines that occur once in each text must stand together to be known anywhere.
const DISTINCTIVE_LINES: usize = 3;
/// With more lines than this between the first change and the last, no shortest diff is sought.
const MAX_DIFFED_LINES: usize = 20_000;

/// Where the lines of a new text are in an old one.
pub(super) struct Pairing {
    /// For each new line, its index among the old.
    pub(super) old_index: Vec<Option<usize>>,
    /// For each new line, whether it was found by its own text, and not through a neighbour.
    is_anchor: Vec<bool>,
    is_old_taken: Vec<bool>,
}

impl Pairing {
    /// Pairs lines that are equal in `old` and `new`.
    pub(super) fn of(table: &LineTable, old: &[LineId], new: &[LineId]) -> Self {
        let mut pairing = Self {
            old_index: vec![None; new.len()],
            is_anchor: vec![false; new.len()],
            is_old_taken: vec![false; old.len()],
        };
        for length in ANCHOR_LENGTHS {
            pairing.add_anchors(table, old, new, length);
            pairing.grow(old, new);
        }
        pairing
    }

    /// Pairs each group of `length` lines that occurs once in each text, and has a telling line.
    fn add_anchors(&mut self, table: &LineTable, old: &[LineId], new: &[LineId], length: usize) {
        /// Where a group starts in each text, and how often it occurs there.
        #[derive(Default)]
        struct Occurrences {
            old_start: usize,
            in_old: usize,
            in_new: usize,
        }
        let is_open = |(start, group): &(usize, &[LineId])| {
            self.old_index[*start..start + length].iter().all(Option::is_none)
                && group.iter().any(|line| table.is_telling(*line))
                && !group.contains(&LineId::UNKNOWN)
        };
        let open: Vec<_> = new.windows(length).enumerate().filter(is_open).collect();
        if open.is_empty() {
            return;
        }
        let mut groups: HashMap<_, _> =
            open.iter().map(|(_, group)| (*group, Occurrences::default())).collect();
        for (start, group) in old.windows(length).enumerate() {
            if let Some(found) = groups.get_mut(group) {
                (found.old_start, found.in_old) = (start, found.in_old + 1);
            }
        }
        for group in new.windows(length) {
            groups.entry(group).and_modify(|found| found.in_new += 1);
        }
        for (start, group) in open {
            let Occurrences { old_start, in_old: 1, in_new: 1 } = groups[group] else { continue };
            for (offset, line) in group.iter().enumerate() {
                if self.pair(old, new, old_start + offset, start + offset) {
                    self.is_anchor[start + offset] = table.is_telling(*line);
                }
            }
        }
    }

    /// Pairs the equal lines that follow a pair or the start, and then those before a pair or the end.
    fn grow(&mut self, old: &[LineId], new: &[LineId]) {
        for index in 0..new.len() {
            let next =
                if index == 0 { Some(0) } else { self.old_index[index - 1].map(|at| at + 1) };
            next.map(|at| self.pair(old, new, at, index));
        }
        for index in (0..new.len()).rev() {
            let after = self.old_index.get(index + 1).copied().unwrap_or(Some(old.len()));
            after.and_then(|at| at.checked_sub(1)).map(|at| self.pair(old, new, at, index));
        }
    }

    /// Pairs two lines if they are equal and both are free.
    fn pair(&mut self, old: &[LineId], new: &[LineId], old_index: usize, index: usize) -> bool {
        let fits = self.old_index[index].is_none()
            && old.get(old_index) == Some(&new[index])
            && new[index] != LineId::UNKNOWN
            && !self.is_old_taken[old_index];
        if fits {
            (self.old_index[index], self.is_old_taken[old_index]) = (Some(old_index), true);
        }
        fits
    }

    /// Whether the new lines before and at `index` are neighbours in the old text too. The start
    /// and the end of a text count as lines.
    pub(super) fn is_joined_at(&self, index: usize) -> bool {
        let above = index.checked_sub(1).map_or(Some(0), |at| Some(self.old_index[at]? + 1));
        let below = self.old_index.get(index).copied().unwrap_or(Some(self.is_old_taken.len()));
        above.is_some() && above == below
    }

    /// The longest ranges of new lines that are paired, are neighbours in the old text too, and
    /// satisfy `is_wanted`, which is given their new and old indexes.
    fn stretches(&self, is_wanted: impl Fn(usize, usize) -> bool) -> Vec<Range<usize>> {
        let mut stretches = Vec::<Range<usize>>::new();
        for (index, old_index) in self.old_index.iter().enumerate() {
            if !old_index.is_some_and(|at| is_wanted(index, at)) {
                continue;
            }
            match stretches.last_mut() {
                Some(last) if last.end == index && self.is_joined_at(index) => last.end += 1,
                _ => stretches.push(index..index + 1),
            }
        }
        stretches
    }

    /// The [`Pairing::stretches`] that are surely the same lines as in `old`, and not others that
    /// look alike.
    ///
    /// One of a stretch's lines was found by its own text, or it stands between the same two lines.
    /// Code repeats itself, so one that is out of its order must also be part of a larger block.
    pub(super) fn sure_stretches(
        &self,
        old: &[LineId],
        is_wanted: impl Fn(usize, usize) -> bool,
    ) -> Vec<Range<usize>> {
        let mut is_placed = self.in_order(old);
        for block in self.stretches(|_, _| true).into_iter().filter(|it| self.is_distinctive(it)) {
            is_placed[block].fill(true);
        }
        let mut stretches = self.stretches(is_wanted);
        stretches.retain(|stretch| {
            let is_enclosed = self.is_joined_at(stretch.start) && self.is_joined_at(stretch.end);
            is_placed[stretch.start] && (is_enclosed || self.anchors_in(stretch) > 0)
        });
        stretches
    }

    /// Whether so many of these new lines were found by their own text that it is no chance.
    pub(super) fn is_distinctive(&self, lines: &Range<usize>) -> bool {
        self.anchors_in(lines) >= DISTINCTIVE_LINES
    }

    fn anchors_in(&self, lines: &Range<usize>) -> usize {
        self.is_anchor[lines.clone()].iter().filter(|is_anchor| **is_anchor).count()
    }

    /// For each new line, whether it is among the most pairs that keep their order. Where `old` is
    /// known only in parts, each part has its own order.
    fn in_order(&self, old: &[LineId]) -> Vec<bool> {
        let breaks: Vec<_> = (0..old.len()).filter(|at| old[*at] == LineId::UNKNOWN).collect();
        // For each part and each length, the pair that ends the lowest rising sequence of that length.
        let mut ends = vec![Vec::<usize>::new(); breaks.len() + 1];
        let mut previous = vec![None; self.old_index.len()];
        for (index, at) in self.old_index.iter().enumerate() {
            let Some(at) = *at else { continue };
            let ends = &mut ends[breaks.partition_point(|start| *start < at)];
            let length = ends.partition_point(|end| self.old_index[*end] < Some(at));
            previous[index] = ends[..length].last().copied();
            match ends.get_mut(length) {
                Some(end) => *end = index,
                None => ends.push(index),
            }
        }
        let mut in_order = vec![false; self.old_index.len()];
        for last in ends.iter().map(|ends| ends.last().copied()) {
            std::iter::successors(last, |at| previous[*at]).for_each(|at| in_order[at] = true);
        }
        in_order
    }
}

/// For each line after an edit, the index of the line that it was before, if it was only kept or moved.
///
/// `None` if the edit is too large to tell.
pub(super) fn kept_lines(
    table: &LineTable,
    old: &[LineId],
    new: &[LineId],
) -> Option<Vec<Option<usize>>> {
    let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let from_end = old[start..].iter().rev().zip(new[start..].iter().rev());
    let end = from_end.take_while(|(old, new)| old == new).count();
    let (old_part, new_part) = (&old[start..old.len() - end], &new[start..new.len() - end]);
    let mut kept: Vec<_> = (0..start).map(Some).collect();
    kept.resize(new.len() - end, None);
    kept.extend((old.len() - end..old.len()).map(Some));
    if old_part.is_empty() || new_part.is_empty() {
        return Some(kept);
    }
    if old_part.len() + new_part.len() > MAX_DIFFED_LINES {
        return None;
    }
    let (mut removed, mut added) = (old_part.to_vec(), new_part.to_vec());
    for edit in edits(old_part, new_part, None) {
        let DiffOp::Equal { old_index, new_index, len } = edit else { continue };
        for offset in 0..len {
            kept[start + new_index + offset] = Some(start + old_index + offset);
            removed[old_index + offset] = LineId::UNKNOWN;
            added[new_index + offset] = LineId::UNKNOWN;
        }
    }
    let moved = Pairing::of(table, &removed, &added).old_index;
    for (kept, moved_from) in kept[start..].iter_mut().zip(moved) {
        *kept = kept.or(moved_from.map(|index| start + index));
    }
    Some(kept)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two texts with a line for each word.
    fn texts(old: &str, new: &str) -> (LineTable, Vec<LineId>, Vec<LineId>) {
        let mut table = LineTable::default();
        let [old, new] = [old, new].map(|text| table.ids(&text.replace(' ', "\n")));
        (table, old, new)
    }

    fn shown(indexes: &[Option<usize>]) -> String {
        indexes.iter().map(|at| at.map_or("-".to_owned(), |at| at.to_string())).collect()
    }

    fn paired(old: &str, new: &str) -> String {
        let (table, old, new) = texts(old, new);
        shown(&Pairing::of(&table, &old, &new).old_index)
    }

    #[test]
    fn a_brace_is_paired_only_next_to_its_neighbour() {
        assert_eq!(paired("f a }", "f a } g b }"), "012---");
        assert_eq!(paired("f a } z", "g b } y"), "----");
    }

    #[test]
    fn moved_lines_are_found_and_a_copy_is_not() {
        assert_eq!(paired("a } b )", "b ) a }"), "2301");
        assert_eq!(paired("a b c", "x b y a b c"), "---012");
    }

    #[test]
    fn a_line_out_of_its_order_is_sure_only_in_a_block() {
        let (table, old, new) = texts("x a b c d e f g", "e f g a b c d x");
        assert_eq!(Pairing::of(&table, &old, &new).sure_stretches(&old, |_, _| true), [0..3, 3..7]);
    }

    #[test]
    fn an_edit_keeps_the_lines_that_it_moves() {
        let (table, old, new) = texts("a b c d e", "a d x b c e");
        assert_eq!(shown(&kept_lines(&table, &old, &new).unwrap()), "03-124");
    }
}
