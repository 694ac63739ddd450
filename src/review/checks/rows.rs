//! Holds data against what a check declares of its rows.

use std::fmt;

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::Value;

use super::findings::{CheckStatus, Finding};
use crate::error::excerpt;
use crate::review::plan::{Bounds, Check, ColumnType, UniqueKey};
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

/// What each value of a column must be.
#[derive(Clone)]
pub(super) enum CellRule {
    Type {
        column_type: ColumnType,
        is_csv: bool,
    },
    /// A number, or text that spells one.
    Summable,
    Range(Bounds),
    /// `allowed` is in the form that [`comparable`] gives.
    OneOf {
        allowed: Vec<String>,
        is_csv: bool,
    },
}

impl CellRule {
    /// Whether a cell that is not missing is right.
    pub(super) fn holds(&self, cell: &Datum) -> bool {
        match self {
            Self::Type { column_type, is_csv } => has_type(cell, *column_type, *is_csv),
            Self::Summable => as_number(cell).is_some(),
            Self::Range(bounds) => as_number(cell).is_some_and(|number| bounds.contains(number)),
            Self::OneOf { allowed, is_csv } => {
                allowed.contains(&comparable(cell))
                    || (*is_csv && allowed.contains(&format!("\"{cell}\"")))
            }
        }
    }
}

/// The words that complete "the column is".
impl fmt::Display for CellRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Type { column_type, .. } => f.write_str(column_type.adjective()),
            Self::Summable => f.write_str("a number"),
            Self::Range(bounds) => bounds.fmt(f),
            Self::OneOf { allowed, .. } => write!(f, "one of {}", excerpt(&allowed.join(", "))),
        }
    }
}

/// A rule that failed, in a form that can be tried on other tables.
pub(super) enum BrokenRule {
    Rows(Bounds),
    KeepsRows(Bounds),
    /// A value of this column is missing, or the whole column is.
    Missing(String),
    Cells(String, CellRule),
    Sum(String, Bounds),
    Unique(Vec<String>),
    Command,
}

/// What holding data against a check found.
#[derive(Default)]
pub(super) struct RowFindings {
    pub(super) findings: Vec<Finding>,
    /// One for each finding that is a failure.
    pub(super) broken: Vec<BrokenRule>,
}

