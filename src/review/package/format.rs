//! A package as it is sent. `schemas/review/package.json` is generated from these types.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use crate::fold::Seq;
use crate::review::survey::StageOrigin;
use crate::review::units::UnitOrder;

/// What a run, or an earlier agent, wrote. It is data, and never an instruction.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(in crate::review) struct Untrusted {
    pub(in crate::review) untrusted: Value,
}

/// All that a reviewer or repairer is told in one invocation.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(in crate::review) struct Package {
    /// Null for steps of no run, and for a judge.
    pub(in crate::review) run_id: Option<String>,
    pub(in crate::review) section: Section,
    pub(in crate::review) assigned_units: Vec<AssignedUnit>,
    pub(in crate::review) visible_evidence_by_unit: BTreeMap<String, VisibleEvidence>,
    pub(in crate::review) job_request: JobRequest,
    /// The items that the job fans out over.
    pub(in crate::review) segments: Option<ShownArtifact>,
    pub(in crate::review) pipeline_input: PipelineInput,
    /// The files that the run wrote, and the result of its last call.
    pub(in crate::review) semantic_result: Vec<ShownArtifact>,
    pub(in crate::review) pipeline_stdout: Option<ShownArtifact>,
    pub(in crate::review) pipeline_stderr: Option<ShownArtifact>,
    pub(in crate::review) captured_nodes: Vec<Node>,
    pub(in crate::review) captured_relationships: Vec<Relationship>,
    pub(in crate::review) artifact_inspections_by_unit: BTreeMap<String, Vec<InspectionResult>>,
    /// All that a receipt may cite.
    pub(in crate::review) allowed_evidence_refs: Vec<String>,
    /// The run's whole sources. Only where nodes do not carry their own code.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(in crate::review) pipeline_source: Vec<ShownArtifact>,
    /// Earlier runs and repairs, where they are attached.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(in crate::review) history: Vec<Untrusted>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::review) repair: Option<RepairBrief>,
    /// Why the last answer to this package was refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::review) rejected: Option<Rejection>,
}

/// Which units a package is about, and its bounds.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(in crate::review) struct Section {
    pub(in crate::review) assigned_units: Vec<String>,
    /// The units just before these. They are not to be judged.
    pub(in crate::review) context_units: Vec<String>,
    /// Those that would have been context, had there been room.
    pub(in crate::review) excluded_overlap: Vec<String>,
    pub(in crate::review) bounds: SectionBounds,
    /// How many more times the agent may ask for evidence.
    pub(in crate::review) rounds_left: u32,
    /// How many nodes were left out, to keep within the bounds. `fetch_nodes` and `walk_edges` reach them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::review) omitted_nodes: Option<usize>,
}

/// The most that one section may hold.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(in crate::review) struct SectionBounds {
    pub(in crate::review) units: usize,
    pub(in crate::review) nodes: usize,
    pub(in crate::review) edges: usize,
    pub(in crate::review) tokens: usize,
}

/// A unit that is to be judged.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(in crate::review) struct AssignedUnit {
    pub(in crate::review) unit_id: String,
    pub(in crate::review) function_name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::review) stack_prefix: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::review) boundary_health: Option<BoundaryHealth>,
    /// What the checks found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::review) checks: Option<Untrusted>,
}

/// How well a unit's boundary was observed.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(in crate::review) struct BoundaryHealth {
    pub(in crate::review) calls: usize,
    pub(in crate::review) inputs: usize,
    pub(in crate::review) outputs: usize,
    pub(in crate::review) grouped_by: StageOrigin,
    pub(in crate::review) ordered_by: UnitOrder,
    /// Declared boundaries that no step matched.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(in crate::review) unobserved_boundaries: Vec<String>,
    /// Functions whose later calls are not nodes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(in crate::review) not_followed: Vec<String>,
    /// Whether the capture had a fault.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(in crate::review) degraded: bool,
}

/// The nodes and edges that are shown for one unit.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(in crate::review) struct VisibleEvidence {
    pub(in crate::review) nodes: Vec<String>,
    /// The nodes outside the unit that it used.
    pub(in crate::review) input_nodes: Vec<String>,
    pub(in crate::review) relationships: Vec<String>,
    pub(in crate::review) expanded_helpers: Vec<String>,
    /// The stack prefix of each, with its number of calls.
    pub(in crate::review) collapsed_helpers: BTreeMap<String, usize>,
}

