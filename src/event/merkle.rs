//! The Merkle tree of RFC 6962 over a history's event hashes, and its two kinds of proof.
//!
//! A leaf is SHA-256(0x00, the event's hash), and a node is SHA-256(0x01, left, right). A proof is
//! the roots of some runs of leaves, and the same list of runs serves to make it and to check it.

use std::ops::Range;

use sha2::{Digest, Sha256};

use super::ids::EventHash;

/// The hash of a leaf or a node.
pub(crate) type TreeHash = [u8; 32];

/// What identifies a whole tree: its number of leaves and its root hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TreeHead {
    pub(crate) size: u64,
    pub(crate) root: TreeHash,
}

/// The leaf that stands for an event.
pub(crate) fn leaf(event: EventHash) -> TreeHash {
    Sha256::new().chain_update([0]).chain_update(event.0).finalize().into()
}

fn node(left: &TreeHash, right: &TreeHash) -> TreeHash {
    Sha256::new().chain_update([1]).chain_update(left).chain_update(right).finalize().into()
}

/// A tree that grows, held as the roots of its full subtrees: one for each bit set in its size.
#[derive(Clone, Default)]
pub(crate) struct Tree {
    pub(crate) size: u64,
    /// The roots of the full subtrees, the largest first.
    pub(crate) peaks: Vec<TreeHash>,
}

impl Tree {
    /// Adds a leaf.
    pub(crate) fn push(&mut self, mut hash: TreeHash) {
        for _ in 0..self.size.trailing_ones() {
            hash = self.peaks.pop().map_or(hash, |left| node(&left, &hash));
        }
        self.peaks.push(hash);
        self.size += 1;
    }

    pub(crate) fn head(&self) -> TreeHead {
        TreeHead { size: self.size, root: self.root() }
    }

    pub(crate) fn root(&self) -> TreeHash {
        let joined = self.peaks.iter().copied().rev().reduce(|right, left| node(&left, &right));
        joined.unwrap_or_else(|| Sha256::digest([]).into())
    }
}

/// Goes down from the root towards leaf `index` until `stop`. Gives the subtree that it stops at,
/// and the siblings on the way, the lowest first.
fn descend(
    index: u64,
    size: u64,
    stop: impl Fn(&Range<u64>) -> bool,
) -> (Range<u64>, Vec<Range<u64>>) {
    let (mut here, mut siblings) = (0..size, Vec::new());
    while here.end - here.start > 1 && !stop(&here) {
        let middle = here.start + (1 << (here.end - here.start - 1).ilog2());
        let (left, right) = (here.start..middle, middle..here.end);
        let (next, sibling) = if index < middle { (left, right) } else { (right, left) };
        siblings.insert(0, sibling);
        here = next;
    }
    (here, siblings)
}

/// The runs whose roots prove that leaf `index` is in the tree.
pub(crate) fn inclusion(index: u64, size: u64) -> Vec<Range<u64>> {
    descend(index, size, |_| false).1
}

/// The runs whose roots prove that the tree extends that of its first `old` leaves.
pub(crate) fn consistency(old: u64, size: u64) -> Vec<Range<u64>> {
    let (last, siblings) = descend(old.saturating_sub(1), size, |here| here.end == old);
    // A subtree that starts at 0 is the old tree itself, whose root the checker has.
    Some(last).filter(|last| last.start > 0).into_iter().chain(siblings).collect()
}

/// Whether `proof`, made from [`inclusion`], shows that `leaf` is number `index` of the tree.
pub(crate) fn is_included(
    index: u64,
    leaf: TreeHash,
    proof: &[TreeHash],
    TreeHead { size, root }: TreeHead,
) -> bool {
    let runs = inclusion(index, size);
    let climb = |hash, (run, sibling): (&Range<u64>, _)| {
        if run.start < index { node(sibling, &hash) } else { node(&hash, sibling) }
    };
    index < size && runs.len() == proof.len() && runs.iter().zip(proof).fold(leaf, climb) == root
}

