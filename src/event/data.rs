//! The typed `data` of each known event type. The files in `schemas/` are generated from these.
//!
//! These types are checked only when an event is written. Reading goes through `Facts`, which never
//! fails, so that a stricter version still opens an older log.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::field::{Amount, Reference, Scalar, Strict, Text};
use super::ids::{EventHash, SessionId};
use super::json::Json;
use super::kind::Kind;

/// Defines the struct for one type's `data`. Its doc comments become its schema's descriptions.
macro_rules! data {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $vis:vis $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[derive(schemars::JsonSchema)]
        pub(crate) struct $name { $($(#[$about])* $vis $field: $type,)* }
    };
}

/// Adds the fields that tell how a step went. A macro, because `serde(flatten)` is slow.
macro_rules! outcome_data {
    ($(#[$doc:meta])* $name:ident { $($fields:tt)* }) => {
        data! { $(#[$doc])* $name {
            $($fields)*
            /// Whether it worked. Absent: not recorded.
            success: Option<bool>,
            /// How it ended, such as `completed`, `failed`, or `denied` if it was not let run.
            status: Option<Text>,
            /// The exit code of its command.
            exit_code: Option<i64>,
            /// How long it took.
            duration_ms: Option<Amount>,
            /// The tokens it used.
            usage: Option<Strict<Usage>>,
            /// The files and tables it wrote.
            writes: Option<Vec<Access>>,
            /// What it did to the outside world: `command`, `file`, `network`, `database`, `agent`.
            effects: Option<Vec<Text>>,
            /// The ids that an imported transcript gives it.
            source_ids: Option<Vec<Text>>,
        }}
    };
}

/// Adds the fields that any step may have.
macro_rules! step_data {
    ($(#[$doc:meta])* $name:ident { $($fields:tt)* }) => {
        outcome_data! { $(#[$doc])* $name {
            $($fields)*
            /// The agent that took the step. Steps without one count as one agent.
            agent_id: Option<Text>,
            /// The run it belongs to.
            run_id: Option<Text>,
            /// An earlier step with the same code, inputs and outputs; the two share verdicts.
            same_as: Option<Reference>,
            /// Whether it is only a statement between stages, which needs no review.
            glue: Option<bool>,
            /// The files and tables it read.
            reads: Option<Vec<Access>>,
            /// The files that it may have read, such as its source or those that its command names.
            named_files: Option<Vec<Access>>,
            /// The earlier steps that it is known to have used. With this, it only saw its `deps`.
            used_steps: Option<Vec<UsedStep>>,
            /// Whether its source gave no time, so that `timestamp` is only a stand-in.
            untimed: Option<bool>,
        }}
    };
}

step_data! {
    /// A unit of work, such as a stage of a pipeline.
    StepCaptured {
        /// What to call it; a REF can use this.
        name: Text,
        /// Whether its result was taken from the step in `same_as`.
        reused: Option<bool>,
    }
}
step_data! {
    /// An agent started. `agent_id` is the new agent's.
    AgentSpawned {
        /// The kind of specialist.
        agent_type: Option<Text>,
        /// The model it uses.
        model: Option<Text>,
        /// Its task, in a few words.
        task_summary: Option<Text>,
        /// `trivial`, `simple`, `moderate` or `complex`.
        complexity: Option<Text>,
        /// The agent that started it.
        parent_agent: Option<Text>,
        /// The agents it waits for; it follows the last step of each.
        dependencies: Option<Vec<Text>>,
    }
}
step_data! {
    /// An agent was given work, as by a prompt.
    TaskAssigned {
        /// The task.
        task_id: Option<Text>,
        /// Who was given it.
        agent: Option<Text>,
        /// `trivial`, `simple`, `moderate` or `complex`.
        complexity: Option<Text>,
    }
}
step_data! {
    /// A model answered.
    LlmCalled {
        /// The model.
        model: Option<Text>,
        /// Whether the source shows only the answer, not the call. It is counted once it has `usage`.
        inferred: Option<bool>,
        /// How many calls it stands for, if not one.
        call_count: Option<u64>,
    }
}
step_data! {
    /// An agent used a tool.
    ToolCalled {
        /// The tool; a REF can use this.
        tool_name: Option<Text>,
        /// The client's setting for what may run without asking, as the client names it.
        permission_mode: Option<Scalar>,
        /// How many files it touched.
        file_count: Option<u64>,
    }
}
step_data! {
    /// The agent in `agent_id` finished.
    ResultReceived {
        /// How many findings it reported.
        findings_count: Option<u64>,
    }
}
step_data! {
    /// An agent chose between ways to go on.
    DecisionMade {
        /// Such as `effort_scaling`, `delegation`, `iteration` or `completion`.
        decision_type: Option<Text>,
        /// What was decided.
        choice: Option<Scalar>,
        /// How many other ways were weighed.
        alternatives_considered: Option<u64>,
        /// `high`, `medium` or `low`, or a number.
        confidence: Option<Scalar>,
        /// The length of the reasoning, which is itself content.
        reasoning_length: Option<u64>,
    }
}
step_data! {
    /// An agent saved or compacted its memory.
    CheckpointSaved {
        /// Such as `compaction`.
        checkpoint_type: Option<Text>,
        /// Where it went.
        location: Option<Text>,
    }
}
step_data! {
    /// Something went wrong.
    ErrorOccurred {
        /// Such as `timeout`, `validation`, `integration` or `tool_failure`.
        error_type: Option<Text>,
        /// Whether work could go on.
        recoverable: Option<bool>,
        /// `retry`, `skip` or `abort`.
        recovery_action: Option<Text>,
    }
}
step_data! {
    /// A round of gap-filling began.
    IterationStarted {
        /// Which round.
        iteration_number: Option<u64>,
        /// How many gaps it is to fill.
        gaps_count: Option<u64>,
    }
}
data! {
    /// A session began.
    SessionStarted {
        /// The task, in a few words.
        task_description: Option<Text>,
        /// `trivial`, `simple`, `moderate` or `complex`.
        complexity_assessment: Option<Text>,
        /// How many agents are planned.
        planned_agents: Option<u64>,
    }
}
data! {
    /// A session ended. Events may still follow.
    SessionEnded {
        /// `completed`, `partial`, `failed` or `aborted`.
        status: Option<Text>,
        /// How many files were made or changed.
        deliverables_count: Option<u64>,
        /// Whether its checks passed.
        quality_gates_passed: Option<bool>,
    }
}
data! {
    /// The first event of a fork. Its `prev` is the last event it inherits.
    SessionForked {
        /// The session whose log holds `prev`.
        pub(crate) parent: SessionId,
        /// How many bytes of the parent's `events.jsonl` are inherited.
        pub(crate) parent_size: u64,
        /// The last step kept. Null keeps no step, unless `salvage` is true.
        pub(crate) boundary: Option<EventHash>,
        /// Whether later trusted steps and their upstream are kept too.
        #[serde(default)]
        pub(crate) keep_trusted: bool,
        /// Whether the boundary was not required to be trusted.
        #[serde(default)]
        pub(crate) forced: bool,
        /// Whether this is the valid start of a damaged log. It drops nothing.
        #[serde(default)]
        pub(crate) salvage: bool,
        /// With `salvage`: the parent is whole, and this holds events that a pull moved out of it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub(crate) moved: bool,
    }
}
data! {
    /// Where an imported session came from: the `data` of `agentlog.imported`.
    #[derive(PartialEq, Eq)]
    Source {
        /// The importer.
        pub(crate) format: String,
        /// The source's own id for the session.
        pub(crate) session_id: String,
        /// An id shared by transcripts that may hold copies of one another's history.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub(crate) family: Option<String>,
        /// The version of the client that wrote it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub(crate) client_version: Option<String>,
        /// The Git commit that the project was at when the session started.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub(crate) commit: Option<String>,
    }
}

data! {
    /// A command began. Its steps carry the same `run_id`.
    RunStarted {
        /// The run.
        run_id: Option<Text>,
        /// Equal for runs of the same command in the same folder.
        command_key: Option<Text>,
    }
}
data! {
    /// A command ended. Success retires the earlier runs with its `command_key`.
    RunFinished {
        /// The run.
        run_id: Option<Text>,
        /// Whether it worked.
        success: Option<bool>,
        /// Its exit code.
        exit_code: Option<i64>,
    }
}
outcome_data! {
    /// Adds an outcome, usage or content to an earlier step. Each field replaces the step's own.
    StepAmended {
        /// The step.
        subject: Reference,
        /// The event in an ancestor that this one repeats.
        copied_from: Option<EventHash>,
    }
}
data! {
    /// Someone judged a step.
    VerdictRecorded {
        /// The step.
        subject: Reference,
        /// The judgement.
        verdict: Strict<Verdict>,
        /// With `trusted`: also trust every step upstream that has no verdict of its own.
        upstream: Option<bool>,
        /// Who judged. `judge --key` proves it, with a `signature`.
        by: Option<Text>,
        /// The event in an ancestor that this one repeats.
        copied_from: Option<EventHash>,
    }
}
data! {
    /// A fault was repaired. The change itself is content.
    RepairApplied {
        /// The step that was at fault.
        subject: Option<Reference>,
        /// Who repaired it.
        by: Option<Text>,
    }
}
data! {
    /// Content was erased. The envelope's `content` names it.
    ContentErased {
        /// Who erased it.
        by: Option<Text>,
        /// Why.
        reason: Option<Text>,
    }
}

/// Tokens, in four buckets that do not overlap, and what else their price depends on. Absent: not
/// recorded.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
pub(crate) struct Usage {
    /// Input that was neither read from a cache nor written to one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) input: Option<u64>,
    /// Output, reasoning included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) output: Option<u64>,
    /// Input read from a cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cache_read: Option<u64>,
    /// Input written to a cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cache_write: Option<u64>,
    /// Whether the figures are estimates.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) estimated: bool,
    /// The part of `cache_write` that is kept for an hour, and not for five minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cache_write_1h: Option<u64>,
    /// How many web searches the model's server ran. They are paid for apart from tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) web_searches: Option<u32>,
    /// How it was served, if not in the standard way: `fast`, `priority`, `flex`, `batch` or `other`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub(crate) tier: Option<ServiceTier>,
    /// Whether it had to be served within the United States, which costs more.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) us_only: bool,
}

/// A way to serve a model call that has prices of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ServiceTier {
    Fast,
    Priority,
    Flex,
    Batch,
    #[serde(other)]
    Other,
}

impl ServiceTier {
    /// The tier that a vendor calls `name`. `None` for the standard one.
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "" | "standard" | "default" | "auto" | "on_demand" => None,
            "fast" => Some(Self::Fast),
            "priority" => Some(Self::Priority),
            "flex" => Some(Self::Flex),
            "batch" => Some(Self::Batch),
            _ => Some(Self::Other),
        }
    }
}

impl Usage {
    /// The counts of input, output, cache reads and cache writes, in that order.
    pub(crate) fn buckets(&self) -> [Option<u64>; 4] {
        [self.input, self.output, self.cache_read, self.cache_write]
    }

    /// Whether it counts tokens of any kind.
    pub(crate) fn has_count(&self) -> bool {
        self.buckets().iter().any(Option::is_some)
    }

    /// The inverse of [`Usage::buckets`], for figures that are not estimates.
    pub(crate) fn from_buckets([input, output, cache_read, cache_write]: [Option<u64>; 4]) -> Self {
        Self { input, output, cache_read, cache_write, ..Self::default() }
    }

    /// Adds what else the price depends on, from the `usage` of one of Anthropic's replies.
    ///
    /// `count` reads a member of one of its objects, and `text` reads one of its own strings.
    pub(crate) fn with_billing_details(
        self,
        count: impl Fn(&str, &str) -> Option<u64>,
        text: impl Fn(&str) -> Option<String>,
    ) -> Self {
        let tier = |field| ServiceTier::named(&text(field)?);
        let searches = count("server_tool_use", "web_search_requests").filter(|count| *count > 0);
        let one_hour = count("cache_creation", "ephemeral_1h_input_tokens").or(count(
            "cache_creation",
            "ephemeral_5m_input_tokens",
        )
        .map(|_| 0));
        Self {
            cache_write_1h: one_hour.filter(|_| self.cache_write > Some(0)),
            web_searches: searches.and_then(|count| count.try_into().ok()),
            tier: tier("speed").or_else(|| tier("service_tier")),
            us_only: text("inference_geo").is_some_and(|region| region == "us"),
            ..self
        }
    }

    /// Whether it has the tokens of `other`, and says more of what their price depends on.
    pub(crate) fn adds_billing_details_to(&self, other: &Self) -> bool {
        let details = |usage: &Self| {
            (usage.web_searches, usage.cache_write_1h, usage.tier.is_some(), usage.us_only)
        };
        self.buckets() == other.buckets() && details(self) > details(other)
    }

    /// Like [`Usage::from_buckets`], for a source whose `input` includes the cached tokens. `None`
    /// if it gives neither input nor output.
    pub(crate) fn from_gross_input(
        [input, output, read, written]: [Option<u64>; 4],
    ) -> Option<Self> {
        let cached = read.unwrap_or(0).saturating_add(written.unwrap_or(0));
        let uncached = input.map(|all| all.saturating_sub(cached));
        input.or(output).map(|_| Self::from_buckets([uncached, output, read, written]))
    }
}

/// A judgement of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The step is right.
    Trusted,
    /// The step is wrong.
    Failed,
    /// The step may be wrong.
    Suspect,
    /// The step has been replaced; what used it is out of date.
    Superseded,
    /// The step is no part of the work and needs no review.
    NotPipelineStep,
}

