//! How two stored values or files differ: in rows, columns, keys or lines.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;
use serde::Serialize;
use serde_json::Value;

/// A list or count that does not apply is left out.
#[derive(Debug, Default, PartialEq, Serialize)]
pub(crate) struct DataChange {
    /// `table`, `object`, `list`, `text` or `other`; two kinds if they differ.
    pub(crate) kind: String,
    /// Before and after. For a list its items, and for text its lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rows: Option<[usize; 2]>,
    /// Rows that are only on one side, wherever they stand, by the columns that both sides have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rows_removed: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rows_added: Option<usize>,
    /// Columns of a table, or keys of an object.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) added: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) removed: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) changed: Vec<Changed>,
}

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Changed {
    pub(crate) name: String,
    /// For a column that has kept its length: in how many rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rows: Option<usize>,
}

/// A digest of each cell, if the cells can be told apart, and one of the whole.
struct Column {
    cells: Option<Vec<u64>>,
    whole: u64,
}

struct Shape {
    kind: &'static str,
    rows: Option<usize>,
    columns: BTreeMap<String, Column>,
}

fn digest(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

impl Column {
    fn of(cells: impl Iterator<Item = u64>) -> Self {
        let cells: Vec<_> = cells.collect();
        Self { whole: digest(&cells), cells: Some(cells) }
    }
}

/// A value in the scanner's stored form, which `docs/format.md` describes.
struct Stored<'a> {
    buffers: Vec<&'a [u8]>,
}

impl<'a> Stored<'a> {
    fn parse(bytes: &'a [u8]) -> Option<(Value, Self)> {
        let (tree, buffers) = super::decode::split(bytes)?;
        Some((tree, Self { buffers }))
    }

    fn buffer(&self, node: &Value, field: &str) -> Option<&'a [u8]> {
        self.buffers.get(usize::try_from(node.get(field)?.as_u64()?).ok()?).copied()
    }

    /// A buffer counts by its bytes, and not by its number.
    fn digest(&self, node: &Value) -> u64 {
        match node {
            Value::Array(items) => {
                digest(items.iter().map(|it| self.digest(it)).collect::<Vec<_>>())
            }
            Value::Object(members) => {
                let member = |(key, value): (&String, &Value)| {
                    let is_buffer = members.contains_key("$")
                        && ["buffer", "lengths", "schema"].contains(&key.as_str());
                    let buffer = self.buffer(node, key).filter(|_| is_buffer);
                    digest((key, buffer.map_or_else(|| self.digest(value), digest)))
                };
                digest(members.iter().map(member).collect::<Vec<_>>())
            }
            Value::String(text) => digest(text.as_bytes()),
            other => digest((0, other.to_string())),
        }
    }

    fn cells(&self, node: &Value, rows: usize) -> Option<Vec<u64>> {
        if let Some(items) = node.get("items").and_then(Value::as_array) {
            let width = items.len().checked_div(rows).filter(|width| *width > 0)?;
            let row = |row: &[Value]| row.iter().fold(0, |all, it| digest((all, self.digest(it))));
            return Some(items.chunks(width).map(row).collect());
        }
        if let Some(lengths) = self.buffer(node, "lengths") {
            let mut rest = self.buffer(node, "buffer")?;
            let text = |length: &[u8; 8]| {
                let length = usize::try_from(i64::from_le_bytes(*length)).ok();
                let text = rest.split_off(..length.unwrap_or(0))?;
                rest.split_off_first();
                Some(digest((0_u64, length.map_or(0, |_| digest(text)))))
            };
            return lengths.as_chunks().0.iter().map(text).collect();
        }
        match self.buffer(node, "buffer") {
            Some(bytes) if node.get("dtype").is_some() && node["order"] != "F" => {
                let width = bytes.len().checked_div(rows).filter(|width| *width > 0)?;
                Some(bytes.chunks(width).map(digest).collect())
            }
            Some(_) => None,
            None => {
                let mut cells = self.cells(node.get("data")?, rows)?;
                // A category is stored as its number, and a missing value as a mask.
                let levels = node.get("of").map(|levels| self.digest(levels));
                let mask =
                    node.get("mask").and_then(|mask| self.cells(mask, rows)).unwrap_or_default();
                cells
                    .iter_mut()
                    .enumerate()
                    .filter(|_| levels.is_some() || !mask.is_empty())
                    .for_each(|(at, cell)| {
                        *cell = digest((*cell, levels, mask.get(at)));
                    });
                Some(cells)
            }
        }
    }

    fn column(&self, node: &Value, rows: usize) -> Column {
        Column {
            cells: self.cells(node, rows).filter(|it| it.len() == rows),
            whole: self.digest(node),
        }
    }

    fn shape(&self, node: &Value) -> Shape {
        let count = |value: &Value| usize::try_from(value.as_u64()?).ok();
        let lists = node["names"].as_array().zip(node["data"].as_array());
        if let (Some(rows), Some((names, data)), true) =
            (count(&node["rows"]), lists, node["$"].is_string())
        {
            let names = names.iter().map(|name| name.as_str().unwrap_or_default());
            return Shape::table(rows, names.zip(data.iter().map(|it| self.column(it, rows))));
        }
        match (node["$"].as_str(), node) {
            (Some("object"), _) => self.shape(&node["fields"]),
            (Some("tuple" | "set" | "frozenset"), _) => self.shape(&node["items"]),
            (Some("numpy.array"), _) => {
                let rows = count(&node["shape"][0]).unwrap_or(1);
                Shape::list("list", rows, self.column(node, rows))
            }
            (Some("dict"), _) => {
                let [keys, values] =
                    ["keys", "values"].map(|it| node[it].as_array().into_iter().flatten());
                self.object(keys.map(Value::to_string).zip(values))
            }
            (None, Value::Object(members)) => {
                self.object(members.iter().map(|(k, v)| (k.clone(), v)))
            }
            (None, Value::Array(items)) => self.list(items),
            (None, Value::String(text)) => Shape::text(text),
            _ => Shape::other(),
        }
    }

    fn object<'v>(&self, members: impl Iterator<Item = (String, &'v Value)>) -> Shape {
        let columns =
            members.map(|(key, value)| (key, Column { cells: None, whole: self.digest(value) }));
        Shape { kind: "object", rows: None, columns: columns.collect() }
    }

    /// A list of objects with few keys is a table.
    fn list(&self, items: &[Value]) -> Shape {
        const MAX_COLUMNS: usize = 200;
        let records = items.iter().map(|it| if it["$"] == "object" { &it["fields"] } else { it });
        let records: Option<Vec<_>> =
            records.map(|it| it.as_object().filter(|it| !it.contains_key("$"))).collect();
        let names: BTreeSet<_> = records.iter().flatten().flat_map(|it| it.keys()).collect();
        let Some(records) = records.filter(|_| (1..=MAX_COLUMNS).contains(&names.len())) else {
            return Shape::list(
                "list",
                items.len(),
                Column::of(items.iter().map(|it| self.digest(it))),
            );
        };
        let column = |name| {
            Column::of(records.iter().map(|it| it.get(name).map_or(0, |it| self.digest(it))))
        };
        Shape::table(items.len(), names.into_iter().map(|name| (name.as_str(), column(name))))
    }
}

