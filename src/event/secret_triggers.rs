//! Finds the words that make a rule for secrets worth trying.
//!
//! Every byte of every event passes through here. There are too many words for a searcher that uses
//! SIMD, and an automaton takes several times as long as this table of their first three bytes.

use std::sync::LazyLock;

use super::secret_rules::{RULES, is_false_alarm};

const TABLE_BITS: u32 = 15;

static TRIGGERS: LazyLock<Triggers> = LazyLock::new(Triggers::new);

struct Triggers {
    /// For each hash of three bytes, a place in `groups`. Most have 0, which is an empty group.
    table: Box<[u8; 1 << TABLE_BITS]>,
    /// The words that start alike, each with the index of its rule.
    groups: Vec<Vec<(&'static str, usize)>>,
}

impl Triggers {
    fn new() -> Self {
        let mut triggers = Self { table: Box::new([0; _]), groups: vec![Vec::new()] };
        for (index, rule) in RULES.iter().enumerate() {
            for word in rule.triggers {
                let Some(start) = word.as_bytes().first_chunk() else { continue };
                let group = &mut triggers.table[slot(start)];
                if *group == 0 {
                    *group = triggers.groups.len() as u8;
                    triggers.groups.push(Vec::new());
                }
                triggers.groups[usize::from(*group)].push((word, index));
            }
        }
        triggers
    }
}

#[inline(always)]
fn slot(&[a, b, c]: &[u8; 3]) -> usize {
    (u32::from_le_bytes([a, b, c, 0]).wrapping_mul(0x9e37_79b1) >> (32 - TABLE_BITS)) as usize
}

/// Gives `take` the offset of each trigger in `text` and the index of its rule, in order, until that
/// returns true. Returns whether it did.
pub(super) fn any_trigger(text: &[u8], take: &mut dyn FnMut(usize, usize) -> bool) -> bool {
    let Triggers { table, groups } = &*TRIGGERS;
    for (at, start) in text.array_windows().enumerate() {
        let group = usize::from(table[slot(start)]);
        if group == 0 {
            continue;
        }
        for (word, rule) in &groups[group] {
            if text[at..].starts_with(word.as_bytes())
                && !is_false_alarm(text, at)
                && take(at, *rule)
            {
                return true;
            }
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_trigger_is_found_wherever_it_stands() {
        for (index, rule) in RULES.iter().enumerate() {
            for word in rule.triggers {
                for (offset, after) in (0..24).flat_map(|at| [(at, 0), (at, 1), (at, 20)]) {
                    let text = format!("{:offset$}{word}{:after$}", "", "");
                    let is_it = &mut |at, rule| (at, rule) == (offset, index);
                    assert!(any_trigger(text.as_bytes(), is_it), "{text}");
                }
            }
        }
    }
}
