//! Holds data against what a check declares of its rows.

use foldhash::HashMap;

use super::spec::{Check, Type};
use super::{Finding, Status};
use crate::error::excerpt;
use crate::value::{Datum, Table};

impl Type {
    /// A CSV file does not say which of its cells are text.
    fn admits(self, cell: &Datum, is_csv: bool) -> bool {
        match (self, cell) {
            (Self::Integer, Datum::Number(number)) => {
                number.as_f64().is_some_and(|it| it.fract() == 0.0)
            }
            (Self::Text, Datum::Number(_)) => is_csv,
            (Self::Boolean, Datum::Text(word)) => {
                is_csv && ["true", "false"].contains(&&*word.to_lowercase())
            }
            (Self::Any, _)
            | (Self::Text, Datum::Text(_))
            | (Self::Number, Datum::Number(_))
            | (Self::Boolean, Datum::Bool(_))
            | (Self::List, Datum::List(_) | Datum::Table(_))
            | (Self::Object, Datum::Map(_)) => true,
            _ => false,
        }
    }
}

/// Numbers that a script has left as text count too.
fn number(cell: &Datum) -> Option<f64> {
    cell.as_f64().or_else(|| cell.as_str()?.trim().parse().ok().filter(|it: &f64| !it.is_nan()))
}

/// Equal for `1` and `1.0`, as they are in Python.
fn identity(cell: &Datum) -> String {
    let text = cell.to_string();
    text.strip_suffix(".0").map_or_else(|| text.clone(), Into::into)
}

type Outcome = Result<(), (Status, String)>;

fn failed<T>(detail: String) -> Result<T, (Status, String)> {
    Err((Status::Failed, detail))
}

struct Rows<'a> {
    check: &'a Check,
    table: &'a Table,
}

impl Rows<'_> {
    fn column(&self, name: &str) -> Result<&[Datum], (Status, String)> {
        let Some(cells) = self.table.column(name).or((self.table.rows == 0).then_some(&[])) else {
            let names: Vec<_> = self.table.columns.iter().take(20).map(|it| &*it.0).collect();
            return failed(format!("there is no such column, only {}", names.join(", ")));
        };
        if self.table.columns.iter().filter(|it| *it.0 == *name).count() > 1 {
            return failed("there is more than one such column".into());
        }
        match cells.iter().find(|it| matches!(it, Datum::Unreadable(_))) {
            Some(Datum::Unreadable(kind)) => {
                Err((Status::Unknown, format!("{kind} cannot be read")))
            }
            _ => Ok(cells),
        }
    }

    /// A missing value is wrong unless its column is `nullable`.
    fn each(&self, name: &str, is_right: impl Fn(&Datum) -> bool) -> Outcome {
        let is_nullable = self.check.nullable.iter().any(|it| it == name);
        let is_wrong =
            |cell: &Datum| if *cell == Datum::Null { !is_nullable } else { !is_right(cell) };
        let mut wrong = self.column(name)?.iter().enumerate().filter(|it| is_wrong(it.1));
        let Some((row, cell)) = wrong.next() else { return Ok(()) };
        let (count, cell) = (wrong.count() + 1, excerpt(&cell.to_string()));
        failed(format!("not so in {count} of {} rows; row {row} has {cell}", self.table.rows))
    }

    fn unique(&self, names: &[String]) -> Outcome {
        let columns = names.iter().map(|name| self.column(name)).collect::<Result<Vec<_>, _>>()?;
        let mut first = HashMap::default();
        let mut repeats = (0..self.table.rows).filter_map(|row| {
            let key: Vec<_> = columns.iter().map(|cells| identity(&cells[row])).collect();
            Some((*first.entry(key.clone()).or_insert(row), row, key)).filter(|it| it.0 != row)
        });
        let Some((earlier, row, key)) = repeats.next() else { return Ok(()) };
        let (count, key) = (repeats.count() + 1, excerpt(&key.join(", ")));
        failed(format!(
            "not so in {count} of {} rows; rows {earlier} and {row} have {key}",
            self.table.rows
        ))
    }
}

