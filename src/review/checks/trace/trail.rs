//! Follows a symptom from table to table: into the helpers of a step, and else to what it took.

use std::rc::Rc;

use indexmap::IndexMap;

use super::columns::{Column, is_same_or_rounded};
use super::symptom::{Rule, Symptom};
use crate::analysis::{CellKey, Dataflow, StepInputs, StepValue, has_word};
use crate::error::Result;
use crate::fold::Seq;
use crate::review::evidence::Evidence;
use crate::value::{Datum, Table};

/// The most steps that a trail has.
const MAX_STEPS: usize = 1000;
/// How many of a step's last parts are searched for a table with the symptom.
const MAX_PARTS: usize = 50;
/// What the column is called that a helper returned as a series.
const RESULT: &str = "its result";

/// A step, and the symptom as its output has it.
pub(super) struct TrailStep {
    pub(super) step: Seq,
    pub(super) symptom: Symptom,
}

/// Why a trail goes no further back than its last step.
pub(super) enum TrailEnd {
    /// The step took tables, and none has the symptom.
    Introduced,
    /// The step made its data, or took it from where the log cannot see.
    Source,
    /// The step read this file, which no step wrote, and which has the symptom.
    File(String),
    /// The step took something that the log does not hold, and that may have the symptom.
    Unread,
}

/// The steps whose outputs have a symptom, from the one that was checked back to the earliest.
pub(super) struct Trail {
    pub(super) steps: Vec<TrailStep>,
    pub(super) end: TrailEnd,
}

/// A step that is at fault, and the evidence, as a clause.
pub(super) struct Culprit {
    pub(super) step: Seq,
    pub(super) reason: String,
}

/// What following a symptom by one step leads to.
enum Next {
    Step(TrailStep),
    /// A helper that made the wrong values, one a call.
    Helper(TrailStep),
    End(TrailEnd),
}

pub(super) struct Tracer<'a> {
    evidence: &'a Evidence<'a>,
    dataflow: &'a Dataflow<'a>,
}

impl<'a> Tracer<'a> {
    pub(super) fn new(evidence: &'a Evidence<'a>) -> Self {
        Self { evidence, dataflow: &evidence.dataflow }
    }

    /// The trail of `symptom`, which the output of `root` has.
    pub(super) fn follow(&self, root: Seq, symptom: Symptom) -> Result<Trail> {
        let (mut steps, mut last) = (Vec::new(), TrailStep { step: root, symptom });
        let end = loop {
            match self.next(&last)? {
                Next::End(end) => break end,
                _ if steps.len() == MAX_STEPS => break TrailEnd::Unread,
                Next::Step(earlier) => steps.push(std::mem::replace(&mut last, earlier)),
                Next::Helper(helper) => {
                    steps.push(std::mem::replace(&mut last, helper));
                    break TrailEnd::Introduced;
                }
            }
        };
        steps.push(last);
        Ok(Trail { steps, end })
    }

    fn next(&self, here: &TrailStep) -> Result<Next> {
        if let Some(helper) = self.helper_of_single_values(here)? {
            return Ok(Next::Helper(helper));
        }
        match self.part_with_symptom(here)? {
            Some(part) => Ok(Next::Step(part)),
            None => self.input_with_symptom(here),
        }
    }

    /// The symptom as one of the tables in `value` has it.
    fn symptom_in(&self, value: &StepValue, symptom: &Symptom) -> Result<Option<Symptom>> {
        let tables = self.dataflow.tables(value)?;
        let grouped = tables.iter().find_map(|table| symptom.before_grouping(table));
        Ok(grouped.or_else(|| tables.iter().find_map(|table| symptom.inherited_from(table))))
    }

    /// The step that gave an input which has the symptom, or else why there is none.
    fn input_with_symptom(&self, TrailStep { step, symptom }: &TrailStep) -> Result<Next> {
        let inputs = self.dataflow.inputs(*step)?;
        let mut end = TrailEnd::Source;
        for input in inputs.values.iter().filter(|input| input.is_file || input.rows().is_some()) {
            let found = match self.dataflow.datum(input)? {
                _ if symptom.is_about_stage => None,
                Some(_) => self.symptom_in(input, symptom)?,
                None if is_written_whole(input, symptom) => {
                    Some(symptom.moved_to(&symptom.table, symptom.columns.clone()))
                }
                None => {
                    if !input.is_file {
                        end = TrailEnd::Unread;
                    }
                    continue;
                }
            };
            match (found, input.producer) {
                (Some(symptom), Some(producer)) => {
                    return Ok(Next::Step(TrailStep {
                        step: self.evidence.survey.original(producer),
                        symptom,
                    }));
                }
                (Some(_), None) => return Ok(Next::End(TrailEnd::File(input.name.clone()))),
                (None, _) if matches!(end, TrailEnd::Source) => end = TrailEnd::Introduced,
                (None, _) => {}
            }
        }
        Ok(Next::End(end))
    }

