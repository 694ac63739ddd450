//! Holds data against what a check declares of its rows.

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::Value;

use super::findings::{CheckStatus, Finding};
use crate::error::excerpt;
use crate::review::plan::{Bounds, Check, ColumnType};
use crate::value::{Datum, Table};

/// Why a rule did not pass.
struct NotPassed {
    status: CheckStatus,
    detail: String,
}

impl NotPassed {
    fn failed(detail: String) -> Self {
        Self { status: CheckStatus::Failed, detail }
    }

    fn unknown(detail: String) -> Self {
        Self { status: CheckStatus::Unknown, detail }
    }
}

/// A finding for each rule that `check` has for the rows of `data`.
///
/// `argument_rows` is the length of the argument in `keeps_rows`, if the stage has it.
pub(super) fn check_rows(
    check: &Check,
    data: &Datum,
    is_csv: bool,
    argument_rows: Option<u64>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut add = |rule: String, outcome: Result<(), NotPassed>| {
        findings.push(match outcome {
            Ok(()) => Finding { rule, status: CheckStatus::Passed, detail: String::new() },
            Err(NotPassed { status, detail }) => Finding { rule, status, detail },
        });
    };
    let Some(table) = data.table() else {
        let what =
            if let Datum::Unreadable(what) = data { what } else { "a table with so many columns" };
        add("its rows".into(), Err(NotPassed::unknown(format!("{what} cannot be read"))));
        return findings;
    };
    let count = data.len().unwrap_or(usize::from(*data != Datum::Null));
    let count_rule = |holds: bool| {
        if holds { Ok(()) } else { Err(NotPassed::failed(format!("it has {count}"))) }
    };
    if let Some(bounds) = check.rows.map(|rows| rows.bounds()) {
        add(format!("rows: {bounds}"), count_rule(bounds.contains(count as f64)));
    }
    match (&check.keeps_rows, argument_rows) {
        (Some(name), Some(given)) => {
            add(
                format!("as many rows as `{name}`, which has {given}"),
                count_rule(given == count as u64),
            );
        }
        (Some(name), None) => {
            let missing = NotPassed::unknown("it has no such argument with rows".into());
            add(format!("as many rows as `{name}`"), Err(missing));
        }
        (None, _) => {}
    }
    let rows = CheckedRows { table: &table, nullable: &check.nullable, is_csv };
    for (name, column_type) in check.columns.with_types() {
        add(format!("`{name}` is {}", column_type.adjective()), rows.has_type(name, column_type));
    }
    for (name, bounds) in &check.range {
        let is_within =
            |cell: &Datum| as_number(cell).is_some_and(|number| bounds.contains(number));
        add(format!("`{name}` is {bounds}"), rows.every_cell(name, is_within));
    }
    for (name, bounds) in &check.sum {
        add(format!("the sum of `{name}` is {bounds}"), rows.has_sum_within(name, bounds));
    }
    for (name, values) in &check.one_of {
        let allowed: Vec<_> = values.iter().filter_map(comparable_value).collect();
        add(
            format!("`{name}` is one of {}", excerpt(&allowed.join(", "))),
            rows.is_one_of(name, &allowed),
        );
    }
    for key in &check.unique {
        add(format!("`{}` is unique", key.columns().join("`, `")), rows.is_unique(key.columns()));
    }
    findings
}

/// Why the rows of the file `name` cannot be read from its `content`. Its lines are not its rows.
pub(super) fn why_no_rows(name: &str, content: &Datum) -> Option<String> {
    match content {
        Datum::Text(text) => Datum::parse_file(name, text).err(),
        Datum::Unreadable(what) if **what == *Datum::BYTES => {
            Some("its bytes cannot be read: they are neither UTF-8 nor UTF-16 text".into())
        }
        _ => None,
    }
}

/// A table that is being checked.
struct CheckedRows<'a> {
    table: &'a Table,
    /// The columns that may have missing values.
    nullable: &'a [String],
    /// Whether it is from a CSV file, which does not say which of its cells are text.
    is_csv: bool,
}

