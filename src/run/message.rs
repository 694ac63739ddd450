//! What the scanner sends. A message is a line of JSON, and then the bytes that the line lists.
//!
//! The proxy gives the recorder the same messages.

use std::collections::BTreeMap;
use std::io::{BufRead, Read};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::identity::{Identity, StepId};
use crate::event::{ContentRef, MAX_CONTENT_BYTES};
use crate::fold::Seq;

/// The number of a file's bytes within a run.
pub(super) type BlobId = u64;

/// One message from the scanner.
#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub(super) enum ScannerMessage {
    /// The scanner is set up, and the script is about to start.
    Ready {
        /// The interpreter's version.
        python: String,
        /// Whether native code is watched.
        watched: bool,
    },
    /// The text of a module that the script has loaded.
    Source {
        path: String,
        size: usize,
        #[serde(skip)]
        bytes: Vec<u8>,
    },
    /// A file's bytes, which steps then refer to by `id`.
    Blob {
        id: BlobId,
        size: usize,
        #[serde(skip)]
        bytes: Vec<u8>,
    },
    /// The script has set an environment variable, which may hold a secret.
    Variable { name: String, value: String },
    /// A call has started. This is all that is known of it if it never ends.
    Begin(ReportedStep),
    /// A step has ended.
    Step(ReportedStep),
    /// Asks for leave to cause an effect, which is given once this is durable.
    Intent(ReportedStep),
    /// An effect that is no step has ended.
    Outcome(ReportedStep),
    /// A POST is about to be sent. From the scanner, it asks whether that is a call of a model.
    Request {
        url: String,
        size: usize,
        #[serde(skip)]
        bytes: Vec<u8>,
    },
    /// Asks what the reply of the model at `url` says.
    Reply {
        url: String,
        size: usize,
        #[serde(skip)]
        bytes: Vec<u8>,
    },
    /// Asks what a continued or replayed run did at this point, with its items of these `names`.
    Recall { name: String, identity: Identity, names: Vec<String> },
    /// The call that `recall` gave this number is served, and so nothing inside it will happen.
    Served { number: usize },
    /// Asks for the next time or id that was drawn at this place.
    Draw { place: String },
    /// Asks for leave to empty or remove a file.
    Destroy { file: String },
    /// The script is ending itself, since it has left the record in this way.
    Stop { reason: String },
    /// Asks for the earlier steps of this name whose records have one of these keys.
    Find { name: String, keys: Vec<String> },
    /// Asks for the items with these names of an earlier step.
    Fetch { step: Seq, names: Vec<String> },
    /// The running `step`, which has these `deps` so far, is about to start a process.
    Spawning { step: StepId, deps: Vec<Dependency> },
    /// The script has ended, and these things went wrong in the scanner.
    End { faults: Vec<String>, exit_code: i32 },
}

/// A step, as the scanner describes it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ReportedStep {
    pub(super) id: StepId,
    /// The type of its event, if that is not `step_captured`.
    pub(super) event: Option<String>,
    /// When it ended, by the clock of the tracer's log.
    pub(super) ended_ns: Option<u64>,
    /// The time that it took, without that of the steps inside it.
    pub(super) own_ms: f64,
    /// The step that it is a part of.
    pub(super) inside: Option<StepId>,
    pub(super) deps: Vec<Dependency>,
    /// The `data` of its event, to which the recorder adds.
    pub(super) data: Map<String, Value>,
    /// The short forms of its values, each an item of content.
    pub(super) previews: Map<String, Value>,
    /// The items whose bytes follow the line, in that order.
    pub(super) items: Vec<ReportedItem>,
    /// The files that it read or wrote, by the names that they have as items of content.
    pub(super) blobs: BTreeMap<String, BlobId>,
    /// Whether it was fully observed, so that an equal record makes it the same as another.
    pub(super) comparable: bool,
    pub(super) identity: Option<Identity>,
    /// For a tool call, the model call that asked for it, and its index in that reply.
    pub(super) answers: Option<(StepId, usize)>,
    /// For an intent, whether the script can wait for its other threads or tasks to catch up.
    pub(super) can_wait: bool,
    /// For an intent, whether the script found this very effect among the kept ones.
    pub(super) was_found: bool,
    /// Whether its item `request` is left out, since it is the body that the scanner last asked about.
    pub(super) has_last_request: bool,
    /// Whether its process has called the proxy, and so may have acted on any model call so far.
    #[serde(skip)]
    pub(super) follows_model_calls: bool,
    /// Whether it stands for all of a process, and not for a part of its work.
    #[serde(skip)]
    pub(super) is_whole_process: bool,
    /// Items of an earlier step that this one has too.
    #[serde(skip)]
    pub(super) shared_items: Vec<(String, ContentRef)>,
}

/// An earlier step of the same run that a step used. It is sent as an array of its fields.
#[derive(Deserialize)]
pub(super) struct Dependency {
    pub(super) step: StepId,
    /// How the edge was found, such as `name:rows`.
    pub(super) via: String,
}

/// An item of a step's content. It is sent as an array of its name and size.
#[derive(Deserialize)]
pub(super) struct ReportedItem {
    pub(super) name: String,
    size: usize,
    #[serde(skip)]
    pub(super) bytes: Vec<u8>,
}

