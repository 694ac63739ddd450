//! Spoils good input in ways that get past a parser's first checks.

use serde_json::{Value, json};

use crate::testing::SeededRng;

const FRAGMENTS: [&str; 18] = [
    "\"",
    "\\",
    "\n",
    "\r\n",
    "{",
    "}",
    "[",
    "]",
    ",",
    "é",
    "\u{1f600}",
    "\\ud800",
    "\0",
    "-",
    "1e999",
    "18446744073709551615",
    "password=",
    "\u{feff}",
];

/// Removes, repeats or replaces one part of `value`.
fn mutate_value(value: &mut Value, rng: &mut SeededRng) {
    let odd = [
        json!(null),
        json!(true),
        json!(-1),
        json!(0),
        json!(0.5),
        json!(9_007_199_254_740_991_u64),
        json!(u64::MAX),
        json!(i64::MIN),
        json!(""),
        json!("é".repeat(150)),
        json!("@a"),
        json!([]),
        json!({}),
        json!([[], {}]),
    ];
    match value {
        Value::Object(members) if !members.is_empty() && rng.below(12) > 0 => {
            let key = members.keys().nth(rng.below(members.len())).unwrap().clone();
            match rng.below(8) {
                0 => drop(members.remove(&key)),
                _ => mutate_value(&mut members[&key], rng),
            }
        }
        Value::Array(items) if !items.is_empty() && rng.below(12) > 0 => {
            match (rng.below(8), rng.below(items.len())) {
                (0, at) => drop(items.remove(at)),
                (1, at) => items.insert(0, items[at].clone()),
                (_, at) => mutate_value(&mut items[at], rng),
            }
        }
        _ => *value = rng.pick(&odd).clone(),
    }
}

/// A copy of `seed` with a few changes. Most keep its JSON valid, or a parser would stop at its
/// first byte.
pub(super) fn mutate(seed: &[u8], rng: &mut SeededRng) -> Vec<u8> {
    let mut lines: Vec<Vec<u8>> = match serde_json::from_slice::<Value>(seed) {
        Ok(whole) => vec![whole.to_string().into()],
        Err(_) => seed.split(|byte| *byte == b'\n').map(Into::into).collect(),
    };
    for _ in 0..=rng.below(4) {
        let (other, chosen) = (rng.pick(&lines).clone(), rng.below(lines.len()));
        let line = &mut lines[chosen];
        let at = rng.below(line.len());
        match (rng.below(12), serde_json::from_slice(line)) {
            (0, _) => *line = other,
            (1, _) => line.truncate(at),
            (4.., Ok(mut value)) => {
                mutate_value(&mut value, rng);
                *line = value.to_string().into();
            }
            (choice, _) if choice % 2 == 0 && !line.is_empty() => line[at] ^= 1 << rng.below(8),
            _ => drop(
                line.splice(at..(at + rng.below(4)).min(line.len()), rng.pick(&FRAGMENTS).bytes()),
            ),
        }
    }
    lines.join(&b'\n')
}
