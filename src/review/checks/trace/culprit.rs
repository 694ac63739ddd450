//! Chooses the step of a trail that is at fault.
//!
//! That is the step that introduced the symptom. But raw data is expected to be wrong, so where the
//! symptom comes with the data, it is the step that was there to remove it.

use std::cmp::Ordering;
use std::rc::Rc;
use std::sync::LazyLock;

use foldhash::HashSet;
use regex::Regex;

use super::columns::Column;
use super::lost_keys::step_that_lost_keys;
use super::symptom::{Rule, Symptom};
use super::trail::{Culprit, Trail, TrailEnd, TrailStep};
use crate::analysis::{DataWarningKind, has_word};
use crate::error::{Result, excerpt};
use crate::fold::Seq;
use crate::review::evidence::Evidence;
use crate::review::survey::Stage;
use crate::value::Table;

/// Code that is meant to leave one row for each key.
static REMOVES_DUPLICATES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?i)de_?dup|duplicat|distinct|\bunique\(|\bseen\b|group[_ ]?by").ok()
});

/// Code that is meant to keep only the first or the best rows.
static CUTS_ROWS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"\[:\s*\w+\]|\[-\w+:\]|(?i:\b(head|tail|limit|nlargest|nsmallest|top_k|sample|islice|most_common)\(|\blimit \d)").ok()
});

/// A step of a trail, with the symptom as it was before it.
#[derive(Clone, Copy)]
struct Passage<'t> {
    step: Seq,
    before: &'t Symptom,
    after: &'t Symptom,
}

impl Passage<'_> {
    fn has_dropped_rows(&self) -> bool {
        self.after.table.rows < self.before.table.rows
    }

    /// Whether it only turned the column's text into the numbers that it spells.
    fn is_parse(&self) -> bool {
        matches!((&self.before.rule, &self.after.rule), (Rule::ParsedRange(_), Rule::Cells(_)))
    }

    fn adds_no_column(&self) -> bool {
        Column::all(&self.after.table)
            .all(|column| Column::named(&self.before.table, column.name).is_some())
    }

    /// Whether it gave the columns that it took, as a step does that only cleans.
    fn keeps_columns(&self) -> bool {
        self.adds_no_column() && self.before.table.columns.len() == self.after.table.columns.len()
    }

    fn blamed(&self, role: &str) -> Culprit {
        Culprit {
            step: self.step,
            reason: format!("this step {role}, yet in its output {}", self.after),
        }
    }
}

/// The step at fault. `None` if nothing speaks for another than `stage`, where the trail starts.
pub(super) fn find_culprit(
    evidence: &Evidence<'_>,
    stage: &Stage,
    trail: &Trail,
) -> Result<Option<Culprit>> {
    let (Some(checked), Some(origin)) = (trail.steps.first(), trail.steps.last()) else {
        return Ok(None);
    };
    let search = Search { evidence, stage, trail, origin };
    let comes_with_data = matches!(trail.end, TrailEnd::Source | TrailEnd::File(_));
    if let Some(culprit) = search.step_meant_to_cut_rows()? {
        return Ok(Some(culprit));
    }
    if let Some(grouping) = search.grouping_in_doubt(comes_with_data)? {
        let reason = format!("this is the first step in whose output {}", grouping.after);
        return Ok(Some(Culprit { step: grouping.step, reason }));
    }
    if let Some(culprit) = step_that_lost_keys(evidence, origin)? {
        return Ok(Some(culprit));
    }
    if let Some(culprit) = search.warned_step()? {
        return Ok(Some(culprit));
    }
    if let Some(culprit) = search.step_meant_to_remove_it(comes_with_data)? {
        return Ok(Some(culprit));
    }
    // A check on a stage that drops rows says what that stage was to drop. And a count or a sum
    // that was never right may be wrong only for that stage.
    let is_filter = |it: Passage<'_>| {
        search.is_in_stage(it.step) && it.has_dropped_rows() && it.keeps_columns()
    };
    if comes_with_data
        && !checked.symptom.is_of_file
        && (search.passages().any(is_filter) || checked.symptom.side() != Ordering::Equal)
    {
        return Ok(None);
    }
    let has_columns = |table: &Table| {
        origin.symptom.columns.iter().all(|name| Column::named(table, name).is_some())
    };
    if matches!(origin.symptom.rule, Rule::HasColumn) && !search.origin_took(has_columns)? {
        return Ok(None);
    }
    let symptom = &origin.symptom;
    let reason = match &trail.end {
        TrailEnd::Introduced | TrailEnd::Source => {
            format!("this is the first step in whose output {symptom}")
        }
        TrailEnd::File(name) => format!(
            "this is the first step in whose output {symptom}; that comes from {}",
            excerpt(name)
        ),
        TrailEnd::Unread => format!("in this step's output {symptom}; the log lacks what it took"),
    };
    Ok(Some(Culprit { step: origin.step, reason }))
}

