//! The arms of the experiment, each a [`Strategy`] for the review loop.

use serde::Serialize;

use super::history::history_before;
use crate::error::Result;
use crate::fold::Seq;
use crate::review::evidence::Evidence;
use crate::review::package::{Attachments, NodesShown, WholeSource};
use crate::review::strategy::{DefaultStrategy, Strategy};
use crate::review::survey::matches_boundary;
use crate::review::units::{Unit, UnitOrder};

/// One way of showing a run to the reviewer and the repairer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Arm {
    /// The run's whole source, input, output and logs.
    SemanticOnly,
    /// That, and the same for every earlier run, and every repair.
    HistoryFull,
    /// That of `SemanticOnly`, and every node and edge.
    GraphFull,
    /// What an ordinary review shows: selected nodes, and no whole source.
    GraphSelected,
    /// Like `SemanticOnly`, with units that owe nothing to the graph.
    SemanticDeclared,
    /// Like `HistoryFull`, with units that owe nothing to the graph.
    HistoryDeclared,
}

impl Arm {
    /// In the order that they run and are listed.
    pub(crate) const ALL: [Self; 6] = [
        Self::SemanticOnly,
        Self::HistoryFull,
        Self::GraphFull,
        Self::GraphSelected,
        Self::SemanticDeclared,
        Self::HistoryDeclared,
    ];
    /// Those that run unless others are chosen.
    pub(crate) const DEFAULT: [Self; 4] =
        [Self::SemanticOnly, Self::HistoryFull, Self::GraphFull, Self::GraphSelected];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::SemanticOnly => "semantic_only",
            Self::HistoryFull => "history_full",
            Self::GraphFull => "graph_full",
            Self::GraphSelected => "graph_selected",
            Self::SemanticDeclared => "semantic_declared",
            Self::HistoryDeclared => "history_declared",
        }
    }
}

impl Strategy for Arm {
    fn name(&self) -> &'static str {
        Arm::name(*self)
    }

    fn detail(&self) -> NodesShown {
        match self {
            Self::GraphSelected => NodesShown::Selected,
            Self::GraphFull => NodesShown::All,
            _ => NodesShown::None,
        }
    }

    fn attachments(&self, evidence: &Evidence<'_>, pipeline: usize) -> Result<Attachments> {
        let mut attachments = Attachments::default();
        if *self != Self::GraphSelected {
            attachments.sources = whole_sources(evidence, pipeline)?;
        }
        if matches!(self, Self::HistoryFull | Self::HistoryDeclared) {
            attachments.history = history_before(evidence, pipeline)?;
        }
        Ok(attachments)
    }

    fn fixed_units(&self, evidence: &Evidence<'_>, pipeline: usize) -> Result<Option<Vec<Unit>>> {
        let is_declared = matches!(self, Self::SemanticDeclared | Self::HistoryDeclared);
        is_declared.then(|| declared_units(evidence, pipeline)).transpose()
    }

    /// With declared units, the first call of each that is faulty, in the order that they are written.
    fn faults_to_repair(&self, evidence: &Evidence<'_>) -> Result<Vec<Seq>> {
        let mut faults = Vec::new();
        for pipeline in 0..evidence.survey.pipelines.len() {
            let Some(units) = self.fixed_units(evidence, pipeline)? else {
                return DefaultStrategy.faults_to_repair(evidence);
            };
            let first_calls = units.iter().filter_map(|unit| unit.roots.first().copied());
            faults.extend(first_calls.filter(|step| evidence.journal.is_faulty(*step)));
        }
        Ok(faults)
    }
}

/// Every source that the pipeline's run loaded.
fn whole_sources(evidence: &Evidence<'_>, pipeline: usize) -> Result<Vec<WholeSource>> {
    let loaded = evidence.survey.run(pipeline).into_iter().flat_map(|run| &run.sources);
    loaded
        .map(|module| {
            Ok(WholeSource {
                path: module.path.clone(),
                text: evidence.journal.text(Some(module.text))?.into(),
            })
        })
        .collect()
}

/// Units that owe nothing to the graph: the declared boundaries, or else each function at the top of
/// the sources, in the order that they are written.
pub(super) fn declared_units(evidence: &Evidence<'_>, pipeline: usize) -> Result<Vec<Unit>> {
    let (graph, survey) = (evidence.journal.graph(), evidence.survey);
    let mut names = survey.pipelines[pipeline].boundaries.clone();
    if names.is_empty() {
        for source in whole_sources(evidence, pipeline)? {
            let functions = source.text.lines().filter_map(function_defined_by);
            names.extend(functions.filter(|name| *name != "main").map(String::from));
        }
    }
    let unit_named = |name: String| {
        let is_call = |step: &Seq| match survey.stage_rooted_at(*step) {
            Some(stage) => matches_boundary(&name, &stage.stack),
            None => graph.name(*step) == name,
        };
        let roots = survey.pipelines[pipeline].steps.iter().copied().filter(is_call).collect();
        Unit { name, roots, order: UnitOrder::Capture, is_from_graph: false }
    };
    Ok(names.into_iter().map(unit_named).collect())
}

/// The name of the function, if `line` starts one that is not indented.
fn function_defined_by(line: &str) -> Option<&str> {
    line.trim_start_matches("async ").strip_prefix("def ")?.split(['(', '[']).next()
}
