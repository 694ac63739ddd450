//! An event as an importer makes it, which refers to other events by the source's own ids.

use std::path::Path;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::event::own::{OwnData, PlaceNoted, SourceRecord};
use crate::event::{Kind, Payload, Timestamp, Usage, standard_tool_name};
use crate::import::input::transcript::JsonRecord;

/// The type of a step for text that the client put before the model, and that nobody typed.
const CONTEXT_ADDED: &str = "context_added";

/// An event that an importer has made of a record, and that the log may or may not hold already.
#[derive(Clone)]
pub(in crate::import) struct ParsedEvent {
    /// Names it among all that a session can hold, and is the same at every import. It is stored in
    /// `source_ids`.
    pub(in crate::import) key: String,
    pub(in crate::import) type_name: String,
    /// For an amendment, the key of its step.
    pub(in crate::import) subject: Option<String>,
    /// The keys of the steps that it follows. With `None`, it follows its agent's previous step.
    pub(in crate::import) deps: Option<Vec<String>>,
    pub(in crate::import) time: Option<Timestamp>,
    pub(in crate::import) task_id: Option<Value>,
    pub(in crate::import) data: Map<String, Value>,
    /// Content that has yet to be masked.
    pub(in crate::import) content: Vec<NamedText>,
    /// Content that was masked before the event was made.
    pub(in crate::import) masked_content: Vec<Payload>,
    /// For a call, the folder in which the agent was working, if the source says.
    pub(in crate::import) folder: Option<String>,
    /// For a call, the files that it is to write or edit, by their whole paths.
    pub(in crate::import) changed_files: Vec<String>,
    /// The fields in which it corrects the log, if an earlier import gave them other values.
    pub(in crate::import) corrects: &'static [&'static str],
    /// The file and line of its record, for warnings.
    pub(in crate::import) file: Rc<Path>,
    pub(in crate::import) line: u64,
}

/// An item of content, as the source gave it.
#[derive(Clone)]
pub(in crate::import) struct NamedText {
    pub(in crate::import) name: String,
    pub(in crate::import) text: String,
}

/// The record that events are being made from, and the time to give them.
#[derive(Clone, Copy)]
pub(in crate::import) struct Origin<'a> {
    pub(in crate::import) record: &'a JsonRecord,
    pub(in crate::import) time: Option<Timestamp>,
}

impl Origin<'_> {
    /// An event of a known type.
    pub(in crate::import) fn event(self, kind: Kind, key: impl Into<String>) -> ParsedEvent {
        self.custom(kind.name().unwrap_or_default(), key)
    }

    /// An event of any type.
    pub(in crate::import) fn custom(self, type_name: &str, key: impl Into<String>) -> ParsedEvent {
        ParsedEvent {
            key: key.into(),
            type_name: type_name.to_owned(),
            subject: None,
            deps: None,
            time: self.time,
            task_id: None,
            data: Map::new(),
            content: Vec::new(),
            masked_content: Vec::new(),
            folder: None,
            changed_files: Vec::new(),
            corrects: &[],
            file: self.record.file.clone(),
            line: self.record.line,
        }
    }

    /// One of agentlog's own events.
    pub(in crate::import) fn own<T: OwnData>(
        self,
        key: impl Into<String>,
        data: &T,
    ) -> ParsedEvent {
        let mut event = self.custom(T::TYPE, key);
        if let Ok(Value::Object(fields)) = serde_json::to_value(data) {
            event.data = fields;
        }
        event
    }

    /// A step for `text` that the model was shown, and that nobody typed as a prompt.
    pub(in crate::import) fn context(
        self,
        key: impl Into<String>,
        context_type: &str,
        text: Option<String>,
    ) -> ParsedEvent {
        self.custom(CONTEXT_ADDED, key).set("context_type", context_type).content("text", text)
    }

    /// An event that adds to the step with the key `subject`.
    ///
    /// One with an empty `key` counts as new only if it reports more tokens than its step has.
    pub(in crate::import) fn amendment(self, subject: &str, key: impl Into<String>) -> ParsedEvent {
        ParsedEvent { subject: Some(subject.to_owned()), ..self.event(Kind::StepAmended, key) }
    }

    /// An event that says where `agent` works from now on. The main agent has the empty id.
    pub(in crate::import) fn working_in(
        self,
        key: impl Into<String>,
        agent: &str,
        folder: String,
        branch: Option<String>,
    ) -> ParsedEvent {
        self.own(key, &PlaceNoted::default())
            .set("agent_id", agent)
            .content("folder", Some(folder))
            .content("branch", branch)
    }

    /// An event that keeps the whole record, for one that is no step.
    pub(in crate::import) fn source_record(
        self,
        record_type: &str,
        key: impl Into<String>,
    ) -> ParsedEvent {
        let data = SourceRecord::of_type(record_type);
        self.own(key, &data).content("record", Some(self.record.json.clone()))
    }
}

impl ParsedEvent {
    pub(in crate::import) fn kind(&self) -> Kind {
        Kind::of(&self.type_name)
    }

