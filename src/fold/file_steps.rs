//! The steps of a history that read or wrote files or ran commands, and the prompts among them.
//!
//! Paths and texts are mostly content, so the fold only says which items hold them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::seq::Seq;
use super::traits::{Fold, ResumableFold, read_json, write_json};
use crate::error::Result;
use crate::event::own::{FilesSeen, Gap, GapFilled, OwnData};
use crate::event::{ContentRef, Effects, Event, EventHash, Facts, FileState, Json, Kind, Outcome};

/// What a history says of files, in log order.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FileStepsFold {
    has_timed_step: bool,
    events: Seq,
    pub(crate) steps: Vec<FileStep>,
    pub(crate) prompts: Vec<Prompt>,
    pub(crate) commit_notices: Vec<CommitNotice>,
    /// How many of `steps` came before the latest step that is no tool call.
    steps_before_calls: usize,
    /// The cause and the subject of each gap in the record that has not been filled.
    gaps: BTreeSet<[String; 2]>,
    /// The model that last answered each agent. The main agent has the empty id.
    models: BTreeMap<String, String>,
    /// The runs that have not finished, by their ids.
    runs: BTreeMap<String, StartedRun>,
    /// The index of each of `steps`. It is built again after a snapshot is read.
    #[serde(skip)]
    indexes: HashMap<EventHash, usize>,
}

/// A step with its amendments, or a listing by the hooks that follows no step.
#[derive(Serialize, Deserialize)]
pub(crate) struct FileStep {
    pub(crate) hash: EventHash,
    /// Its own `seq`, or that of the amendment which first gave it a file.
    pub(crate) seq: Seq,
    /// When it began, in Unix milliseconds.
    pub(crate) started: i64,
    /// Whether the source gave no time up to here, so that it may have begun long before `started`.
    pub(crate) is_undated: bool,
    /// When its result came, if that is known, and otherwise `started`.
    pub(crate) ended: i64,
    /// The name of its function or program, or of the [tool that it acts as](Facts::standard_tool).
    pub(crate) name: String,
    /// For a write, whether it made a new file, if the log says so apart from its output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) created_file: Option<bool>,
    /// `None` if it has no outcome yet, or one that is neither.
    pub(crate) succeeded: Option<bool>,
    /// The model that asked for the call.
    pub(crate) model: Option<String>,
    pub(crate) input: Option<ContentRef>,
    pub(crate) output: Option<ContentRef>,
    /// The text of its file before the call, if the transcript gave it.
    pub(crate) before: Option<ContentRef>,
    pub(crate) run: Option<StartedRun>,
    /// Whether it is, or was followed by, a listing of every file of the project.
    pub(crate) lists_project: bool,
    pub(crate) files: Vec<FileNote>,
}

/// The run that a step belongs to.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct StartedRun {
    seq: Seq,
    /// The item that names the folder from which its relative paths start.
    pub(crate) machine: Option<ContentRef>,
}

/// What one event says of one file.
#[derive(Serialize, Deserialize)]
pub(crate) struct FileNote {
    pub(crate) path: NotedPath,
    pub(crate) role: FileRole,
    pub(crate) state: FileState,
    /// The time of the event, in Unix milliseconds.
    pub(crate) time: i64,
}

/// A file's path.
#[derive(Serialize, Deserialize)]
pub(crate) enum NotedPath {
    InLog(String),
    InContent(ContentRef),
}

/// How an event knows of a file.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum FileRole {
    /// The step read it.
    Read,
    /// The step says that it wrote it.
    Written,
    /// A hook found it changed after the step.
    ChangedAfter,
    /// A hook found it so, and nothing says which step left it so.
    Listed,
}

/// A step with no time, in which the client says that it has made a Git commit.
#[derive(Serialize, Deserialize)]
pub(crate) struct CommitNotice {
    /// Its index among the steps. Its text is that step's `output`.
    pub(crate) step: usize,
    /// The index of the first of the calls that came straight before it.
    pub(crate) first_call: usize,
}

