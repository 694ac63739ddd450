//! Data as a model is shown it: whole if it is small, and otherwise its start, or a slice on request.

use std::rc::Rc;

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::value::{Datum, Table};

const MAX_SLICE_ROWS: usize = 100;
const MAX_SLICE_CHARACTERS: usize = 20_000;
const MAX_SUMMARISED_COLUMNS: usize = 40;
const MAX_LINE: usize = 2000;
/// The least room that a cell of a table, or a member of an object, is worth showing in.
const MIN_CELL_ROOM: usize = 40;

/// The first `limit` bytes of `text` at most, with `…` if there is more. It cuts between words
/// where it can.
pub(in crate::review) fn cut(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    let start = &text[..text.floor_char_boundary(limit)];
    let last_space = start.rfind(char::is_whitespace).filter(|at| *at > limit / 2);
    format!("{}…", last_space.map_or(start, |at| &start[..at]))
}

/// `data` as a table, if it is one or is a list of objects that all have the same keys.
fn as_table(data: &Datum) -> Option<Rc<Table>> {
    let width = |row: &Datum| matches!(row, Datum::Map(_)).then(|| row.len()).flatten();
    let is_rows = data.items().len() > 1 && width(&data.items()[0]).is_some();
    if !is_rows && !matches!(data, Datum::Table(_)) {
        return None;
    }
    let table = data.table()?;
    data.items().iter().all(|row| width(row) == Some(table.columns.len())).then_some(table)
}

/// The first rows of a table, as JSON.
#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct ShownTable {
    pub(crate) columns: Vec<Value>,
    pub(crate) rows: Vec<Vec<Value>>,
}

/// Turns the start of a value into JSON, until it has used a given number of characters.
struct Clipper {
    room: usize,
    /// Whether nothing has been left out so far.
    is_whole: bool,
}

impl Clipper {
    fn new(room: usize) -> Self {
        Self { room, is_whole: true }
    }

    fn spend(&mut self, characters: usize) {
        self.room = self.room.saturating_sub(characters);
    }

    /// Shows `items` in order, for as long as there is room.
    fn show_each<T, U>(
        &mut self,
        items: impl Iterator<Item = T>,
        mut show: impl FnMut(&mut Self, T) -> U,
    ) -> Vec<U> {
        let mut shown = Vec::new();
        for item in items {
            if self.room == 0 {
                self.is_whole = false;
                break;
            }
            self.spend(1);
            shown.push(show(self, item));
        }
        shown
    }

    fn show_table(&mut self, table: &Table) -> ShownTable {
        let columns = self.show_each(table.columns.iter(), |clipper, (name, _)| {
            clipper.show(&Datum::Text(name.clone()))
        });
        let rows = self.show_each(0..table.rows, |clipper, row| {
            // Every cell gets some room: a row that is cut short would seem to have values missing.
            let cells = table.columns.iter().take(columns.len()).map(|(_, cells)| {
                clipper.room = clipper.room.max(MIN_CELL_ROOM);
                clipper.show(&cells[row])
            });
            let cells: Vec<_> = cells.collect();
            clipper.spend(if clipper.room <= MIN_CELL_ROOM { MIN_CELL_ROOM } else { cells.len() });
            cells
        });
        ShownTable { columns, rows }
    }

    fn show(&mut self, data: &Datum) -> Value {
        if let Some(table) = as_table(data) {
            return json!(self.show_table(&table));
        }
        match data {
            Datum::Text(text) => {
                self.is_whole &= text.len() <= self.room;
                let shown = cut(text, self.room);
                self.spend(shown.len() + 2);
                shown.into()
            }
            Datum::List(items) => self.show_each(items.iter(), Self::show).into(),
            Datum::Map(members) => {
                let shown = self.show_each(members.iter(), |clipper, (key, value)| {
                    clipper.spend(key.len() + 3);
                    (cut(key, MAX_LINE), clipper.show(value))
                });
                Value::Object(shown.into_iter().collect())
            }
            scalar => {
                let shown = json!(scalar);
                self.spend(shown.to_string().len());
                shown
            }
        }
    }
}