    pub(in crate::import) fn is_step(&self) -> bool {
        self.kind().is_step()
    }

    /// Whether it is a step, or adds to one.
    pub(in crate::import) fn is_step_or_amendment(&self) -> bool {
        self.is_step() || self.subject.is_some()
    }

    /// An empty record at its file and line, as the origin of an event about it.
    pub(in crate::import) fn place(&self) -> JsonRecord {
        JsonRecord { file: self.file.clone(), line: self.line, json: String::new() }
    }

    /// A field of `data`, if it is a string.
    pub(in crate::import) fn string(&self, field: &str) -> Option<&str> {
        self.data.get(field)?.as_str()
    }

    /// For a call, the tool that it [acts as](standard_tool_name).
    pub(in crate::import) fn standard_tool(&self) -> &str {
        standard_tool_name(self.string("tool_name"), self.string("acts_as"))
    }

    /// The tokens that it reports. `None` unless it has a count, as when it is read back from the log.
    pub(super) fn usage(&self) -> Option<Usage> {
        let usage = Usage::deserialize(self.data.get("usage")?).ok()?;
        usage.has_count().then_some(usage)
    }

    /// Its type, task and data, as a line of input to a drafter.
    pub(super) fn to_line(&self) -> Value {
        json!({ "event": self.type_name, "task_id": self.task_id, "data": self.data })
    }

    /// Sets a field of `data`, unless the value is null or an empty string.
    pub(in crate::import) fn set(mut self, field: &str, value: impl Serialize) -> Self {
        let value = serde_json::to_value(value).unwrap_or_default();
        if !value.is_null() && value != "" {
            self.data.insert(field.to_owned(), value);
        }
        self
    }

    /// Adds an item of content, if there is any `text`.
    pub(in crate::import) fn content(mut self, name: &str, text: Option<String>) -> Self {
        self.content.extend(text.map(|text| NamedText { name: name.to_owned(), text }));
        self
    }

    /// Makes it follow the steps with these keys.
    pub(in crate::import) fn after(self, deps: Vec<String>) -> Self {
        Self { deps: Some(deps), ..self }
    }

    /// Says that a call was made in `folder`, from which the paths in its commands start.
    pub(in crate::import) fn in_folder(self, folder: Option<String>) -> Self {
        Self { folder, ..self }
    }

    /// Says that a call is to write or edit the files at `paths`, whether or not it will succeed.
    pub(in crate::import) fn changing(self, paths: &[String]) -> Self {
        Self { changed_files: paths.to_vec(), ..self }
    }

    /// Records that a call came back. Where the source does not say how, no success is claimed.
    pub(in crate::import) fn returned(self, success: Option<bool>) -> Self {
        self.set("success", success).set("status", success.is_none().then_some("returned"))
    }

    /// Records that permission for a call was refused, so that it did not run.
    pub(in crate::import) fn denied(self) -> Self {
        self.set("success", false).set("status", "denied").correcting(&["success", "status"])
    }

    /// Records that the model's server ran a call, which is network access whatever the tool.
    pub(in crate::import) fn run_by_server(self) -> Self {
        self.set("run_by_server", true).set("effects", ["network"])
    }

    /// Makes these fields replace what an earlier import said in them.
    pub(in crate::import) fn correcting(self, fields: &'static [&'static str]) -> Self {
        Self { corrects: fields, ..self }
    }

    /// Lists `paths` under `field`, which is `reads` or `writes`.
    ///
    /// Paths are content, so the list only names their items. `all` is every path of the call, by
    /// which each path gets the same name in the call and in its result.
    pub(in crate::import) fn files(
        mut self,
        field: &str,
        paths: &[String],
        all: &[String],
    ) -> Self {
        let mut list = Vec::new();
        for (number, path) in (1..).zip(all).filter(|(_, path)| paths.contains(path)) {
            let name = numbered("path", number);
            list.push(json!({ "path_in": name }));
            self.content.push(NamedText { name, text: path.clone() });
        }
        self.set(field, Some(list).filter(|list| !list.is_empty()))
    }

    /// Marks the `removed` files as absent in `writes`, which lists each of `all` or is not there.
    pub(in crate::import) fn with_removed(mut self, removed: &[String], all: &[String]) -> Self {
        let writes = self.data.get_mut("writes").and_then(|writes| writes.as_array_mut());
        for (entry, path) in writes.into_iter().flatten().zip(all) {
            if removed.contains(path) {
                entry["absent"] = true.into();
            }
        }
        self
    }

    /// Sets `duration_ms` to the time since `start`, if both times are known and in order.
    pub(in crate::import) fn duration_since(self, start: Option<Timestamp>) -> Self {
        let duration = self.time.zip(start).map(|(end, start)| end.millis() - start.millis());
        self.set("duration_ms", duration.filter(|duration| *duration >= 0))
    }
}

/// The name of one of several like items of content: `text`, `text_2`, `text_3` and so on.
pub(in crate::import) fn numbered(name: &str, number: usize) -> String {
    if number <= 1 { name.to_owned() } else { format!("{name}_{number}") }
}