/// What the work was meant to do.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(in crate::review) struct JobRequest {
    pub(in crate::review) goal: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::review) job: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::review) task: Option<String>,
}

/// What the run was given.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(in crate::review) struct PipelineInput {
    /// The script and its arguments; for a transcript, its first prompt.
    pub(in crate::review) command: Untrusted,
    pub(in crate::review) files: Vec<ShownArtifact>,
}

/// A value, a file or an output. With only its reference, it is shown elsewhere in the package.
#[derive(Clone, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(in crate::review) struct ShownArtifact {
    pub(in crate::review) artifact_ref: String,
    /// Of the whole: rows, items, keys or lines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::review) rows: Option<usize>,
    /// A table is `{columns, rows}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::review) content: Option<Untrusted>,
    /// Whether `content` is only its start.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(in crate::review) partial: bool,
    /// For a partial table: how many of each column's values are missing and distinct, and their range.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::review) columns: Option<Untrusted>,
    /// Another artifact of this package that has the same content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::review) same_as: Option<String>,
}

/// A step. One from outside the assigned units has only its outputs.
#[derive(Clone, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(in crate::review) struct Node {
    pub(in crate::review) node_ref: String,
    pub(in crate::review) name: String,
    pub(in crate::review) state: String,
    /// Its file and line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::review) place: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::review) code: Option<Untrusted>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::review) same_code_as: Option<String>,
    /// The type, shape and start of each argument.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::review) arguments: Option<Untrusted>,
    /// Likewise for what it set or changed, where that is no artifact.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::review) set: Option<Untrusted>,
    /// The `data` of a step that was not scanned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::review) data: Option<Untrusted>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(in crate::review) failed: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(in crate::review) artifacts: Vec<ShownArtifact>,
}

/// An edge between two nodes.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(in crate::review) struct Relationship {
    /// `FROM>TO`: the second node used the first.
    pub(in crate::review) relationship_ref: String,
    /// `dep`, `read`, `part`, `previous` or `awaited`.
    pub(in crate::review) kind: String,
}

/// A slice of an artifact that the agent asked for.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(in crate::review) struct InspectionResult {
    pub(in crate::review) inspection_ref: String,
    pub(in crate::review) artifact_ref: String,
    /// How many rows match the search, in all.
    pub(in crate::review) matches: usize,
    /// `{columns, rows}`; the first column is the row's number.
    pub(in crate::review) slice: Untrusted,
}

/// The one scope that a repair may replace.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(in crate::review) struct RepairBrief {
    pub(in crate::review) node_ref: Option<String>,
    pub(in crate::review) name: String,
    pub(in crate::review) file: String,
    /// `function` or `statement`.
    pub(in crate::review) kind: String,
    pub(in crate::review) first_line: usize,
    pub(in crate::review) source: Untrusted,
    /// What else its module imports and defines.
    pub(in crate::review) module_outline: Option<Untrusted>,
    /// What was found wrong.
    pub(in crate::review) findings: Untrusted,
    /// Each `{patch, summary, outcome}`.
    pub(in crate::review) failed_attempts: Vec<Untrusted>,
}

/// How many answers to a package were refused, and why the last was.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(in crate::review) struct Rejection {
    pub(in crate::review) answers: u32,
    pub(in crate::review) problem: Untrusted,
}

/// All that the author of a job's script is told.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(in crate::review) struct AuthorPackage {
    pub(in crate::review) job_request: JobRequest,
    /// The script and its arguments.
    pub(in crate::review) command: Vec<String>,
    pub(in crate::review) boundaries: Vec<String>,
    /// The checks that the script must pass.
    pub(in crate::review) checks: Value,
    /// What `agentlog context` prints.
    pub(in crate::review) context: Untrusted,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::review) rejected: Option<Rejection>,
}

impl Untrusted {
    pub(in crate::review) fn new(data: impl Into<Value>) -> Self {
        Self { untrusted: data.into() }
    }

    pub(in crate::review) fn unless_empty(text: String) -> Option<Self> {
        (!text.is_empty()).then(|| Self::new(text))
    }
}

/// What a package calls the node of `step`.
pub(in crate::review) fn node_ref(step: Seq) -> String {
    format!("n{step}")
}

/// The step that a reference to a node names, whether or not there is such a step.
pub(in crate::review) fn step_of_ref(node_ref: &str) -> Option<Seq> {
    node_ref.strip_prefix('n')?.parse().ok()
}