/// A value, or the start of one.
#[derive(Debug, PartialEq)]
pub(in crate::review) struct Preview {
    pub(in crate::review) value: Value,
    pub(in crate::review) is_whole: bool,
}

/// The value if it takes at most `limit` characters, and otherwise a quarter as much of its start.
/// Each member of an object gets a share of that.
pub(in crate::review) fn preview(data: &Datum, limit: usize) -> Preview {
    let mut clipper = Clipper::new(limit);
    let value = clipper.show(data);
    if clipper.is_whole {
        return Preview { value, is_whole: true };
    }
    let room = limit / 4;
    let value = match data {
        Datum::Map(members) if members.len() * MIN_CELL_ROOM <= room => {
            let share = room / members.len().max(1);
            let starts = members
                .iter()
                .map(|(key, member)| (cut(key, 80), Clipper::new(share).show(member)));
            Value::Object(starts.collect())
        }
        _ => Clipper::new(room).show(data),
    };
    Preview { value, is_whole: false }
}

/// What the first rows of a table cannot tell of one of its columns.
#[derive(Serialize)]
struct ColumnSummary<'a> {
    missing: usize,
    distinct: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    min: Option<&'a Datum>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max: Option<&'a Datum>,
}

impl<'a> ColumnSummary<'a> {
    fn of(cells: &'a [Datum]) -> Self {
        let present = || cells.iter().filter(|cell| **cell != Datum::Null);
        let numbers = || present().filter_map(|cell| Some((cell.as_f64()?, cell)));
        let by_value = |(a, _): &(f64, &Datum), (b, _): &(f64, &Datum)| a.total_cmp(b);
        Self {
            missing: cells.len() - present().count(),
            distinct: present().map(Datum::spelt).collect::<foldhash::HashSet<_>>().len(),
            min: numbers().min_by(by_value).map(|(_, cell)| cell),
            max: numbers().max_by(by_value).map(|(_, cell)| cell),
        }
    }
}

/// For each column of a table: how many values are missing and distinct, and their range.
pub(crate) fn summary(data: &Datum) -> Option<Value> {
    let table = as_table(data)?;
    let columns = table.columns.iter().take(MAX_SUMMARISED_COLUMNS);
    let summaries = columns.map(|(name, cells)| (cut(name, 80), json!(ColumnSummary::of(cells))));
    Some(summaries.collect::<Map<_, _>>().into())
}

/// Which rows and columns of a value to show.
#[derive(Default)]
pub(crate) struct SliceRequest {
    /// The part of the value, as keys joined by dots. Empty for all of it.
    pub(crate) path: String,
    /// Only the rows that hold this text, in any case.
    pub(crate) search: String,
    /// Empty for all.
    pub(crate) columns: Vec<String>,
    /// How many of the matching rows to pass over.
    pub(crate) start: usize,
    /// How many rows to show. 0, or a number past the limit of 100, means that limit.
    pub(crate) count: usize,
}

/// The answer to a [`SliceRequest`].
#[derive(Debug, PartialEq)]
pub(crate) struct RowSlice {
    /// How many rows match the search, in all.
    pub(crate) matching: usize,
    /// The first column, `#`, is each row's number.
    pub(crate) table: ShownTable,
}

/// `data` as rows: a text has one for each line, and an object one for each member.
fn rows_of(data: &Datum) -> Option<Rc<Table>> {
    let table = match data {
        Datum::Text(text) => {
            let mut pieces = Vec::new();
            for mut line in text.lines() {
                while line.len() > MAX_LINE {
                    let (piece, rest) = line.split_at(line.floor_char_boundary(MAX_LINE));
                    pieces.push(Datum::Text(piece.into()));
                    line = rest;
                }
                pieces.push(Datum::Text(line.into()));
            }
            Table { rows: pieces.len(), columns: vec![("line".into(), pieces)] }
        }
        Datum::Map(members) => {
            let (keys, values) = members
                .iter()
                .map(|(key, value)| (Datum::Text(key.clone()), value.clone()))
                .unzip();
            Table {
                rows: members.len(),
                columns: vec![("key".into(), keys), ("value".into(), values)],
            }
        }
        other => return other.table(),
    };
    Some(Rc::new(table))
}