impl Shape {
    fn other() -> Self {
        Self { kind: "other", rows: None, columns: BTreeMap::new() }
    }

    fn list(kind: &'static str, rows: usize, column: Column) -> Self {
        Self { kind, rows: Some(rows), columns: [(String::new(), column)].into() }
    }

    fn text(text: &str) -> Self {
        Self::list("text", text.lines().count(), Column::of(text.lines().map(digest)))
    }

    fn table<'a>(rows: usize, named: impl Iterator<Item = (&'a str, Column)>) -> Self {
        let mut columns = BTreeMap::new();
        for (at, (name, column)) in named.enumerate() {
            let name =
                if columns.contains_key(name) { format!("{name} #{at}") } else { name.into() };
            columns.insert(name, column);
        }
        Self { kind: "table", rows: Some(rows), columns }
    }

    fn csv(bytes: &[u8], delimiter: u8) -> Option<Self> {
        let mut reader = csv::ReaderBuilder::new().delimiter(delimiter).from_reader(bytes);
        let names = reader.headers().ok()?.clone();
        let mut columns = vec![Vec::new(); names.len()];
        for record in reader.byte_records() {
            columns
                .iter_mut()
                .zip(&record.ok()?)
                .for_each(|(cells, cell)| cells.push(digest(cell)));
        }
        let rows = columns.first()?.len();
        Some(Self::table(
            rows,
            names.iter().zip(columns.into_iter().map(|it| Column::of(it.into_iter()))),
        ))
    }

    fn of(name: &str, bytes: &[u8], is_value: bool) -> Self {
        let plain = Stored { buffers: Vec::new() };
        let parsed = match name.rsplit_once('.').map_or("", |(_, extension)| extension) {
            _ if is_value => Stored::parse(bytes).map(|(tree, stored)| stored.shape(&tree)),
            "csv" => Self::csv(bytes, b','),
            "tsv" => Self::csv(bytes, b'\t'),
            "jsonl" => {
                let lines = serde_json::Deserializer::from_slice(bytes).into_iter();
                lines.collect::<Result<Vec<_>, _>>().ok().map(|items| plain.list(&items))
            }
            _ => {
                let tree = serde_json::from_slice::<Value>(bytes).ok();
                tree.filter(|it| it.is_object() || it.is_array()).map(|it| plain.shape(&it))
            }
        };
        parsed.or_else(|| str::from_utf8(bytes).ok().map(Self::text)).unwrap_or_else(Self::other)
    }

    fn row_digests(&self, other: &Self) -> Option<Vec<u64>> {
        let shared = self.columns.iter().filter(|(name, _)| other.columns.contains_key(*name));
        let mut columns = shared.map(|(_, column)| column.cells.as_ref());
        let mut rows = columns.next()??.clone();
        for cells in columns {
            rows.iter_mut().zip(cells?).for_each(|(row, cell)| *row = digest((*row, cell)));
        }
        Some(rows)
    }
}