/// Whether `proof`, made from [`consistency`], shows that the second tree extends the first.
pub(crate) fn is_consistent(
    TreeHead { size: old, root: old_root }: TreeHead,
    proof: &[TreeHash],
    TreeHead { size, root }: TreeHead,
) -> bool {
    let runs = consistency(old, size);
    if !(1..=size).contains(&old) || runs.len() != proof.len() {
        return false;
    }
    let mut pairs = runs.iter().zip(proof).peekable();
    let start = pairs.next_if(|(run, _)| run.end == old).map_or(old_root, |(_, hash)| *hash);
    let climb = |(before, after), (run, sibling): (&Range<u64>, _)| match run.start < old {
        true => (node(sibling, &before), node(sibling, &after)),
        false => (before, node(&after, sibling)),
    };
    pairs.fold((start, start), climb) == (old_root, root)
}

/// Works out the roots of some runs from the leaves, given in order.
pub(crate) struct Roots(Vec<(Range<u64>, Tree)>);

impl Roots {
    pub(crate) fn of(runs: impl IntoIterator<Item = Range<u64>>) -> Self {
        Self(runs.into_iter().map(|run| (run, Tree::default())).collect())
    }

    pub(crate) fn push(&mut self, index: u64, leaf: TreeHash) {
        for (run, tree) in &mut self.0 {
            if run.contains(&index) {
                tree.push(leaf);
            }
        }
    }

    /// The root of each run, in the order that the runs were given.
    pub(crate) fn finish(self) -> Vec<TreeHash> {
        self.0.iter().map(|(_, tree)| tree.root()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn roots(runs: Vec<Range<u64>>) -> Vec<TreeHash> {
        let mut roots = Roots::of(runs);
        (0..20).for_each(|index| roots.push(index, [index as u8; 32]));
        roots.finish()
    }

    fn head(size: u64, root: TreeHash) -> TreeHead {
        TreeHead { size, root }
    }

    /// The root over `leaves`, as the RFC defines it.
    fn root(leaves: Range<u64>) -> TreeHash {
        match leaves.end - leaves.start {
            1 => [leaves.start as u8; 32],
            count => {
                let middle = leaves.start + count.next_power_of_two() / 2;
                node(&root(leaves.start..middle), &root(middle..leaves.end))
            }
        }
    }

    /// The proof with each element changed, with each left out, and with one more.
    fn damaged(proof: &[TreeHash]) -> Vec<Vec<TreeHash>> {
        let without = |at, instead: &[TreeHash]| [&proof[..at], instead, &proof[at + 1..]].concat();
        let each = (0..proof.len()).flat_map(|at| [without(at, &[[99; 32]]), without(at, &[])]);
        each.chain([[proof, &[[0; 32]]].concat()]).collect()
    }

    #[test]
    fn every_small_proof_holds_and_no_damaged_one_does() {
        for size in 1..=20 {
            let tree = head(size, root(0..size));
            for index in 0..size {
                let (proof, leaf) = (roots(inclusion(index, size)), [index as u8; 32]);
                assert!(is_included(index, leaf, &proof, tree));
                assert!(
                    !is_included(index + 1, leaf, &proof, tree)
                        && !is_included(index, [99; 32], &proof, tree)
                );
                assert!(damaged(&proof).iter().all(|bad| !is_included(index, leaf, bad, tree)));

                let old = head(index + 1, root(0..index + 1));
                let proof = roots(consistency(old.size, size));
                assert!(is_consistent(old, &proof, tree));
                assert!(
                    !is_consistent(head(old.size, [99; 32]), &proof, tree)
                        && !is_consistent(old, &proof, head(size, [99; 32]))
                );
                assert!(damaged(&proof).iter().all(|bad| !is_consistent(old, bad, tree)));
            }
        }
        assert!(
            !is_consistent(head(0, [0; 32]), &[], head(0, [0; 32]))
                && !is_included(u64::MAX, [0; 32], &[], head(u64::MAX, [0; 32]))
        );
    }
}
