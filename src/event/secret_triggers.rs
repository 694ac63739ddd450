//! Finds the words that make a rule for secrets worth trying.
//!
//! Every byte of every event passes through here. There are too many words for a searcher that uses
//! SIMD, and an automaton takes several times as long as this table of their first three bytes.

use std::sync::LazyLock;

use super::secret_rules::{RULES, is_false_alarm};

const TABLE_BITS: u32 = 15;
/// How many places are looked up with no branch between them.
const STRIDE: usize = 8;

/// For each hash of three bytes, a place in a list of groups. Most have 0, which is an empty group.
type Table = [u8; 1 << TABLE_BITS];

static TRIGGERS: LazyLock<Triggers> = LazyLock::new(Triggers::new);

struct Triggers {
    table: Box<Table>,
    /// The words that start alike, each with the index of its rule.
    groups: Vec<Vec<(&'static str, usize)>>,
}

impl Triggers {
    fn new() -> Self {
        let mut triggers = Self { table: Box::new([0; _]), groups: vec![Vec::new()] };
        for (index, rule) in RULES.iter().enumerate() {
            for word in rule.triggers {
                let Some(&[a, b, c]) = word.as_bytes().first_chunk() else { continue };
                let group = &mut triggers.table[slot([a, b, c, 0])];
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

/// The place in the table for the first three of these bytes.
#[inline(always)]
fn slot(bytes: [u8; 4]) -> usize {
    // The factor ends in a zero byte, which shifts the fourth byte out.
    (u32::from_le_bytes(bytes).wrapping_mul(0x9e37_7900) >> (32 - TABLE_BITS)) as usize
}

/// Gives `take` the offset of each trigger in `text` and the index of its rule, in order, until that
/// returns true. Returns whether it did.
pub(super) fn any_trigger(text: &[u8], take: &mut dyn FnMut(usize, usize) -> bool) -> bool {
    let Triggers { table, groups } = &*TRIGGERS;
    let mut start = 0;
    while start < text.len() {
        start += plain_length(table, &text[start..]);
        for (at, &[a, b, c]) in (start..start + STRIDE).zip(text[start..].array_windows()) {
            for (word, rule) in &groups[usize::from(table[slot([a, b, c, 0])])] {
                if text[at..].starts_with(word.as_bytes())
                    && !is_false_alarm(text, at)
                    && take(at, *rule)
                {
                    return true;
                }
            }
        }
        start += STRIDE;
    }
    false
}

/// How many bytes at the start of `text` certainly start no trigger. It tests a stride at a time.
fn plain_length(table: &Table, text: &[u8]) -> usize {
    let mut rest = text;
    while let Some(bytes) = rest.first_chunk::<{ STRIDE + 3 }>() {
        let mut groups = 0;
        for at in 0..STRIDE {
            groups |= table[slot([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])];
        }
        if groups != 0 {
            break;
        }
        rest = &rest[STRIDE..];
    }
    text.len() - rest.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_trigger_is_found_wherever_it_stands() {
        for (index, rule) in RULES.iter().enumerate() {
            for word in rule.triggers {
                for (offset, after) in (0..3 * STRIDE).flat_map(|at| [(at, 0), (at, 1), (at, 20)]) {
                    let text = format!("{:offset$}{word}{:after$}", "", "");
                    let is_it = &mut |at, rule| (at, rule) == (offset, index);
                    assert!(any_trigger(text.as_bytes(), is_it), "{text}");
                }
            }
        }
    }
}
