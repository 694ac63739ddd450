//! Reads what steps hold: their code, their values and their files.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;
use serde_json::{Map, Value};

use super::journal::Journal;
use super::plan::{FilePart, Plan};
use super::survey::Survey;
use crate::analysis::Dataflow;
use crate::error::Result;
use crate::event::{ContentId, ContentRef, FileAccess, FileState, OwnedEvent, file_accesses};
use crate::fold::Seq;
use crate::session::Run;
use crate::value::Datum;

/// Items that are the scanner's own, or that a step's record shows in another way.
const NOT_ARTIFACTS: [&str; 8] =
    ["code", "record", "restore", "identity", "draws", "head", "input", "output"];
/// The items that can be a step's result, in order of preference.
const RESULT_NAMES: [&str; 4] = ["result", "output", "response", "text"];
/// Once the decoded values come from this many bytes, they are all let go.
const MAX_CACHED_BYTES: u64 = 64 << 20;

/// What an artifact is to its step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ArtifactRole {
    /// A result, or a value that a statement set.
    Value,
    FileRead,
    FileWritten,
    /// Output, an error, a request, or any item of a step that was not scanned.
    Other,
}

/// A value, file or text of a step, which can be checked or shown.
#[derive(Clone)]
pub(super) struct Artifact {
    pub(super) step: Seq,
    pub(super) role: ArtifactRole,
    /// An item's name, or a file's.
    pub(super) name: String,
    /// `None` if it was too large to store.
    pub(super) item: Option<ContentRef>,
}

/// A step's event, with its amendments laid over it.
pub(super) struct StepDetails {
    pub(super) data: Value,
    pub(super) items: BTreeMap<String, ContentRef>,
    pub(super) artifacts: Vec<Artifact>,
    removed_files: Vec<String>,
    /// Whether `agentlog run` recorded it.
    pub(super) is_scanned: bool,
    /// Whether it is a statement or a cell, be that a stage or not, and so has variables for a result.
    pub(super) is_statement: bool,
}

impl StepDetails {
    fn of(step: Seq, events: &[OwnedEvent]) -> Self {
        let (mut data, mut items, mut files) = (Map::new(), BTreeMap::new(), Vec::new());
        for event in events.iter().map(OwnedEvent::get) {
            let fields = event.data().entries();
            data.extend(
                fields.filter_map(|(key, value)| Some((key.as_str()?.into(), value.to_value()))),
            );
            items.extend(event.content().map(|(name, item)| (name.into_owned(), item)));
            files.extend(file_accesses(event));
        }
        let is_scanned = data.contains_key("run_id") && data.contains_key("stack");
        let is_value = |name: &str| name == "result" || name.starts_with("value:");
        let not_stored = data.get("not_stored").and_then(Value::as_array).into_iter().flatten();
        let not_stored = not_stored.filter_map(Value::as_str).filter(|name| is_value(name));
        let stored = items.iter().map(|(name, item)| (name.as_str(), Some(*item)));

        let mut artifacts = Vec::new();
        for (name, item) in stored.chain(not_stored.map(|name| (name, None))) {
            let is_listed_elsewhere = if is_scanned {
                NOT_ARTIFACTS.contains(&name) || name.starts_with("file:")
            } else {
                item.is_some_and(|item| {
                    files.iter().any(|file| file.state == FileState::Recorded(item))
                })
            };
            if !is_listed_elsewhere {
                let role = if is_scanned && is_value(name) {
                    ArtifactRole::Value
                } else {
                    ArtifactRole::Other
                };
                artifacts.push(Artifact { step, role, name: name.into(), item });
            }
        }
        let mut removed_files = Vec::new();
        for FileAccess { path: name, state, is_write } in files {
            let role = if is_write { ArtifactRole::FileWritten } else { ArtifactRole::FileRead };
            match state {
                FileState::Recorded(item) => {
                    artifacts.push(Artifact { step, role, name, item: Some(item) })
                }
                FileState::Unrecorded => artifacts.push(Artifact { step, role, name, item: None }),
                FileState::Absent if is_write => removed_files.push(name),
                FileState::Absent => {}
            }
        }
        let is_statement = events.first().is_some_and(|event| event.get().is_statement_or_cell());
        Self { data: data.into(), items, artifacts, removed_files, is_scanned, is_statement }
    }

