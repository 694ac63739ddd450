//! How the content of two paired steps differs: cell by cell, or line by line.

use indexmap::IndexMap;
use serde::Serialize;

use super::item::{Limits, Shortener, items_to_show, read_data};
use crate::analysis::{Positions, RowChanges};
use crate::error::Result;
use crate::fold::Seq;
use crate::session::{ContentItem, OpenSession};
use crate::store::Content;
use crate::unified_diff::hunks;
use crate::value::{Datum, Table};

/// How deep objects and tuples are taken apart, to compare the tables in them.
const MAX_DEPTH: u8 = 3;

/// All that differs between two steps.
#[derive(Serialize)]
pub(crate) struct StepDifference {
    parts: Vec<(String, Difference)>,
    /// Whether the limits left some of it out.
    cut: bool,
}

/// How one value, file or text differs.
#[derive(Serialize)]
#[serde(untagged)]
enum Difference {
    Cells(CellDifference),
    Lines {
        patch: String,
    },
    /// Each side on one line. Null where a side has no such thing.
    Values {
        values: [Option<String>; 2],
    },
    /// Why it cannot be compared, as an item's `state`, or `binary`.
    Unknown {
        unknown: &'static str,
    },
}

/// The rows of a table that differ.
#[derive(Serialize)]
struct CellDifference {
    /// Each one's name, and whether each side has it.
    columns: Vec<(String, [bool; 2])>,
    /// The column by which rows were matched. Null if it was by their order.
    key: Option<String>,
    rows: Vec<ChangedRow>,
    /// How many rows were changed, added and removed, and how many are the same.
    counts: [usize; 4],
    is_reordered: bool,
}

#[derive(Serialize)]
struct ChangedRow {
    positions: Positions,
    /// Each cell on either side. Null where that side lacks the row or the column.
    cells: Vec<[Option<String>; 2]>,
}

impl StepDifference {
    /// Compares a step of one session with a step of another.
    pub(super) fn between(
        steps: [(&OpenSession, Seq); 2],
        content: &mut Content,
        limits: Limits,
    ) -> Result<Self> {
        let mut sides = IndexMap::<String, [Option<ContentItem>; 2]>::new();
        for (side, (session, step)) in steps.into_iter().enumerate() {
            for event in session.with_amendments(step)? {
                for item in items_to_show(event.get()) {
                    let label = label_of(&item);
                    sides.entry(label).or_default()[side] = Some(item);
                }
            }
        }
        // Changed code is shown by file, and the scanner's `output` is only a preview of the values.
        sides.shift_remove("code");
        if sides
            .values()
            .any(|items| items.iter().all(|item| item.as_ref().is_some_and(|item| item.is_value)))
        {
            sides.shift_remove("output");
        }
        let mut comparer = Comparer { shortener: Shortener::new(limits), parts: Vec::new() };
        for (label, items) in sides {
            let [old_id, new_id] =
                items.each_ref().map(|item| item.as_ref().map(|item| item.reference.id));
            if old_id == new_id {
                continue;
            }
            let [old, new] =
                items.map(|item| item.map(|item| read_data(&item, content, limits)).transpose());
            match (old?.transpose(), new?.transpose()) {
                (Ok(old), Ok(new)) => comparer.add(&label, [old.as_ref(), new.as_ref()], MAX_DEPTH),
                (Err(unknown), _) | (_, Err(unknown)) => {
                    comparer.parts.push((label, Difference::Unknown { unknown }))
                }
            }
        }
        Ok(Self { parts: comparer.parts, cut: comparer.shortener.has_cut })
    }
}

fn label_of(item: &ContentItem) -> String {
    match &item.file {
        Some(file) => {
            format!("{}, as {}", file.path, if file.is_write { "written" } else { "read" })
        }
        None => item.name.trim_start_matches("value:").to_owned(),
    }
}

/// Gathers the differences between the data of two sides.
struct Comparer {
    shortener: Shortener,
    parts: Vec<(String, Difference)>,
}

