//! A table in a few figures: its shape, and how many values of each column are missing or distinct.

use std::fmt;
use std::rc::Rc;

use foldhash::HashSet;
use serde::Serialize;

use crate::text::{counted, number};
use crate::value::{Datum, Table};

/// The most members of a tuple or a dict that are searched for tables.
const MAX_MEMBERS: usize = 16;
/// What the usual readers of CSV take for a missing value.
const MISSING_MARKS: [&str; 10] =
    ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"];

/// How many rows and columns a table has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Shape {
    pub(crate) rows: u64,
    /// Null for a list or a series, and for a list of dicts that was not read.
    pub(crate) columns: Option<u64>,
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.columns {
            Some(columns) => write!(f, "{} × {}", number(self.rows), number(columns)),
            None => f.write_str(&counted(self.rows, "row")),
        }
    }
}

/// A cell in a form that is equal for `1` and `1.0`, and can be hashed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum CellKey<'a> {
    Missing,
    Integer(i128),
    /// The bits of a float that is no integer.
    Float(u64),
    Text(&'a str),
    /// A list, a map, or what cannot be read. Two of these need not be equal cells.
    Other,
}

impl<'a> CellKey<'a> {
    pub(crate) fn of(cell: &'a Datum) -> Self {
        match cell {
            Datum::Null => Self::Missing,
            Datum::Bool(value) => Self::Text(if *value { "True" } else { "False" }),
            Datum::Number(number) => {
                let float = || number.as_f64().map_or(Self::Other, Self::of_float);
                number.as_i128().map_or_else(float, Self::Integer)
            }
            Datum::Text(text) => Self::Text(text),
            _ => Self::Other,
        }
    }

    /// Like [`CellKey::of`], and also equal for a number or a date and the text that a file has for it.
    pub(crate) fn ignoring_type(cell: &'a Datum) -> Self {
        let Some(text) = cell.as_str().map(str::trim) else { return Self::of(cell) };
        match (text.parse(), text.parse::<f64>()) {
            _ if text.is_empty() => Self::Missing,
            (Ok(integer), _) => Self::Integer(integer),
            (_, Ok(float)) if float.is_finite() => Self::of_float(float),
            _ => Self::Text(cell.as_str().map_or(text, |text| text.trim_end_matches("T00:00:00"))),
        }
    }

    fn of_float(float: f64) -> Self {
        let is_integer = float.fract() == 0.0 && float.abs() < 1e30;
        if is_integer { Self::Integer(float as i128) } else { Self::Float(float.to_bits()) }
    }
}

/// The figures of one table.
pub(super) struct TableProfile {
    pub(super) rows: usize,
    pub(super) columns: Vec<ColumnProfile>,
}

/// The figures of one column.
pub(super) struct ColumnProfile {
    pub(super) name: Rc<str>,
    /// How many cells are null or blank.
    pub(super) missing: usize,
    /// How many cells of a file hold a mark such as `NA`, which its reader may take for missing.
    pub(super) marked_missing: usize,
    /// How many cells repeat an earlier one. `None` unless the column holds text or integers.
    pub(super) repeats: Option<usize>,
    /// Whether it has a cell that is a list, a map or unreadable, and so may hide missing values.
    pub(super) is_opaque: bool,
}

impl TableProfile {
    /// The profile of `datum` if it has rows with named cells, or else of each member that has.
    pub(super) fn all_in(datum: &Datum, is_file: bool) -> Vec<Self> {
        let tables = match table_of_records(datum) {
            Some(table) => vec![table],
            None => members(datum).into_iter().filter_map(table_of_records).collect(),
        };
        let profile = |table: Rc<Table>| Self {
            rows: table.rows,
            columns: table
                .columns
                .iter()
                .map(|(name, cells)| ColumnProfile::of(name, cells, is_file))
                .collect(),
        };
        tables.into_iter().map(profile).collect()
    }

    pub(super) fn column(&self, name: &str) -> Option<&ColumnProfile> {
        self.columns.iter().find(|column| *column.name == *name)
    }
}

impl ColumnProfile {
    fn of(name: &Rc<str>, cells: &[Datum], is_file: bool) -> Self {
        let mut profile = Self {
            name: name.clone(),
            missing: 0,
            marked_missing: 0,
            repeats: Some(0),
            is_opaque: false,
        };
        let mut seen = HashSet::default();
        for key in cells.iter().map(CellKey::of) {
            match key {
                CellKey::Missing => profile.missing += 1,
                CellKey::Text(text) if text.trim().is_empty() => profile.missing += 1,
                CellKey::Text(text) if is_file && MISSING_MARKS.contains(&text) => {
                    profile.marked_missing += 1
                }
                CellKey::Float(_) => profile.repeats = None,
                CellKey::Other => (profile.repeats, profile.is_opaque) = (None, true),
                key => {
                    if let Some(repeats) = &mut profile.repeats {
                        *repeats += usize::from(!seen.insert(key));
                    }
                }
            }
        }
        profile
    }

    /// Whether every row has a value, and no two have the same.
    pub(super) fn is_unique(&self) -> bool {
        self.repeats == Some(0) && self.missing + self.marked_missing == 0
    }
}

/// `datum` as a table, if it is one or is a list of dicts.
pub(super) fn table_of_records(datum: &Datum) -> Option<Rc<Table>> {
    let is_records =
        !datum.items().is_empty() && datum.items().iter().all(|row| matches!(row, Datum::Map(_)));
    (is_records || matches!(datum, Datum::Table(_))).then(|| datum.table()).flatten()
}

/// The members of a small tuple, list or dict.
pub(super) fn members(datum: &Datum) -> Vec<&Datum> {
    match datum {
        _ if datum.len() > Some(MAX_MEMBERS) => Vec::new(),
        Datum::Map(members) => members.iter().map(|(_, member)| member).collect(),
        _ => datum.items().iter().collect(),
    }
}
