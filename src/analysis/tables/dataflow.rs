//! Follows values and files from the steps that gave them to the steps that took them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;

use super::profile::{Shape, TableProfile, members, table_of_records};
use super::values::{StepValue, StepValues, has_word, text_of};
use super::warnings::{DataWarning, StepTables};
use crate::error::Result;
use crate::event::{ContentId, ContentRef};
use crate::fold::{EdgeKind, Graph, Seq};
use crate::session::OpenSession;
use crate::store::{Content, Store, StoredItem};
use crate::value::{Datum, Table};

/// How many bytes of values and files one command reads for their shapes and warnings.
const MAX_PROFILED_BYTES: u64 = 256 << 20;
/// How many of a step's parts are searched for the files and variables that it used.
const MAX_PARTS: usize = 1000;
/// How many earlier steps are searched for the value of an argument.
const MAX_GIVERS: usize = 64;
/// The files that may hold a table.
const TABLE_EXTENSIONS: [&str; 7] = ["csv", "tsv", "json", "jsonl", "ndjson", "parquet", "pq"];

/// Reads what steps took and gave, and remembers what it has read.
pub(crate) struct Dataflow<'a> {
    session: &'a OpenSession,
    content: RefCell<Content>,
    steps: RefCell<HashMap<Seq, Rc<StepValues>>>,
    profiles: RefCell<HashMap<ContentId, Rc<Profiles>>>,
    profiled_bytes: Cell<u64>,
    has_skipped: Cell<bool>,
}

/// The figures of one value or file.
#[derive(Default)]
struct Profiles {
    /// Whether it is itself a table, and does not only hold some.
    is_table: bool,
    /// Whether it could be decoded.
    is_read: bool,
    tables: Vec<TableProfile>,
}

/// What a step took.
#[derive(Default)]
pub(crate) struct StepInputs {
    /// The values and files, as the earlier steps gave them. Its arguments come first.
    pub(crate) values: Vec<StepValue>,
    /// The arguments with rows that no step gave in just that form, such as `df[df.x > 0]`. What
    /// they may have been made from is among `values`.
    pub(crate) computed_arguments: Vec<StepValue>,
}

impl<'a> Dataflow<'a> {
    pub(crate) fn new(store: &Store, session: &'a OpenSession) -> Self {
        Self {
            session,
            content: store.content().into(),
            steps: RefCell::default(),
            profiles: RefCell::default(),
            profiled_bytes: Cell::new(0),
            has_skipped: Cell::new(false),
        }
    }

    /// Drops what it has read of each step.
    pub(crate) fn forget_steps(&self) {
        self.steps.take();
    }

    fn graph(&self) -> &Graph {
        &self.session.graph
    }

    fn step(&self, step: Seq) -> Result<Rc<StepValues>> {
        if let Some(values) = self.steps.borrow().get(&step) {
            return Ok(values.clone());
        }
        let event = self.session.event(step)?;
        let values = Rc::new(StepValues::of(step, event.get(), &mut self.content.borrow_mut())?);
        self.steps.borrow_mut().insert(step, values.clone());
        Ok(values)
    }

    /// `step` and the first that ran inside it, in log order. For a reused step, those of its original too.
    fn with_parts(&self, step: Seq) -> Result<BTreeSet<Seq>> {
        let mut steps = BTreeSet::from([step]);
        let mut ran = step;
        while let Some(original) = self.graph().same_as(ran)
            && self.step(ran)?.is_reused
        {
            ran = original;
        }
        steps.extend(self.graph().all_parts(ran).into_iter().take(MAX_PARTS).chain([ran]));
        Ok(steps)
    }

    /// The step's own source, without the lines that only comment or show something. Empty if it has none.
    pub(crate) fn code(&self, step: Seq) -> Result<String> {
        let is_work = |line: &&str| {
            !["#", "print(", "display("].iter().any(|start| line.trim_start().starts_with(start))
        };
        Ok(self.step(step)?.code.lines().filter(is_work).collect::<Vec<_>>().join("\n"))
    }