impl CheckedRows<'_> {
    /// The columns with this name. If a CSV file has none, letter case and outer spaces are ignored.
    fn columns_named(&self, name: &str) -> impl Iterator<Item = &[Datum]> {
        let is_loose = self.is_csv && self.table.column(name).is_none();
        let plain = |name: &str| name.trim().to_lowercase();
        let is_it = move |other: &str| other == name || (is_loose && plain(other) == plain(name));
        self.table
            .columns
            .iter()
            .filter(move |(other, _)| is_it(other))
            .map(|(_, cells)| &cells[..])
    }

    /// The cells of a column. A table with no rows has every column.
    fn column(&self, name: &str) -> Result<&[Datum], NotPassed> {
        let mut columns = self.columns_named(name);
        let Some(cells) = columns.next().or((self.table.rows == 0).then_some(&[])) else {
            let names: Vec<_> =
                self.table.columns.iter().take(20).map(|(name, _)| &**name).collect();
            return Err(NotPassed::failed(format!(
                "there is no such column, only {}",
                names.join(", ")
            )));
        };
        if columns.next().is_some() {
            return Err(NotPassed::failed("there is more than one such column".into()));
        }
        for cell in cells {
            if let Datum::Unreadable(what) = cell {
                return Err(NotPassed::unknown(format!("{what} cannot be read")));
            }
        }
        Ok(cells)
    }

    fn is_nullable(&self, name: &str) -> bool {
        self.nullable.iter().any(|nullable| nullable == name)
    }

    /// Requires `is_right` of each cell of a column. A missing value is wrong unless it is nullable.
    fn every_cell(&self, name: &str, is_right: impl Fn(&Datum) -> bool) -> Result<(), NotPassed> {
        let is_nullable = self.is_nullable(name);
        let is_wrong =
            |cell: &Datum| if *cell == Datum::Null { !is_nullable } else { !is_right(cell) };
        let mut wrong = self.column(name)?.iter().enumerate().filter(|(_, cell)| is_wrong(cell));
        let Some((row, cell)) = wrong.next() else { return Ok(()) };
        Err(self
            .failed_in(wrong.count() + 1, &format!("row {row} has {}", excerpt(&cell.to_string()))))
    }

    fn failed_in(&self, wrong_rows: usize, example: &str) -> NotPassed {
        NotPassed::failed(format!("not so in {wrong_rows} of {} rows; {example}", self.table.rows))
    }

    fn has_type(&self, name: &str, column_type: ColumnType) -> Result<(), NotPassed> {
        // Such a column only has to be there, and so passes even if its cells cannot be read.
        if column_type == ColumnType::Any
            && self.is_nullable(name)
            && self.columns_named(name).next().is_some()
        {
            return Ok(());
        }
        self.every_cell(name, |cell| match (column_type, cell) {
            (ColumnType::Integer, Datum::Number(number)) => {
                number.as_f64().is_some_and(|number| number.fract() == 0.0)
            }
            (ColumnType::Text, Datum::Number(_)) => self.is_csv,
            (ColumnType::Boolean, Datum::Text(word)) => {
                self.is_csv && ["true", "false"].contains(&&*word.to_lowercase())
            }
            (ColumnType::Any, _)
            | (ColumnType::Text, Datum::Text(_))
            | (ColumnType::Number, Datum::Number(_))
            | (ColumnType::Boolean, Datum::Bool(_))
            | (ColumnType::List, Datum::List(_) | Datum::Table(_))
            | (ColumnType::Object, Datum::Map(_)) => true,
            _ => false,
        })
    }

    fn has_sum_within(&self, name: &str, bounds: &Bounds) -> Result<(), NotPassed> {
        self.every_cell(name, |cell| as_number(cell).is_some())?;
        let numbers: Vec<_> = self.column(name)?.iter().filter_map(as_number).collect();
        let sum: f64 = numbers.iter().sum();
        // Adding floats in another order moves the last digits.
        let tolerance = if numbers.iter().all(|number| number.fract() == 0.0) {
            0.0
        } else {
            numbers.iter().map(|number| number.abs()).sum::<f64>()
                * f64::EPSILON
                * self.table.rows as f64
        };
        let is_within = bounds.min.is_none_or(|min| sum + tolerance >= min)
            && bounds.max.is_none_or(|max| sum - tolerance <= max);
        if is_within { Ok(()) } else { Err(NotPassed::failed(format!("it is {sum}"))) }
    }

    /// `allowed` is in the form that [`comparable`] gives.
    fn is_one_of(&self, name: &str, allowed: &[String]) -> Result<(), NotPassed> {
        self.every_cell(name, |cell| {
            allowed.contains(&comparable(cell))
                || (self.is_csv && allowed.contains(&format!("\"{cell}\"")))
        })
    }

    fn is_unique(&self, names: &[String]) -> Result<(), NotPassed> {
        let columns = names.iter().map(|name| self.column(name)).collect::<Result<Vec<_>, _>>()?;
        let mut first_row_of_key = HashMap::default();
        let mut repeats = (0..self.table.rows).filter_map(|row| {
            let key: Vec<_> = columns.iter().map(|cells| comparable(&cells[row])).collect();
            let first_row = *first_row_of_key.entry(key.clone()).or_insert(row);
            (first_row != row).then_some((first_row, row, key))
        });
        let Some((first_row, row, key)) = repeats.next() else { return Ok(()) };
        let example = format!("rows {first_row} and {row} have {}", excerpt(&key.join(", ")));
        Err(self.failed_in(repeats.count() + 1, &example))
    }
}