impl Comparer {
    /// Adds how `sides` differ, unless they are equal. Their members are compared apart, down to `depth`.
    fn add(&mut self, label: &str, sides: [Option<&Datum>; 2], depth: u8) {
        let is_binary = sides.iter().any(|side| matches!(side, Some(Datum::Unreadable(_))));
        if sides[0] == sides[1] && !(is_binary && depth == MAX_DEPTH) {
            return;
        }
        if let Some(depth) = depth.checked_sub(1)
            && let [Some(old), Some(new)] = sides.map(|side| side.and_then(members))
        {
            let names = new.keys().chain(old.keys().filter(|name| !new.contains_key(*name)));
            for name in self
                .shortener
                .rows(&names.filter(|name| old.get(*name) != new.get(*name)).collect::<Vec<_>>())
            {
                let members = [&old, &new].map(|side| side.get(*name).copied());
                self.add(&format!("{label} › {name}"), members, depth);
            }
            return;
        }
        let texts = sides.map(|side| side.map(Datum::spelt));
        let difference = match sides.map(|side| side.and_then(rows_of)) {
            _ if is_binary => Difference::Unknown { unknown: "binary" },
            [Some(old), Some(new)] => Difference::Cells(self.cells([&old, &new])),
            _ if texts.iter().flatten().any(|text| text.contains('\n')) => {
                let [old, new] = texts.map(Option::unwrap_or_default);
                Difference::Lines { patch: self.shortener.text(&hunks(&old, &new)) }
            }
            _ => Difference::Values { values: self.spelt(sides) },
        };
        self.parts.push((self.shortener.cell(label), difference));
    }

    /// Each side as text. Where two that differ would look alike, as `1` and `"1"` do, as JSON.
    fn spelt(&mut self, sides: [Option<&Datum>; 2]) -> [Option<String>; 2] {
        let mut texts = sides.map(|side| side.map(Datum::spelt));
        if texts[0] == texts[1] && sides[0] != sides[1] {
            texts = sides.map(|side| side.map(Datum::to_string));
        }
        texts.map(|text| text.map(|text| self.shortener.cell(&text)))
    }

    fn cells(&mut self, tables: [&Table; 2]) -> CellDifference {
        let changes = RowChanges::between(tables[0], tables[1]);
        let column =
            |side: usize, positions: &Positions| Some(&tables[side].columns[positions[side]?]);
        let columns = self.shortener.columns(&changes.columns);
        // Where only the columns differ, the rows show what is in them.
        let has_other_columns = changes.columns.iter().any(|positions| positions.contains(&None));
        let shown = if changes.changed.is_empty() && has_other_columns {
            &changes.unchanged
        } else {
            &changes.changed
        };
        let mut rows = Vec::new();
        for &positions in self.shortener.rows(shown) {
            let cell = |side: usize, of: &Positions| Some(&column(side, of)?.1[positions[side]?]);
            let cells = columns.iter().map(|of| self.spelt([cell(0, of), cell(1, of)])).collect();
            rows.push(ChangedRow { positions, cells });
        }
        let heading = |positions: &Positions| {
            let name = column(1, positions).or(column(0, positions)).map_or("", |(name, _)| name);
            (self.shortener.cell(name), positions.map(|position| position.is_some()))
        };
        let count = |sides| {
            changes.changed.iter().filter(|row| row.map(|at| at.is_some()) == sides).count()
        };
        CellDifference {
            columns: columns.iter().map(heading).collect(),
            key: changes.key.map(|key| tables[1].columns[key].0.to_string()),
            rows,
            counts: [
                count([true, true]),
                count([false, true]),
                count([true, false]),
                changes.unchanged.len(),
            ],
            is_reordered: changes.is_reordered(),
        }
    }
}

/// The members of an object, or the items of a tuple or a list that holds tables.
fn members(data: &Datum) -> Option<IndexMap<String, &Datum>> {
    match data {
        Datum::Map(members) => {
            Some(members.iter().map(|(name, value)| (name.to_string(), value)).collect())
        }
        Datum::List(items) if items.iter().any(|item| matches!(item, Datum::Table(_))) => {
            Some(items.iter().enumerate().map(|(at, item)| (at.to_string(), item)).collect())
        }
        _ => None,
    }
}

fn rows_of(data: &Datum) -> Option<std::rc::Rc<Table>> {
    matches!(data, Datum::Table(_) | Datum::List(_)).then(|| data.table()).flatten()
}
