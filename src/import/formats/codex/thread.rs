//! What is known of one rollout while it is read. A hook saves the recent part for the next.

use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::outcome::Actions;
use super::usage::RepeatedRows;
use crate::event::{Digest, Timestamp};
use crate::import::formats::common::counter::Counter;
use crate::import::formats::common::edges::SiblingCalls;
use crate::import::input::transcript::{JsonRecord, TranscriptReader};
use crate::import::report::ImportReport;

/// How many of a thread's last calls, and of its last rows of usage, are saved.
const SAVED: usize = 32;

/// An index into the reader's threads.
pub(super) type ThreadIndex = usize;

/// What has been read of one rollout.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Thread {
    pub(super) id: String,
    pub(super) file: PathBuf,
    /// Set for a subagent, whose `agent_id` is then the thread's id.
    pub(super) subagent: Option<Subagent>,
    pub(super) has_header: bool,
    /// Records before this ordinal are a copy of the parent's.
    pub(super) first_own_ordinal: Option<u64>,
    /// Whether it has had a step that is no copy of its parent's.
    pub(super) has_diverged: bool,
    /// The id of the current turn. Old versions give none.
    pub(super) turn_id: String,
    /// Numbers the records of each kind within the turn.
    pub(super) positions: Counter,
    pub(super) model: Option<String>,
    /// The folder in which its commands run. It is content, and so only its digest is saved.
    #[serde(skip)]
    pub(super) folder: Option<String>,
    pub(super) folder_digest: Option<Digest>,
    /// The keys of the steps that its next step follows.
    pub(super) frontier: Vec<String>,
    /// The model's latest response, until an input comes after it.
    pub(super) response: Option<Response>,
    pub(super) siblings: SiblingCalls,
    pub(super) repeated_rows: RepeatedRows,
    /// The plain keys of the rows of usage that it has counted.
    pub(super) counted_rows: IndexSet<String>,
    /// Its tool calls, by key.
    pub(super) calls: IndexMap<String, ToolCall>,
    /// The key of its latest step, until a step of its parent follows that.
    pub(super) unfollowed_step: Option<String>,
    /// Its `approval_policy`.
    pub(super) permission_mode: Option<String>,
    /// The type of its `sandbox_policy`.
    pub(super) sandbox: Option<String>,
    /// For each prompt that has not been rolled back, the frontier just before it.
    pub(super) before_prompts: Vec<Vec<String>>,
    /// Whether it has been rolled back since its last step.
    pub(super) is_rolled_back: bool,
    /// Whether the current turn has had an `error`.
    pub(super) has_turn_failed: bool,
    /// The key of its latest script.
    pub(super) last_script: Option<String>,
    /// The time of its last record.
    pub(super) last_time: Option<Timestamp>,
    /// The outputs that were written before their calls, and wait for those.
    #[serde(skip)]
    pub(super) early_outputs: Vec<EarlyOutput>,
}

/// What makes a thread a subagent.
#[derive(Serialize, Deserialize)]
pub(super) struct Subagent {
    /// `None` if the parent's rollout is not being read.
    pub(super) parent: Option<ThreadIndex>,
    /// The parent's `agent_id`, unless it is the main agent.
    pub(super) parent_id: Option<String>,
    pub(super) agent_type: Option<String>,
    /// Whether its `agent_spawned` has been emitted.
    pub(super) is_spawned: bool,
}

/// A response of the model, which is written as several records.
#[derive(Serialize, Deserialize)]
pub(super) struct Response {
    pub(super) key: String,
    /// Numbers its blocks of each type.
    pub(super) blocks: Counter,
    pub(super) usage: ResponseUsage,
    /// Whether a tool has answered, so that further output is the next response's.
    pub(super) has_tool_output: bool,
}

/// Where a response's row of usage is.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum ResponseUsage {
    NotSeen,
    /// Old versions wrote the row first.
    BeforeOutput,
    /// The row ended the response.
    AfterOutput,
}

/// What a tool call's output has to know about the call.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ToolCall {
    pub(super) time: Option<Timestamp>,
    /// The files that its patch touches. They are content, and so are never saved.
    #[serde(skip)]
    pub(super) paths: Vec<String>,
    /// Those of `paths` that it removes.
    #[serde(skip)]
    pub(super) removed_paths: Vec<String>,
    /// Whether its output is what subagents reported.
    pub(super) awaits_agents: bool,
    pub(super) progress: CallProgress,
    pub(super) actions: Actions,
}

/// How much of a call's outcome is known.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum CallProgress {
    #[default]
    Unanswered,
    /// It has returned, and its output does not say how it ended, or it has not ended.
    Undecided,
    Decided,
}

/// A record with a tool's output, whose call has not been read.
pub(super) struct EarlyOutput {
    pub(super) record: JsonRecord,
    pub(super) call: String,
    /// The plain key that it gets as a step of its own, if its call is never found.
    pub(super) position: String,
}

impl Thread {
    pub(super) fn parent(&self) -> Option<ThreadIndex> {
        self.subagent.as_ref()?.parent
    }

    /// Whether its next records are likely to need content, which cannot be saved.
    pub(super) fn awaits_content(&self) -> bool {
        let mut recent = self.calls.values().rev().take(SAVED);
        !self.early_outputs.is_empty()
            || recent
                .any(|call| call.progress == CallProgress::Unanswered && !call.paths.is_empty())
    }

    /// Finds the folder again by its digest: the one that the hook runs in, or the rollout's first.
    /// Returns false if it is neither.
    pub(super) fn recover_folder(&mut self) -> bool {
        let Some(digest) = self.folder_digest else { return true };
        let of_hook = || Some(std::env::current_dir().ok()?.to_str()?.to_owned());
        let of_header = || {
            let mut rollout = TranscriptReader::open(&self.file).ok()?;
            let header = rollout.next(&mut ImportReport::default()).ok()??;
            header.fields().object("payload").string("cwd")
        };
        let is_it = |folder: &String| Digest::of(folder.as_bytes()) == digest;
        self.folder = of_hook().filter(is_it).or_else(|| of_header().filter(is_it));
        self.folder.is_some()
    }

    /// Forgets all but its last calls and rows, and returns the keys that it still refers to.
    pub(super) fn keep_recent(&mut self) -> impl Iterator<Item = &String> {
        self.folder_digest = self.folder.as_ref().map(|folder| Digest::of(folder.as_bytes()));
        self.calls.drain(..self.calls.len().saturating_sub(SAVED));
        self.counted_rows.drain(..self.counted_rows.len().saturating_sub(SAVED));
        let response = self.response.as_ref().map(|response| &response.key);
        (self.frontier.iter().chain(self.calls.keys()).chain(&self.counted_rows))
            .chain(response)
            .chain(&self.unfollowed_step)
    }
}