/// The number in a cell, also where a script has left it as text.
fn as_number(cell: &Datum) -> Option<f64> {
    cell.as_f64()
        .or_else(|| cell.as_str()?.trim().parse().ok().filter(|number: &f64| !number.is_nan()))
}

/// A cell as JSON that is the same for `1` and `1.0`, which are equal in Python.
fn comparable(cell: &Datum) -> String {
    let text = cell.to_string();
    text.strip_suffix(".0").unwrap_or(&text).to_owned()
}

/// Like [`comparable`], for a value in a plan.
fn comparable_value(value: &Value) -> Option<String> {
    Datum::deserialize(value).ok().map(|value| comparable(&value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdicts(check: &str, json: &str) -> Vec<String> {
        let findings = check_rows(
            &toml::from_str(check).unwrap(),
            &serde_json::from_str(json).unwrap(),
            false,
            Some(3),
        );
        findings.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn each_rule_names_its_first_wrong_row() {
        let rows =
            r#"[{"id":1,"n":5,"k":"a"},{"id":1.0,"n":null,"k":"b"},{"id":2,"n":"-1","k":"c"}]"#;
        for (check, finding) in [
            ("rows = 3", "passed: rows: 3"),
            ("rows = { max = 2 }", "failed: rows: at most 2: it has 3"),
            ("keeps_rows = 'x'", "passed: as many rows as `x`, which has 3"),
            ("columns = ['z']", "failed: `z` is present: there is no such column, only id, n, k"),
            ("columns = { id = 'integer' }", "passed: `id` is integer"),
            (
                "columns = { n = 'number' }",
                "failed: `n` is number: not so in 2 of 3 rows; row 1 has null",
            ),
            (
                "range.n.min = 0\nnullable = ['n']",
                "failed: `n` is at least 0: not so in 1 of 3 rows; row 2 has \"-1\"",
            ),
            (
                "range.k.min = 0",
                "failed: `k` is at least 0: not so in 3 of 3 rows; row 0 has \"a\"",
            ),
            ("sum.id = { min = 4, max = 4 }", "passed: the sum of `id` is 4"),
            (
                "one_of.k = ['a', 'b']",
                "failed: `k` is one of \"a\", \"b\": not so in 1 of 3 rows; row 2 has \"c\"",
            ),
            (
                "unique = ['id']",
                "failed: `id` is unique: not so in 1 of 3 rows; rows 0 and 1 have 1",
            ),
            ("unique = [['id', 'k']]", "passed: `id`, `k` is unique"),
        ] {
            assert_eq!(verdicts(check, rows), [finding]);
        }
    }

    #[test]
    fn a_csv_column_is_found_whatever_its_case_and_spaces() {
        let check = toml::from_str("columns = { amount = 'number' }").unwrap();
        let status = |text: &str| {
            check_rows(&check, &Datum::of_file("t.csv", text.as_bytes()), true, None)[0].to_string()
        };
        assert_eq!(status("id, Amount \n1, 2.5\n"), "passed: `amount` is number");
        assert!(status("Amount,AMOUNT\n1,2\n").ends_with("more than one such column"));
    }

    #[test]
    fn a_lone_value_is_a_row_and_nothing_is_none() {
        assert_eq!(verdicts("range.value.max = 1", "0.5"), ["passed: `value` is at most 1"]);
        assert_eq!(
            verdicts("range.score.max = 1", r#"{"score":1}"#),
            ["passed: `score` is at most 1"]
        );
        assert_eq!(
            verdicts("sum.value = { min = 1, max = 1 }", "[0.7, 0.2, 0.1]"),
            ["passed: the sum of `value` is 1"]
        );
        assert!(verdicts("sum.value.max = 12e9", "[12000000000, 10]")[0].starts_with("failed"));
        assert_eq!(verdicts("rows.min = 1", "null"), ["failed: rows: at least 1: it has 0"]);
    }
}