    /// The last part of the step that gave a table with the symptom, unless its caller may have
    /// made the symptom and handed it in.
    fn part_with_symptom(&self, here: &TrailStep) -> Result<Option<TrailStep>> {
        let graph = self.evidence.journal.graph();
        let mut searched = 0;
        for part in self.evidence.survey.parts(graph, here.step).into_iter().rev() {
            let outputs = self.dataflow.outputs(part)?;
            // A dict is one row of many, which `helper_of_single_values` deals with.
            let is_table = |value: &&StepValue| {
                value.is_file || (value.rows().is_some() && value.type_name != "dict")
            };
            for output in outputs.iter().filter(is_table) {
                searched += 1;
                if searched > MAX_PARTS {
                    return Ok(None);
                }
                let symptom = match self.symptom_in(output, &here.symptom)? {
                    None => self.symptom_in_grouped_series(output, here)?,
                    found => found,
                };
                let Some(symptom) = symptom else { continue };
                let found = TrailStep { step: part, symptom };
                let is_inherited = matches!(
                    self.input_with_symptom(&found)?,
                    Next::Step(_) | Next::End(TrailEnd::File(_))
                );
                if is_inherited || self.has_made_symptom(&found, &self.dataflow.inputs(part)?)? {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }

    /// The symptom in a helper's `series`, if the step grouped that by a column of its own input.
    fn symptom_in_grouped_series(
        &self,
        series: &StepValue,
        here: &TrailStep,
    ) -> Result<Option<Symptom>> {
        if series.lengths.len() != 1 || !matches!(here.symptom.rule, Rule::Cells(_)) {
            return Ok(None);
        }
        let Some(series) = self.dataflow.tables(series)?.pop().filter(|it| it.columns.len() == 1)
        else {
            return Ok(None);
        };
        let name = Rc::<str>::from(RESULT);
        for input in self.dataflow.inputs(here.step)?.values {
            for table in
                self.dataflow.tables(&input)?.iter().filter(|table| table.rows == series.rows)
            {
                let keys = table
                    .columns
                    .iter()
                    .filter(|(key, _)| here.symptom.table.column(key).is_some());
                let values = series.columns.iter().map(|(_, cells)| (name.clone(), cells.clone()));
                let beside_keys =
                    Table { rows: table.rows, columns: keys.cloned().chain(values).collect() };
                let found = here.symptom.before_grouping(&beside_keys.into());
                if found.as_ref().is_some_and(|symptom| symptom.columns.contains(&name)) {
                    return Ok(found);
                }
            }
        }
        Ok(None)
    }

    /// Whether the arguments that a helper's caller computed for it cannot have had the symptom.
    ///
    /// The log has only their lengths and previews.
    fn has_made_symptom(
        &self,
        TrailStep { step, symptom }: &TrailStep,
        inputs: &StepInputs,
    ) -> Result<bool> {
        let previews = self.dataflow.argument_previews(*step)?;
        let lacks_symptom = |argument: &StepValue| {
            let (rows, preview) = (argument.rows().unwrap_or(0), previews.get(&argument.name));
            match (&symptom.rule, symptom.column(), preview) {
                (Rule::Rows(bounds), ..) => bounds.contains(rows as f64),
                (Rule::Unique, ..) => rows < symptom.table.rows as u64,
                (
                    Rule::Cells(_) | Rule::Present | Rule::Grouped { .. } | Rule::Sum(_),
                    Some(column),
                    Some(preview),
                ) => {
                    let shown = cells_in(preview);
                    let is_shown =
                        |cell: &Datum| shown.iter().any(|it| CellKey::of(it) == CellKey::of(cell));
                    let mut values = column.cells.iter().filter(|cell| **cell != Datum::Null);
                    // A column that the helper passed on would be named there, or have a value there.
                    let is_named =
                        has_word(preview, column.name) && argument.type_name != "pandas.Series";
                    let has_gap =
                        matches!(symptom.rule, Rule::Present) && shown.contains(&Datum::Null);
                    !(is_named || has_gap || values.any(is_shown))
                }
                _ => false,
            }
        };
        Ok(inputs.computed_arguments.iter().all(lacks_symptom))
    }

    /// A call that returned a wrong value which it was not given, of a helper whose results the step
    /// put into the column.
    fn helper_of_single_values(
        &self,
        TrailStep { step, symptom }: &TrailStep,
    ) -> Result<Option<TrailStep>> {
        let (graph, survey) = (self.evidence.journal.graph(), self.evidence.survey);
        let Some(column) =
            symptom.column().filter(|_| matches!(symptom.rule, Rule::Cells(_) | Rule::Present))
        else {
            return Ok(None);
        };
        // The calls in a statement stand beside it, and those in a function inside it.
        let mut helpers = survey.parts(graph, *step);
        if self.evidence.step(*step)?.is_statement {
            let code = self.dataflow.code(*step)?;
            let is_called = |call: &Seq| {
                has_word(&code, graph.name(*call).rsplit('.').next().unwrap_or_default())
            };
            helpers.extend(
                graph.upstream(*step).map(|(call, _)| survey.original(call)).filter(is_called),
            );
        }
        let mut calls_by_name = IndexMap::<_, IndexMap<Seq, Datum>>::new();
        for call in helpers {
            let given = self.dataflow.values_given(call)?;
            let is_single = |value: &&StepValue| {
                value.name == "result" && (value.rows().is_none() || value.type_name == "dict")
            };
            if let Some(result) = given
                .iter()
                .find(is_single)
                .map(|it| self.dataflow.datum(it))
                .transpose()?
                .flatten()
            {
                calls_by_name.entry(graph.name(call)).or_default().insert(call, result);
            }
        }
        for calls in calls_by_name.values() {
            let Some(results) = Datum::List(calls.values().cloned().collect()).table() else {
                continue;
            };
            let Some(source) = Column::all(&results).find(|source| is_among(*source, column))
            else {
                continue;
            };
            for (call, result) in
                calls.keys().zip(source.cells).filter(|(_, result)| symptom.is_wrong(result))
            {
                if !self.was_given(*call, result)? {
                    let symptom = symptom.moved_to(&Rc::clone(&results), vec![source.name.clone()]);
                    return Ok(Some(TrailStep { step: *call, symptom }));
                }
            }
        }
        Ok(None)
    }

    /// Whether the previews of the call's arguments show `value`, or are too short to rule it out.
    fn was_given(&self, call: Seq, value: &Datum) -> Result<bool> {
        let previews = self.dataflow.argument_previews(call)?;
        let may_hold_it = |preview: &String| {
            preview.contains('…')
                || cells_in(preview).iter().any(|cell| is_same_or_rounded(value, cell))
        };
        Ok(previews.values().any(may_hold_it))
    }
}

/// Whether the file that has `symptom` is taken to be `input`, which the log does not hold: it has
/// the same rows and columns, with or without an index.
fn is_written_whole(input: &StepValue, Symptom { table, is_of_file, .. }: &Symptom) -> bool {
    let Table { rows, columns } = &**table;
    let columns = columns.iter().filter(|(name, _)| !name.is_empty()).count();
    *is_of_file && input.lengths == [*rows as u64, columns as u64]
}

/// Whether a helper's `results` went into `column`: as its first rows, or anywhere in it.
fn is_among(results: Column<'_>, column: Column<'_>) -> bool {
    let start =
        Column { cells: column.cells.get(..results.cells.len()).unwrap_or_default(), ..column };
    // A helper that always returns nothing says nothing of a missing value.
    !results.values().is_empty() && (start.is_copy_of(results) || results.is_taken_from(column))
}

/// The numbers, texts and missing values that a preview shows.
fn cells_in(preview: &str) -> Vec<Datum> {
    let mut cells = Vec::new();
    for (index, piece) in preview.split(['\'', '"']).enumerate() {
        if index % 2 == 1 {
            cells.push(Datum::Text(piece.into()));
            continue;
        }
        let words = piece
            .split(|character: char| character.is_whitespace() || ",[](){}:=".contains(character));
        cells.extend(words.filter_map(|word| match word {
            "None" | "NaT" | "<NA>" => Some(Datum::Null),
            "True" | "False" => Some(Datum::Bool(word == "True")),
            _ => word.parse().ok().map(Datum::float),
        }));
    }
    cells
}