    /// The previews of the step's arguments, each with its name.
    pub(crate) fn argument_previews(&self, step: Seq) -> Result<HashMap<String, String>> {
        let item = self.step(step)?.previews;
        Ok(serde_json::from_str(&text_of(item, &mut self.content.borrow_mut())?)
            .unwrap_or_default())
    }

    /// The step's result, or the variables that it set or changed.
    pub(crate) fn values_given(&self, step: Seq) -> Result<Vec<StepValue>> {
        Ok(self.step(step)?.outputs.clone())
    }

    /// The values that the step gave, and the last that it or its parts wrote to each file.
    pub(crate) fn outputs(&self, step: Seq) -> Result<Vec<StepValue>> {
        let mut outputs = self.values_given(step)?;
        for part in self.with_parts(step)?.into_iter().rev() {
            for file in &self.step(part)?.files_written {
                if !outputs.iter().any(|known| known.is_file && known.name == file.name) {
                    outputs.push(file.clone());
                }
            }
        }
        Ok(outputs)
    }

    /// The arguments, variables and files that the step took from outside itself.
    pub(crate) fn inputs(&self, step: Seq) -> Result<StepInputs> {
        let (own, inside) = (self.step(step)?, self.with_parts(step)?);
        let offered = self.values_offered(step, &inside)?;
        let mut inputs = StepInputs::default();
        for argument in own.arguments.iter().filter(|argument| argument.rows().is_some()) {
            let is_same = |value: &&StepValue| match value.digest.is_empty()
                || argument.digest.is_empty()
            {
                true => value.type_name == argument.type_name && value.lengths == argument.lengths,
                false => value.digest == argument.digest,
            };
            match offered.iter().find(is_same) {
                Some(value) => inputs.values.push(value.clone()),
                None => inputs.computed_arguments.push(argument.clone()),
            }
        }
        let takes_any = own.is_statement || !inputs.computed_arguments.is_empty();
        for value in offered {
            let is_argument = own.arguments.iter().any(|argument| argument.name == value.name);
            let is_global =
                value.name != "result" && !is_argument && has_word(&own.code, &value.name);
            let is_known =
                |known: &StepValue| known.producer == value.producer && known.name == value.name;
            if (takes_any || is_global) && !inputs.values.iter().any(is_known) {
                inputs.values.push(value);
            }
        }
        if own.is_statement {
            // The left side of a join is the one that the code names first.
            inputs.values.sort_by_key(|value| own.code.find(&value.name).unwrap_or(usize::MAX));
        }
        self.add_files_read(&inside, &mut inputs.values)?;
        Ok(inputs)
    }

    /// Each argument of a call, with the value of an earlier step that is equal to it, if one with rows is.
    ///
    /// For a statement or a cell, these are the variables that it took from earlier steps.
    pub(crate) fn arguments(&self, step: Seq) -> Result<Vec<(StepValue, Option<StepValue>)>> {
        let own = self.step(step)?;
        if own.is_statement {
            let variables = self.inputs(step)?.values.into_iter().filter(|value| !value.is_file);
            return Ok(variables.map(|value| (value.clone(), Some(value))).collect());
        }
        let with_source =
            |argument: &StepValue| Ok((argument.clone(), self.source_of(step, argument)?));
        own.arguments.iter().map(with_source).collect()
    }

    /// The stored value that is equal to an `argument` of `step`, among the nearest steps upstream.
    fn source_of(&self, step: Seq, argument: &StepValue) -> Result<Option<StepValue>> {
        if argument.rows().is_none() || argument.digest.is_empty() {
            return Ok(None);
        }
        let before = |step| self.graph().upstream(step).filter(|(_, edge)| *edge != EdgeKind::Part);
        let mut waiting: BTreeSet<_> = before(step).map(|(earlier, _)| earlier).collect();
        for _ in 0..MAX_GIVERS {
            let Some(giver) = waiting.pop_last() else { break };
            let is_equal =
                |value: &&StepValue| value.item.is_some() && value.digest == argument.digest;
            if let Some(value) = self.step(giver)?.outputs.iter().find(is_equal) {
                return Ok(Some(value.clone()));
            }
            waiting.extend(before(giver).map(|(earlier, _)| earlier));
        }
        Ok(None)
    }