    /// The items of the list in `data` under `field`. None if there is no such list.
    pub(super) fn list(&self, field: &str) -> &[Value] {
        self.data[field].as_array().map_or(&[], Vec::as_slice)
    }
}

/// A part of a file, and the step that wrote the file.
pub(super) struct WrittenPart {
    pub(super) step: Seq,
    pub(super) value: Datum,
}

/// For each step, the files that it was the last of its pipeline to write.
type LastWrites = HashMap<Seq, Vec<String>>;

/// Artifacts that have been decoded.
#[derive(Default)]
struct DatumCache {
    /// By the item and its name, since a file's name decides how it is read.
    decoded: HashMap<(ContentId, String), Datum>,
    bytes: u64,
}

/// Reads the steps of a survey, and remembers what it has read.
pub(super) struct Evidence<'a> {
    pub(super) journal: &'a Journal<'a>,
    pub(super) survey: &'a Survey<'a>,
    pub(super) dataflow: Dataflow<'a>,
    steps: RefCell<HashMap<Seq, Rc<StepDetails>>>,
    data: RefCell<DatumCache>,
    /// By pipeline.
    last_writes: RefCell<HashMap<usize, Rc<LastWrites>>>,
}

impl<'a> Evidence<'a> {
    pub(super) fn new(journal: &'a Journal<'a>, survey: &'a Survey<'a>) -> Self {
        Self {
            journal,
            survey,
            dataflow: Dataflow::new(journal.store, &journal.session),
            steps: RefCell::default(),
            data: RefCell::default(),
            last_writes: RefCell::default(),
        }
    }

    pub(super) fn step(&self, step: Seq) -> Result<Rc<StepDetails>> {
        if let Some(details) = self.steps.borrow().get(&step) {
            return Ok(details.clone());
        }
        let details = Rc::new(StepDetails::of(step, &self.journal.session.with_amendments(step)?));
        self.steps.borrow_mut().insert(step, details.clone());
        Ok(details)
    }

    /// The step's item of this name, as text. Empty if it has none.
    pub(super) fn text(&self, step: Seq, name: &str) -> Result<String> {
        self.journal.text(self.step(step)?.items.get(name).copied())
    }

    /// What the step gave: its result, or failing that, its output. Python's `None` is no result.
    pub(super) fn result(&self, step: Seq) -> Result<Option<Artifact>> {
        let details = self.step(step)?;
        if details
            .list("outputs")
            .iter()
            .any(|output| output["name"] == "result" && output["type"] == "NoneType")
        {
            return Ok(None);
        }
        let named = |name: &str| {
            details.artifacts.iter().find(|artifact| {
                artifact.name == name
                    && matches!(artifact.role, ArtifactRole::Value | ArtifactRole::Other)
            })
        };
        Ok(RESULT_NAMES.into_iter().find_map(named).cloned())
    }

    /// The step's result as data. A statement or a cell has its variables instead: the only one, or
    /// the only one with rows, unless the path `at` starts with the name of one; or else a map of them.
    pub(super) fn value(&self, step: Seq, at: &str) -> Result<Datum> {
        let details = self.step(step)?;
        if !details.is_statement {
            return self.result(step)?.map_or(Ok(Datum::Null), |result| self.datum(&result));
        }
        let mut variables = Vec::<(Rc<str>, Datum)>::new();
        for name in details.list("outputs").iter().filter_map(|output| output["name"].as_str()) {
            let stored =
                details.artifacts.iter().find(|it| it.name.strip_prefix("value:") == Some(name));
            let datum = stored.map(|artifact| self.datum(artifact)).transpose()?;
            variables.push((
                name.into(),
                datum.unwrap_or_else(|| Datum::Unreadable("what was not stored".into())),
            ));
        }
        let is_named = variables.iter().any(|(name, _)| at.split('.').next() == Some(name));
        let has_rows = |(_, datum): &&(_, Datum)| {
            variables.len() == 1 || matches!(datum, Datum::Table(_) | Datum::List(_))
        };
        let may_hide_rows = variables.len() > 1 && details.data.get("not_stored").is_some();
        Ok(match variables.iter().filter(has_rows).collect::<Vec<_>>()[..] {
            [(_, only)] if !is_named && !may_hide_rows => only.clone(),
            _ => Datum::Map(variables.into()),
        })
    }

