//! What one step's event says of the values and files that it took and gave.

use serde::Deserialize;

use crate::error::Result;
use crate::event::{ContentRef, Event, EventHash, FileState, Json, Record, file_accesses};
use crate::fold::Seq;
use crate::store::{Content, StoredItem};

/// A value or a file that a step took or gave.
#[derive(Clone)]
pub(crate) struct StepValue {
    /// The step that gave it. `None` for a file from outside, and for an argument as it was passed.
    pub(crate) producer: Option<Seq>,
    /// `result`, a variable, an argument or a file.
    pub(crate) name: String,
    pub(crate) is_file: bool,
    /// Its type in Python. Empty for a file.
    pub(crate) type_name: String,
    /// Its length in each dimension, as far as the event says.
    pub(crate) lengths: Vec<u64>,
    /// `None` if it was not stored.
    pub(super) item: Option<ContentRef>,
    /// Equal for equal values. Empty if the step has no record.
    pub(super) digest: String,
}

impl StepValue {
    /// Its number of rows or items, unless it is text or has no length.
    pub(crate) fn rows(&self) -> Option<u64> {
        self.lengths.first().copied().filter(|_| !["str", "bytes"].contains(&&*self.type_name))
    }
}

/// An entry of a step's `inputs` or `outputs`.
#[derive(Deserialize)]
struct Described {
    name: String,
    #[serde(default, rename = "type")]
    type_name: String,
    #[serde(default)]
    shape: Vec<Option<u64>>,
}

/// A step that another depends on, and how that was found.
pub(super) struct Dependency {
    pub(super) hash: EventHash,
    pub(super) via: String,
}

/// The values and files of one step, without those of its parts.
pub(super) struct StepValues {
    /// Whether it is a statement or a cell, which reads variables and has no arguments.
    pub(super) is_statement: bool,
    pub(super) is_reused: bool,
    pub(super) arguments: Vec<StepValue>,
    pub(super) outputs: Vec<StepValue>,
    pub(super) files_read: Vec<StepValue>,
    pub(super) files_written: Vec<StepValue>,
    pub(super) dependencies: Vec<Dependency>,
    pub(super) code: String,
    /// The item that has a preview of each argument.
    pub(super) previews: Option<ContentRef>,
}

impl StepValues {
    pub(super) fn of(step: Seq, event: Event<'_>, content: &mut Content) -> Result<Self> {
        let data = event.data();
        let record: Record =
            serde_json::from_str(&text_of(event.content_named("record"), content)?)
                .unwrap_or_default();
        let described = |field: &str| {
            let entries = data.get(field).into_iter().flat_map(Json::items);
            entries.filter_map(|entry| Described::deserialize(entry.to_value()).ok())
        };
        let arguments = described("inputs").map(|described| {
            let recorded =
                record.inputs.iter().find(|it| it.kind == "argument" && it.name == described.name);
            described.into_value(None, None, recorded.map(|it| &it.digest))
        });
        let outputs = described("outputs").map(|described| {
            let name = &described.name;
            let result = event.content_named("result").filter(|_| name == "result");
            let item = event.content_named(&format!("value:{name}")).or(result);
            let recorded = record.outputs.iter().find(|it| it.name == *name || it.kind == *name);
            described.into_value(Some(step), item, recorded.map(|it| &it.digest))
        });
        let (mut files_read, mut files_written) = (Vec::new(), Vec::new());
        for file in file_accesses(event) {
            let item = match file.state {
                FileState::Recorded(item) => Some(item),
                FileState::Unrecorded => None,
                FileState::Absent => continue,
            };
            let files = if file.is_write { &mut files_written } else { &mut files_read };
            files.push(StepValue {
                producer: file.is_write.then_some(step),
                name: file.path,
                is_file: true,
                type_name: String::new(),
                lengths: Vec::new(),
                item,
                digest: String::new(),
            });
        }
        let ways = data.get("via").into_iter().flat_map(Json::items).map(Json::as_str);
        let dependencies = event
            .deps()
            .zip(ways)
            .map(|(hash, via)| Dependency { hash, via: via.unwrap_or_default().into() });
        Ok(Self {
            is_statement: event.is_statement_or_cell(),
            is_reused: data.get("reused").is_some_and(Json::is_true),
            arguments: arguments.collect(),
            outputs: outputs.collect(),
            files_read,
            files_written,
            dependencies: dependencies.collect(),
            code: text_of(event.content_named("code"), content)?,
            previews: event.content_named("input"),
        })
    }
}

impl Described {
    fn into_value(
        self,
        producer: Option<Seq>,
        item: Option<ContentRef>,
        digest: Option<&String>,
    ) -> StepValue {
        StepValue {
            producer,
            name: self.name,
            is_file: false,
            type_name: self.type_name,
            lengths: self.shape.into_iter().map_while(|length| length).collect(),
            item,
            digest: digest.cloned().unwrap_or_default(),
        }
    }
}

/// An item as text. Empty if there is none, or the store lacks it.
pub(super) fn text_of(item: Option<ContentRef>, content: &mut Content) -> Result<String> {
    Ok(match item.map(|item| content.read(&item)).transpose()? {
        Some(StoredItem::Present(bytes)) => String::from_utf8_lossy(&bytes).into(),
        _ => String::new(),
    })
}

/// Whether `word` stands in `code`, and is no part of a longer name there.
pub(crate) fn has_word(code: &str, word: &str) -> bool {
    let is_of_name = |character: char| character.is_alphanumeric() || character == '_';
    !word.is_empty()
        && code.match_indices(word).any(|(start, _)| {
            !code[..start].ends_with(is_of_name)
                && !code[start + word.len()..].starts_with(is_of_name)
        })
}
