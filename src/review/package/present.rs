//! Data as a model is shown it: whole if it is small, and otherwise its start, or a slice on request.

use std::rc::Rc;

use serde_json::{Map, Value, json};

use crate::review::receipt::Inspection;
use crate::value::{Datum, Table};

const MAX_INSPECTED_ROWS: usize = 100;
const MAX_INSPECTED_CHARACTERS: usize = 20_000;
const MAX_SUMMARISED_COLUMNS: usize = 40;
const MAX_LINE: usize = 2000;

/// At most `limit` bytes. It cuts between words where it can.
pub(in crate::review) fn cut(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    let start = &text[..text.floor_char_boundary(limit)];
    let words = start
        .rfind(char::is_whitespace)
        .filter(|at| *at > limit / 2)
        .map_or(start, |at| &start[..at]);
    format!("{words}…")
}

/// A list of objects that all have the same keys is a table too.
fn as_table(data: &Datum) -> Option<Rc<Table>> {
    let width = |row: &Datum| matches!(row, Datum::Map(_)).then(|| row.len()).flatten();
    let is_rows = data.items().len() > 1 && width(&data.items()[0]).is_some();
    let table = (is_rows || matches!(data, Datum::Table(_))).then(|| data.table())??;
    data.items().iter().all(|row| width(row) == Some(table.columns.len())).then_some(table)
}

/// Spends `room`, in characters, on the start of a value.
struct Clipper {
    room: usize,
    is_whole: bool,
}

impl Clipper {
    fn spend(&mut self, characters: usize) {
        self.room = self.room.saturating_sub(characters);
    }

    fn each<T, U>(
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

    fn rows(&mut self, table: &Table, rows: impl Iterator<Item = usize>) -> Value {
        let names =
            self.each(table.columns.iter(), |this, it| this.show(&Datum::Text(it.0.clone())));
        let rows = self.each(rows, |this, row| {
            // A row that is cut short would read as one with values missing.
            let cells = table.columns.iter().take(names.len()).map(|(_, cells)| {
                this.room = this.room.max(40);
                this.show(&cells[row])
            });
            let cells: Vec<_> = cells.collect();
            this.room = if this.room <= 40 { 0 } else { this.room.saturating_sub(cells.len()) };
            cells
        });
        json!({ "columns": names, "rows": rows })
    }

    fn show(&mut self, data: &Datum) -> Value {
        if let Some(table) = as_table(data) {
            return self.rows(&table, 0..table.rows);
        }
        match data {
            Datum::Text(text) => {
                self.is_whole &= text.len() <= self.room;
                let shown = cut(text, self.room);
                self.spend(shown.len() + 2);
                shown.into()
            }
            Datum::List(items) => self.each(items.iter(), Self::show).into(),
            Datum::Map(members) => {
                let member = |this: &mut Self, (key, value): &(Rc<str>, Datum)| {
                    this.spend(key.len() + 3);
                    (cut(key, MAX_LINE), this.show(value))
                };
                Value::Object(self.each(members.iter(), member).into_iter().collect())
            }
            atom => {
                let shown = json!(atom);
                self.spend(shown.to_string().len());
                shown
            }
        }
    }
}

/// The value if it takes at most `limit` characters, and otherwise a quarter as much of its start.
/// Each member of an object gets a share of that.
pub(in crate::review) fn present(data: &Datum, limit: usize) -> (Value, bool) {
    let mut clipper = Clipper { room: limit, is_whole: true };
    let whole = clipper.show(data);
    if clipper.is_whole {
        return (whole, true);
    }
    let start = |data: &Datum, room| Clipper { room, is_whole: true }.show(data);
    match data {
        Datum::Map(members) if members.len() * 40 <= limit / 4 => {
            let share = limit / 4 / members.len().max(1);
            (
                Value::Object(
                    members.iter().map(|(key, it)| (cut(key, 80), start(it, share))).collect(),
                ),
                false,
            )
        }
        _ => (start(data, limit / 4), false),
    }
}

/// What the first rows cannot tell of a table.
pub(crate) fn summary(data: &Datum) -> Option<Value> {
    let column = |(name, cells): &(Rc<str>, Vec<Datum>)| {
        let present = || cells.iter().filter(|it| **it != Datum::Null);
        let distinct: foldhash::HashSet<_> = present().map(Datum::spelt).collect();
        let mut about =
            json!({ "missing": cells.len() - present().count(), "distinct": distinct.len() });
        let numbers = || present().filter_map(|it| Some((it.as_f64()?, it)));
        let order = |a: &(f64, &Datum), b: &(f64, &Datum)| a.0.total_cmp(&b.0);
        if let Some((min, max)) = numbers().min_by(order).zip(numbers().max_by(order)) {
            (about["min"], about["max"]) = (json!(min.1), json!(max.1));
        }
        (cut(name, 80), about)
    };
    Some(
        as_table(data)?
            .columns
            .iter()
            .take(MAX_SUMMARISED_COLUMNS)
            .map(column)
            .collect::<Map<_, _>>()
            .into(),
    )
}

/// Text is inspected by lines, and an object by its members.
fn rows_of(data: &Datum) -> Option<Rc<Table>> {
    let columns = match data {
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
            vec![("line".into(), pieces)]
        }
        Datum::Map(members) => {
            let (keys, values) =
                members.iter().map(|(key, it)| (Datum::Text(key.clone()), it.clone())).unzip();
            vec![("key".into(), keys), ("value".into(), values)]
        }
        other => return other.table(),
    };
    Some(Rc::new(Table { rows: columns[0].1.len(), columns }))
}

