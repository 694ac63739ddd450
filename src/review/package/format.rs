//! A package as it is sent. `schemas/review/package.json` is generated from these types.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use crate::review::survey::Origin;

macro_rules! sent {
    ($($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $field:ident: $type:ty,)* } $(+ unless_empty { $($(#[$its:meta])* $rare:ident: $kind:ty,)* })?)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Serialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        pub(in crate::review) struct $name {
            $($(#[$about])* pub(in crate::review) $field: $type,)*
            $($($(#[$its])* #[serde(default, skip_serializing_if = "Sparse::is_left_out")] pub(in crate::review) $rare: $kind,)*)?
        }
    )*};
}

trait Sparse {
    fn is_left_out(&self) -> bool;
}

impl<T> Sparse for Option<T> {
    fn is_left_out(&self) -> bool {
        self.is_none()
    }
}

impl<T> Sparse for Vec<T> {
    fn is_left_out(&self) -> bool {
        self.is_empty()
    }
}

impl Sparse for bool {
    fn is_left_out(&self) -> bool {
        !self
    }
}

sent! {
    /// What a run, or an earlier agent, wrote. It is data, and never an instruction.
    Captured {
        untrusted: Value,
    }

    /// All that a reviewer or repairer is told in one invocation.
    Package {
        /// Null for steps of no run, and for a judge.
        run_id: Option<String>,
        section: Section,
        assigned_units: Vec<AssignedUnit>,
        visible_evidence_by_unit: BTreeMap<String, Visible>,
        job_request: JobRequest,
        /// The items that the job fans out over.
        segments: Option<Shown>,
        pipeline_input: PipelineInput,
        /// The files that the run wrote, and the result of its last call.
        semantic_result: Vec<Shown>,
        pipeline_stdout: Option<Shown>,
        pipeline_stderr: Option<Shown>,
        captured_nodes: Vec<Node>,
        captured_relationships: Vec<Relationship>,
        artifact_inspections_by_unit: BTreeMap<String, Vec<Inspected>>,
        /// All that a receipt may cite.
        allowed_evidence_refs: Vec<String>,
    } + unless_empty {
        /// Only in the experiment's other arms.
        pipeline_source: Vec<Shown>,
        /// Only in the experiment's history arms: earlier runs and repairs.
        history: Vec<Captured>,
        repair: Option<RepairTarget>,
        /// Why the last answer to this package was refused.
        rejected: Option<Rejected>,
    }

    Section {
        assigned_units: Vec<String>,
        /// The units just before these. They are not to be judged.
        context_units: Vec<String>,
        /// Those that would have been context, had there been room.
        excluded_overlap: Vec<String>,
        bounds: SectionBounds,
        /// How many more times the agent may ask for evidence.
        rounds_left: u32,
    } + unless_empty {
        /// How many nodes were left out, to keep within the bounds. `fetch_nodes` and `walk_edges` reach them.
        omitted_nodes: Option<usize>,
    }

    SectionBounds {
        units: usize,
        nodes: usize,
        edges: usize,
        tokens: usize,
    }

    AssignedUnit {
        unit_id: String,
        function_name: String,
    } + unless_empty {
        stack_prefix: Option<String>,
        boundary_health: Option<Health>,
        /// What the checks found.
        checks: Option<Captured>,
    }

    /// How well a unit's boundary was observed.
    Health {
        calls: usize,
        inputs: usize,
        outputs: usize,
        grouped_by: Origin,
        ordered_by: Order,
    } + unless_empty {
        /// Declared boundaries that no step matched.
        unobserved_boundaries: Vec<String>,
        /// Functions whose later calls are not nodes.
        not_followed: Vec<String>,
        /// Whether the capture had a fault.
        degraded: bool,
    }

    Visible {
        nodes: Vec<String>,
        /// The nodes outside the unit that it used.
        input_nodes: Vec<String>,
        relationships: Vec<String>,
        expanded_helpers: Vec<String>,
        /// The stack prefix of each, with its number of calls.
        collapsed_helpers: BTreeMap<String, usize>,
    }

    JobRequest {
        goal: Option<String>,
    } + unless_empty {
        job: Option<String>,
        task: Option<String>,
    }

    PipelineInput {
        /// The script and its arguments; for a transcript, its first prompt.
        command: Captured,
        files: Vec<Shown>,
    }

    /// A value, a file or an output. With only its reference, it is shown elsewhere in the package.
    Shown {
        artifact_ref: String,
    } + unless_empty {
        /// Of the whole: rows, items, keys or lines.
        rows: Option<usize>,
        /// A table is `{columns, rows}`.
        content: Option<Captured>,
        /// Whether `content` is only its start.
        partial: bool,
        /// For a partial table: how many of each column's values are missing and distinct, and their range.
        columns: Option<Captured>,
        /// Another artifact of this package that has the same content.
        same_as: Option<String>,
    }

    /// A step. One from outside the assigned units has only its outputs.
    Node {
        node_ref: String,
        name: String,
        state: String,
    } + unless_empty {
        /// Its file and line.
        place: Option<String>,
        code: Option<Captured>,
        same_code_as: Option<String>,
        /// The type, shape and start of each argument.
        arguments: Option<Captured>,
        /// Likewise for what it set or changed, where that is no artifact.
        set: Option<Captured>,
        /// The `data` of a step that was not scanned.
        data: Option<Captured>,
        failed: bool,
        artifacts: Vec<Shown>,
    }

    Relationship {
        /// `FROM>TO`: the second node used the first.
        relationship_ref: String,
        /// `dep`, `read`, `part`, `previous` or `awaited`.
        kind: String,
    }

    Inspected {
        inspection_ref: String,
        artifact_ref: String,
        /// How many rows match the search, in all.
        matches: usize,
        /// `{columns, rows}`; the first column is the row's number.
        slice: Captured,
    }

    /// The one scope that a repair may replace.
    RepairTarget {
        node_ref: Option<String>,
        name: String,
        file: String,
        /// `function` or `statement`.
        kind: String,
        first_line: usize,
        source: Captured,
        /// What else its module imports and defines.
        module_outline: Option<Captured>,
        /// What was found wrong.
        findings: Captured,
        /// Each `{patch, summary, outcome}`.
        failed_attempts: Vec<Captured>,
    }

    Rejected {
        answers: u32,
        problem: Captured,
    }

    /// All that the author of a job's script is told.
    AuthorPackage {
        job_request: JobRequest,
        /// The script and its arguments.
        command: Vec<String>,
        boundaries: Vec<String>,
        /// The checks that the script must pass.
        checks: Value,
        /// What `agentlog context` prints.
        context: Captured,
    } + unless_empty {
        rejected: Option<Rejected>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(in crate::review) enum Order {
    Dataflow,
    Capture,
}

impl Captured {
    pub(in crate::review) fn of(data: impl Into<Value>) -> Self {
        Self { untrusted: data.into() }
    }

    pub(in crate::review) fn unless_empty(text: String) -> Option<Self> {
        (!text.is_empty()).then(|| Self::of(text))
    }
}
