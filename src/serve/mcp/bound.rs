//! Keeps an answer small enough for a model's context, and says what that left out.

use serde_json::{Map, Value};

const MAX_BYTES: usize = 24_000;
const MAX_NOTES: usize = 20;

struct Shears {
    items: usize,
    /// How much each place lost: items, members or bytes.
    cut: Map<String, Value>,
}

impl Shears {
    fn note(&mut self, place: &str, lost: usize) {
        if lost > 0 && self.cut.len() < MAX_NOTES {
            self.cut.insert(place[..place.floor_char_boundary(100)].to_owned(), lost.into());
        }
    }

    fn trim(&mut self, value: &Value, place: &str) -> Value {
        match value {
            Value::String(text) => {
                let end = text.floor_char_boundary(100 + self.items * 40);
                self.note(place, text.len() - end);
                text[..end].into()
            }
            Value::Array(items) => {
                self.note(place, items.len().saturating_sub(self.items));
                let kept = items.iter().take(self.items).enumerate();
                kept.map(|(at, item)| self.trim(item, &format!("{place}.{at}"))).collect()
            }
            Value::Object(members) => {
                // With no items allowed, only what is at the top stays.
                let most = if self.items == 0 { 0 } else { self.items.max(20) };
                self.note(place, members.len().saturating_sub(most));
                let member = |(key, it): (&String, _)| {
                    (key.clone(), self.trim(it, &format!("{place}.{key}")))
                };
                Value::Object(members.iter().take(most).map(member).collect())
            }
            atom => atom.clone(),
        }
    }
}

/// `answer` is an object. If it has to shrink, `truncated` says where and by how much.
pub(super) fn bounded(answer: &Value) -> Value {
    let (mut shrunk, mut limits) = (answer.clone(), (0..10).map(|halvings| 256 >> halvings));
    while shrunk.to_string().len() > MAX_BYTES
        && let Some(items) = limits.next()
    {
        let mut shears = Shears { items, cut: Map::new() };
        let members = answer.as_object().into_iter().flatten();
        shrunk = members.map(|(key, it)| (key.clone(), shears.trim(it, key))).collect();
        shrunk["truncated"] = shears.cut.into();
    }
    shrunk
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_answer_of_any_shape_is_bounded_and_says_what_it_lost() {
        let small = json!({ "steps": [1, 2] });
        assert_eq!(bounded(&small), small);
        let long = bounded(&json!({ "state": "failed", "steps": vec!["a".repeat(64); 1000] }));
        assert_eq!(
            (&long["state"], &long["truncated"]),
            (&json!("failed"), &json!({ "steps": 744 }))
        );
        let wide: Map<_, _> =
            (0..30).map(|key| (format!("{key}{}", "k".repeat(9000)), 1.into())).collect();
        for part in
            [json!("é\0".repeat(90_000)), json!(vec![vec![vec![0; 90]; 90]; 90]), wide.into()]
        {
            let shrunk = bounded(&json!({ "part": part }));
            assert!(shrunk.to_string().len() <= MAX_BYTES && shrunk["truncated"] != json!({}));
        }
    }
}
