//! What steps hold: their code, their values and their files.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;
use serde_json::Value;

use super::journal::Journal;
use super::survey::Survey;
use crate::error::Result;
use crate::event::{ContentId, ContentRef, Json, Known, files_of};
use crate::fold::Seq;
use crate::value::Datum;

/// Items that are the scanner's own, or that a step's record shows in another way.
const NOT_ARTIFACTS: [&str; 7] = ["code", "record", "restore", "draws", "head", "input", "output"];
/// Past this many bytes, the values that have been decoded are let go.
const MAX_HELD_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// A result, or a value that a statement set.
    Value,
    Read,
    Wrote,
    /// Output, an error, a request, or any item of a step that was not scanned.
    Other,
}

#[derive(Clone)]
pub(super) struct Artifact {
    pub(super) step: Seq,
    pub(super) role: Role,
    /// An item's name, or a file's.
    pub(super) name: String,
    /// `None` if it was too large to store.
    pub(super) item: Option<ContentRef>,
}

/// A step, with its amendments laid over it.
pub(super) struct Details {
    pub(super) data: Value,
    pub(super) items: BTreeMap<String, ContentRef>,
    pub(super) artifacts: Vec<Artifact>,
    removed: Vec<String>,
    pub(super) is_scanned: bool,
}

/// For each step, the files that it was the last of its pipeline to write.
type Written = HashMap<Seq, Vec<String>>;

#[derive(Default)]
struct Decoded {
    /// A file's name tells how it is read.
    held: HashMap<(ContentId, String), Datum>,
    size: u64,
}

pub(super) struct Evidence<'a> {
    pub(super) journal: &'a Journal<'a>,
    pub(super) survey: &'a Survey<'a>,
    steps: RefCell<HashMap<Seq, Rc<Details>>>,
    data: RefCell<Decoded>,
    written: RefCell<HashMap<usize, Rc<Written>>>,
}

impl<'a> Evidence<'a> {
    pub(super) fn new(journal: &'a Journal<'a>, survey: &'a Survey<'a>) -> Self {
        Self {
            journal,
            survey,
            steps: RefCell::default(),
            data: RefCell::default(),
            written: RefCell::default(),
        }
    }

    pub(super) fn step(&self, step: Seq) -> Result<Rc<Details>> {
        if let Some(known) = self.steps.borrow().get(&step) {
            return Ok(known.clone());
        }
        let (mut data, mut items, mut files) =
            (serde_json::Map::new(), BTreeMap::new(), Vec::new());
        for event in self.journal.view.with_amendments(step)? {
            let fields = event.get().data().entries();
            data.extend(
                fields.filter_map(|(key, it)| Some((key.as_str()?.into(), Json::to_value(it)))),
            );
            items.extend(event.get().content().map(|(name, item)| (name.into_owned(), item)));
            files.extend(files_of(event.get()));
        }
        let is_scanned = data.contains_key("run_id") && data.contains_key("stack");
        let is_file = |item: &ContentRef| {
            files.iter().any(|it| matches!(it.1, Known::As(its) if its == *item))
        };
        let mut artifacts = Vec::new();
        let missing = data.get("not_stored").and_then(Value::as_array).into_iter().flatten();
        let missing = missing
            .filter_map(Value::as_str)
            .filter(|it| *it == "result" || it.starts_with("value:"));
        for (name, item) in items
            .iter()
            .map(|(name, it)| (name.as_str(), Some(*it)))
            .chain(missing.map(|it| (it, None)))
        {
            let is_value = is_scanned && (name == "result" || name.starts_with("value:"));
            let is_own = is_scanned && (NOT_ARTIFACTS.contains(&name) || name.starts_with("file:"));
            if !is_own && (is_scanned || !item.as_ref().is_some_and(is_file)) {
                artifacts.push(Artifact {
                    step,
                    role: if is_value { Role::Value } else { Role::Other },
                    name: name.into(),
                    item,
                });
            }
        }
        let mut removed = Vec::new();
        for (name, known, is_write) in files {
            let role = if is_write { Role::Wrote } else { Role::Read };
            match known {
                Known::As(item) => artifacts.push(Artifact { step, role, name, item: Some(item) }),
                Known::Unrecorded => artifacts.push(Artifact { step, role, name, item: None }),
                Known::Absent => removed.extend(is_write.then_some(name)),
            }
        }
        let details = Rc::new(Details { data: data.into(), items, artifacts, removed, is_scanned });
        self.steps.borrow_mut().insert(step, details.clone());
        Ok(details)
    }

