//! What `blame`, `why FILE:LINE` and `why COMMIT` answer.

use schemars::JsonSchema;
use serde::Serialize;

pub(crate) use crate::checkout::blame::{CommitEvidence, LineMatch};
use crate::event::{EventHash, SessionId, Timestamp};
use crate::fold::State;
use crate::ops::steps::{Step, StepSummary};

/// The lines of a file, each with the step that wrote it.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Blame {
    /// Its path from the top of its project.
    pub(crate) file: String,
    /// The commit that it was read from. Null for the file on disk.
    pub(crate) commit: Option<String>,
    pub(crate) lines: Vec<BlamedLine>,
    /// The steps that those lines name, oldest first.
    pub(crate) steps: Vec<CitedStep>,
    /// What may have kept a line from getting its step.
    pub(crate) limits: Vec<Limit>,
}

/// A line. All but `line` and `commit` are null where no recorded step wrote it.
#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct BlamedLine {
    /// Its number, from 1.
    pub(crate) line: usize,
    pub(crate) session_id: Option<SessionId>,
    /// The step that wrote it.
    pub(crate) hash: Option<EventHash>,
    /// The state of that step in that session.
    pub(crate) state: Option<State>,
    /// The start of the last prompt that led to that step.
    pub(crate) prompt: Option<String>,
    pub(crate) matched: Option<LineMatch>,
    /// True if only a hook's snapshot after the step shows the line, and not the step's own text.
    pub(crate) from_snapshot: Option<bool>,
    /// The commit that added it, if Git knows one.
    pub(crate) commit: Option<String>,
    #[serde(skip)]
    pub(crate) text: String,
}

/// A step that wrote lines, or made a commit.
#[derive(Serialize, JsonSchema)]
pub(crate) struct CitedStep {
    #[serde(flatten)]
    pub(crate) summary: StepSummary,
    /// The session that recorded it, unless a fork distrusts it and that session does not.
    pub(crate) session_id: SessionId,
    /// Whether no fork has dropped it there, and no later run has retired it.
    pub(crate) live: bool,
    pub(crate) timestamp: Timestamp,
    /// The model that asked for it.
    pub(crate) model: Option<String>,
    /// The last prompt that led to it.
    pub(crate) prompt: Option<CitedPrompt>,
    /// How many of the lines it wrote.
    pub(crate) lines: usize,
    /// The other sessions that share it, where it has another state or was dropped.
    pub(crate) elsewhere: Vec<StateElsewhere>,
    #[serde(skip)]
    pub(crate) step: Step,
}

/// What a person typed.
#[derive(Clone, PartialEq, Serialize, JsonSchema)]
pub(crate) struct CitedPrompt {
    pub(crate) hash: EventHash,
    /// Its first 200 characters, on one line. Null if it was not kept.
    pub(crate) text: Option<String>,
}

/// How a step stands in a session that shares it.
#[derive(Serialize, JsonSchema)]
pub(crate) struct StateElsewhere {
    pub(crate) session_id: SessionId,
    pub(crate) state: State,
    pub(crate) live: bool,
}

/// The lines that a commit added to its first parent, and the steps that wrote them.
#[derive(Serialize, JsonSchema)]
pub(crate) struct CommitBlame {
    /// Its whole hash.
    pub(crate) commit: String,
    /// The first line of its message.
    pub(crate) subject: String,
    pub(crate) committed_at: Option<Timestamp>,
    pub(crate) added_lines: usize,
    /// How many of those no recorded step wrote.
    pub(crate) lines_without_step: usize,
    /// The sessions that wrote the others, the one with the most first.
    pub(crate) sessions: Vec<SessionShare>,
    /// The steps that wrote them, oldest first.
    pub(crate) steps: Vec<CitedStep>,
    pub(crate) files: Vec<AddedToFile>,
    /// The call that made the commit, if the record shows it.
    pub(crate) made_by: Option<CommitCall>,
    /// What may have kept a line from getting its step.
    pub(crate) limits: Vec<Limit>,
}

/// How many of a commit's lines a session wrote.
#[derive(Serialize, JsonSchema)]
pub(crate) struct SessionShare {
    pub(crate) session_id: SessionId,
    pub(crate) lines: usize,
}

/// The lines that a commit added to one file.
#[derive(Serialize, JsonSchema)]
pub(crate) struct AddedToFile {
    pub(crate) file: String,
    pub(crate) lines: Vec<BlamedLine>,
}

/// The call that made a commit.
#[derive(Serialize, JsonSchema)]
pub(crate) struct CommitCall {
    #[serde(flatten)]
    pub(crate) call: CitedStep,
    pub(crate) evidence: CommitEvidence,
}

/// A reason why an answer may be incomplete.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Limit {
    pub(crate) kind: LimitKind,
    /// The same as a sentence.
    pub(crate) text: String,
    /// The first 20 steps that it is about.
    pub(crate) steps: Vec<EventHash>,
}

/// The kinds of [`Limit`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LimitKind {
    /// A step wrote a file whose path is not known.
    PathMissing,
    /// A step wrote the file, and its text is not in the store or is not understood.
    TextMissing,
    /// A step replaced a text that is not known, so that any line may have been there already.
    EarlierTextMissing,
    /// A secret was masked in a step's text, so a line with it cannot be matched.
    Masked,
    /// A text was erased from a step's lines or from its file's path, so they cannot be matched.
    Erased,
    /// A step that wrote the file has no time, so it is not known to be earlier than a commit.
    TimeMissing,
    /// A file of that name was written in a folder that is not shown to hold this project.
    OtherFolder,
    /// A commit's file is too large, or is no text.
    FileNotRead,
    /// Git could not say when each line was added.
    GitFailed,
    /// A session could not be read.
    SessionNotRead,
    /// The record of a session has a gap.
    Gap,
}
