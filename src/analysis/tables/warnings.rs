//! What often goes wrong between the tables that a step takes and those that it gives.
//!
//! Each can also be intended, so a warning is evidence and never a verdict.

use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;

use super::profile::{ColumnProfile, TableProfile};
use super::values::has_word;
use crate::error::excerpt;
use crate::text::{counted, number};

/// The most columns of one step that are said to have new missing values.
const MAX_MISSING_COLUMNS: usize = 5;
/// With fewer rows, a column may well be unique by chance, and only its name makes it a key.
const MIN_ROWS_OF_UNNAMED_KEY: usize = 10;
/// A table is taken for a look-up table with stray repeats if at most one key in this many repeats.
const ROWS_FOR_STRAY_REPEAT: usize = 4;

/// Code that joins tables. The join of a path or of text does not count.
static JOINS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"\bmerge\(|\.join\((?s:.){0,200}?\b(on|how|keys|left_on)\s*=|(?i:\bjoin\s+\S+(\s+\w+){0,2}\s+(on|using)\b)"#).ok()
});
/// Code that is meant to give more rows than it takes.
static MULTIPLIES_ROWS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?i)\b(explode|melt|unpivot|unnest|stack|repeat|resample|sample|wide_to_long)\(|["'](cross|outer|full|full outer|one_to_many|1:m)["']|\b(cross|full|full outer) join\b"#).ok()
});
/// Code that is meant to leave gaps.
static LEAVES_GAPS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?i)\b(shift|diff|pct_change|rolling\w*|expanding|lag|lead|pivot\w*|unstack|reindex|resample|upsample|asfreq|std|var|describe|mask|nullif)\(|["'](outer|full|full outer|diagonal|std|var)["']|\bfull (outer )?join\b"#).ok()
});
/// The name of a key: `id`, `order_id`, `orderId`, `Order No` and the like.
static KEY_NAME: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?i:(^|[_ .-])(id|key|uuid|guid|sku|no|number))$|[a-z](Id|ID|Key)$|^(?i:id_)").ok()
});

fn is_match(pattern: &LazyLock<Option<Regex>>, text: &str) -> bool {
    pattern.as_ref().is_some_and(|pattern| pattern.is_match(text))
}

/// Which kind of thing a warning is about.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DataWarningKind {
    JoinAddsRows,
    KeyRepeats,
    NewMissing,
}

impl DataWarningKind {
    /// Its name in JSON and in a plan.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::JoinAddsRows => "join_adds_rows",
            Self::KeyRepeats => "key_repeats",
            Self::NewMissing => "new_missing",
        }
    }
}

/// Something that looks wrong in a table that a step gave.
#[derive(Clone, Serialize)]
pub(crate) struct DataWarning {
    pub(crate) kind: DataWarningKind,
    /// Null if it is about no one column.
    pub(crate) column: Option<String>,
    /// What was found, as a clause.
    pub(crate) text: String,
}

/// The tables of one step.
pub(super) struct StepTables<'a> {
    /// Those of its arguments come first, in order.
    pub(super) inputs: Vec<&'a TableProfile>,
    pub(super) outputs: Vec<&'a TableProfile>,
    /// The rows of its largest argument that is not among `inputs`.
    pub(super) most_argument_rows: usize,
    /// Its source, and that of all that ran inside it.
    pub(super) code: &'a str,
}

