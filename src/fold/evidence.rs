//! What shows that one step used another, and did not only come after it.

use schemars::JsonSchema;
use serde::Serialize;

use super::edges::EdgeKind;
use super::graph::{EXPLAINS_DEPS, Graph, LISTS_USES};
use super::seq::Seq;
use crate::event::Json;

/// What a link from a step to an earlier one rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Evidence {
    /// It read or named a file or table that the earlier step wrote, or changed one that it showed.
    File,
    /// Distinctive text of the earlier step came back in it.
    Text,
    /// The recorder saw a value, a pipe or the flow of control lead from the earlier step to it.
    Value,
    /// The earlier step ran inside it.
    Part,
    /// It did what a faulty prompt or response asked for.
    Instruction,
    /// It follows the earlier step, and the log does not say whether it used it.
    NotRecorded,
    /// It only came later in a context that held the earlier step.
    Context,
}

impl Evidence {
    /// The evidence in an entry of `used_steps`.
    pub(super) fn in_entry(entry: Json<'_>) -> Self {
        let named = entry.members().filter_map(|(field, _)| match field {
            "path_in" | "unnamed_files" => Some(Self::File),
            "text_in" => Some(Self::Text),
            _ => None,
        });
        named.min().unwrap_or(Self::Value)
    }

    fn numbered(number: u32) -> Self {
        [Self::File, Self::Text].get(number as usize).copied().unwrap_or(Self::Value)
    }
}

/// A link from a step to an earlier one: an edge, or an entry of its `used_steps`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StepLink {
    /// The earlier step.
    pub(crate) to: Seq,
    /// For an entry of `used_steps`, this is `Dep`.
    pub(crate) edge: EdgeKind,
    pub(crate) evidence: Evidence,
}

impl Graph {
    /// The edges of `step`, earliest first.
    pub(super) fn links_by_edges(&self, step: Seq) -> impl Iterator<Item = StepLink> + '_ {
        let of_deps = match self.flags(step) {
            flags if flags & LISTS_USES != 0 => Evidence::Context,
            flags if flags & EXPLAINS_DEPS != 0 => Evidence::Value,
            _ => Evidence::NotRecorded,
        };
        self.upstream(step).map(move |(to, edge)| {
            let evidence = match edge {
                EdgeKind::Part => Evidence::Part,
                EdgeKind::Read => Evidence::File,
                EdgeKind::Dep | EdgeKind::Awaited | EdgeKind::Previous => of_deps,
            };
            StepLink { to, edge, evidence }
        })
    }

    /// The edges of `step`, and then the steps that it lists as used.
    pub(crate) fn links(&self, step: Seq) -> impl Iterator<Item = StepLink> + '_ {
        self.links_by_edges(step).chain(self.listed_uses(step))
    }

    /// The steps that `step` lists as used.
    pub(crate) fn listed_uses(&self, step: Seq) -> impl Iterator<Item = StepLink> + '_ {
        let first = self.uses.partition_point(|record| record.step < step);
        let listed = self.uses[first..].iter().take_while(move |record| record.step == step);
        listed.map(|record| StepLink {
            to: record.used,
            edge: EdgeKind::Dep,
            evidence: Evidence::numbered(record.evidence),
        })
    }

    /// Whether any step tells what it used from what it only saw.
    pub(crate) fn has_evidence_of_use(&self) -> bool {
        self.nodes.iter().any(|node| node.flags & LISTS_USES != 0)
    }
}
