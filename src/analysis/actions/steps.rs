//! Gathers from a log the steps that may have taken an action, each with its amendments.

use std::collections::BTreeSet;

use super::approval::ApprovalEvidence;
use super::tools::{is_harmless_tool, may_hold_command};
use crate::event::own::{CallStarted, Intent, OwnData};
use crate::event::{
    Access, ActionKind, ContentRef, Event, EventHash, Json, Kind, Outcome, Resource, Timestamp,
};

/// Whether only its content, or a record of its classes, can tell which actions `step` took.
pub(crate) fn needs_content_to_class(step: Event<'_>) -> bool {
    match step.kind() {
        Kind::ToolCalled if step.is_scanned_tool_call() => false,
        Kind::ToolCalled => !is_harmless_tool(step.facts().standard_tool()),
        Kind::Custom => step.data().get_str("context_type").is_some_and(|it| may_hold_command(&it)),
        _ => false,
    }
}

/// The path of a file, which is in the log or is an item of content.
pub(super) enum FilePath {
    Stated(String),
    InContent(ContentRef),
}

/// What a step says that it did with a file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FileUse {
    Read,
    Written,
    Removed,
}

/// What the log says of one step, in the fields that bear on its actions.
pub(super) struct RecordedStep {
    pub(super) hash: EventHash,
    pub(super) seq: u64,
    pub(super) timestamp: Timestamp,
    pub(super) untimed: bool,
    /// Its tool, its name or its type.
    pub(super) name: String,
    /// The tool that it acts as, if that is not its own.
    pub(super) acts_as: Option<String>,
    /// The agent's working folder.
    pub(super) folder: Option<String>,
    pub(super) is_call: bool,
    pub(super) is_imported: bool,
    /// Whether it is a process that the tracer saw.
    pub(super) is_process: bool,
    pub(super) needs_content: bool,
    /// The `context_type` of injected text.
    pub(super) context_type: Option<String>,
    /// The classes that were recorded for it. `None` if it was never classed.
    pub(super) kinds: Option<BTreeSet<ActionKind>>,
    /// The names in its `effects`.
    pub(super) effects: Vec<String>,
    pub(super) files: Vec<(FilePath, FileUse)>,
    /// Whether it changed a database, and no intent says so.
    pub(super) has_written_database: bool,
    /// The tables that it wrote.
    pub(super) tables: Vec<String>,
    /// If it is an intent and no step: its name, and its item `about`.
    pub(super) intent: Option<(String, Option<ContentRef>)>,
    /// A command that its producer put in `data`.
    pub(super) stated_command: Option<String>,
    pub(super) input: Option<ContentRef>,
    pub(super) command: Option<ContentRef>,
    pub(super) url: Option<ContentRef>,
    pub(super) text: Option<ContentRef>,
    pub(super) outcome: Option<Outcome>,
    pub(super) evidence: ApprovalEvidence,
}

impl RecordedStep {
    /// `None` unless `event` is a step that may have taken an action, or the intent to take one.
    ///
    /// A call to a model is none, and a step that was served from an earlier one did not happen again.
    pub(super) fn of(event: Event<'_>, folder: Option<&str>) -> Option<Self> {
        let (data, facts) = (event.data(), event.facts());
        let is_set = |field| data.get(field).is_some_and(Json::is_true);
        let is_open_call = event.type_name() == CallStarted::TYPE;
        let intent = Intent::of(event);
        let is_step = event.kind().is_step() || is_open_call || intent.is_some();
        if !is_step || event.kind() == Kind::LlmCalled || is_set("reused") {
            return None;
        }
        let caller = intent.as_ref().and_then(|intent| intent.stack.last().cloned());
        let name = caller.map(Into::into).or(facts.tool_name).or(facts.name);
        let name = name.unwrap_or(event.type_name().into());
        let mut step = Self {
            hash: event.hash(),
            seq: event.seq(),
            timestamp: event.timestamp(),
            untimed: event.facts().untimed,
            name: name.into_owned(),
            acts_as: data.get_str("acts_as").map(Into::into),
            folder: folder.map(Into::into),
            is_call: event.kind() == Kind::ToolCalled || is_open_call,
            is_imported: facts.source_ids.is_some(),
            is_process: is_set("is_process"),
            needs_content: needs_content_to_class(event) || is_open_call,
            context_type: data.get_str("context_type").map(Into::into),
            kinds: None,
            effects: Vec::new(),
            files: Vec::new(),
            has_written_database: false,
            tables: Vec::new(),
            intent: intent.map(|intent| (intent.name, event.content_named("about"))),
            stated_command: data.get_str("command").map(Into::into),
            input: None,
            command: None,
            url: None,
            text: None,
            outcome: None,
            evidence: ApprovalEvidence::default(),
        };
        step.take_in(event);
        // Its input has all the commands, and this item only the first.
        step.command = step.command.filter(|_| !is_open_call);
        Some(step)
    }

    /// Takes in the step's own event, or an amendment to it.
    pub(super) fn take_in(&mut self, event: Event<'_>) {
        let (data, facts) = (event.data(), event.facts());
        let names = |list: Json<'_>| -> Vec<String> {
            list.items().map(|name| name.as_str().unwrap_or_default().into()).collect()
        };
        if let Some(list) = data.get("actions").filter(|list| list.is_array()) {
            let kinds = names(list).into_iter().map(|name| ActionKind::named(&name));
            self.kinds.get_or_insert_default().extend(kinds);
        }
        self.effects.extend(facts.effects.into_iter().flat_map(names));
        if let Some(outcome) = facts.outcome() {
            self.outcome = Some(outcome);
            self.evidence.is_refused = facts.is_refusal();
        }
        let evidence = &mut self.evidence;
        for (field, value) in [
            ("decided_by", &mut evidence.decided_by),
            ("permission_mode", &mut evidence.permission_mode),
        ] {
            *value = data.get_str(field).map(Into::into).or(value.take());
        }
        self.input = event.standard_input().or(self.input);
        for (name, item) in event.content() {
            match &*name {
                "command" => self.command = Some(item),
                "url" => self.url = Some(item),
                "text" => self.text = Some(item),
                _ => {}
            }
        }
        // The files of an imported call are those of its input, or what a hook saw anyone change.
        if !self.is_imported {
            self.add_files(Access::list(event, facts.reads), false);
            self.add_files(Access::list(event, facts.writes), true);
        }
        let has_effect = self.effects.iter().any(|effect| effect == "database");
        let has_tables = !self.tables.is_empty();
        self.has_written_database |= match facts.run_id {
            // The effects of a tool include those of the steps inside it, which are listed too.
            Some(_) if event.is_scanned_tool_call() => has_effect && has_tables,
            // A run's tables without that effect are those of a private database in memory.
            Some(_) => has_effect,
            None => has_effect || has_tables,
        };
    }

    fn add_files<'a>(&mut self, list: impl Iterator<Item = Access<'a>>, is_written: bool) {
        for access in list {
            let path = match access.place {
                Resource::File(path) => FilePath::Stated(path.into()),
                Resource::PrivateFile(item) => FilePath::InContent(item),
                Resource::Table(name) => {
                    self.tables.extend(is_written.then(|| name.into()));
                    continue;
                }
            };
            match (is_written, access.is_absent) {
                (true, true) => self.files.push((path, FileUse::Removed)),
                (true, false) => self.files.push((path, FileUse::Written)),
                (false, false) => self.files.push((path, FileUse::Read)),
                (false, true) => {}
            }
        }
    }
}
