//! What a review, a repair and a drive record. None of these changes trust: only verdicts do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::event::data::Usage;
use crate::event::ids::{EventHash, SessionId};

super::data::own_events! {
    ReviewStarted = "agentlog.review_started";
    ReviewFinished = "agentlog.review_finished";
    StageChecked = "agentlog.checked";
    RequestSent = "agentlog.request";
    ReceiptReceived = "agentlog.receipt";
    RepairPlanned = "agentlog.repair_planned";
    RepairJudged = "agentlog.repair_judged";
    FilesApplied = "agentlog.files_applied";
    DriveStarted = "agentlog.drive_started";
    DriveFinished = "agentlog.drive_finished";
    ScriptAuthored = "agentlog.authored";
}

/// A review began, with a budget of its own. Its content is the `plan`, if there is one.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ReviewStarted {
    /// The reviewer's name, or `checks`.
    pub(crate) reviewer: String,
    /// How the reviewer is shown the run: `graph_selected`, or another arm of an experiment.
    #[serde(rename = "arm")]
    pub(crate) strategy: String,
    /// Whether faults are to be repaired.
    pub(crate) repair: bool,
}

/// A review ran to its end.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ReviewFinished {
    /// Whether it passed.
    pub(crate) trusted: bool,
    pub(crate) spent: ReviewCost,
}

/// What a review has cost, with its abandoned forks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ReviewCost {
    /// Requests sent to agents, whether or not they were answered.
    pub(crate) requests: u64,
    /// The size of their instructions, schemas and packages.
    pub(crate) bytes_sent: u64,
    pub(crate) input_tokens: u64,
    pub(crate) output_tokens: u64,
    /// Whether any of the tokens are estimates.
    pub(crate) estimated: bool,
}

impl ReviewCost {
    /// Input and output together, which is what a budget bounds.
    pub(crate) fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

/// The checks were run on one stage. Its content is their `findings`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct StageChecked {
    /// The stage's step.
    pub(crate) step: EventHash,
    /// That step's name.
    pub(crate) name: String,
    /// A digest of the declared checks, and of the files that their commands name.
    pub(crate) checks: String,
    /// How many rules passed.
    #[serde(rename = "held")]
    pub(crate) passed: usize,
    /// How many rules failed.
    pub(crate) failed: usize,
    /// How many built-in checks raised a doubt.
    pub(crate) flagged: usize,
    /// How many rules could not be checked.
    pub(crate) unknown: usize,
}

/// What an agent is asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AgentTask {
    Review,
    Repair,
    Author,
}

impl AgentTask {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Review => "review",
            Self::Repair => "repair",
            Self::Author => "author",
        }
    }
}

/// A request is about to go to an agent. Its content is the `instructions`, `schema` and `package`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct RequestSent {
    pub(crate) task: AgentTask,
    /// The agent's name.
    pub(crate) agent: String,
    /// The size of the instructions, the schema and the package.
    pub(crate) bytes: u64,
}

/// A request ended. Its content is the `answer` and `package` if it was answered, and any `problem`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ReceiptReceived {
    /// As in the request.
    pub(crate) task: AgentTask,
    /// As in the request.
    pub(crate) agent: String,
    /// As in the request.
    pub(crate) bytes: u64,
    /// The request's event.
    pub(crate) request: EventHash,
    pub(crate) duration_ms: u64,
    pub(crate) outcome: RequestOutcome,
    /// Absent after a timeout, when the request goes on counting at its estimate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) usage: Option<Usage>,
}

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RequestOutcome {
    /// The answer was valid and final.
    Accepted,
    /// The agent asked for more evidence, and got it.
    Asked,
    /// The answer was not valid.
    Rejected,
    /// The agent took too long.
    TimedOut,
    /// The agent failed.
    NoAnswer,
}

/// A repair is to be tried in a fork of this session.
///
/// Its content is the `patch`, a `summary`, and `before:N` and `after:N` for the Nth file. A user's
/// own patch is `given`, and the commands that a drive had reached are `scope`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct RepairPlanned {
    /// The name that the fork is to have.
    pub(crate) fork: SessionId,
    /// The step whose source is repaired.
    pub(crate) step: EventHash,
    /// That step's name.
    pub(crate) name: String,
    /// The repairer's name, or `patch:FILE`.
    pub(crate) by: String,
    /// The sources that change.
    pub(crate) files: Vec<String>,
}

/// A repair was kept or abandoned. Its content is the `reason`.
///
/// It is in the repair's fork, and if the repair was abandoned, in the parent too.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct RepairJudged {
    pub(crate) fork: SessionId,
    /// The name of the step that was repaired.
    pub(crate) name: String,
    pub(crate) outcome: RepairOutcome,
    /// The review's cost so far, which the parent cannot work out from its own log.
    pub(crate) spent: ReviewCost,
}

/// Whether the review goes on in a repair's fork, or returns to its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RepairOutcome {
    Kept,
    Abandoned,
}

/// The repairs so far were written to the user's files.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct FilesApplied {
    /// The repaired sources.
    pub(crate) sources: Vec<String>,
    /// How many files were written or removed, with the outputs.
    pub(crate) files: usize,
}

/// A pass over the jobs of a plan began.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct DriveStarted {}

/// A pass over the jobs reached their end, with each one trusted or skipped.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct DriveFinished {
    /// How many jobs there were. One that fans out counts once for each item.
    pub(crate) jobs: usize,
}

/// An agent wrote a job's script. Its content is the `source` and a `summary`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ScriptAuthored {
    /// The job's name.
    pub(crate) job: String,
    /// The author's name.
    pub(crate) by: String,
    /// The script's path.
    pub(crate) path: String,
    /// The functions that the author declared to be its stages.
    pub(crate) boundaries: Vec<String>,
}