    /// The values of the steps that `step` depends on, the latest first. Of a variable, only the
    /// latest is given, and only if the edge or the code names it.
    fn values_offered(&self, step: Seq, inside: &BTreeSet<Seq>) -> Result<Vec<StepValue>> {
        let (graph, own) = (self.graph(), self.step(step)?);
        // A cell or a loop takes what its statements take.
        let takers =
            inside.iter().filter(|part| **part == step || (own.is_statement && !own.is_reused));
        let mut ways = BTreeSet::new();
        for &taker in takers {
            let values = self.step(taker)?;
            let vias: HashMap<_, _> =
                values.dependencies.iter().map(|it| (it.hash, &it.via)).collect();
            for (earlier, _) in
                graph.upstream(taker).filter(|(earlier, _)| !inside.contains(earlier))
            {
                ways.extend(
                    vias.get(&graph.hash(earlier)).map(|via| (earlier, String::clone(via))),
                );
            }
        }
        let mut offered = Vec::<StepValue>::new();
        for (earlier, via) in ways.into_iter().rev() {
            let (kind, variable) = via.split_once(':').unwrap_or((&via, ""));
            if !["name", "mutation", "call", "order", "thread"].contains(&kind) {
                continue;
            }
            let giver = self.step(earlier)?;
            for value in &giver.outputs {
                let is_named = value.name == variable || has_word(&own.code, &value.name);
                let is_replaced = |later: &StepValue| {
                    later.name == value.name
                        && (giver.is_statement || later.producer == value.producer)
                };
                if (!giver.is_statement || !own.is_statement || is_named)
                    && !offered.iter().any(is_replaced)
                {
                    offered.push(value.clone());
                }
            }
        }
        Ok(offered)
    }

    /// Adds each file that `steps` read before they wrote it, with the step that had written it.
    fn add_files_read(&self, steps: &BTreeSet<Seq>, inputs: &mut Vec<StepValue>) -> Result<()> {
        let mut seen = BTreeSet::new();
        for &step in steps {
            let values = self.step(step)?;
            for file in values.files_read.iter().filter(|file| seen.insert(file.name.clone())) {
                let mut producer = None;
                for (writer, _) in
                    self.graph().upstream(step).filter(|(_, edge)| *edge != EdgeKind::Part)
                {
                    if self
                        .step(writer)?
                        .files_written
                        .iter()
                        .any(|written| written.name == file.name)
                    {
                        producer = Some(writer);
                    }
                }
                inputs.push(StepValue { producer, ..file.clone() });
            }
            seen.extend(values.files_written.iter().map(|file| file.name.clone()));
        }
        Ok(())
    }

