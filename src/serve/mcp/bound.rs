//! Keeps an answer small enough for a model's context, and says what that left out.

use serde_json::{Map, Value};

const MAX_BYTES: usize = 24_000;
const MAX_NOTES: usize = 20;

/// Cuts each list, object and text in a value down to a size.
struct Trimmer {
    /// The most items that a list keeps. The other limits follow from it.
    items: usize,
    /// How much each path lost: items, members or bytes.
    cut: Map<String, Value>,
}

impl Trimmer {
    fn note(&mut self, path: &str, lost: usize) {
        if lost > 0 && self.cut.len() < MAX_NOTES {
            self.cut.insert(path[..path.floor_char_boundary(100)].to_owned(), lost.into());
        }
    }

    fn trim(&mut self, value: &Value, path: &str) -> Value {
        match value {
            Value::String(text) => {
                let end = text.floor_char_boundary(100 + self.items * 40);
                self.note(path, text.len() - end);
                text[..end].into()
            }
            Value::Array(items) => {
                self.note(path, items.len().saturating_sub(self.items));
                let kept = items.iter().take(self.items).enumerate();
                kept.map(|(at, item)| self.trim(item, &format!("{path}.{at}"))).collect()
            }
            Value::Object(members) => {
                // With no items allowed, only what is at the top stays.
                let most = if self.items == 0 { 0 } else { self.items.max(20) };
                self.note(path, members.len().saturating_sub(most));
                let member = |(key, member): (&String, _)| {
                    (key.clone(), self.trim(member, &format!("{path}.{key}")))
                };
                Value::Object(members.iter().take(most).map(member).collect())
            }
            atom => atom.clone(),
        }
    }
}

/// `answer` with one page of its `list`, from `start`, and with where the next page starts.
pub(super) fn page_of(mut answer: Value, list: &str, start: usize) -> Value {
    const PAGE_BYTES: usize = MAX_BYTES / 2;
    let Some(items) = answer.get_mut(list).and_then(Value::as_array_mut) else { return answer };
    items.drain(..start.min(items.len()));
    let mut bytes = 0;
    let fitting = items.iter().take_while(|item| {
        bytes += item.to_string().len();
        bytes <= PAGE_BYTES
    });
    let length = fitting.count().max(1);
    let next_start = (length < items.len()).then(|| start + length);
    items.truncate(length);
    answer["next_start"] = next_start.into();
    answer
}

/// The object `answer`, within the limit. If it has to shrink, `truncated` says where and by how much.
pub(super) fn bounded(answer: &Value) -> Value {
    let (mut shrunk, mut limits) = (answer.clone(), (0..10).map(|halvings| 256 >> halvings));
    while shrunk.to_string().len() > MAX_BYTES
        && let Some(items) = limits.next()
    {
        let mut trimmer = Trimmer { items, cut: Map::new() };
        let members = answer.as_object().into_iter().flatten();
        shrunk = members.map(|(key, member)| (key.clone(), trimmer.trim(member, key))).collect();
        shrunk["truncated"] = trimmer.cut.into();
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
