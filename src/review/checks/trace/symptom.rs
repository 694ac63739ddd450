//! One rule that a table breaks, and whether an earlier table is where it got that from.

use std::cmp::Ordering;
use std::fmt;
use std::rc::Rc;

use foldhash::HashSet;

use super::columns::{Aggregate, Column, as_amount, is_rounding_of, number_in};
use crate::analysis::CellKey;
use crate::error::excerpt;
use crate::review::checks::rows::{BrokenRule, CellRule};
use crate::review::plan::Bounds;
use crate::text::{counted, number};
use crate::value::{Datum, Table};

/// How many columns of a table are tried as the key that it was grouped by.
const MAX_GROUP_KEYS: usize = 3;
/// A change of unit treats all rows alike. So if at most one row in this many is wrong after it,
/// those rows were wrong before.
const ROWS_FOR_OUTLIER: usize = 10;

/// What a table fails to do.
#[derive(Clone)]
pub(super) enum Rule {
    /// No two rows have the same values in the columns.
    Unique,
    /// No value of the column is missing.
    Present,
    /// Each value that is not missing is right.
    Cells(CellRule),
    /// The number in each text of the column is within bounds, as it is once that has been parsed.
    ParsedRange(Bounds),
    /// The table has the column.
    HasColumn,
    /// The column, aggregated by `key`, is within bounds for each group.
    Grouped {
        aggregate: Aggregate,
        key: Option<Rc<str>>,
        bounds: Bounds,
    },
    Sum(Bounds),
    /// The number of distinct values in the column.
    Distinct(Bounds),
    Rows(Bounds),
    /// A rule that only a command knows, and that so can be told only of an equal table.
    Unknown,
}

/// A table, and a rule that it breaks.
#[derive(Clone)]
pub(in crate::review::checks) struct Symptom {
    pub(super) rule: Rule,
    /// The columns that the rule is about, as this table names them.
    pub(super) columns: Vec<Rc<str>>,
    pub(super) table: Rc<Table>,
    /// Whether the table is a file's.
    pub(super) is_of_file: bool,
    /// Whether the rule compares a stage's result with its argument, and so says nothing of earlier stages.
    pub(super) is_about_stage: bool,
}

/// On which side of `bounds` a number lies. `Equal` is within them.
pub(super) fn side_of(bounds: Bounds, number: f64) -> Ordering {
    match bounds.min {
        _ if bounds.contains(number) => Ordering::Equal,
        Some(min) if number < min => Ordering::Less,
        _ => Ordering::Greater,
    }
}

impl Symptom {
    /// The symptom of a declared rule that `table` broke.
    pub(in crate::review::checks) fn of(
        broken: BrokenRule,
        table: Rc<Table>,
        is_of_file: bool,
    ) -> Self {
        let is_about_stage = matches!(broken, BrokenRule::KeepsRows(_));
        let (rule, names) = match broken {
            BrokenRule::Rows(bounds) | BrokenRule::KeepsRows(bounds) => {
                (Rule::Rows(bounds), Vec::new())
            }
            BrokenRule::Cells(name, rule) => (Rule::Cells(rule), vec![name]),
            BrokenRule::Missing(name) => (Rule::Present, vec![name]),
            BrokenRule::Sum(name, bounds) => (Rule::Sum(bounds), vec![name]),
            BrokenRule::Unique(names) => (Rule::Unique, names),
            BrokenRule::Command => (Rule::Unknown, Vec::new()),
        };
        let (rule, columns) = match names.iter().find(|name| Column::named(&table, name).is_none())
        {
            Some(absent) => (Rule::HasColumn, vec![absent.as_str().into()]),
            None => (rule, names.into_iter().map(Into::into).collect()),
        };
        Self { rule, columns, table, is_of_file, is_about_stage }
    }

    /// 0 if the symptom shows where it began: it is in single rows, or rows were lost. A surplus of
    /// rows could be any filter's fault, and a sum is wrong whenever anything else is. So those
    /// decide only where nothing less vague does.
    pub(super) fn vagueness(&self) -> u8 {
        match self.rule {
            Rule::Rows(_) if self.side() == Ordering::Greater => 1,
            Rule::Sum(_) => 2,
            Rule::Unknown => 3,
            _ => 0,
        }
    }