    /// The stored form of a value, or of a file whose name says that it may hold a table.
    fn item_of(value: &StepValue) -> Option<ContentRef> {
        let extension = value.name.rsplit_once('.').map_or("", |(_, extension)| extension);
        let may_hold_table =
            TABLE_EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension));
        value.item.filter(|_| !value.is_file || may_hold_table)
    }

    /// Decodes a value or a table's file. `None` if it was not kept, or has no plain form.
    pub(crate) fn datum(&self, value: &StepValue) -> Result<Option<Datum>> {
        let stored =
            Self::item_of(value).map(|item| self.content.borrow_mut().read_original(&item));
        let Some(StoredItem::Present(bytes)) = stored.transpose()? else { return Ok(None) };
        let datum = if value.is_file {
            Datum::of_file(&value.name, &bytes)
        } else {
            Datum::of_value(&bytes)
        };
        Ok(Some(datum).filter(|datum| !matches!(datum, Datum::Unreadable(_))))
    }

    /// Each member of the value that has rows, and then the value itself, as tables.
    pub(crate) fn tables(&self, value: &StepValue) -> Result<Vec<Rc<Table>>> {
        let Some(datum) = self.datum(value)? else { return Ok(Vec::new()) };
        let has_rows = |member: &&Datum| matches!(member, Datum::Table(_) | Datum::List(_));
        Ok(members(&datum)
            .into_iter()
            .filter(has_rows)
            .chain([&datum])
            .filter_map(Datum::table)
            .collect())
    }

    fn profiles(&self, value: &StepValue) -> Result<Rc<Profiles>> {
        let may_hold_table =
            value.is_file || (value.rows().is_some() && !value.type_name.starts_with("numpy."));
        let Some(item) = Self::item_of(value).filter(|_| may_hold_table) else {
            return Ok(Rc::default());
        };
        if let Some(profiles) = self.profiles.borrow().get(&item.id) {
            return Ok(profiles.clone());
        }
        let bytes = self.profiled_bytes.get().saturating_add(item.size);
        if bytes > MAX_PROFILED_BYTES {
            self.has_skipped.set(true);
            return Ok(Rc::default());
        }
        self.profiled_bytes.set(bytes);
        let profiles = Rc::new(self.datum(value)?.map_or_else(Profiles::default, |datum| {
            let table = table_of_records(&datum).map(Datum::Table);
            let tables = TableProfile::all_in(table.as_ref().unwrap_or(&datum), value.is_file);
            Profiles { is_table: table.is_some(), is_read: true, tables }
        }));
        self.profiles.borrow_mut().insert(item.id, profiles.clone());
        Ok(profiles)
    }

    /// Whether a value or file went unread, because too many bytes had been read already.
    pub(crate) fn has_skipped_values(&self) -> bool {
        self.has_skipped.get()
    }

    /// The rows and columns of a frame, an array, a list or a table's file.
    pub(crate) fn shape(&self, value: &StepValue) -> Result<Option<Shape>> {
        if value.is_file || value.type_name == "list" {
            let profiles = self.profiles(value)?;
            if let Some(table) = profiles.tables.first().filter(|_| profiles.is_table) {
                return Ok(Some(Shape {
                    rows: table.rows as u64,
                    columns: Some(table.columns.len() as u64),
                }));
            }
        }
        let has_rows = !["dict", "tuple"].contains(&&*value.type_name) && value.lengths.len() <= 2;
        Ok(value
            .rows()
            .filter(|_| has_rows)
            .map(|rows| Shape { rows, columns: value.lengths.get(1).copied() }))
    }

    /// What looks wrong in the tables that the step gave, against those that it took.
    pub(crate) fn warnings(&self, step: Seq) -> Result<Vec<DataWarning>> {
        let profiles_of = |values: &[StepValue]| -> Result<Vec<_>> {
            values.iter().map(|value| self.profiles(value)).collect()
        };
        let outputs = profiles_of(&self.outputs(step)?)?;
        if outputs.iter().all(|output| output.tables.is_empty()) {
            return Ok(Vec::new());
        }
        let inputs = self.inputs(step)?;
        let taken = profiles_of(&inputs.values)?;
        // With an input that cannot be read, there is no telling what is new.
        let is_unread = |(value, profiles): (&StepValue, &Rc<Profiles>)| {
            let is_table = value.type_name == "list"
                || (value.lengths.len() == 2 && !value.type_name.starts_with("numpy."));
            !profiles.is_read
                && (is_table
                    || (value.is_file && (value.item.is_none() || Self::item_of(value).is_some())))
        };
        if inputs.values.iter().zip(&taken).any(is_unread) {
            return Ok(Vec::new());
        }
        let mut sources = BTreeSet::new();
        for part in self.with_parts(step)? {
            sources.insert(self.code(part)?);
        }
        let code = Vec::from_iter(sources).join("\n");
        let tables = StepTables {
            inputs: taken.iter().flat_map(|input| &input.tables).collect(),
            outputs: outputs.iter().flat_map(|output| &output.tables).collect(),
            most_argument_rows: inputs
                .computed_arguments
                .iter()
                .filter_map(StepValue::rows)
                .max()
                .unwrap_or(0) as usize,
            code: &code,
        };
        Ok(tables.warnings())
    }
}
