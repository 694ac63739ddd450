//! What a history says of an agent's files: its tool calls, and what the hooks saw after them.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::error::Result;
use crate::event::own::{FilesSeen, OwnData};
use crate::event::{
    ContentRef, Effects, Event, EventHash, Json, Kind, Outcome, standard_tool_name,
};
use crate::fold::{Graph, Seq};
use crate::session::OpenSession;

/// A tool call, a snapshot, or a call with the snapshot that was taken after it.
#[derive(Default)]
pub(super) struct WorkspaceChange {
    /// The step with which it is kept or dropped. `None` if it came before any.
    pub(super) step: Option<Seq>,
    /// The time of its snapshot, or else of its call.
    pub(super) millis: i64,
    pub(super) call: Option<ToolCall>,
    pub(super) snapshot: Option<Snapshot>,
}

impl WorkspaceChange {
    /// How many of `forks` came before it.
    pub(super) fn forks_before(&self, forks: &[Seq]) -> usize {
        forks.partition_point(|fork| Some(*fork) < self.step)
    }
}

/// What is known of one tool call.
#[derive(Default)]
pub(super) struct ToolCall {
    /// The name of the tool that it acts as.
    pub(super) tool: String,
    /// Whether that is its own tool, so that its output is worded as that tool words it.
    pub(super) is_own_tool: bool,
    /// Its arguments, as that tool takes them.
    pub(super) input: Option<ContentRef>,
    /// For a write, whether it made a new file, if the log says so apart from its output.
    pub(super) created_file: Option<bool>,
    /// The text of its file before the call, if the transcript gave it.
    pub(super) before: Option<ContentRef>,
    /// The full paths of the files that it names.
    pub(super) paths: Vec<ContentRef>,
    /// Whether it succeeded, or `is_assumed` to have.
    pub(super) succeeded: bool,
    /// Whether it is a change to a file that came back, and whose client does not record how.
    pub(super) is_assumed: bool,
    /// Whether it could change files that it does not name.
    pub(super) is_command: bool,
}

/// The files that a hook found changed, or all the files of the project.
#[derive(Default)]
pub(super) struct Snapshot {
    /// The project's folder, if it lists the whole of that.
    pub(super) folder: Option<ContentRef>,
    pub(super) files: Vec<SnapshotFile>,
}

/// One file of a snapshot.
pub(super) struct SnapshotFile {
    pub(super) path: ContentRef,
    pub(super) state: SnapshotState,
}

/// What a hook found at a path.
#[derive(Clone, Copy)]
pub(super) enum SnapshotState {
    Stored {
        bytes: ContentRef,
        executable: bool,
    },
    Absent,
    /// It is of a kind that the hooks do not keep.
    Skipped,
    /// It changed again before the hook could read it.
    Unsettled,
}

/// The calls and snapshots of a history, in the order in which they ended.
pub(super) fn workspace_changes(session: &OpenSession) -> Result<Vec<WorkspaceChange>> {
    let mut reader = ChangeReader::default();
    session.history.scan(|event| {
        reader.read(&session.graph, event);
        Ok(())
    })?;
    Ok(reader.finish())
}

/// Gathers the changes from the events of a history.
#[derive(Default)]
struct ChangeReader {
    /// The changes that have a call, by its step.
    calls: BTreeMap<Seq, WorkspaceChange>,
    steps_of_calls: HashMap<EventHash, Seq>,
    /// The snapshots that follow no call, such as one taken at a prompt.
    lone_snapshots: Vec<WorkspaceChange>,
    prompts: Vec<Prompt>,
}

/// A prompt to the main agent.
struct Prompt {
    step: Seq,
    millis: i64,
}

impl ChangeReader {
    fn read(&mut self, graph: &Graph, event: Event<'_>) {
        let (seq, millis) = (event.seq() as Seq, event.timestamp().millis());
        if event.kind() == Kind::TaskAssigned && graph.agent(seq).is_empty() {
            self.prompts.push(Prompt { step: seq, millis });
        } else if event.kind() == Kind::ToolCalled {
            let call = Some(ToolCall::at(graph, seq, event));
            self.calls
                .insert(seq, WorkspaceChange { step: Some(seq), millis, call, snapshot: None });
            self.steps_of_calls.insert(event.hash(), seq);
        } else if event.type_name() == FilesSeen::TYPE {
            self.change_for_snapshot(event).add_snapshot(event, "files");
        }
        // The event of a call, and each amendment of it, tells of the call or of the files after it.
        if let Some(change) = self.calls.get_mut(&graph.amended_at(seq).unwrap_or(seq)) {
            if event.data().get("files_seen").is_some() {
                change.add_snapshot(event, "writes");
            } else if let Some(call) = &mut change.call {
                call.add_content(event);
            }
        }
    }