/// `argument_rows` is the length of the argument in `keeps_rows`, if the stage has it.
pub(super) fn hold(
    check: &Check,
    data: &Datum,
    is_csv: bool,
    argument_rows: Option<u64>,
) -> Vec<Finding> {
    let finding = |rule: String, outcome: Outcome| {
        let (status, detail) = outcome.err().unwrap_or((Status::Passed, String::new()));
        Finding { rule, status, detail }
    };
    let Some(table) = data.table() else {
        let what =
            if let Datum::Unreadable(kind) = data { kind } else { "a table with so many columns" };
        return vec![finding(
            "its rows".into(),
            Err((Status::Unknown, format!("{what} cannot be read"))),
        )];
    };
    let (rows, mut findings) = (Rows { check, table: &table }, Vec::new());
    let count = data.len().unwrap_or(usize::from(*data != Datum::Null));
    let counted = |is_right| if is_right { Ok(()) } else { failed(format!("it has {count}")) };
    if let Some(bounds) = check.rows.map(|it| it.bounds()) {
        findings.push(finding(format!("rows: {bounds}"), counted(bounds.holds(count as f64))));
    }
    if let Some(name) = &check.keeps_rows {
        findings.push(match argument_rows {
            Some(given) => finding(
                format!("as many rows as `{name}`, which has {given}"),
                counted(given == count as u64),
            ),
            None => finding(
                format!("as many rows as `{name}`"),
                Err((Status::Unknown, "it has no such argument with rows".into())),
            ),
        });
    }
    for (name, kind) in check.columns.all() {
        let word =
            if kind == Type::Any { "present".into() } else { format!("{kind:?}").to_lowercase() };
        let is_there = kind == Type::Any
            && check.nullable.iter().any(|it| it == name)
            && table.column(name).is_some();
        let outcome =
            if is_there { Ok(()) } else { rows.each(name, |cell| kind.admits(cell, is_csv)) };
        findings.push(finding(format!("`{name}` is {word}"), outcome));
    }
    for (name, bounds) in &check.range {
        let outcome = rows.each(name, |cell| number(cell).is_some_and(|it| bounds.holds(it)));
        findings.push(finding(format!("`{name}` is {bounds}"), outcome));
    }
    for (name, bounds) in &check.sum {
        let outcome = rows.each(name, |cell| number(cell).is_some()).and_then(|()| {
            let sum: f64 = rows.column(name)?.iter().filter_map(number).sum();
            // Adding floats in another order moves the last digits.
            let cells = rows.column(name)?.iter().filter_map(number);
            let size: f64 = cells.clone().map(f64::abs).sum();
            let slack = if cells.clone().all(|it| it.fract() == 0.0) {
                0.0
            } else {
                size * f64::EPSILON * table.rows as f64
            };
            let is_near = bounds.min.is_none_or(|min| sum + slack >= min)
                && bounds.max.is_none_or(|max| sum - slack <= max);
            if is_near { Ok(()) } else { failed(format!("it is {sum}")) }
        });
        findings.push(finding(format!("the sum of `{name}` is {bounds}"), outcome));
    }
    for (name, values) in &check.one_of {
        let allowed: Vec<_> = values
            .iter()
            .filter_map(|it| serde_json::from_value(it.clone()).ok())
            .map(|it| identity(&it))
            .collect();
        let quoted = |cell: &Datum| format!("\"{cell}\"");
        let outcome = rows.each(name, |cell| {
            allowed.contains(&identity(cell)) || (is_csv && allowed.contains(&quoted(cell)))
        });
        findings
            .push(finding(format!("`{name}` is one of {}", excerpt(&allowed.join(", "))), outcome));
    }
    for key in &check.unique {
        findings.push(finding(
            format!("`{}` is unique", key.columns().join("`, `")),
            rows.unique(key.columns()),
        ));
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdicts(check: &str, json: &str) -> Vec<String> {
        let findings = hold(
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
