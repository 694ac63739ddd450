//! Edits the records of a transcript.
//!
//! Where it can, it changes the text itself and leaves the rest byte for byte, since a model checks
//! the signature on what it wrote.

use memchr::memmem;
use serde_json::Value;

/// `record` with the first `field` that has the JSON value `old` set to the JSON value `new`.
pub(super) fn with_field(record: &str, field: &str, old: &str, new: &str) -> String {
    for colon in [":", ": "] {
        let member = format!("\"{field}\"{colon}{old}");
        if let Some(start) = memmem::find(record.as_bytes(), member.as_bytes()) {
            let end = start + member.len();
            return [&record[..end - old.len()], new, &record[end..]].concat();
        }
    }
    record.to_owned()
}

/// `record` with the folder `old`, and each path under it, moved to `new`. Both are JSON strings.
pub(super) fn with_folder_moved(record: &str, old: &str, new: &str) -> String {
    let [old_prefix, new_prefix] =
        [old, new].map(|folder| format!("{}/", folder.trim_end_matches('"')));
    let pieces = record.split(old).map(|piece| piece.replace(&old_prefix, &new_prefix));
    pieces.collect::<Vec<_>>().join(new)
}

/// A record of several calls or results, without those of the calls that have these `keys`.
///
/// `None` if any of the keys is not that of a block in the record, or no block would be left.
pub(super) fn without_calls(record: &str, keys: &[String]) -> Option<String> {
    let mut record: Value = serde_json::from_str(record).ok()?;
    let blocks = record.get_mut("message")?.get_mut("content")?.as_array_mut()?;
    let is_of_call =
        |block: &Value, key: &String| block["id"] == **key || block["tool_use_id"] == **key;
    if !keys.iter().all(|key| blocks.iter().any(|block| is_of_call(block, key))) {
        return None;
    }
    blocks.retain(|block| !keys.iter().any(|key| is_of_call(block, key)));
    if blocks.is_empty() {
        return None;
    }
    record.as_object_mut()?.remove("toolUseResult");
    Some(record.to_string())
}
