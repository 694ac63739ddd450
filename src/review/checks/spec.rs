//! A check as a user declares it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::review::plan::{Timeout, Words};

#[derive(Deserialize, Serialize, Default)]
#[serde(default, deny_unknown_fields)]
pub(in crate::review) struct Check {
    pub(in crate::review) stage: Option<String>,
    /// A file that the stage wrote, to check in place of its result. `*` stands for any part of a name.
    pub(in crate::review) file: Option<String>,
    /// A path into that value.
    pub(super) at: String,
    pub(super) columns: Columns,
    pub(super) nullable: Vec<String>,
    pub(super) rows: Option<Count>,
    /// An argument with as many rows.
    pub(super) keeps_rows: Option<String>,
    pub(super) range: BTreeMap<String, Bounds>,
    pub(super) sum: BTreeMap<String, Bounds>,
    pub(super) one_of: BTreeMap<String, Vec<serde_json::Value>>,
    pub(super) unique: Vec<Key>,
    pub(super) command: Option<Words>,
    #[serde(skip_serializing)]
    pub(super) timeout: Option<Timeout>,
    pub(super) allow: Vec<BuiltIn>,
    /// Whether a run may lack the stage or file.
    pub(super) optional: bool,
}

#[derive(Deserialize, Serialize)]
#[serde(
    untagged,
    expecting = "expected a list of names, or a table of names and types: text, number, integer, boolean, list, object or any"
)]
pub(super) enum Columns {
    Named(Vec<String>),
    Typed(BTreeMap<String, Type>),
}

impl Default for Columns {
    fn default() -> Self {
        Self::Named(Vec::new())
    }
}

impl Columns {
    pub(super) fn all(&self) -> Vec<(&str, Type)> {
        match self {
            Self::Named(names) => names.iter().map(|name| (name.as_str(), Type::Any)).collect(),
            Self::Typed(types) => types.iter().map(|(name, it)| (name.as_str(), *it)).collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Type {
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

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "bounds such as { min = 0, max = 1 }")]
pub(in crate::review) struct Bounds {
    #[serde(default)]
    pub(in crate::review) min: Option<f64>,
    #[serde(default)]
    pub(in crate::review) max: Option<f64>,
}

impl Bounds {
    pub(in crate::review) fn holds(&self, number: f64) -> bool {
        self.min.is_none_or(|min| number >= min) && self.max.is_none_or(|max| number <= max)
    }

    fn is_sound(&self) -> bool {
        self.min.or(self.max).is_some_and(|bound| self.holds(bound))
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

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a count, or bounds such as { min = 1, max = 9 }")]
pub(super) enum Count {
    Exactly(u32),
    Within(Bounds),
}

impl Count {
    pub(super) fn bounds(self) -> Bounds {
        match self {
            Self::Exactly(count) => Bounds { min: Some(count.into()), max: Some(count.into()) },
            Self::Within(bounds) => bounds,
        }
    }
}

#[derive(Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a column, or a list of columns")]
pub(super) enum Key {
    One(String),
    Joint(Vec<String>),
}

impl Key {
    pub(super) fn columns(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Joint(names) => names,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum BuiltIn {
    Exception,
    Empty,
    NullColumn,
    RowDrift,
}

impl Check {
    /// Whether it says anything of the rows, as against only running a command or allowing a flag.
    pub(super) fn reads_rows(&self) -> bool {
        let lists = [
            self.columns.all().len(),
            self.range.len(),
            self.sum.len(),
            self.one_of.len(),
            self.unique.len(),
        ];
        self.rows.is_some() || self.keeps_rows.is_some() || lists.iter().any(|it| *it > 0)
    }

    pub(in crate::review) fn subject(&self) -> &str {
        self.stage.as_deref().or(self.file.as_deref()).unwrap_or_default()
    }

    pub(in crate::review) fn validate(&self) -> Result<()> {
        let rows = self.rows.map(Count::bounds);
        let problem = if self.subject().is_empty() {
            return Err(Error::refused("a check needs a `stage` or a `file`"));
        } else if !self.reads_rows() && self.command.is_none() && self.allow.is_empty() {
            "checks nothing"
        } else if !self.range.values().chain(self.sum.values()).chain(&rows).all(Bounds::is_sound) {
            "has bounds with no `min` or `max`, or that nothing can lie within"
        } else if self.unique.iter().any(|key| key.columns().is_empty()) {
            "has a `unique` key with no columns"
        } else {
            return Ok(());
        };
        Err(Error::refused(format!("the check of {} {problem}", self.subject())))
    }
}
