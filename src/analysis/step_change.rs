//! What differs between two steps that were paired, by `diff` or by a replay.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use crate::error::Result;
use crate::event::{Event, EventHash, FileAccess, FileState, file_accesses};
use crate::fold::{ComparableStep, ObservationKey, Seq, StepPair};
use crate::session::OpenSession;
use crate::store::{Content, StoredItem};
use crate::value::DataChange;

/// What a step gave: the bytes of its items by name, and of its files by their paths.
#[derive(Default)]
pub(crate) struct StepOutputs {
    pub(crate) items: BTreeMap<String, Vec<u8>>,
    pub(crate) files: BTreeMap<String, Vec<u8>>,
    /// The short form of each value.
    pub(crate) previews: Value,
}

impl StepOutputs {
    /// Reads what `step` and its amendments gave, as far as it is stored.
    pub(crate) fn of(session: &OpenSession, content: &mut Content, step: Seq) -> Result<Self> {
        let mut outputs = Self::default();
        for event in session.with_amendments(step)? {
            outputs.add(event.get(), content)?;
        }
        let previews =
            outputs.items.get("output").and_then(|json| serde_json::from_slice(json).ok());
        Ok(Self { previews: previews.unwrap_or_default(), ..outputs })
    }

    /// Takes in the items of `event`, and the files that it wrote.
    fn add(&mut self, event: Event<'_>, content: &mut Content) -> Result<()> {
        for (name, item) in event.content().filter(|(name, _)| !name.starts_with("file:")) {
            if let StoredItem::Present(bytes) = content.read_original(&item)? {
                self.items.insert(name.into_owned(), bytes);
            }
        }
        for FileAccess { path, state, is_write } in file_accesses(event) {
            if is_write
                && let FileState::Recorded(item) = state
                && let StoredItem::Present(bytes) = content.read_original(&item)?
            {
                self.files.insert(path, bytes);
            }
        }
        Ok(())
    }

    /// The bytes of the output that `key` names, if they are stored.
    fn bytes(&self, ObservationKey { kind, name }: &ObservationKey) -> Option<&[u8]> {
        let bytes = match kind.as_str() {
            "result" | "error" => self.items.get(kind),
            "value" => self.items.get(&format!("value:{name}")),
            "reply" if name == "body" => self.items.get("response"),
            "output" | "content" => self.items.get(name),
            "file" => self.file(name),
            _ => None,
        };
        bytes.map(Vec::as_slice)
    }

    /// The file that a record calls `name`. That is the name which the script gave it, and so may
    /// be longer or shorter than its path in the log.
    fn file(&self, name: &str) -> Option<&Vec<u8>> {
        let is_named =
            |path: &str| path.ends_with(name.trim_start_matches("./")) || name.ends_with(path);
        self.files
            .get(name)
            .or_else(|| self.files.iter().find(|(path, _)| is_named(path)).map(|(_, bytes)| bytes))
    }

    /// The short form of the value `name`.
    fn preview(&self, name: &str) -> Option<String> {
        self.previews[name].as_str().map(Into::into)
    }
}

/// One output of a step, and how it differs.
#[derive(Serialize)]
pub(crate) struct OutputDifference {
    /// Such as `result`, `stdout`, `value df` or `file out.csv`.
    pub(crate) output: String,
    /// How the data differs. Null if either side's bytes are not stored.
    pub(crate) data: Option<DataChange>,
    /// A short form of each side, where there is one.
    pub(crate) before: Option<String>,
    pub(crate) after: Option<String>,
}

impl OutputDifference {
    fn new(key: &ObservationKey, before: &StepOutputs, after: &StepOutputs) -> Self {
        let ObservationKey { kind, name } = key;
        let (old, new) = (before.bytes(key), after.bytes(key));
        let [before, after] = match kind.as_str() {
            "result" => [before.preview("result"), after.preview("result")],
            "value" | "argument" => [before.preview(name), after.preview(name)],
            _ => first_different_lines(old, new),
        };
        let is_value = matches!(kind.as_str(), "result" | "value");
        let data = old.zip(new).map(|(old, new)| DataChange::between(name, old, new, is_value));
        let output = match kind.as_str() {
            "output" | "content" => name.clone(),
            _ => label(kind, name),
        };
        Self { output, data, before, after }
    }
}

/// Each side's first line that the other does not have at that place. None unless both are text.
fn first_different_lines(before: Option<&[u8]>, after: Option<&[u8]>) -> [Option<String>; 2] {
    let texts = [before, after].map(|bytes| str::from_utf8(bytes.unwrap_or_default()).ok());
    let [Some(before), Some(after)] = texts else { return [None, None] };
    let same = before.lines().zip(after.lines()).take_while(|(a, b)| a == b).count();
    [before, after].map(|text| text.lines().nth(same).map(|line| line.chars().take(300).collect()))
}

/// A pair of steps whose outputs differ, as an answer reports it.
#[derive(Serialize)]
pub(crate) struct ChangedStep {
    pub(crate) name: String,
    /// Its hash on the first side.
    pub(crate) a: Option<EventHash>,
    /// Its hash on the second side. Null for a step of a replay, which is not recorded.
    pub(crate) b: Option<EventHash>,
    /// Such as `argument rows` or `code clean`.
    pub(crate) changed_inputs: Vec<String>,
    pub(crate) differences: Vec<OutputDifference>,
}

impl ChangedStep {
    /// Describes `pair`, whose steps are `old` and `new`, from the outputs that each gave.
    pub(crate) fn new(
        pair: &StepPair,
        old: &ComparableStep,
        new: &ComparableStep,
        [before, after]: [StepOutputs; 2],
    ) -> Self {
        let difference = |key| OutputDifference::new(key, &before, &after);
        Self {
            name: new.name.clone(),
            a: old.hash,
            b: new.hash,
            changed_inputs: pair.changed_inputs.iter().map(input_label).collect(),
            differences: pair.outputs.iter().map(difference).collect(),
        }
    }
}

/// A step that has no partner on the other side, as an answer reports it.
#[derive(Serialize)]
pub(crate) struct UnpairedStep {
    pub(crate) name: String,
    /// Null for a step of a replay, which is not recorded.
    pub(crate) hash: Option<EventHash>,
}

impl UnpairedStep {
    pub(crate) fn of(step: &ComparableStep) -> Self {
        Self { name: step.name.clone(), hash: step.hash }
    }
}

/// An input's kind and name, with a function or a global named as Python would name it.
fn input_label(ObservationKey { kind, name }: &ObservationKey) -> String {
    match kind.as_str() {
        "code" | "global" => {
            label(kind, &name.trim_start_matches("__main__:").replace([':', ' '], "."))
        }
        // Whether a path is a file, a folder or absent.
        "kind" => label("file type of", name),
        _ => label(kind, name),
    }
}

fn label(kind: &str, name: &str) -> String {
    format!("{kind} {name}").trim_end().to_owned()
}