impl DataChange {
    /// `name` tells a file's format. With `is_value`, both are values as the scanner stores them.
    pub(crate) fn between(name: &str, before: &[u8], after: &[u8], is_value: bool) -> Self {
        let [before, after] = [before, after].map(|bytes| Shape::of(name, bytes, is_value));
        let rows = before.rows.zip(after.rows).map(<[usize; 2]>::from);
        if before.kind != after.kind {
            return Self {
                kind: format!("{} → {}", before.kind, after.kind),
                rows,
                ..Self::default()
            };
        }
        let only = |one: &Shape, other: &Shape| {
            one.columns.keys().filter(|name| !other.columns.contains_key(*name)).cloned().collect()
        };
        let (added, removed) = (only(&after, &before), only(&before, &after));
        let mut change =
            Self { kind: before.kind.to_owned(), rows, added, removed, ..Self::default() };
        if let Some((old, new)) = before.row_digests(&after).zip(after.row_digests(&before)) {
            let mut balance = foldhash::HashMap::<_, isize>::default();
            old.iter().for_each(|row| *balance.entry(row).or_default() -= 1);
            new.iter().for_each(|row| *balance.entry(row).or_default() += 1);
            let total = |sign| {
                balance.values().filter(|it| it.signum() == sign).map(|it| it.unsigned_abs()).sum()
            };
            (change.rows_removed, change.rows_added) = (Some(total(-1)), Some(total(1)));
        }
        // With rows gone or added, every column differs, which says nothing.
        for (name, old) in before.columns.iter().filter(|_| before.rows == after.rows) {
            if let Some(new) =
                after.columns.get(name).filter(|it| it.whole != old.whole && !name.is_empty())
            {
                let pairs = old.cells.as_ref().zip(new.cells.as_ref());
                let rows =
                    pairs.map(|(old, new)| old.iter().zip(new).filter(|(a, b)| a != b).count());
                change.changed.push(Changed { name: name.clone(), rows });
            }
        }
        change
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn change(name: &str, before: &str, after: &str, is_value: bool) -> Value {
        json!(DataChange::between(name, before.as_bytes(), after.as_bytes(), is_value))
    }

    #[test]
    fn a_table_is_compared_by_rows_and_columns() {
        assert_eq!(
            change("t.csv", "id,a,b\n1,x,0\n2,y,0\n", "id,a,c\n1,x,0\n2,z,0\n", false),
            json!({ "kind": "table", "rows": [2, 2], "rows_removed": 1, "rows_added": 1,
                    "added": ["c"], "removed": ["b"], "changed": [{ "name": "a", "rows": 1 }] })
        );
        assert_eq!(
            change("", r#"[{"a":1},{"a":2},{"a":2}]"#, r#"[{"a":2},{"a":1}]"#, true),
            json!({ "kind": "table", "rows": [3, 2], "rows_removed": 1, "rows_added": 0 })
        );
    }

    #[test]
    fn an_object_is_compared_by_keys_and_buffers_by_their_bytes() {
        let before = "{\"a\":{\"$\":\"bytes\",\"buffer\":0},\"b\":1,\"c\":1}\n[2]\nxy";
        let after = "{\"d\":{\"$\":\"bytes\",\"buffer\":0},\"a\":{\"$\":\"bytes\",\"buffer\":1},\"b\":\"1\"}\n[1,2]\nzxy";
        assert_eq!(
            change("", before, after, true),
            json!({ "kind": "object", "added": ["d"], "removed": ["c"], "changed": [{ "name": "b" }] })
        );
    }

    #[test]
    fn sizes_that_lie_are_no_crash() {
        let table = r#"{"$":"t","rows":99999999999,"names":["a"],"data":[{"$":"x","lengths":0,"buffer":1}]}"#;
        for stored in [
            format!("{table}\n[8,1]\n\x7f\x7f\x7f\x7f\x7f\x7f\x7f\x7fa"),
            format!("{table}\n[99]\n"),
        ] {
            assert_eq!(
                change("", &stored, &stored, true)
                    .get("rows_added")
                    .map_or(0, |it| it.as_u64().unwrap()),
                0
            );
        }
    }
}
