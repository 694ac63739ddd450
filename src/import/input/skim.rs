//! Finds where JSON values end, without parsing them.
//!
//! Most of a transcript is long strings full of escapes. A parser stops at each escape, and this
//! stops only at quotes.

/// The offset just past the quote that closes a string, searching from `at`, which is inside it.
pub(super) fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr(b'"', bytes.get(at..)?)?;
        let is_escaped = ends_in_escape(&bytes[..at]);
        at += 1;
        if !is_escaped {
            return Some(at);
        }
    }
}

/// Whether `bytes` end in a backslash that escapes the next byte: the last of an odd number.
///
/// It runs for every quote, and a loop is inlined where a chain of iterators is not.
#[inline]
pub(super) fn ends_in_escape(mut bytes: &[u8]) -> bool {
    let mut is_odd = false;
    while let [before @ .., b'\\'] = bytes {
        (bytes, is_odd) = (before, !is_odd);
    }
    is_odd
}

/// The offset just past the value that starts at `at`.
fn value_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 0_usize;
    loop {
        at = match *bytes.get(at)? {
            b'"' => string_end(bytes, at + 1)?,
            b'{' | b'[' => {
                depth += 1;
                at + 1
            }
            b'}' | b']' => {
                depth = depth.checked_sub(1)?;
                at + 1
            }
            _ if depth > 0 => at + bytes[at..].iter().position(|byte| b"\"{}[]".contains(byte))?,
            _ => at + bytes[at..].iter().position(|byte| b",]} \t\r\n".contains(byte))?,
        };
        if depth == 0 {
            return Some(at);
        }
    }
}

/// The text of each value in an array, or of each key and value in turn in an object. It means
/// something only if `json` is valid.
pub(super) fn inner_values(json: &str) -> impl Iterator<Item = &str> {
    let bytes = json.as_bytes();
    let mut at = 1;
    std::iter::from_fn(move || {
        let start = at + bytes.get(at..)?.iter().position(|byte| !b",: \t\r\n".contains(byte))?;
        at = value_end(bytes, start)?;
        json.get(start..at)
    })
}

/// `json` with `null` for each `NaN` and `Infinity`, which Python writes into JSON.
///
/// `None` unless it is an object that has any.
pub(super) fn with_nulls_for_nans(json: &str) -> Option<String> {
    if !json.starts_with('{') {
        return None;
    }
    let mut mended = String::new();
    let mut rest = json;
    let mut has_any = false;
    while !rest.is_empty() {
        let (bare, after) = rest.split_at(rest.find('"').unwrap_or(rest.len()));
        let nulls = ["-Infinity", "Infinity", "NaN"]
            .iter()
            .fold(bare.to_owned(), |text, word| text.replace(word, "null"));
        let (string, after) =
            after.split_at(string_end(after.as_bytes(), 1).unwrap_or(after.len()));
        has_any |= nulls != bare;
        mended.extend([&nulls, string]);
        rest = after;
    }
    has_any.then_some(mended)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;
    use crate::testing::seeded;

    fn values() -> impl Strategy<Value = Value> {
        let text = "[\"\\\\{}\\[\\],: é\n]{0,6}";
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<i8>().prop_map(Value::from),
            text.prop_map(Value::from)
        ];
        leaf.prop_recursive(3, 20, 4, move |inner| {
            let members = prop::collection::vec((text, inner.clone()), 0..4);
            prop_oneof![
                prop::collection::vec(inner, 0..4).prop_map(Value::from),
                members.prop_map(Value::from_iter)
            ]
        })
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn it_agrees_with_a_parser_and_survives_any_cut(items in prop::collection::vec(values(), 0..5)) {
            let whole = Value::from(items.clone());
            for json in [format!("{whole}"), format!("{whole:#}")] {
                let found: Vec<Value> = inner_values(&json).map(|text| serde_json::from_str(text).unwrap()).collect();
                prop_assert_eq!(&found, &items);
                for (cut, _) in json.char_indices() {
                    prop_assert!(inner_values(&json[..cut]).count() <= items.len());
                }
            }
        }
    }
}
