//! What a package is to show.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::format::{InspectionResult, RepairBrief, Untrusted};
use crate::fold::Seq;
use crate::review::units::Unit;

/// How much of the graph a package shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::review) enum NodesShown {
    /// The units' own nodes with their code, and what they used, within the plan's limits.
    #[default]
    Selected,
    /// Every node and edge of the run, without code, and the run's whole input and output.
    All,
    /// Only the run's whole input and output.
    None,
}

impl NodesShown {
    /// Whether the package has nodes, which an agent can then cite and ask for more of.
    pub(in crate::review) fn shows_nodes(self) -> bool {
        self != Self::None
    }

    /// Whether the package shows only a part of the run, and is held to the plan's limits.
    pub(in crate::review) fn is_selective(self) -> bool {
        self == Self::Selected
    }
}

/// What a package holds besides the run itself.
#[derive(Default)]
pub(in crate::review) struct Attachments {
    pub(in crate::review) sources: Vec<WholeSource>,
    /// Records of earlier work, which are sent as they are.
    pub(in crate::review) history: Vec<Untrusted>,
}

/// A source file that is shown whole.
pub(in crate::review) struct WholeSource {
    pub(in crate::review) path: String,
    pub(in crate::review) text: Rc<str>,
}

/// A section of a pipeline, and all that the agent has asked to see of it.
#[derive(Clone, Default)]
pub(in crate::review) struct PackageSpec {
    pub(in crate::review) pipeline: usize,
    pub(in crate::review) detail: NodesShown,
    pub(in crate::review) attachments: Rc<Attachments>,
    /// The units to judge.
    pub(in crate::review) units: Vec<Unit>,
    /// The units just before those, which are shown and not judged.
    pub(in crate::review) context: Vec<Unit>,
    /// Those that would have been context, had there been room.
    pub(in crate::review) excluded_context: Vec<Unit>,
    /// The stack prefixes of the helpers whose calls are shown.
    pub(in crate::review) expanded_helpers: BTreeSet<String>,
    /// More steps to show, with their code and arguments.
    pub(in crate::review) steps_in_full: BTreeSet<Seq>,
    /// More steps to show, by their outputs alone.
    pub(in crate::review) steps_by_outputs: BTreeSet<Seq>,
    pub(in crate::review) inspections: Vec<UnitInspection>,
    /// How many times the agent has asked for more.
    pub(in crate::review) rounds_used: u32,
    /// Only for a repairer.
    pub(in crate::review) repair: Option<RepairBrief>,
}

/// A slice of an artifact that the agent asked for, and the unit that it asked for.
#[derive(Clone)]
pub(in crate::review) struct UnitInspection {
    pub(in crate::review) unit_id: String,
    pub(in crate::review) result: InspectionResult,
}