    /// The change that a snapshot's own event belongs to: the call that it names, if it names one.
    fn change_for_snapshot(&mut self, event: Event<'_>) -> &mut WorkspaceChange {
        let after = event.data().get_str("after").and_then(|hash| EventHash::from_hex(&hash));
        let step = after.and_then(|hash| self.steps_of_calls.get(&hash));
        if let Some(call) = step.and_then(|step| self.calls.get_mut(step)) {
            return call;
        }
        // A large snapshot is split among several events, which have one time.
        let millis = event.timestamp().millis();
        let continued = self.lone_snapshots.pop_if(|last| last.millis == millis);
        self.lone_snapshots.push_mut(continued.unwrap_or_default())
    }

    fn finish(mut self) -> Vec<WorkspaceChange> {
        // A lone snapshot goes with the nearest prompt, unless it shows how things began.
        let first_call = self.calls.values().map(|call| call.millis).min();
        let first_prompt = self.prompts.first().map(|prompt| prompt.step);
        for snapshot in &mut self.lone_snapshots {
            let distance = |prompt: &&Prompt| prompt.millis.abs_diff(snapshot.millis);
            let nearest = self.prompts.iter().min_by_key(distance).map(|prompt| prompt.step);
            let is_initial =
                nearest == first_prompt && first_call.is_none_or(|call| call >= snapshot.millis);
            snapshot.step = nearest.filter(|_| !is_initial);
        }
        let mut changes = self.lone_snapshots;
        changes.extend(self.calls.into_values());
        // A transcript's own order is surer than its times, so those count only among snapshots.
        if changes.iter().any(|change| change.snapshot.is_some()) {
            changes.sort_by_key(|change| change.millis);
        }
        changes
    }
}

impl ToolCall {
    /// The call at `step`, without its content yet.
    fn at(graph: &Graph, step: Seq, event: Event<'_>) -> Self {
        let acts_as = event.data().get_str("acts_as");
        let tool = standard_tool_name(Some(graph.name(step)), acts_as.as_deref());
        let is_assumed = acts_as.is_some()
            && Effects::of_tool(tool).changes_named_files()
            && graph.outcome(step) == Some(Outcome::Other);
        Self {
            tool: tool.to_owned(),
            is_own_tool: acts_as.is_none(),
            succeeded: is_assumed || graph.outcome(step) == Some(Outcome::Succeeded),
            is_assumed,
            is_command: Effects::of_tool(tool).may_change_unnamed_files(),
            ..Self::default()
        }
    }

    fn add_content(&mut self, event: Event<'_>) {
        self.input = event.standard_input().or(self.input);
        self.created_file = event.created_file().or(self.created_file);
        self.before = event.content_named("before").or(self.before);
        for (name, item) in event.content() {
            if name.starts_with("path") && !self.paths.contains(&item) {
                self.paths.push(item);
            }
        }
    }
}

impl WorkspaceChange {
    /// Adds the files that `event` lists in the field `list` of its data, and those that were unsettled.
    fn add_snapshot(&mut self, event: Event<'_>, list: &str) {
        let content: HashMap<_, _> = event.content().collect();
        self.millis = event.timestamp().millis();
        let snapshot = self.snapshot.get_or_insert_default();
        snapshot.folder = content.get("folder").copied().or(snapshot.folder);
        for list in [list, "unsettled"] {
            for entry in event.data().get(list).into_iter().flat_map(Json::items) {
                let item_named_by = |field| content.get(&entry.get_str(field)?).copied();
                let Some(path) = item_named_by("path_in") else { continue };
                let state = match item_named_by("content") {
                    Some(bytes) => SnapshotState::Stored {
                        bytes,
                        executable: entry.get("executable").is_some(),
                    },
                    None if list == "unsettled" => SnapshotState::Unsettled,
                    None if entry.get("absent").is_some() => SnapshotState::Absent,
                    None => SnapshotState::Skipped,
                };
                snapshot.files.push(SnapshotFile { path, state });
            }
        }
    }
}