impl Verdict {
    /// Every verdict, in the order of their numbers.
    pub(crate) const ALL: [Self; 5] =
        [Self::Trusted, Self::Failed, Self::Suspect, Self::Superseded, Self::NotPipelineStep];

    /// The name that a log stores.
    pub(crate) fn name(self) -> &'static str {
        ["trusted", "failed", "suspect", "superseded", "not_pipeline_step"][self as usize]
    }

    pub(crate) fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|verdict| verdict.name() == name)
    }

    /// Whether it makes a step a possible root cause.
    pub(crate) fn is_fault(self) -> bool {
        matches!(self, Self::Failed | Self::Suspect)
    }

    /// Whether it taints every step downstream.
    pub(crate) fn taints(self) -> bool {
        self.is_fault() || self == Self::Superseded
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A file or table that a step read or wrote. A plain string is a path.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "expected a path, or an object with `path`, `path_in` or `table`")]
enum Access {
    Path(Text),
    File {
        /// The file's path.
        path: Text,
        /// The entry of the event's `content` that holds what was read or written.
        content: Option<Text>,
    },
    PrivateFile {
        /// The entry of the event's `content` that holds the file's path.
        path_in: Text,
        /// The entry of the event's `content` that holds what was read or written.
        content: Option<Text>,
    },
    Table {
        /// The table's name.
        table: Text,
        /// The entry of the event's `content` that holds what was read or written.
        content: Option<Text>,
    },
}