impl ReportedStep {
    /// A step that the host itself reports. `data` is an object.
    pub(super) fn new(id: StepId, data: Value) -> Self {
        let data = if let Value::Object(data) = data { data } else { Map::new() };
        Self { id, data, ..Self::default() }
    }

    /// The step for a call that began as this, and never ended.
    pub(super) fn aborted(mut self) -> Self {
        self.data.insert("status".into(), "aborted".into());
        self.data.insert("not_reusable".into(), "it never ended".into());
        self
    }

    /// Adds an item, unless it is empty.
    pub(super) fn add_item(&mut self, name: &str, bytes: impl Into<Vec<u8>>) {
        let bytes = bytes.into();
        if !bytes.is_empty() {
            self.items.push(ReportedItem { name: name.to_owned(), size: bytes.len(), bytes });
        }
    }

    /// Makes it depend on `step`. If it did already, `via` replaces the way that was found.
    pub(super) fn add_dependency(&mut self, step: StepId, via: &str) {
        self.deps.retain(|dependency| dependency.step != step);
        self.deps.push(Dependency { step, via: via.to_owned() });
    }

    pub(super) fn name(&self) -> &str {
        self.text("name").unwrap_or_default()
    }

    /// A field of `data` that is a string.
    pub(super) fn text(&self, field: &str) -> Option<&str> {
        self.data.get(field)?.as_str()
    }

    /// Whether a field of `data` is `true`.
    pub(super) fn is(&self, field: &str) -> bool {
        self.data.get(field) == Some(&Value::Bool(true))
    }

    /// Whether it is a statement or a cell, be that a stage or only `glue`.
    pub(super) fn is_statement(&self) -> bool {
        self.is("glue") || self.data.contains_key("stage")
    }

    /// A field of `data` that is an array. One that is absent is empty.
    pub(super) fn list(&self, field: &str) -> &[Value] {
        self.data.get(field).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    /// The strings in a field of `data` that is an array.
    pub(super) fn texts(&self, field: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.list(field).iter().filter_map(Value::as_str)
    }

    /// The bytes of the file that an entry of its `reads` or `writes` names, if they were sent.
    pub(super) fn blob_of(&self, entry: &Value) -> Option<BlobId> {
        self.blobs.get(entry["content"].as_str()?).copied()
    }

    pub(super) fn item(&self, name: &str) -> Option<&[u8]> {
        self.items.iter().find(|item| item.name == name).map(|item| item.bytes.as_slice())
    }
}

impl ScannerMessage {
    /// Reads the next message, or `None` at the end of the stream.
    ///
    /// If the script was killed, that end may come inside a message, which is then dropped.
    pub(super) fn read(input: &mut impl BufRead) -> serde_json::Result<Option<Self>> {
        let mut line = Vec::new();
        let read = input.by_ref().take(MAX_CONTENT_BYTES as u64).read_until(b'\n', &mut line);
        if read.is_err() || !line.ends_with(b"\n") {
            return Ok(None);
        }
        let message: Self = serde_json::from_slice(&line)?;
        Ok(message.with_bytes_from(input))
    }

    /// Reads the bytes that follow its line. `None` if the stream ends first.
    fn with_bytes_from(mut self, input: &mut impl Read) -> Option<Self> {
        match &mut self {
            Self::Source { size, bytes, .. }
            | Self::Blob { size, bytes, .. }
            | Self::Request { size, bytes, .. }
            | Self::Reply { size, bytes, .. } => {
                *bytes = read_exactly(input, *size)?;
            }
            Self::Step(step) | Self::Intent(step) | Self::Outcome(step) => {
                for item in &mut step.items {
                    item.bytes = read_exactly(input, item.size)?;
                }
            }
            _ => {}
        }
        Some(self)
    }

    /// About how many bytes of memory it holds.
    pub(super) fn memory_size(&self) -> usize {
        const SIZE_OF_LINE: usize = 1000;
        SIZE_OF_LINE
            + match self {
                Self::Source { size, .. }
                | Self::Blob { size, .. }
                | Self::Request { size, .. } => *size,
                Self::Step(step) | Self::Outcome(step) => {
                    step.items.iter().map(|item| item.size).sum()
                }
                _ => 0,
            }
    }
}

fn read_exactly(input: &mut impl Read, size: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size.min(MAX_CONTENT_BYTES));
    input.take(size as u64).read_to_end(&mut bytes).ok()?;
    (bytes.len() == size).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_read_with_its_bytes_or_not_at_all() {
        let line = r#"{"op":"step","id":2,"deps":[[1,"name:x"]],"items":[["a",2],["b",1]]}"#;
        let stream = format!("{line}\nxyz").into_bytes();
        let Some(ScannerMessage::Step(step)) = ScannerMessage::read(&mut &stream[..]).unwrap()
        else {
            panic!("it is not a step");
        };
        assert_eq!((step.deps[0].step, step.deps[0].via.as_str()), (1, "name:x"));
        assert_eq!((step.item("a"), step.item("b")), (Some(&b"xy"[..]), Some(&b"z"[..])));
        for end in 0..stream.len() {
            assert!(ScannerMessage::read(&mut &stream[..end]).unwrap().is_none());
        }
    }
}
