//! How two stored values or files differ: in rows, columns, keys or lines.

use serde::Serialize;

use super::shape::{Column, Shape};

/// How two values or files differ. A list or count that does not apply is left out of its JSON.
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
    pub(crate) changed: Vec<ChangedColumn>,
}

/// A column or key that both sides have, with different contents.
#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct ChangedColumn {
    pub(crate) name: String,
    /// For a column that has kept its length: in how many rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rows: Option<usize>,
}

impl DataChange {
    /// Whether both sides are tables or lists, and differ in their number of rows or their columns.
    pub(crate) fn is_of_size(&self) -> bool {
        let has_other_rows = self.rows.is_some_and(|[before, after]| before != after);
        let has_other_columns = !self.added.is_empty() || !self.removed.is_empty();
        matches!(self.kind.as_str(), "table" | "list") && (has_other_rows || has_other_columns)
    }

    /// Compares two files, whose `name` tells their format. With `is_value`, both are instead values
    /// as the scanner stores them.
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
        let digests = before.row_digests(&after).zip(after.row_digests(&before));
        let (rows_removed, rows_added) =
            digests.map(|(old, new)| count_removed_and_added(&old, &new)).unzip();
        // With rows gone or added, every column differs, which says nothing.
        let changed =
            if before.rows == after.rows { changed_columns(&before, &after) } else { Vec::new() };
        Self {
            kind: before.kind.to_owned(),
            rows,
            rows_removed,
            rows_added,
            added: columns_only_in(&after, &before),
            removed: columns_only_in(&before, &after),
            changed,
        }
    }
}

fn columns_only_in(one: &Shape, other: &Shape) -> Vec<String> {
    one.columns.keys().filter(|name| !other.columns.contains_key(*name)).cloned().collect()
}

/// How many rows are only in `old`, and how many only in `new`, in whatever order they stand.
fn count_removed_and_added(old: &[u64], new: &[u64]) -> (usize, usize) {
    let mut balance = foldhash::HashMap::<_, isize>::default();
    for row in old {
        *balance.entry(row).or_default() -= 1;
    }
    for row in new {
        *balance.entry(row).or_default() += 1;
    }
    let total = |sign| {
        let counts = balance.values().filter(|count| count.signum() == sign);
        counts.map(|count| count.unsigned_abs()).sum()
    };
    (total(-1), total(1))
}

/// The named columns that both shapes have, and that differ.
fn changed_columns(before: &Shape, after: &Shape) -> Vec<ChangedColumn> {
    let changed = |(name, old): (&String, &Column)| {
        let new =
            after.columns.get(name).filter(|new| new.whole != old.whole && !name.is_empty())?;
        let cells = old.cells.as_ref().zip(new.cells.as_ref());
        let rows =
            cells.map(|(old, new)| old.iter().zip(new).filter(|(old, new)| old != new).count());
        Some(ChangedColumn { name: name.clone(), rows })
    };
    before.columns.iter().filter_map(changed).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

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
                    .map_or(0, |count| count.as_u64().unwrap()),
                0
            );
        }
    }
}