/// What a person typed to the main agent.
#[derive(Serialize, Deserialize)]
pub(crate) struct Prompt {
    pub(crate) seq: Seq,
    pub(crate) hash: EventHash,
    pub(crate) text: ContentRef,
    /// Whether it is a command for the client, such as `/review`.
    pub(crate) is_command: bool,
}

impl FileStepsFold {
    /// Whether an import left something out, so that a step may be missing.
    pub(crate) fn has_gaps(&self) -> bool {
        !self.gaps.is_empty()
    }

    fn add_step(&mut self, event: Event<'_>) {
        let facts = event.facts();
        self.has_timed_step |= !facts.untimed;
        self.add_prompt(event, &facts);
        let agent = facts.agent_id.as_deref().unwrap_or_default();
        if event.kind() == Kind::LlmCalled
            && let Some(model) = event.data().get_str("model")
        {
            self.models.insert(agent.to_owned(), model.into());
        }
        let is_call = event.kind() == Kind::ToolCalled;
        let tool = facts.tool_name.is_some().then(|| facts.standard_tool());
        let name = tool.or(facts.name.as_deref()).unwrap_or_default();
        let names_files = facts.reads.or(facts.writes).is_some();
        if !(names_files || (is_call && Effects::of_tool(name).may_change_files())) {
            return;
        }
        let model = self.models.get(agent).filter(|_| is_call).cloned();
        let run = facts.run_id.as_deref().and_then(|id| self.runs.get(id)).copied();
        let step = self.step_with(event.hash(), event);
        (step.name, step.model, step.run) = (name.to_owned(), model, run);
        step.add_event(event, &facts);
    }

    /// Adds a step that is a [`CommitNotice`], or notes that the calls before it belong to none.
    fn note_commit(&mut self, event: Event<'_>) {
        if event.kind() == Kind::ToolCalled {
            return;
        }
        if event.is_commit_notice() && event.facts().untimed {
            let (step, first_call) = (self.steps.len(), self.steps_before_calls);
            self.step_with(event.hash(), event).output = event.content_named("text");
            self.commit_notices.push(CommitNotice { step, first_call });
        }
        self.steps_before_calls = self.steps.len();
    }

    fn add_prompt(&mut self, event: Event<'_>, facts: &Facts<'_>) {
        // A subagent's prompt was written by a model.
        if facts.is_of_subagent() {
            return;
        }
        let is_command = event.is_client_command();
        if let Some(text) = event.content_named(if is_command { "text" } else { "prompt" }) {
            let (seq, hash) = (event.seq() as Seq, event.hash());
            self.prompts.push(Prompt { seq, hash, text, is_command });
        }
    }

    fn add_amendment(&mut self, event: Event<'_>) {
        let (facts, data) = (event.facts(), event.data());
        let Some(subject) = facts.subject else { return };
        if event.marks_prompt_as_injected() {
            self.prompts.retain(|prompt| prompt.hash != subject);
        }
        if data.get("files_seen").is_some() {
            let step = self.step_with(subject, event);
            step.add_files(event, facts.writes, FileRole::ChangedAfter);
            step.add_files(event, data.get("unsettled"), FileRole::Listed);
        } else if facts.writes.is_some() || self.indexes.contains_key(&subject) {
            self.step_with(subject, event).add_event(event, &facts);
        }
    }

    fn add_listing(&mut self, event: Event<'_>) {
        let listing = self.step_with(event.hash(), event);
        listing.lists_project = event.content_named("folder").is_some();
        for list in ["files", "unsettled"] {
            listing.add_files(event, event.data().get(list), FileRole::Listed);
        }
    }

    /// The step with this hash. If it is new, it takes its place and time from `event`.
    fn step_with(&mut self, hash: EventHash, event: Event<'_>) -> &mut FileStep {
        let index = *self.indexes.entry(hash).or_insert(self.steps.len());
        if index == self.steps.len() {
            let time = event.timestamp().millis();
            self.steps.push(FileStep {
                hash,
                seq: event.seq() as Seq,
                started: time,
                is_undated: !self.has_timed_step,
                ended: time,
                name: String::new(),
                created_file: None,
                succeeded: None,
                model: None,
                input: None,
                output: None,
                before: None,
                run: None,
                lists_project: false,
                files: Vec::new(),
            });
        }
        &mut self.steps[index]
    }
}