    pub(super) fn text(&self, step: Seq, name: &str) -> Result<String> {
        self.journal.text(self.step(step)?.items.get(name).copied())
    }

    /// What the step gave: its result, or failing that, its output. `None` gives nothing.
    pub(super) fn result(&self, step: Seq) -> Result<Option<Artifact>> {
        let details = self.step(step)?;
        let gave_nothing = details.data["outputs"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|it| it["name"] == "result" && it["type"] == "NoneType");
        let named = |name: &str| {
            details
                .artifacts
                .iter()
                .find(|it| it.name == name && matches!(it.role, Role::Value | Role::Other))
        };
        Ok(["result", "output", "response", "text"]
            .into_iter()
            .find_map(named)
            .filter(|_| !gave_nothing)
            .cloned())
    }

    /// The last that `steps` wrote to each file, or the first that they read of one they had not written.
    pub(super) fn files(&self, steps: &[Seq], role: Role) -> Result<Vec<Artifact>> {
        let (mut read, mut written) = (BTreeMap::new(), BTreeMap::new());
        let graph = self.journal.graph();
        for step in steps.iter().filter(|it| role == Role::Read || !graph.effects(**it).is_empty())
        {
            let details = self.step(*step)?;
            details.removed.iter().for_each(|name| drop(written.remove(name)));
            for artifact in &details.artifacts {
                match artifact.role {
                    Role::Wrote => drop(written.insert(artifact.name.clone(), artifact.clone())),
                    Role::Read if !written.contains_key(&artifact.name) => {
                        read.entry(artifact.name.clone()).or_insert_with(|| artifact.clone());
                    }
                    _ => {}
                }
            }
        }
        Ok(if role == Role::Read { read } else { written }.into_values().collect())
    }

    pub(super) fn last_written(&self, pipeline: usize) -> Result<Rc<Written>> {
        if !self.written.borrow().contains_key(&pipeline) {
            let mut written = Written::default();
            for file in self.files(&self.survey.pipelines[pipeline].steps, Role::Wrote)? {
                written.entry(file.step).or_default().push(file.name);
            }
            self.written.borrow_mut().insert(pipeline, Rc::new(written));
        }
        Ok(self.written.borrow()[&pipeline].clone())
    }

    /// The result of `root`, and the files that `steps` wrote.
    pub(super) fn outputs(&self, root: Seq, steps: &[Seq]) -> Result<Vec<Artifact>> {
        Ok(self.result(root)?.into_iter().chain(self.files(steps, Role::Wrote)?).collect())
    }

    pub(super) fn datum(&self, artifact: &Artifact) -> Result<Datum> {
        let Some(item) = artifact.item else {
            return Ok(Datum::Unreadable("what was not stored".into()));
        };
        let key = (item.id, artifact.name.clone());
        if let Some(known) = self.data.borrow().held.get(&key) {
            return Ok(known.clone());
        }
        let datum = match self.journal.bytes(&item)? {
            None => Datum::Unreadable("what was not kept".into()),
            Some(bytes) if artifact.role == Role::Value => Datum::of_value(&bytes),
            Some(bytes) => Datum::of_file(&artifact.name, &bytes),
        };
        let Decoded { held, size } = &mut *self.data.borrow_mut();
        if *size > MAX_HELD_BYTES {
            (*held, *size) = Default::default();
        }
        *size += item.size;
        held.insert(key, datum.clone());
        Ok(datum)
    }
}