/// An earlier step that a step used, with the evidence for that.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
struct UsedStep {
    /// The earlier step.
    step: Reference,
    /// The entry of the event's `content` that repeats text of the earlier step.
    text_in: Option<Text>,
    /// Where that text starts and ends in the entry, in bytes.
    range: Option<[u64; 2]>,
    /// The entry of the event's `content` that holds the path of a file which both steps touched.
    path_in: Option<Text>,
    /// Whether it read files of the earlier step without naming them, as by a glob or a build.
    unnamed_files: Option<bool>,
}

/// Ties each known kind to the type of the same name.
macro_rules! typed_kinds {
    ($($name:ident)*) => {
        /// Parses `data` as the type of `kind`, and drops the result.
        pub(super) fn check_type(kind: Kind, data: Json<'_>) -> serde_json::Result<()> {
            match kind {
                $(Kind::$name => serde_json::from_str::<$name>(data.text()).map(drop),)*
                Kind::Custom | Kind::Own => Ok(()),
            }
        }

        #[cfg(test)]
        pub(super) fn schemas() -> Vec<(Kind, schemars::Schema)> {
            vec![$((Kind::$name, schemars::schema_for!($name)),)*]
        }
    };
}

typed_kinds! {
    StepCaptured AgentSpawned TaskAssigned LlmCalled ToolCalled ResultReceived DecisionMade
    CheckpointSaved ErrorOccurred IterationStarted SessionStarted SessionEnded SessionForked
    RunStarted RunFinished StepAmended VerdictRecorded RepairApplied ContentErased
}