impl FileStep {
    /// Gives it another time, in place of a stand-in.
    pub(crate) fn set_time(&mut self, time: i64) {
        self.is_undated = false;
        (self.started, self.ended) = (time, time);
        self.files.iter_mut().for_each(|note| note.time = time);
    }

    /// Takes in the step's own event, or an amendment of it.
    fn add_event(&mut self, event: Event<'_>, facts: &Facts<'_>) {
        match facts.outcome() {
            Some(Outcome::Other) | None => {}
            Some(outcome) => self.succeeded = Some(outcome == Outcome::Succeeded),
        }
        // A run's step is stamped when it ends, and an agent's call when it is asked for.
        if let (Some(duration), None) = (facts.duration_ms, self.run) {
            self.ended = self.started.saturating_add(duration.max(0.0) as i64);
        }
        if Effects::of_tool(&self.name).may_change_files() && self.run.is_none() {
            self.input = event.standard_input().or(self.input);
        }
        if self.run.is_none() {
            self.output = event.content_named("output").or(self.output);
        }
        self.created_file = event.created_file().or(self.created_file);
        self.before = event.content_named("before").or(self.before);
        self.add_files(event, facts.reads, FileRole::Read);
        self.add_files(event, facts.writes, FileRole::Written);
    }

    /// Adds each file in `list`, which is a field of the data of `event`.
    fn add_files(&mut self, event: Event<'_>, list: Option<Json<'_>>, role: FileRole) {
        let Some(list) = list else { return };
        let content: HashMap<_, _> = event.content().collect();
        for entry in list.items() {
            let item_named_by = |field| content.get(&entry.get_str(field)?).copied();
            let in_log = entry.as_str().or_else(|| entry.get_str("path"));
            let path = (in_log.map(|path| NotedPath::InLog(path.into())))
                .or_else(|| item_named_by("path_in").map(NotedPath::InContent));
            let state = match item_named_by("content") {
                Some(item) => FileState::Recorded(item),
                None if entry.get("absent").is_some_and(Json::is_true) => FileState::Absent,
                None => FileState::Unrecorded,
            };
            let time = event.timestamp().millis();
            self.files.extend(path.map(|path| FileNote { path, role, state, time }));
        }
    }
}

impl Fold for FileStepsFold {
    fn step(&mut self, event: Event<'_>) -> Result<()> {
        self.events += 1;
        let run_id = || event.data().get_str("run_id");
        let gap =
            || ["cause", "about"].map(|it| event.data().get_str(it).unwrap_or_default().into());
        match event.kind() {
            kind if kind.is_step() => {
                self.note_commit(event);
                self.add_step(event);
            }
            Kind::StepAmended => self.add_amendment(event),
            Kind::Own if event.type_name() == FilesSeen::TYPE => self.add_listing(event),
            Kind::Own if event.type_name() == Gap::TYPE => drop(self.gaps.insert(gap())),
            Kind::Own if event.type_name() == GapFilled::TYPE => drop(self.gaps.remove(&gap())),
            Kind::RunStarted if let Some(id) = run_id() => {
                let (seq, machine) = (event.seq() as Seq, event.content_named("machine"));
                self.runs.insert(id.into(), StartedRun { seq, machine });
            }
            Kind::RunFinished if let Some(id) = run_id() => drop(self.runs.remove(&*id)),
            _ => {}
        }
        Ok(())
    }
}

impl ResumableFold for FileStepsFold {
    const SNAPSHOT_NAME: &str = "file-steps";
    const SNAPSHOT_VERSION: &str = "3";
    // A question about one file needs this fold of every session.
    const SNAPSHOT_AFTER: Seq = 20;

    fn events_folded(&self) -> Seq {
        self.events
    }

    fn write_snapshot(&self, out: &mut dyn Write) -> io::Result<()> {
        write_json(self, out)
    }

    fn read_snapshot(input: &mut dyn Read, size: u64) -> Option<Self> {
        let mut fold: Self = read_json(input, size)?;
        fold.indexes = fold.steps.iter().map(|step| step.hash).zip(0..).collect();
        Some(fold)
    }
}
