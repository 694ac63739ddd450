//! Rewrites a stored value's tree so that it reads the same however long its sequences are.
//!
//! The scanner stores a long sequence column by column, and a short one item by item. Two values can
//! be compared only in one form.

use serde_json::{Map, Value, json};

/// How many bytes of JSON may be made that the stored value does not spell out.
const MAX_GROWTH: usize = 500_000_000;
/// The fields of a node that say how it lies in memory, and nothing about its data.
const LAYOUT: [&str; 9] =
    ["axes", "blocks", "chunks", "descending", "identity", "objects", "span", "strides", "view"];

/// Replaces each column in `tree` by its items, and leaves out the layout. A column that is
/// malformed stays as it is.
pub(super) fn rewrite(tree: &mut Value) {
    Rewriter { allowance: MAX_GROWTH }.rewrite(tree);
}

struct Rewriter {
    allowance: usize,
}

impl Rewriter {
    fn rewrite(&mut self, node: &mut Value) {
        match node {
            Value::Array(items) => items.iter_mut().for_each(|item| self.rewrite(item)),
            Value::Object(members) => {
                members.values_mut().for_each(|member| self.rewrite(member));
                if members.contains_key("$") {
                    members.retain(|name, _| !LAYOUT.contains(&name.as_str()));
                    if let Some(rewritten) = self.tagged(node) {
                        *node = rewritten;
                    }
                }
            }
            _ => {}
        }
    }

    /// What stands for `node`, whose own parts have been rewritten.
    fn tagged(&mut self, node: &Value) -> Option<Value> {
        let list = |field: &str| node[field].as_array();
        Some(match node["$"].as_str()? {
            "list" => node.get("items")?.clone(),
            "dict" => object_of(list("keys")?, list("values")?),
            "refs" => list("to")?.iter().map(|to| json!({"$": "ref", "to": to})).collect(),
            "leaves" => {
                self.spend(&node["of"], list("items")?.len())?;
                list("items")?.iter().map(|item| json!({"$": node["of"], "value": item})).collect()
            }
            // Which object a NaN is says nothing about the data.
            "nan" => not_a_number(),
            "float" if node["value"] == "nan" => not_a_number(),
            kind @ ("repeat" | "nans") => {
                let count = usize::try_from(node["count"].as_u64()?).ok()?;
                let item = if kind == "nans" { not_a_number() } else { node["item"].clone() };
                self.spend(&item, count)?;
                vec![item; count].into()
            }
            "mixed" => {
                let parts = list("parts")?.iter().map(|part| Some(part.as_array()?.iter()));
                let mut parts: Vec<_> = parts.collect::<Option<_>>()?;
                let next = |letter| {
                    parts.get_mut((letter as usize).checked_sub('0' as usize)?)?.next().cloned()
                };
                node["from"].as_str()?.chars().map(next).collect::<Option<_>>()?
            }
            "rows" => self.rows(node)?,
            _ => return None,
        })
    }

    /// Takes the size of `count` copies of `node` from the allowance.
    fn spend(&mut self, node: &Value, count: usize) -> Option<()> {
        const OVERHEAD: usize = 100;
        let size = (node.to_string().len() + OVERHEAD).checked_mul(count)?;
        self.allowance = self.allowance.checked_sub(size)?;
        Some(())
    }

    fn rows(&mut self, node: &Value) -> Option<Value> {
        let list = |field: &str| node[field].as_array().map(Vec::as_slice);
        let row = |keys: Option<&[Value]>, values: &[Value]| match (node["kind"].as_str(), keys) {
            (Some("object"), Some(keys)) => {
                json!({"$": "object", "of": node["of"], "fields": object_of(keys, values)})
            }
            (_, Some(keys)) => object_of(keys, values),
            (Some("list"), None) => values.into(),
            (kind, None) => json!({"$": kind, "items": values}),
        };
        let repeated = json!([node["kind"], node["of"], node["names"]]);
        if let Some(columns) = list("columns") {
            let count = columns.first()?.as_array()?.len();
            self.spend(&repeated, count)?;
            let cells =
                |at| columns.iter().map(|it| it.get(at).cloned()).collect::<Option<Vec<_>>>();
            return (0..count).map(|at| Some(row(list("names"), &cells(at)?))).collect();
        }
        self.spend(&repeated, list("lengths")?.len())?;
        let (mut keys, mut values) = (list("keys"), list("values")?);
        let next = |length: &Value| {
            let length = usize::try_from(length.as_u64()?).ok()?;
            let own_keys = keys.as_mut().and_then(|keys| keys.split_off(..length));
            Some(row(own_keys, values.split_off(..length)?))
        };
        list("lengths")?.iter().map(next).collect()
    }
}

fn not_a_number() -> Value {
    json!({"$": "float", "value": "nan"})
}

/// A dict as the scanner stores a short one.
fn object_of(keys: &[Value], values: &[Value]) -> Value {
    let name = |key: &Value| key.as_str().filter(|key| *key != "$").map(str::to_owned);
    let members = keys.iter().zip(values).map(|(key, value)| Some((name(key)?, value.clone())));
    members
        .collect::<Option<Map<_, _>>>()
        .map_or_else(|| json!({"$": "dict", "keys": keys, "values": values}), Value::Object)
}
