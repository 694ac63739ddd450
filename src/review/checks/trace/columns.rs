//! Tells whether the values of a column came from a column of an earlier table.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use crate::analysis::CellKey;
use crate::review::checks::rows::as_number;
use crate::review::plan::Bounds;
use crate::value::{Datum, Table};

/// The most decimals that a value is taken to have been rounded to.
const MAX_DECIMALS: i32 = 6;
/// Columns with fewer distinct values than this agree by chance too often to show a renaming.
const MIN_DISTINCT_TO_MATCH: usize = 3;
/// How far a rounding may move a scaled value, as a share of the range of its column.
const SCALING_SLACK: f64 = 1e-3;

/// A column of a table.
#[derive(Clone, Copy)]
pub(super) struct Column<'t> {
    pub(super) name: &'t Rc<str>,
    pub(super) cells: &'t [Datum],
}

impl<'t> Column<'t> {
    pub(super) fn all(table: &'t Table) -> impl Iterator<Item = Self> {
        table.columns.iter().map(|(name, cells)| Self { name, cells })
    }

    /// The column with this name, or else with this name in another letter case.
    pub(super) fn named(table: &'t Table, name: &str) -> Option<Self> {
        let is_alike = |column: &Self| column.name.trim().eq_ignore_ascii_case(name.trim());
        Self::all(table)
            .find(|column| **column.name == *name)
            .or_else(|| Self::all(table).find(is_alike))
    }

    pub(super) fn keys(self) -> impl Iterator<Item = CellKey<'t>> {
        self.cells.iter().map(CellKey::ignoring_type)
    }

    /// Its distinct values, without the missing one.
    pub(super) fn values(self) -> HashSet<CellKey<'t>> {
        self.keys().filter(|key| *key != CellKey::Missing).collect()
    }

    /// Whether it has the values of `earlier` row for row, as they were or rounded.
    pub(super) fn is_copy_of(self, earlier: Column<'_>) -> bool {
        self.cells.len() == earlier.cells.len()
            && self
                .cells
                .iter()
                .zip(earlier.cells)
                .all(|(cell, earlier)| is_same_or_rounded(cell, earlier))
    }

    /// Whether each of its values is one of `earlier`, or it is a copy of that.
    pub(super) fn is_taken_from(self, earlier: Column<'_>) -> bool {
        // A search for the first value rules out most columns, and needs no set.
        let first = self.keys().find(|key| *key != CellKey::Missing);
        self.is_copy_of(earlier)
            || (first.is_some_and(|first| {
                first != CellKey::Other && earlier.keys().any(|key| key == first)
            }) && self.values().is_subset(&earlier.values()))
    }

    /// The column of `earlier` that this one continues: by its name, or renamed, by its values.
    pub(super) fn source_in(self, earlier: &Table) -> Option<Column<'_>> {
        Column::named(earlier, self.name).or_else(|| {
            let distinct = self.values().len();
            let copied =
                Column::all(earlier).find(|source| distinct > 0 && self.is_copy_of(*source));
            let candidates = || Column::all(earlier).filter(|_| distinct >= MIN_DISTINCT_TO_MATCH);
            copied.or_else(|| candidates().find(|source| self.is_taken_from(*source)))
        })
    }

    /// `bounds` on this column as bounds on `earlier`, if this is that one in another unit: the same
    /// factor and offset turn each row of that into this.
    pub(super) fn bounds_before_scaling(
        self,
        earlier: Column<'_>,
        bounds: Bounds,
    ) -> Option<Bounds> {
        let rows = earlier.cells.iter().zip(self.cells).filter(|(_, cell)| **cell != Datum::Null);
        let points = rows
            .map(|(before, after)| as_number(before).zip(as_number(after)))
            .collect::<Option<Vec<_>>>()?;
        let by_input = |left: &&(f64, f64), right: &&(f64, f64)| left.0.total_cmp(&right.0);
        let ((low, from), (high, to)) =
            (*points.iter().min_by(by_input)?, *points.iter().max_by(by_input)?);
        let factor = (to - from) / (high - low);
        let is_on_line = |(before, after): &(f64, f64)| {
            (from + (before - low) * factor - after).abs() <= (to - from) * SCALING_SLACK
        };
        let is_scaled = factor > 0.0
            && earlier.values().len() >= MIN_DISTINCT_TO_MATCH
            && points.iter().all(is_on_line);
        // Rounded, so that a bound which is a round number there reads as one.
        let unscaled = |bound: f64| ((low + (bound - from) / factor) * 1e6).round() / 1e6;
        is_scaled.then(|| Bounds { min: bounds.min.map(unscaled), max: bounds.max.map(unscaled) })
    }

    /// The sum of its numbers. `None` if it has a value that is no number.
    pub(super) fn sum(self) -> Option<f64> {
        self.cells.iter().filter(|cell| **cell != Datum::Null).map(as_amount).sum()
    }
}

/// A number, or a boolean as the number that a sum takes it for.
pub(super) fn as_amount(cell: &Datum) -> Option<f64> {
    if let Datum::Bool(value) = cell { Some(u8::from(*value).into()) } else { as_number(cell) }
}

/// A number, or the one number that a text holds beside a unit or thousands separators: `$1,200.50`.
pub(super) fn number_in(cell: &Datum) -> Option<f64> {
    let is_of_number = |character: char| character.is_ascii_digit() || character == '-';
    as_number(cell).or_else(|| {
        let digits =
            cell.as_str()?.trim_matches(|character| !is_of_number(character) && character != '.');
        digits.replace(',', "").parse().ok()
    })
}

/// Whether `cell` is `earlier`, perhaps in another type or rounded.
pub(super) fn is_same_or_rounded(cell: &Datum, earlier: &Datum) -> bool {
    let key = CellKey::ignoring_type(cell);
    (key == CellKey::ignoring_type(earlier) && (key != CellKey::Other || cell == earlier))
        || as_number(cell)
            .zip(number_in(earlier))
            .is_some_and(|(number, earlier)| is_rounding_of(number, earlier))
}

/// Whether `number` is `exact`, but for the last digits or a rounding.
pub(super) fn is_rounding_of(number: f64, exact: f64) -> bool {
    let slack = exact.abs() * 1e-9;
    let is_rounded_to = |decimals: i32| {
        let scale = 10_f64.powi(decimals);
        (number * scale).round() / scale == number && (number - exact).abs() <= 0.5 / scale + slack
    };
    (number - exact).abs() <= slack || (0..=MAX_DECIMALS).any(is_rounded_to)
}

/// How the values of a group become one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aggregate {
    Mean,
    Sum,
}

impl Aggregate {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Mean => "mean",
            Self::Sum => "sum",
        }
    }

    /// The result for each value of `key`, or with no key for all rows. `None` unless `values` are numbers.
    pub(super) fn by<'t>(
        self,
        key: Option<Column<'t>>,
        values: Column<'_>,
    ) -> Option<HashMap<CellKey<'t>, f64>> {
        let mut groups = HashMap::<_, (f64, f64)>::default();
        for (row, cell) in values.cells.iter().enumerate().filter(|(_, cell)| **cell != Datum::Null)
        {
            let group = key.map_or(Some(CellKey::Missing), |key| {
                key.cells.get(row).map(CellKey::ignoring_type)
            })?;
            let (sum, count) = groups.entry(group).or_default();
            (*sum, *count) = (*sum + as_amount(cell)?, *count + 1.0);
        }
        let result = |(sum, count): (f64, f64)| if self == Self::Mean { sum / count } else { sum };
        Some(groups.into_iter().map(|(group, totals)| (group, result(totals))).collect())
    }
}