struct Search<'a> {
    evidence: &'a Evidence<'a>,
    stage: &'a Stage,
    trail: &'a Trail,
    /// The earliest step of the trail.
    origin: &'a TrailStep,
}

impl<'a> Search<'a> {
    /// The steps that took the symptom and passed it on, the latest first.
    fn passages(&self) -> impl Iterator<Item = Passage<'a>> + use<'a> {
        let pairs = self.trail.steps.array_windows();
        pairs.map(|[later, earlier]| Passage {
            step: later.step,
            before: &earlier.symptom,
            after: &later.symptom,
        })
    }

    fn is_in_stage(&self, step: Seq) -> bool {
        self.stage.steps().any(|own| own == step)
    }

    /// The step that grouped rows, if nothing shows those rows to be wrong: it may as well have
    /// grouped by the wrong key, or summed the wrong column.
    fn grouping_in_doubt(&self, comes_with_data: bool) -> Result<Option<Passage<'a>>> {
        let symptom = &self.origin.symptom;
        let are_rows_wrong = match (&symptom.rule, symptom.column()) {
            (Rule::Grouped { .. }, _) => !comes_with_data,
            (Rule::Distinct(bounds), Some(key)) => {
                let spellings: HashSet<_> =
                    key.cells.iter().map(|cell| cell.spelt().trim().to_lowercase()).collect();
                let had_right_keys = |table: &Table| {
                    Column::named(table, key.name)
                        .is_some_and(|key| bounds.contains(key.values().len() as f64))
                };
                bounds.contains(spellings.len() as f64) || self.origin_took(had_right_keys)?
            }
            _ => true,
        };
        let is_of_rows =
            |symptom: &Symptom| matches!(symptom.rule, Rule::Grouped { .. } | Rule::Distinct(_));
        Ok(self
            .passages()
            .find(|it| !are_rows_wrong && is_of_rows(it.before) && !is_of_rows(it.after)))
    }

    /// For too many rows, the last step whose code is meant to keep only some.
    fn step_meant_to_cut_rows(&self) -> Result<Option<Culprit>> {
        let has_too_many = |it: &Passage<'_>| {
            matches!(it.after.rule, Rule::Rows(_)) && it.after.side() == Ordering::Greater
        };
        for passage in self.passages().filter(has_too_many) {
            let code = self.evidence.dataflow.code(passage.step)?;
            if CUTS_ROWS.as_ref().is_some_and(|pattern| pattern.is_match(&code)) {
                return Ok(Some(passage.blamed("is there to keep only some rows")));
            }
        }
        Ok(None)
    }

    /// For too many rows or a wrong sum, an earlier step with a warning that would explain it.
    fn warned_step(&self) -> Result<Option<Culprit>> {
        let (graph, dataflow, symptom) =
            (self.evidence.journal.graph(), &self.evidence.dataflow, &self.origin.symptom);
        let kind = match symptom.side() {
            _ if symptom.is_about_stage => return Ok(None),
            Ordering::Greater => DataWarningKind::JoinAddsRows,
            Ordering::Less if matches!(symptom.rule, Rule::Sum(_)) => DataWarningKind::NewMissing,
            _ => return Ok(None),
        };
        let code = dataflow.code(self.origin.step)?;
        let is_of_sum = |column: &String| {
            has_word(&code, column) || symptom.columns.iter().any(|it| **it == **column)
        };
        let mut steps: Vec<_> = self.trail.steps.iter().map(|it| it.step).collect();
        // A sum is often of a column that was computed after the rows went wrong.
        if matches!(symptom.rule, Rule::Sum(_)) {
            let is_upstream = graph.with_upstream([self.origin.step].into_iter());
            let stages =
                self.evidence.survey.stages_in(self.stage.pipeline).map(|stage| stage.root);
            steps.extend(stages.filter(|root| is_upstream[*root as usize]));
        }
        steps.sort_unstable();
        for step in steps {
            let mut warnings = dataflow.warnings(step)?.into_iter();
            if let Some(warning) =
                warnings.find(|it| it.kind == kind && it.column.as_ref().is_none_or(is_of_sum))
            {
                return Ok(Some(Culprit {
                    step,
                    reason: format!("in this step {}", warning.text),
                }));
            }
        }
        Ok(None)
    }

    /// The step of the trail that works on what the rule is about, and has let the symptom through.
    fn step_meant_to_remove_it(&self, comes_with_data: bool) -> Result<Option<Culprit>> {
        let is_unique = matches!(self.origin.symptom.rule, Rule::Unique);
        let is_too_many = self.origin.symptom.side() == Ordering::Greater;
        if is_unique && !self.origin_has_join_warning()? {
            return self.remover_of_duplicates();
        }
        if !comes_with_data {
            return Ok(None);
        }
        if is_too_many {
            let last_filter = || {
                self.passages()
                    .find(Passage::has_dropped_rows)
                    .map(|it| it.blamed("is the last to drop rows"))
            };
            return Ok(self.remover_of_duplicates()?.or_else(last_filter));
        }
        let mut cleaners = Vec::new();
        for passage in self.passages().filter(|it| !it.after.is_of_file) {
            let code = self.evidence.dataflow.code(passage.step)?;
            // A step that selects columns names each of them once just for that.
            let selections = usize::from(!passage.keeps_columns());
            let works_on = |column: &Rc<str>| {
                let is_named =
                    has_word(&code, column) && code.matches(&**column).count() > selections;
                (is_named && passage.adds_no_column()) || assigns(&code, column)
            };
            if passage.is_parse() || passage.before.columns.iter().any(works_on) {
                cleaners.push(passage);
            }
        }
        // Of several, one that dropped rows is the filter, and the others only convert.
        let mut cleaners = self.innermost(cleaners);
        cleaners.retain(|it| !it.is_parse());
        let cleaner = cleaners.iter().rfind(|it| it.has_dropped_rows()).or(cleaners.last());
        Ok(cleaner.map(|it| it.blamed("works on that column")))
    }

    /// The step whose code is meant to remove duplicates, or else one that dropped only repeated keys.
    /// Of several, it is one that dropped rows.
    fn remover_of_duplicates(&self) -> Result<Option<Culprit>> {
        let mut removers = Vec::new();
        for passage in self.passages() {
            let code = self.evidence.dataflow.code(passage.step)?;
            // With no key to go by, a step has done its work if it left its first column unique.
            let has_repeats = Column::all(&passage.after.table)
                .next()
                .is_some_and(|it| it.values().len() < it.cells.len());
            let may_have_failed = matches!(passage.after.rule, Rule::Unique)
                || (passage.keeps_columns() && has_repeats);
            if may_have_failed
                && REMOVES_DUPLICATES.as_ref().is_some_and(|pattern| pattern.is_match(&code))
            {
                removers.push(passage);
            }
        }
        let removers = self.innermost(removers);
        let distinct_keys = |symptom: &Symptom| symptom.table.rows - symptom.repeated_keys().len();
        let drops_only_repeats = |it: &Passage<'_>| {
            matches!(it.after.rule, Rule::Unique)
                && it.has_dropped_rows()
                && distinct_keys(it.before) == distinct_keys(it.after)
        };
        let by_code =
            removers.iter().find(|it| it.has_dropped_rows()).or(removers.first()).copied();
        let remover = by_code.or_else(|| self.passages().find(drops_only_repeats));
        Ok(remover.map(|it| it.blamed("is there to remove duplicates")))
    }

    /// `passages` without those that another of them ran inside.
    fn innermost<'t>(&self, passages: Vec<Passage<'t>>) -> Vec<Passage<'t>> {
        let survey = self.evidence.survey;
        let outer_steps =
            |step: Seq| std::iter::successors(survey.parent(step), |at| survey.parent(*at));
        let outer: Vec<_> = passages.iter().flat_map(|it| outer_steps(it.step)).collect();
        passages.into_iter().filter(|it| !outer.contains(&it.step)).collect()
    }

    fn origin_has_join_warning(&self) -> Result<bool> {
        let warnings = self.evidence.dataflow.warnings(self.origin.step)?;
        Ok(warnings.iter().any(|warning| warning.kind == DataWarningKind::JoinAddsRows))
    }

    /// Whether the earliest step took a table that `is_wanted`.
    fn origin_took(&self, is_wanted: impl Fn(&Table) -> bool) -> Result<bool> {
        let dataflow = &self.evidence.dataflow;
        for input in dataflow.inputs(self.origin.step)?.values {
            if dataflow.tables(&input)?.iter().any(|table| is_wanted(table)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Whether `code` gives `column` new values, as in `assign(column=…)` or `table["column"] = …`.
fn assigns(code: &str, column: &str) -> bool {
    let column = regex::escape(column);
    Regex::new(&format!(r#"(\b{column}=|["']{column}["']\]\s*=)[^=]"#))
        .is_ok_and(|pattern| pattern.is_match(code))
}
