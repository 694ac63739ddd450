//! Finds the items that repeat the text of others, as a prompt repeats an earlier tool's output.

use std::collections::{BTreeMap, BTreeSet};

use aho_corasick::{AhoCorasick, MatchKind};

use crate::error::Result;
use crate::event::{ContentId, ContentRef};
use crate::store::{Content, StoredItem};

/// A text shorter than this is not looked for, since it would turn up by chance.
const MIN_PATTERN_BYTES: usize = 12;
/// Of a longer text, only this much from its middle is looked for.
const MAX_PATTERN_BYTES: usize = 200;
/// With more items than this, no search is made.
pub(super) const MAX_ITEMS: usize = 1000;

/// The other items of the store that hold the text of one of `items`, plain or escaped for JSON.
///
/// `items` gives the size of each.
pub(super) fn items_quoting(
    content: &mut Content,
    items: &BTreeMap<ContentId, u64>,
) -> Result<BTreeSet<ContentId>> {
    let mut quoting = BTreeSet::new();
    let mut patterns = Vec::new();
    for (&id, &size) in items {
        if let StoredItem::Present(bytes) =
            content.read_original(&ContentRef { id, size, masked: false })?
            && let Some(text) = searchable_text(&bytes)
        {
            let json_string = serde_json::Value::from(text).to_string();
            let escaped = &json_string[1..json_string.len() - 1];
            patterns.extend([text.to_owned(), escaped.to_owned()]);
        }
    }
    // Only with a leftmost kind of match does the searcher use SIMD.
    if !patterns.is_empty()
        && let Ok(searcher) =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(&patterns)
    {
        content.each_present(|id, bytes| {
            if !items.contains_key(&id) && searcher.is_match(bytes) {
                quoting.insert(id);
            }
        })?;
    }
    Ok(quoting)
}

/// The part of an item to look for. `None` if it is not text, or is too short.
fn searchable_text(bytes: &[u8]) -> Option<&str> {
    let text = str::from_utf8(bytes).ok()?.trim();
    let start = text.floor_char_boundary(text.len().saturating_sub(MAX_PATTERN_BYTES) / 2);
    let middle = &text[start..text.floor_char_boundary(start + MAX_PATTERN_BYTES)];
    (middle.len() >= MIN_PATTERN_BYTES).then_some(middle)
}