    /// The first column that the rule is about.
    pub(super) fn column(&self) -> Option<Column<'_>> {
        Column::named(&self.table, self.columns.first()?)
    }

    /// Whether `cell` breaks the rule, if that is about single cells.
    pub(super) fn is_wrong(&self, cell: &Datum) -> bool {
        let is_missing = CellKey::ignoring_type(cell) == CellKey::Missing;
        match &self.rule {
            Rule::Present => is_missing,
            Rule::Cells(rule) => *cell != Datum::Null && !rule.holds(cell),
            Rule::ParsedRange(bounds) => {
                number_in(cell).is_some_and(|number| !bounds.contains(number))
            }
            _ => false,
        }
    }

    pub(super) fn wrong_rows(&self, column: Column<'_>) -> Vec<usize> {
        (0..column.cells.len()).filter(|row| self.is_wrong(&column.cells[*row])).collect()
    }

    /// For each row whose key an earlier row has, that key.
    pub(super) fn repeated_keys(&self) -> Vec<Vec<CellKey<'_>>> {
        let columns: Vec<_> =
            self.columns.iter().filter_map(|name| Column::named(&self.table, name)).collect();
        let key = |row: usize| {
            columns
                .iter()
                .map(|column| CellKey::ignoring_type(&column.cells[row]))
                .collect::<Vec<_>>()
        };
        let mut seen = HashSet::default();
        (0..self.table.rows).map(key).filter(|key| !seen.insert(key.clone())).collect()
    }

    /// Whether the table has too few or too many, of rows, values or a sum. `Equal` for any other rule.
    pub(super) fn side(&self) -> Ordering {
        match self.rule {
            Rule::Rows(bounds) => side_of(bounds, self.table.rows as f64),
            Rule::Sum(bounds) => self
                .column()
                .and_then(Column::sum)
                .map_or(Ordering::Equal, |sum| side_of(bounds, sum)),
            _ => Ordering::Equal,
        }
    }

    /// The same symptom in another table, which has `columns` for its own.
    pub(super) fn moved_to(&self, table: &Rc<Table>, columns: Vec<Rc<str>>) -> Self {
        Self { columns, table: table.clone(), is_of_file: false, ..self.clone() }
    }

    /// The symptom as `earlier` has it, if that table breaks the rule with the same values.
    pub(super) fn inherited_from(&self, earlier: &Rc<Table>) -> Option<Self> {
        let with_column = |source: Column<'_>| self.moved_to(earlier, vec![source.name.clone()]);
        match &self.rule {
            Rule::Unique => self.repeats_from(earlier),
            Rule::Present => self
                .gaps_from(earlier)
                .or_else(|| self.wrong_in_same_rows(earlier))
                .map(with_column),
            Rule::Cells(_) | Rule::ParsedRange(_) => self.before_parsing(earlier).or_else(|| {
                let source =
                    self.wrong_values_from(earlier).or_else(|| self.wrong_in_same_rows(earlier));
                source.map(with_column).or_else(|| self.before_scaling(earlier))
            }),
            Rule::HasColumn => {
                let is_kept = |column: Column<'_>| column.source_in(&self.table).is_some();
                let lacks_it = Column::named(earlier, self.columns.first()?).is_none();
                (lacks_it && self.has_rows_of(earlier) && Column::all(earlier).all(is_kept))
                    .then(|| self.moved_to(earlier, self.columns.clone()))
            }
            Rule::Grouped { aggregate, key, bounds } => {
                let column = self.column()?;
                let source =
                    column.source_in(earlier).filter(|source| column.is_taken_from(*source))?;
                let earlier_key = key.as_ref().and_then(|key| Column::named(earlier, key));
                // With no key, the mean of all rows lies among those of the groups. A sum does not.
                let is_comparable =
                    *aggregate == Aggregate::Mean || earlier_key.is_some() == key.is_some();
                let is_broken = || {
                    Some(
                        aggregate.by(earlier_key, source)?.values().any(|it| !bounds.contains(*it)),
                    )
                };
                (column.is_copy_of(source) || (is_comparable && is_broken()?))
                    .then(|| with_column(source))
            }
            Rule::Sum(bounds) => self.sum_from(earlier, *bounds).map(with_column),
            Rule::Distinct(_) => {
                let column = self.column()?;
                column
                    .source_in(earlier)
                    .filter(|source| source.values() == column.values())
                    .map(with_column)
            }
            Rule::Rows(bounds) => {
                let is_as_wrong = side_of(*bounds, earlier.rows as f64) == self.side();
                (is_as_wrong && (earlier.rows == self.table.rows || self.has_rows_of(earlier)))
                    .then(|| self.moved_to(earlier, Vec::new()))
            }
            Rule::Unknown => {
                let is_copied = |column: Column<'_>| {
                    Column::named(earlier, column.name)
                        .map_or(column.name.is_empty(), |source| column.is_copy_of(source))
                };
                (earlier.rows == self.table.rows && Column::all(&self.table).all(is_copied))
                    .then(|| self.moved_to(earlier, Vec::new()))
            }
        }
    }

    /// Whether the table's rows are rows of `earlier`: with as many rows it continues one of its
    /// columns, and otherwise at least half of its columns do.
    fn has_rows_of(&self, earlier: &Table) -> bool {
        let continued =
            Column::all(&self.table).filter(|column| column.source_in(earlier).is_some()).count();
        continued > 0
            && (earlier.rows == self.table.rows || continued * 2 >= self.table.columns.len())
    }

    fn repeats_from(&self, earlier: &Rc<Table>) -> Option<Self> {
        let source = |name: &Rc<str>| {
            Some(Column::named(&self.table, name)?.source_in(earlier)?.name.clone())
        };
        let moved = self.moved_to(earlier, self.columns.iter().map(source).collect::<Option<_>>()?);
        let repeated_before: HashSet<_> = moved.repeated_keys().into_iter().collect();
        let is_inherited = self.repeated_keys().iter().all(|key| repeated_before.contains(key));
        drop(repeated_before);
        is_inherited.then_some(moved)
    }

    /// The column of `earlier` whose missing values account for those here.
    fn gaps_from<'t>(&self, earlier: &'t Table) -> Option<Column<'t>> {
        let column = self.column()?;
        let source = column.source_in(earlier)?;
        let (before, now) = (self.wrong_rows(source).len(), self.wrong_rows(column).len());
        (before >= now || (before > 0 && self.table.rows > earlier.rows)).then_some(source)
    }

    /// The column of `earlier` that has every wrong value, and in which each is wrong too.
    fn wrong_values_from<'t>(&self, earlier: &'t Table) -> Option<Column<'t>> {
        let column = self.column()?;
        let source = column.source_in(earlier)?;
        let wrong_before: HashSet<_> = source
            .cells
            .iter()
            .filter(|cell| self.is_wrong(cell))
            .map(CellKey::ignoring_type)
            .collect();
        let mut wrong_now = column.cells.iter().filter(|cell| self.is_wrong(cell));
        let is_inherited = column.is_copy_of(source)
            || wrong_now.all(|cell| wrong_before.contains(&CellKey::ignoring_type(cell)));
        (is_inherited && !wrong_before.is_empty()).then_some(source)
    }

    /// For numbers out of range, the text in `earlier` that they were faithfully parsed from.
    fn before_parsing(&self, earlier: &Rc<Table>) -> Option<Self> {
        let (Rule::Cells(CellRule::Range(bounds)), Some(column)) = (&self.rule, self.column())
        else {
            return None;
        };
        let is_parsed = |source: &Column<'_>| {
            let is_text = source.cells.iter().any(|cell| cell.as_str().is_some());
            is_text
                && column.cells.iter().all(|cell| cell.as_str().is_none())
                && column.is_copy_of(*source)
        };
        let source = Column::all(earlier).find(is_parsed)?;
        Some(Self {
            rule: Rule::ParsedRange(*bounds),
            ..self.moved_to(earlier, vec![source.name.clone()])
        })
    }

    /// For a few numbers out of range, the column of `earlier` that has them in another unit.
    fn before_scaling(&self, earlier: &Rc<Table>) -> Option<Self> {
        let (Rule::Cells(CellRule::Range(bounds)), Some(column)) = (&self.rule, self.column())
        else {
            return None;
        };
        if earlier.rows != self.table.rows
            || self.wrong_rows(column).len() * ROWS_FOR_OUTLIER > earlier.rows
        {
            return None;
        }
        Column::all(earlier).find_map(|source| {
            let rule = Rule::Cells(CellRule::Range(column.bounds_before_scaling(source, *bounds)?));
            let moved = Self { rule, ..self.moved_to(earlier, vec![source.name.clone()]) };
            (!moved.wrong_rows(source).is_empty()).then_some(moved)
        })
    }

    /// A column of `earlier` that breaks the rule in just the same rows, which are not all rows.
    /// So it is with a product, one of whose factors is missing or negative.
    fn wrong_in_same_rows<'t>(&self, earlier: &'t Table) -> Option<Column<'t>> {
        let wrong = self.wrong_rows(self.column().filter(|_| earlier.rows == self.table.rows)?);
        Column::all(earlier)
            .find(|source| wrong.len() < earlier.rows && self.wrong_rows(*source) == wrong)
    }

    /// The column of `earlier` with the same sum, or with these values and a sum that is as wrong.
    fn sum_from<'t>(&self, earlier: &'t Table, bounds: Bounds) -> Option<Column<'t>> {
        let column = self.column()?;
        let sum = column.sum()?;
        let is_as_wrong = |source: &Column<'_>| {
            source.sum().is_some_and(|sum| side_of(bounds, sum) == self.side())
        };
        let has_same_sum = |source: &Column<'_>| {
            sum != 0.0 && source.sum().is_some_and(|other| (sum - other).abs() <= 1e-6 * sum.abs())
        };
        let continued = column
            .source_in(earlier)
            .filter(|source| source.name == column.name && column.is_taken_from(*source));
        continued.filter(is_as_wrong).or_else(|| Column::all(earlier).find(has_same_sum))
    }

    /// If the table has one row for each group of `earlier`, the symptom in the rows that were grouped.
    pub(super) fn before_grouping(&self, earlier: &Rc<Table>) -> Option<Self> {
        if earlier.rows <= self.table.rows || self.is_about_stage {
            return None;
        }
        // A table that only has some of the earlier rows was filtered, and not grouped.
        let is_passed_on = |column: Column<'_>| {
            column.source_in(earlier).is_some_and(|source| column.is_taken_from(source))
        };
        if Column::all(&self.table).all(is_passed_on) {
            return None;
        }
        let keys = Column::all(&self.table)
            .filter_map(|key| Some((key, Column::named(earlier, key.name)?)));
        let is_group_key = |(key, source): &(Column<'_>, Column<'_>)| {
            key.values().len() == self.table.rows && key.values() == source.values()
        };
        let mut keys = keys.take(MAX_GROUP_KEYS).filter(is_group_key);
        let (rule, source) = match &self.rule {
            Rule::Rows(bounds) => (Rule::Distinct(*bounds), keys.next()?.1),
            Rule::Cells(CellRule::Range(bounds)) => {
                let key = keys.next();
                let (aggregate, source) = self.aggregated_column(earlier, key)?;
                (
                    Rule::Grouped {
                        aggregate,
                        key: key.map(|(_, source)| source.name.clone()),
                        bounds: *bounds,
                    },
                    source,
                )
            }
            _ => return None,
        };
        Some(Self { rule, ..self.moved_to(earlier, vec![source.name.clone()]) })
    }

    /// The column of `earlier` whose mean or sum gives the rule's column. `key` is the column that
    /// names the groups, here and there.
    fn aggregated_column<'t>(
        &self,
        earlier: &'t Table,
        key: Option<(Column<'_>, Column<'t>)>,
    ) -> Option<(Aggregate, Column<'t>)> {
        let column = self.column().filter(|_| key.is_some() || self.table.rows == 1)?;
        let gives_column = |(aggregate, source): &(Aggregate, Column<'_>)| {
            let Some(results) = aggregate.by(key.map(|(_, source)| source), *source) else {
                return false;
            };
            column.cells.iter().enumerate().all(|(row, cell)| {
                let group = key
                    .map_or(CellKey::Missing, |(key, _)| CellKey::ignoring_type(&key.cells[row]));
                as_amount(cell)
                    .zip(results.get(&group))
                    .is_some_and(|(stated, result)| is_rounding_of(stated, *result))
            })
        };
        Column::all(earlier)
            .flat_map(|source| [(Aggregate::Mean, source), (Aggregate::Sum, source)])
            .find(gives_column)
    }
}

