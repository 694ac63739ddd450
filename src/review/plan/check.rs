//! A check as a user declares it, under `[[check]]`.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::values::{CommandLine, Timeout};
use crate::error::{Error, Result};

/// Rules for the result of a stage, or for a file that it wrote.
///
/// Its JSON goes into a digest that logs hold, so a field that is added must be left out when unset.
#[derive(Deserialize, Serialize, Default)]
#[serde(default, deny_unknown_fields)]
pub(in crate::review) struct Check {
    /// The stage, named as a boundary is.
    pub(in crate::review) stage: Option<String>,
    /// A file that the stage wrote, to check in place of its result. `*` stands for any part of a name.
    pub(in crate::review) file: Option<String>,
    /// A path into that value.
    pub(in crate::review) at: String,
    pub(in crate::review) columns: Columns,
    /// The columns that may have missing values.
    pub(in crate::review) nullable: Vec<String>,
    pub(in crate::review) rows: Option<RowCount>,
    /// An argument with as many rows.
    pub(in crate::review) keeps_rows: Option<String>,
    /// For each column, the bounds on every value.
    pub(in crate::review) range: BTreeMap<String, Bounds>,
    /// For each column, the bounds on its sum.
    pub(in crate::review) sum: BTreeMap<String, Bounds>,
    /// For each column, the values allowed.
    pub(in crate::review) one_of: BTreeMap<String, Vec<serde_json::Value>>,
    pub(in crate::review) unique: Vec<UniqueKey>,
    /// A program that exits with 0 to pass, and 1 to fail.
    pub(in crate::review) command: Option<CommandLine>,
    #[serde(skip_serializing)]
    pub(in crate::review) timeout: Option<Timeout>,
    /// The built-in checks to skip for this stage.
    pub(in crate::review) allow: Vec<BuiltInCheck>,
    /// Whether a run may lack the stage or file.
    pub(in crate::review) optional: bool,
}

/// The columns that must be present, with or without their types.
#[derive(Deserialize, Serialize)]
#[serde(
    untagged,
    expecting = "expected a list of names, or a table of names and types: text, number, integer, boolean, list, object or any"
)]
pub(in crate::review) enum Columns {
    Named(Vec<String>),
    Typed(BTreeMap<String, ColumnType>),
}

impl Default for Columns {
    fn default() -> Self {
        Self::Named(Vec::new())
    }
}

impl Columns {
    pub(in crate::review) fn with_types(&self) -> Vec<(&str, ColumnType)> {
        match self {
            Self::Named(names) => {
                names.iter().map(|name| (name.as_str(), ColumnType::Any)).collect()
            }
            Self::Typed(types) => {
                types.iter().map(|(name, of_type)| (name.as_str(), *of_type)).collect()
            }
        }
    }
}

/// What each cell of a column must be.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::review) enum ColumnType {
    #[serde(alias = "string", alias = "str")]
    Text,
    #[serde(alias = "float")]
    Number,
    #[serde(alias = "int")]
    Integer,
    #[serde(alias = "bool")]
    Boolean,
    List,
    Object,
    Any,
}

impl ColumnType {
    /// The word that completes "the column is".
    pub(in crate::review) fn adjective(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Number => "number",
            Self::Integer => "integer",
            Self::Boolean => "boolean",
            Self::List => "list",
            Self::Object => "object",
            Self::Any => "present",
        }
    }
}

/// A range of numbers, with its ends.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "bounds such as { min = 0, max = 1 }")]
pub(in crate::review) struct Bounds {
    #[serde(default)]
    pub(in crate::review) min: Option<f64>,
    #[serde(default)]
    pub(in crate::review) max: Option<f64>,
}

impl Bounds {
    pub(in crate::review) fn contains(&self, number: f64) -> bool {
        self.min.is_none_or(|min| number >= min) && self.max.is_none_or(|max| number <= max)
    }

    /// Whether it has a bound, and some number is within it.
    fn is_satisfiable(&self) -> bool {
        self.min.or(self.max).is_some_and(|bound| self.contains(bound))
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.min, self.max) {
            (Some(min), Some(max)) if min == max => write!(f, "{min}"),
            (Some(min), Some(max)) => write!(f, "{min} to {max}"),
            (Some(min), None) => write!(f, "at least {min}"),
            (None, max) => write!(f, "at most {}", max.unwrap_or(f64::INFINITY)),
        }
    }
}

/// How many rows there must be.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a count, or bounds such as { min = 1, max = 9 }")]
pub(in crate::review) enum RowCount {
    Exactly(u32),
    Within(Bounds),
}

impl RowCount {
    pub(in crate::review) fn bounds(self) -> Bounds {
        match self {
            Self::Exactly(count) => Bounds { min: Some(count.into()), max: Some(count.into()) },
            Self::Within(bounds) => bounds,
        }
    }
}

/// One column, or several together, in which no value may repeat.
#[derive(Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a column, or a list of columns")]
pub(in crate::review) enum UniqueKey {
    One(String),
    Joint(Vec<String>),
}

impl UniqueKey {
    pub(in crate::review) fn columns(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Joint(names) => names,
        }
    }
}

/// A check that every stage gets, unless it is allowed to go without.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::review) enum BuiltInCheck {
    Exception,
    Empty,
    NullColumn,
    RowDrift,
    JoinAddsRows,
    KeyRepeats,
    NewMissing,
}

impl Check {
    /// Whether it says anything of the rows, as against only running a command or allowing a flag.
    pub(in crate::review) fn has_row_rules(&self) -> bool {
        let lists = [
            self.columns.with_types().len(),
            self.range.len(),
            self.sum.len(),
            self.one_of.len(),
            self.unique.len(),
        ];
        self.rows.is_some() || self.keeps_rows.is_some() || lists.iter().any(|length| *length > 0)
    }

    /// The stage or else the file, to name the check by.
    pub(in crate::review) fn subject(&self) -> &str {
        self.stage.as_deref().or(self.file.as_deref()).unwrap_or_default()
    }

    /// Refuses a check that has no subject, has no rule, or could never pass.
    pub(super) fn validate(&self) -> Result<()> {
        let rows = self.rows.map(RowCount::bounds);
        let problem = if self.subject().is_empty() {
            return Err(Error::refused("a check needs a `stage` or a `file`"));
        } else if !self.has_row_rules() && self.command.is_none() && self.allow.is_empty() {
            "checks nothing"
        } else if !self
            .range
            .values()
            .chain(self.sum.values())
            .chain(&rows)
            .all(Bounds::is_satisfiable)
        {
            "has bounds with no `min` or `max`, or that nothing can lie within"
        } else if self.unique.iter().any(|key| key.columns().is_empty()) {
            "has a `unique` key with no columns"
        } else {
            return Ok(());
        };
        Err(Error::refused(format!("the check of {} {problem}", self.subject())))
    }
}