    /// The first that `steps` read of each file that they had not written, by name.
    pub(super) fn files_read(&self, steps: &[Seq]) -> Result<Vec<Artifact>> {
        Ok(self.files_touched(steps.iter().copied())?.read.into_values().collect())
    }

    /// The last that `steps` wrote to each file that they did not then remove, by name.
    pub(super) fn files_written(&self, steps: &[Seq]) -> Result<Vec<Artifact>> {
        let graph = self.journal.graph();
        let with_effects = steps.iter().copied().filter(|step| !graph.effects(*step).is_empty());
        Ok(self.files_touched(with_effects)?.written.into_values().collect())
    }

    fn files_touched(&self, steps: impl Iterator<Item = Seq>) -> Result<TouchedFiles> {
        let mut files = TouchedFiles::default();
        for step in steps {
            let details = self.step(step)?;
            for name in &details.removed_files {
                files.written.remove(name);
            }
            for artifact in &details.artifacts {
                match artifact.role {
                    ArtifactRole::FileWritten => {
                        files.written.insert(artifact.name.clone(), artifact.clone());
                    }
                    ArtifactRole::FileRead if !files.written.contains_key(&artifact.name) => {
                        files.read.entry(artifact.name.clone()).or_insert_with(|| artifact.clone());
                    }
                    _ => {}
                }
            }
        }
        Ok(files)
    }

    /// For each step of the pipeline, the files that it was the last to write.
    pub(super) fn last_writes(&self, pipeline: usize) -> Result<Rc<LastWrites>> {
        if let Some(writes) = self.last_writes.borrow().get(&pipeline) {
            return Ok(writes.clone());
        }
        let mut writes = LastWrites::default();
        for file in self.files_written(&self.survey.pipelines[pipeline].steps)? {
            writes.entry(file.step).or_default().push(file.name);
        }
        let writes = Rc::new(writes);
        self.last_writes.borrow_mut().insert(pipeline, writes.clone());
        Ok(writes)
    }

    /// The result of `root`, and the files that `steps` wrote.
    pub(super) fn outputs(&self, root: Seq, steps: &[Seq]) -> Result<Vec<Artifact>> {
        Ok(self.result(root)?.into_iter().chain(self.files_written(steps)?).collect())
    }

    /// Decodes an artifact. One that the store lacks is [`Datum::Unreadable`].
    pub(super) fn datum(&self, artifact: &Artifact) -> Result<Datum> {
        let Some(item) = artifact.item else {
            return Ok(Datum::Unreadable("what was not stored".into()));
        };
        let key = (item.id, artifact.name.clone());
        if let Some(datum) = self.data.borrow().decoded.get(&key) {
            return Ok(datum.clone());
        }
        let datum = match self.journal.bytes(&item)? {
            None => Datum::Unreadable("what was not kept".into()),
            Some(bytes) if artifact.role == ArtifactRole::Value => Datum::of_value(&bytes),
            Some(bytes) => Datum::of_file(&artifact.name, &bytes),
        };
        let mut cache = self.data.borrow_mut();
        if cache.bytes > MAX_CACHED_BYTES {
            *cache = DatumCache::default();
        }
        cache.bytes += item.size;
        cache.decoded.insert(key, datum.clone());
        Ok(datum)
    }

    /// A part of a file as the latest runs last wrote it. It is read from the log, as it was judged.
    pub(super) fn written_part(&self, plan: &Plan, part: &FilePart) -> Result<Option<WrittenPart>> {
        let name = plan.name_in_log(&part.file);
        let writes = Run::latest(self.survey.runs.iter()).into_iter().flat_map(|run| &run.writes);
        let Some(step) = writes.filter(|write| write.path == name).map(|write| write.step).max()
        else {
            return Ok(None);
        };
        let Some(file) = self.files_written(&[step])?.into_iter().find(|file| file.name == name)
        else {
            return Ok(None);
        };
        let value =
            self.datum(&file)?.at(&part.at).filter(|value| !matches!(value, Datum::Unreadable(_)));
        Ok(value.map(|value| WrittenPart { step, value }))
    }
}

/// The files that some steps read and wrote, by name.
#[derive(Default)]
struct TouchedFiles {
    read: BTreeMap<String, Artifact>,
    written: BTreeMap<String, Artifact>,
}