/// Some rows of a value, within a bounded size. An error says what is wrong with the request.
pub(crate) fn slice_rows(data: &Datum, request: &SliceRequest) -> Result<RowSlice, String> {
    let part =
        data.at(&request.path).ok_or_else(|| format!("there is nothing at `{}`", request.path))?;
    let table = rows_of(&part).ok_or("it cannot be read as rows")?;
    if let Some(name) = request.columns.iter().find(|name| table.column(name).is_none()) {
        return Err(format!("there is no column `{name}`"));
    }
    let search = request.search.to_lowercase();
    let is_match = |row: &usize| {
        let mut cells = table.columns.iter().map(|(_, cells)| &cells[*row]);
        search.is_empty() || cells.any(|cell| cell.spelt().to_lowercase().contains(&search))
    };
    let matching: Vec<_> = (0..table.rows).filter(is_match).collect();
    let count = if request.count == 0 { MAX_SLICE_ROWS } else { request.count.min(MAX_SLICE_ROWS) };
    let rows = || matching.iter().copied().skip(request.start).take(count);

    let mut columns = vec![("#".into(), rows().map(|row| Datum::Number(row.into())).collect())];
    for (name, cells) in &table.columns {
        if request.columns.is_empty() || request.columns.iter().any(|wanted| **wanted == **name) {
            columns.push((name.clone(), rows().map(|row| cells[row].clone()).collect()));
        }
    }
    let slice = Table { rows: rows().count(), columns };
    let table = Clipper::new(MAX_SLICE_CHARACTERS).show_table(&slice);
    Ok(RowSlice { matching: matching.len(), table })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn orders(count: usize) -> Datum {
        let rows: Vec<_> = (0..count)
            .map(|id| json!({ "id": id, "town": if id % 50 == 7 { "Ayr" } else { "Perth" } }))
            .collect();
        serde_json::from_value(rows.into()).unwrap()
    }

    #[test]
    fn a_small_table_is_whole_and_a_large_one_is_its_start_and_a_summary() {
        let value = json!({ "columns": ["id", "town"], "rows": [[0, "Perth"], [1, "Perth"]] });
        assert_eq!(preview(&orders(2), 100), Preview { value, is_whole: true });
        let Preview { value: start, is_whole } = preview(&orders(5000), 4000);
        assert!(!is_whole && (500..1200).contains(&start.to_string().len()), "{start}");
        assert_eq!(
            summary(&orders(5000)).unwrap(),
            json!({ "id": { "missing": 0, "distinct": 5000, "min": 0, "max": 4999 }, "town": { "missing": 0, "distinct": 2 } })
        );
    }

    #[test]
    fn a_slice_is_by_search_columns_and_range_and_is_bounded() {
        let all = SliceRequest::default;
        let request = SliceRequest {
            search: "AYR".into(),
            columns: vec!["id".into()],
            start: 1,
            count: 2,
            ..all()
        };
        let slice = slice_rows(&orders(500), &request).unwrap();
        assert_eq!(slice.matching, 10);
        assert_eq!(
            json!(slice.table),
            json!({ "columns": ["#", "id"], "rows": [[57, 57], [107, 107]] })
        );
        let too_many = SliceRequest { count: 400, ..all() };
        assert_eq!(slice_rows(&orders(500), &too_many).unwrap().table.rows.len(), 100);
        let unknown = SliceRequest { columns: vec!["x".into()], ..all() };
        assert_eq!(slice_rows(&orders(5), &unknown), Err("there is no column `x`".into()));
        let long = slice_rows(&Datum::Text("é".repeat(500_000).into()), &all()).unwrap();
        assert!(long.matching == 500 && json!(long.table).to_string().len() < 21_000);
    }
}