/// How many rows match, and the slice of them. An error says what is wrong with the request.
pub(crate) fn inspect(data: &Datum, wanted: &Inspection) -> Result<(usize, Value), String> {
    let part =
        data.at(&wanted.path).ok_or_else(|| format!("there is nothing at `{}`", wanted.path))?;
    let table = rows_of(&part).ok_or("it cannot be read as rows")?;
    if let Some(name) = wanted.columns.iter().find(|name| table.column(name).is_none()) {
        return Err(format!("there is no column `{name}`"));
    }
    let is_wanted =
        |name: &str| wanted.columns.is_empty() || wanted.columns.iter().any(|it| it == name);
    let search = wanted.search.to_lowercase();
    let holds = |row: &usize| {
        search.is_empty()
            || table.columns.iter().any(|it| it.1[*row].spelt().to_lowercase().contains(&search))
    };
    let matching: Vec<_> = (0..table.rows).filter(holds).collect();
    let count =
        if wanted.count == 0 { MAX_INSPECTED_ROWS } else { wanted.count.min(MAX_INSPECTED_ROWS) };
    let rows = || matching.iter().skip(wanted.start).take(count);
    let mut columns = vec![("#".into(), rows().map(|row| Datum::Number((*row).into())).collect())];
    let chosen = table.columns.iter().filter(|it| is_wanted(&it.0));
    columns.extend(
        chosen.map(|(name, cells)| (name.clone(), rows().map(|row| cells[*row].clone()).collect())),
    );
    let slice = Table { rows: rows().count(), columns };
    Ok((
        matching.len(),
        Clipper { room: MAX_INSPECTED_CHARACTERS, is_whole: true }.rows(&slice, 0..slice.rows),
    ))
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
        assert_eq!(
            present(&orders(2), 100),
            (json!({ "columns": ["id", "town"], "rows": [[0, "Perth"], [1, "Perth"]] }), true)
        );
        let (start, is_whole) = present(&orders(5000), 4000);
        assert!(!is_whole && (500..1200).contains(&start.to_string().len()), "{start}");
        assert_eq!(
            summary(&orders(5000)).unwrap(),
            json!({ "id": { "missing": 0, "distinct": 5000, "min": 0, "max": 4999 }, "town": { "missing": 0, "distinct": 2 } })
        );
    }

    #[test]
    fn an_inspection_is_by_search_columns_and_range_and_is_bounded() {
        let ask = |data: &Datum, request| inspect(data, &serde_json::from_value(request).unwrap());
        assert_eq!(
            ask(
                &orders(500),
                json!({ "search": "AYR", "columns": ["id"], "start": 1, "count": 2 })
            ),
            Ok((10, json!({ "columns": ["#", "id"], "rows": [[57, 57], [107, 107]] })))
        );
        assert_eq!(
            ask(&orders(500), json!({ "count": 400 })).unwrap().1["rows"].as_array().unwrap().len(),
            100
        );
        assert_eq!(
            ask(&orders(5), json!({ "columns": ["x"] })),
            Err("there is no column `x`".into())
        );
        let (pieces, slice) = ask(&Datum::Text("é".repeat(500_000).into()), json!({})).unwrap();
        assert!(pieces == 500 && slice.to_string().len() < 21_000);
    }
}
