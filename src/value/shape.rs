//! Reduces a value or a file to digests of its rows and columns, by which two can be compared.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;
use serde_json::Value;

use super::by_rows;
use super::delimited::DelimitedTable;
use super::stored::split;
use crate::text::decode;

/// One column of a table, or one member of an object, as digests.
pub(super) struct Column {
    /// A digest of each cell, if the cells can be told apart.
    pub(super) cells: Option<Vec<u64>>,
    /// A digest of all of it.
    pub(super) whole: u64,
}

/// A value or a file as named columns of digests.
pub(super) struct Shape {
    /// `table`, `object`, `list`, `text` or `other`.
    pub(super) kind: &'static str,
    pub(super) rows: Option<usize>,
    /// By name. A list or a text has one column, whose name is empty.
    pub(super) columns: BTreeMap<String, Column>,
}

/// A digest that is only compared within one process.
fn digest(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

impl Column {
    fn of(cells: impl Iterator<Item = u64>) -> Self {
        let cells: Vec<_> = cells.collect();
        Self { whole: digest(&cells), cells: Some(cells) }
    }
}

/// Reads the shape of a stored value's tree, whose nodes refer to `buffers` by number.
struct ShapeReader<'a> {
    buffers: Vec<&'a [u8]>,
}

impl<'a> ShapeReader<'a> {
    fn parse(bytes: &'a [u8]) -> Option<(Value, Self)> {
        let (mut tree, buffers) = split(bytes)?;
        by_rows::rewrite(&mut tree);
        Some((tree, Self { buffers }))
    }

    fn buffer(&self, node: &Value, field: &str) -> Option<&'a [u8]> {
        self.buffers.get(usize::try_from(node.get(field)?.as_u64()?).ok()?).copied()
    }

    /// The digest of `node`, in which a buffer counts by its bytes and not by its number.
    fn digest(&self, node: &Value) -> u64 {
        match node {
            Value::Array(items) => {
                digest(items.iter().map(|item| self.digest(item)).collect::<Vec<_>>())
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

    /// A digest of each of the `rows` cells in a column's `node`, if they can be told apart.
    fn cells(&self, node: &Value, rows: usize) -> Option<Vec<u64>> {
        if let Some(items) = node.get("items").and_then(Value::as_array) {
            let width = items.len().checked_div(rows).filter(|width| *width > 0)?;
            let row =
                |row: &[Value]| row.iter().fold(0, |all, item| digest((all, self.digest(item))));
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
                if levels.is_some() || !mask.is_empty() {
                    for (at, cell) in cells.iter_mut().enumerate() {
                        *cell = digest((*cell, levels, mask.get(at)));
                    }
                }
                Some(cells)
            }
        }
    }

    fn column(&self, node: &Value, rows: usize) -> Column {
        Column {
            cells: self.cells(node, rows).filter(|cells| cells.len() == rows),
            whole: self.digest(node),
        }
    }

    fn shape(&self, node: &Value) -> Shape {
        let count = |value: &Value| usize::try_from(value.as_u64()?).ok();
        if node["$"].is_string()
            && let Some(rows) = count(&node["rows"])
            && let Some(names) = node["names"].as_array()
            && let Some(data) = node["data"].as_array()
        {
            let names = names.iter().map(|name| name.as_str().unwrap_or_default());
            return Shape::table(
                rows,
                names.zip(data.iter().map(|column| self.column(column, rows))),
            );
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
                    ["keys", "values"].map(|field| node[field].as_array().into_iter().flatten());
                self.object(keys.map(Value::to_string).zip(values))
            }
            (None, Value::Object(members)) => {
                self.object(members.iter().map(|(key, value)| (key.clone(), value)))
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

    /// The shape of a list, which is a table if its items are objects with few keys.
    fn list(&self, items: &[Value]) -> Shape {
        const MAX_COLUMNS: usize = 200;
        let records =
            items.iter().map(|item| if item["$"] == "object" { &item["fields"] } else { item });
        let records: Option<Vec<_>> = records
            .map(|record| record.as_object().filter(|fields| !fields.contains_key("$")))
            .collect();
        let names: BTreeSet<_> =
            records.iter().flatten().flat_map(|record| record.keys()).collect();
        let Some(records) = records.filter(|_| (1..=MAX_COLUMNS).contains(&names.len())) else {
            return Shape::list(
                "list",
                items.len(),
                Column::of(items.iter().map(|item| self.digest(item))),
            );
        };
        let column = |name| {
            Column::of(
                records.iter().map(|record| record.get(name).map_or(0, |cell| self.digest(cell))),
            )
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

    /// A table of `named` columns. A name that is repeated gets its position added.
    fn table<'a>(rows: usize, named: impl Iterator<Item = (&'a str, Column)>) -> Self {
        let mut columns = BTreeMap::new();
        for (at, (name, column)) in named.enumerate() {
            let name =
                if columns.contains_key(name) { format!("{name} #{at}") } else { name.into() };
            columns.insert(name, column);
        }
        Self { kind: "table", rows: Some(rows), columns }
    }

    fn csv(bytes: &[u8], usual_separator: u8) -> Option<Self> {
        let table = DelimitedTable::read(&decode(bytes), usual_separator).ok()?;
        let column = |at| Column::of(table.rows.iter().map(|row| digest(row.get(at))));
        let named = table.names.iter().enumerate().map(|(at, name)| (name, column(at)));
        (!table.names.is_empty()).then(|| Self::table(table.rows.len(), named))
    }

    /// The shape of a stored value if `is_value`, and otherwise of a file whose `name` tells its
    /// format.
    pub(super) fn of(name: &str, bytes: &[u8], is_value: bool) -> Self {
        let plain = ShapeReader { buffers: Vec::new() };
        let parsed = match name.rsplit_once('.').map_or("", |(_, extension)| extension) {
            _ if is_value => ShapeReader::parse(bytes).map(|(tree, reader)| reader.shape(&tree)),
            "csv" => Self::csv(bytes, b','),
            "tsv" => Self::csv(bytes, b'\t'),
            "jsonl" => {
                let lines = serde_json::Deserializer::from_slice(bytes).into_iter();
                lines.collect::<Result<Vec<_>, _>>().ok().map(|items| plain.list(&items))
            }
            _ => {
                let tree = serde_json::from_slice::<Value>(bytes).ok();
                tree.filter(|tree| tree.is_object() || tree.is_array())
                    .map(|tree| plain.shape(&tree))
            }
        };
        parsed.or_else(|| str::from_utf8(bytes).ok().map(Self::text)).unwrap_or_else(Self::other)
    }

    /// A digest of each row, over the columns that `other` has too. `None` if there are none, or if
    /// the cells of one cannot be told apart.
    pub(super) fn row_digests(&self, other: &Self) -> Option<Vec<u64>> {
        let shared = self.columns.iter().filter(|(name, _)| other.columns.contains_key(*name));
        let mut columns = shared.map(|(_, column)| column.cells.as_ref());
        let mut rows = columns.next()??.clone();
        for cells in columns {
            rows.iter_mut().zip(cells?).for_each(|(row, cell)| *row = digest((*row, cell)));
        }
        Some(rows)
    }
}