/// What is wrong with the table, as a clause.
impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = format!("`{}`", excerpt(&self.columns.join("`, `")));
        let (column, rows) = (self.column(), counted(self.table.rows, "row"));
        let wrong = column.map(|column| self.wrong_rows(column)).unwrap_or_default();
        let count = number(wrong.len() as u64);
        let example = column.zip(wrong.first()).map(|(column, row)| column.cells[*row].to_string());
        let example = excerpt(&example.unwrap_or_default());
        match &self.rule {
            Rule::Unique => write!(
                f,
                "{name} repeats in {} of {rows}",
                number(self.repeated_keys().len() as u64)
            ),
            Rule::Present => write!(f, "{name} is missing in {count} of {rows}"),
            Rule::Cells(rule) => {
                write!(f, "{name} is not {rule} in {count} of {rows}, as with {example}")
            }
            Rule::ParsedRange(bounds) => {
                write!(f, "{name} is not {bounds} in {count} of {rows}, as with {example}")
            }
            Rule::HasColumn => write!(f, "there is no {name}"),
            Rule::Grouped { aggregate, bounds, .. } => {
                write!(f, "{name} has the values whose {} is not {bounds}", aggregate.name())
            }
            Rule::Sum(bounds) => {
                write!(
                    f,
                    "the sum of {name} is {}, and not {bounds}",
                    column.and_then(Column::sum).unwrap_or_default()
                )
            }
            Rule::Distinct(bounds) => {
                let distinct = column.map_or(0, |column| column.values().len());
                write!(f, "{name} has {}, and not {bounds}", counted(distinct, "distinct value"))
            }
            Rule::Rows(bounds) => write!(f, "there are {rows}, and not {bounds}"),
            Rule::Unknown => write!(f, "there are the same {rows} that the command refused"),
        }
    }
}