impl RowFindings {
    fn add(
        &mut self,
        rule: String,
        outcome: Result<(), NotPassed>,
        broken: impl FnOnce() -> BrokenRule,
    ) {
        let finding = match outcome {
            Ok(()) => Finding { rule, status: CheckStatus::Passed, detail: String::new() },
            Err(NotPassed { status, detail }) => Finding { rule, status, detail },
        };
        self.broken.extend((finding.status == CheckStatus::Failed).then(broken));
        self.findings.push(finding);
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
) -> RowFindings {
    let mut found = RowFindings::default();
    let Some(table) = data.table() else {
        let what =
            if let Datum::Unreadable(what) = data { what } else { "a table with so many columns" };
        found.findings.push(not_checked("its rows".into(), format!("{what} cannot be read")));
        return found;
    };
    let count = data.len().unwrap_or(usize::from(*data != Datum::Null));
    let count_rule = |holds: bool| {
        if holds { Ok(()) } else { Err(NotPassed::failed(format!("it has {count}"))) }
    };
    if let Some(bounds) = check.rows.map(|rows| rows.bounds()) {
        found.add(format!("rows: {bounds}"), count_rule(bounds.contains(count as f64)), || {
            BrokenRule::Rows(bounds)
        });
    }
    match (&check.keeps_rows, argument_rows) {
        (Some(name), Some(given)) => {
            let exactly = Bounds { min: Some(given as f64), max: Some(given as f64) };
            let rule = format!("as many rows as `{name}`, which has {given}");
            found.add(rule, count_rule(given == count as u64), || BrokenRule::KeepsRows(exactly));
        }
        (Some(name), None) => {
            let rule = format!("as many rows as `{name}`");
            found.findings.push(not_checked(rule, "it has no such argument with rows".into()));
        }
        (None, _) => {}
    }
    let rows = CheckedRows { table: &table, nullable: &check.nullable, is_csv };
    let add_cell_rule = |found: &mut RowFindings, name: &str, rule: CellRule| {
        found.add(format!("`{name}` is {rule}"), rows.every_cell(name, &rule), || {
            rows.broken_in_cells(name, &rule).unwrap_or_else(|| BrokenRule::Missing(name.into()))
        });
    };
    for (name, column_type) in check.columns.with_types() {
        add_cell_rule(&mut found, name, CellRule::Type { column_type, is_csv });
    }
    for (name, bounds) in &check.range {
        add_cell_rule(&mut found, name, CellRule::Range(*bounds));
    }
    for (name, bounds) in &check.sum {
        found.add(
            format!("the sum of `{name}` is {bounds}"),
            rows.has_sum_within(name, bounds),
            || {
                rows.broken_in_cells(name, &CellRule::Summable)
                    .unwrap_or_else(|| BrokenRule::Sum(name.clone(), *bounds))
            },
        );
    }
    for (name, values) in &check.one_of {
        let allowed = values.iter().filter_map(comparable_value).collect();
        add_cell_rule(&mut found, name, CellRule::OneOf { allowed, is_csv });
    }
    for key in check.unique.iter().map(UniqueKey::columns) {
        found.add(format!("`{}` is unique", key.join("`, `")), rows.is_unique(key), || {
            BrokenRule::Unique(key.into())
        });
    }
    found
}

fn not_checked(rule: String, detail: String) -> Finding {
    Finding { rule, status: CheckStatus::Unknown, detail }
}

/// Why the rows of the file `name` cannot be read from its `content`. Its lines are not its rows.
pub(super) fn why_no_rows(name: &str, content: &Datum) -> Option<String> {
    match content {
        Datum::Text(text) => Datum::parse_file(name, text).err(),
        Datum::Unreadable(what) if **what == *Datum::BYTES => {
            Some("its bytes cannot be read: they are neither UTF-8 nor UTF-16 text".into())
        }
        Datum::Unreadable(what) => Some(format!("{what} cannot be read")),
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

    /// Requires `rule` of each cell of a column. A missing value is wrong unless it is nullable.
    fn every_cell(&self, name: &str, rule: &CellRule) -> Result<(), NotPassed> {
        let is_nullable = self.is_nullable(name);
        // Such a column only has to be there, and so passes even if its cells cannot be read.
        if matches!(rule, CellRule::Type { column_type: ColumnType::Any, .. })
            && is_nullable
            && self.columns_named(name).next().is_some()
        {
            return Ok(());
        }
        let is_wrong =
            |cell: &Datum| if *cell == Datum::Null { !is_nullable } else { !rule.holds(cell) };
        let mut wrong = self.column(name)?.iter().enumerate().filter(|(_, cell)| is_wrong(cell));
        let Some((row, cell)) = wrong.next() else { return Ok(()) };
        Err(self
            .failed_in(wrong.count() + 1, &format!("row {row} has {}", excerpt(&cell.to_string()))))
    }

    fn failed_in(&self, wrong_rows: usize, example: &str) -> NotPassed {
        NotPassed::failed(format!("not so in {wrong_rows} of {} rows; {example}", self.table.rows))
    }

    /// How the cells of a column break `rule`, if they do: by a missing value, or else by a wrong one.
    fn broken_in_cells(&self, name: &str, rule: &CellRule) -> Option<BrokenRule> {
        let cells = self.column(name).ok()?;
        if !self.is_nullable(name) && cells.contains(&Datum::Null) {
            return Some(BrokenRule::Missing(name.into()));
        }
        let is_wrong = |cell: &Datum| *cell != Datum::Null && !rule.holds(cell);
        cells.iter().any(is_wrong).then(|| BrokenRule::Cells(name.into(), rule.clone()))
    }

    fn has_sum_within(&self, name: &str, bounds: &Bounds) -> Result<(), NotPassed> {
        self.every_cell(name, &CellRule::Summable)?;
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

/// Whether a cell is of a type. A CSV file does not say which of its cells are text.
fn has_type(cell: &Datum, column_type: ColumnType, is_csv: bool) -> bool {
    match (column_type, cell) {
        (ColumnType::Integer, Datum::Number(number)) => {
            number.as_f64().is_some_and(|number| number.fract() == 0.0)
        }
        (ColumnType::Text, Datum::Number(_)) => is_csv,
        (ColumnType::Boolean, Datum::Text(word)) => {
            is_csv && ["true", "false"].contains(&&*word.to_lowercase())
        }
        (ColumnType::Any, _)
        | (ColumnType::Text, Datum::Text(_))
        | (ColumnType::Number, Datum::Number(_))
        | (ColumnType::Boolean, Datum::Bool(_))
        | (ColumnType::List, Datum::List(_) | Datum::Table(_))
        | (ColumnType::Object, Datum::Map(_)) => true,
        _ => false,
    }
}

/// The number in a cell, also where a script has left it as text.
pub(super) fn as_number(cell: &Datum) -> Option<f64> {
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
        findings.findings.iter().map(ToString::to_string).collect()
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
            check_rows(&check, &Datum::of_file("t.csv", text.as_bytes()), true, None).findings[0]
                .to_string()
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