impl StepTables<'_> {
    pub(super) fn warnings(&self) -> Vec<DataWarning> {
        let mut warnings = Vec::<DataWarning>::new();
        for output in &self.outputs {
            let mut found = Vec::new();
            if !is_match(&MULTIPLIES_ROWS, self.code) {
                found.extend(
                    self.join_adds_rows(output).into_iter().chain(self.key_repeats(output)),
                );
            }
            if !self.inputs.is_empty() && !is_match(&LEAVES_GAPS, self.code) {
                let missing =
                    output.columns.iter().filter_map(|column| self.new_missing(output, column));
                found.extend(missing.take(MAX_MISSING_COLUMNS));
            }
            found.retain(|new| {
                !warnings.iter().any(|old| old.kind == new.kind && old.column == new.column)
            });
            warnings.extend(found);
        }
        warnings
    }

    /// Whether `output` comes of a join: the code says so, or it has columns of two inputs that share a key.
    fn is_joined(&self, output: &TableProfile) -> bool {
        let gives_own_column = |table: &TableProfile, other: &TableProfile| {
            table
                .columns
                .iter()
                .any(|it| other.column(&it.name).is_none() && output.column(&it.name).is_some())
        };
        let are_joined = |left: &TableProfile, right: &TableProfile| {
            shared_columns(left, right).next().is_some()
                && gives_own_column(left, right)
                && gives_own_column(right, left)
                && output.rows != left.rows + right.rows
        };
        is_match(&JOINS, self.code)
            || self
                .inputs
                .iter()
                .any(|left| self.inputs.iter().any(|right| are_joined(left, right)))
    }

    /// A join that gives more rows than any side has; or more than the first has, because a look-up
    /// table repeats a few keys.
    fn join_adds_rows(&self, output: &TableProfile) -> Option<DataWarning> {
        let sides: Vec<_> = self
            .inputs
            .iter()
            .filter(|side| shared_columns(side, output).next().is_some())
            .collect();
        let first = sides.first()?;
        let most_rows = sides.iter().map(|side| side.rows).max()?.max(self.most_argument_rows);
        let has_stray_repeats = |side: &TableProfile| {
            shared_columns(side, first).any(|(key, _)| {
                key.repeats.is_some_and(|repeats| {
                    repeats > 0 && repeats * ROWS_FOR_STRAY_REPEAT <= side.rows
                })
            })
        };
        let is_concatenation = sides.len() > 1
            && output.rows == sides.iter().map(|side| side.rows).sum::<usize>()
            && sides.iter().all(|side| {
                side.columns.len() == first.columns.len()
                    && shared_columns(side, first).count() == first.columns.len()
            });
        let rows_before = if output.rows > most_rows {
            most_rows
        } else if output.rows > first.rows
            && sides[1..].iter().any(|side| side.rows != output.rows && has_stray_repeats(side))
        {
            first.rows
        } else {
            return None;
        };
        (self.is_joined(output) && !is_concatenation).then(|| DataWarning {
            kind: DataWarningKind::JoinAddsRows,
            column: None,
            text: format!(
                "a join adds rows: {} became {}",
                number(rows_before as u64),
                number(output.rows as u64)
            ),
        })
    }

    /// A key of the largest input that repeats in `output`.
    fn key_repeats(&self, output: &TableProfile) -> Option<DataWarning> {
        let main = *self.inputs.iter().rev().max_by_key(|input| input.rows)?;
        let repeats_key_of_main = |other: &&TableProfile| {
            shared_columns(main, other)
                .any(|(ours, theirs)| ours.is_unique() && theirs.repeats != Some(0))
        };
        // One row is meant to become several in a join of one to many, and where a list is spread out.
        let has_grown = output.rows > main.rows;
        let is_reshaped =
            has_grown
                && !self.is_joined(output)
                && (main.columns.iter().any(|it| {
                    it.is_opaque && !output.column(&it.name).is_some_and(|it| it.is_opaque)
                }) || output
                    .columns
                    .iter()
                    .any(|it| self.inputs.iter().all(|input| input.column(&it.name).is_none())));
        if main.rows < 2 || is_reshaped || self.inputs.iter().any(repeats_key_of_main) {
            return None;
        }
        let lost: Vec<_> = shared_columns(main, output)
            .filter(|(before, after)| before.is_unique() && after.repeats > Some(0))
            .map(|(_, after)| after)
            .collect();
        let unnamed = lost.first().filter(|_| has_grown && main.rows >= MIN_ROWS_OF_UNNAMED_KEY);
        let key = lost.iter().find(|column| is_match(&KEY_NAME, &column.name)).or(unnamed)?;
        Some(DataWarning {
            kind: DataWarningKind::KeyRepeats,
            column: Some(key.name.to_string()),
            text: format!(
                "`{}` was unique, and now repeats in {}",
                excerpt(&key.name),
                counted(key.repeats?, "row")
            ),
        })
    }

    /// More missing values in `column` than those of the inputs account for.
    fn new_missing(&self, output: &TableProfile, column: &ColumnProfile) -> Option<DataWarning> {
        if column.missing == 0 {
            return None;
        }
        let is_new = self.inputs.iter().all(|input| input.column(&column.name).is_none());
        // A new column can come of one that the code names, or of one that was renamed.
        let is_source = |source: &&ColumnProfile| match is_new {
            true => has_word(self.code, &source.name) || output.column(&source.name).is_none(),
            false => source.name == column.name,
        };
        let mut missing_before = 0;
        for input in &self.inputs {
            for source in input.columns.iter().filter(is_source) {
                let missing = source.missing + source.marked_missing;
                // Where rows were repeated, so were their gaps.
                if source.is_opaque || (missing > 0 && output.rows > input.rows) {
                    return None;
                }
                missing_before += missing;
            }
        }
        // A table that has nothing in common with the inputs came from elsewhere, such as a database.
        let is_related = self.inputs.iter().any(|input| {
            input.rows == output.rows || shared_columns(input, output).next().is_some()
        });
        let had =
            if missing_before == 0 { "none".to_owned() } else { number(missing_before as u64) };
        (is_related && column.missing > missing_before).then(|| DataWarning {
            kind: DataWarningKind::NewMissing,
            column: Some(column.name.to_string()),
            text: format!(
                "`{}` has {} in {}, where the input had {had}",
                excerpt(&column.name),
                counted(column.missing, "missing value"),
                counted(output.rows, "row")
            ),
        })
    }
}

/// The columns that two tables both have, each as it is in the one and in the other.
fn shared_columns<'t>(
    one: &'t TableProfile,
    other: &'t TableProfile,
) -> impl Iterator<Item = (&'t ColumnProfile, &'t ColumnProfile)> {
    one.columns.iter().filter_map(|column| Some((column, other.column(&column.name)?)))
}
