//! Builds what an agent is sent, and keeps what is needed to hold its answer to that.

mod format;
mod graph;
mod present;
mod whole;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use serde::Serialize;

pub(super) use self::format::*;
pub(super) use self::present::{Preview, cut, preview};
pub(crate) use self::present::{SliceRequest, inspect, slice_rows, summary};
use super::checks::AllFindings;
use super::evidence::{Artifact, Evidence, Role};
use super::plan::Plan;
use super::units::Unit;
use crate::error::Result;
use crate::event::{ContentId, Kind};
use crate::fold::Seq;
use crate::value::Datum;

/// What a reviewer is shown. All but the first are for the experiment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Arm {
    #[default]
    GraphSelected,
    GraphFull,
    SemanticOnly,
    HistoryFull,
    SemanticDeclared,
    HistoryDeclared,
}

impl Arm {
    pub(crate) const DEFAULT: [Self; 4] =
        [Self::SemanticOnly, Self::HistoryFull, Self::GraphFull, Self::GraphSelected];
    pub(crate) const ALL: [Self; 6] = [
        Self::SemanticOnly,
        Self::HistoryFull,
        Self::GraphFull,
        Self::GraphSelected,
        Self::SemanticDeclared,
        Self::HistoryDeclared,
    ];

    pub(crate) fn name(self) -> &'static str {
        [
            "graph_selected",
            "graph_full",
            "semantic_only",
            "history_full",
            "semantic_declared",
            "history_declared",
        ][self as usize]
    }

    pub(super) fn shows_graph(self) -> bool {
        matches!(self, Self::GraphSelected | Self::GraphFull)
    }

    fn shows_history(self) -> bool {
        matches!(self, Self::HistoryFull | Self::HistoryDeclared)
    }

    /// Whether even its units, and its choice of what to repair, are made without the graph.
    pub(super) fn is_declared(self) -> bool {
        matches!(self, Self::SemanticDeclared | Self::HistoryDeclared)
    }
}

/// A section, and all that the agent has asked to see of it.
#[derive(Clone, Default)]
pub(super) struct Focus {
    pub(super) arm: Arm,
    pub(super) pipeline: usize,
    pub(super) units: Vec<Unit>,
    pub(super) context: Vec<Unit>,
    pub(super) excluded: Vec<Unit>,
    pub(super) expanded: BTreeSet<String>,
    /// Steps to show in full, and steps to show by their outputs.
    pub(super) fetched: BTreeSet<Seq>,
    pub(super) reached: BTreeSet<Seq>,
    pub(super) inspections: Vec<(String, Inspected)>,
    pub(super) rounds: u32,
    pub(super) repair: Option<RepairTarget>,
}

impl Focus {
    /// With the graph, a unit is named after its first step, and so has one name in every section.
    pub(super) fn unit_id(&self, place: usize, unit: &Unit) -> String {
        let first = unit.roots.first().filter(|_| !self.arm.is_declared());
        first.map_or_else(|| format!("u{}", place + 1), |root| format!("u{root}"))
    }
}

pub(super) fn node_ref(step: Seq) -> String {
    format!("n{step}")
}

pub(super) fn step_in(node_ref: &str) -> Option<Seq> {
    node_ref.strip_prefix('n')?.parse().ok()
}

/// A package, with what its references stand for.
pub(super) struct Built {
    pub(super) package: Package,
    pub(super) artifacts: BTreeMap<String, Datum>,
    /// The references that are evidence of each unit itself. Empty without the graph.
    pub(super) own: BTreeMap<String, BTreeSet<String>>,
}

impl Built {
    pub(super) fn tokens(&self) -> u64 {
        super::ledger::estimated_tokens(
            serde_json::to_string(&self.package).map_or(0, |it| it.len()),
        )
    }

    /// Only a selection is bounded: the other arms are there to show what it costs not to be.
    pub(super) fn fits(&self, arm: Arm, plan: &Plan) -> bool {
        let (package, limits) = (&self.package, &plan.limits);
        let unit_fits = |it: &Visible| {
            it.nodes.len() + it.input_nodes.len() <= limits.unit_nodes.get()
                && it.relationships.len() <= limits.unit_edges.get()
        };
        arm != Arm::GraphSelected
            || (package.visible_evidence_by_unit.values().all(unit_fits)
                && package.captured_nodes.len() <= limits.section_nodes.get()
                && package.captured_relationships.len() <= limits.section_edges.get()
                && self.tokens() <= limits.section_tokens.get() as u64)
    }
}

struct Builder<'a> {
    evidence: &'a Evidence<'a>,
    plan: &'a Plan,
    focus: &'a Focus,
    artifacts: BTreeMap<String, Datum>,
    /// Where each item has been shown, and how much of it.
    shown: HashMap<ContentId, (String, usize)>,
}

impl Builder<'_> {
    /// The run's own inputs and outputs are whole, unless they can be inspected. Those that a unit
    /// touched are shown with it.
    fn run_limit(&self) -> usize {
        if self.focus.arm == Arm::GraphSelected {
            self.plan.limits.inline_characters / 4
        } else {
            usize::MAX
        }
    }

    fn show_data(&mut self, artifact_ref: String, data: Datum, limit: usize) -> Shown {
        let Preview { value: content, is_whole } = preview(&data, limit);
        let shown = Shown {
            artifact_ref: artifact_ref.clone(),
            rows: data.len().filter(|_| !is_whole),
            content: Some(Captured::of(content)),
            partial: !is_whole,
            columns: (!is_whole).then(|| summary(&data)).flatten().map(Captured::of),
            same_as: None,
        };
        self.artifacts.insert(artifact_ref, data);
        shown
    }

    fn show(&mut self, artifact: &Artifact, limit: usize) -> Result<Shown> {
        let name = match artifact.role {
            Role::Read => format!("read:{}", artifact.name),
            Role::Wrote => format!("wrote:{}", artifact.name),
            _ => artifact.name.clone(),
        };
        let artifact_ref = if self.focus.arm.shows_graph() {
            format!("{}/{name}", node_ref(artifact.step))
        } else {
            name
        };
        let data = self.evidence.datum(artifact)?;
        // A reference takes as much room as a short value does.
        let id = artifact.item.filter(|it| it.size > 80).map(|it| it.id);
        if let Some((first, _)) = id.and_then(|id| self.shown.get(&id)).filter(|it| it.1 >= limit) {
            self.artifacts.insert(artifact_ref.clone(), data);
            let same_as = Some(first.clone()).filter(|it| *it != artifact_ref);
            return Ok(Shown {
                artifact_ref,
                rows: None,
                content: None,
                partial: false,
                columns: None,
                same_as,
            });
        }
        self.shown.extend(id.map(|id| (id, (artifact_ref.clone(), limit))));
        Ok(self.show_data(artifact_ref, data, limit))
    }

    fn show_all(&mut self, artifacts: &[Artifact], limit: usize) -> Result<Vec<Shown>> {
        const MAX_FILES: usize = 50;
        let count = if limit == usize::MAX { limit } else { MAX_FILES };
        artifacts.iter().take(count).map(|it| self.show(it, limit)).collect()
    }

    fn stream(&mut self, name: &str) -> Result<Option<Shown>> {
        let (survey, mut text) = (self.evidence.survey, String::new());
        let Some(run) = survey.run(self.focus.pipeline) else { return Ok(None) };
        for step in &survey.pipelines[self.focus.pipeline].top {
            text += &self.evidence.text(*step, name)?;
        }
        if name == "stderr" {
            text += &self.evidence.journal.text(run.error)?;
        }
        let limit = self.run_limit();
        Ok((!text.is_empty())
            .then(|| self.show_data(format!("pipeline_{name}"), Datum::Text(text.into()), limit)))
    }

    fn input_and_result(&mut self) -> Result<(PipelineInput, Vec<Shown>)> {
        let (evidence, limit) = (self.evidence, self.run_limit());
        let (graph, pipeline) =
            (evidence.journal.graph(), &evidence.survey.pipelines[self.focus.pipeline]);
        if pipeline.run.is_none() {
            let first = pipeline.steps.iter().find(|it| graph.kind(**it) == Kind::TaskAssigned);
            let prompt = first.map(|it| evidence.text(*it, "prompt")).transpose()?;
            return Ok((
                PipelineInput {
                    command: Captured::of(prompt.map(|it| cut(&it, limit))),
                    files: Vec::new(),
                },
                Vec::new(),
            ));
        }
        let files = self.show_all(&evidence.files(&pipeline.steps, Role::Read)?, limit)?;
        let outputs = match pipeline.top.iter().rfind(|it| !graph.is_glue(**it)) {
            Some(last) => evidence.outputs(evidence.survey.original(*last), &pipeline.steps)?,
            None => evidence.files(&pipeline.steps, Role::Wrote)?,
        };
        let command = Captured::of(pipeline.command.as_ref().map(|it| it.words()));
        Ok((PipelineInput { command, files }, self.show_all(&outputs, limit)?))
    }

    fn segments(&mut self) -> Result<Option<Shown>> {
        let source = self.evidence.survey.pipelines[self.focus.pipeline]
            .job
            .and_then(|job| job.for_each.as_ref());
        let found = source.map(|it| it.read(self.evidence, self.plan)).transpose()?.flatten();
        let limit = self.run_limit();
        Ok(found.map(|(_, items)| self.show_data("segments".into(), items, limit)))
    }

    fn assigned(&self, findings: &AllFindings, place: usize, unit: &Unit) -> Result<AssignedUnit> {
        let arm = self.focus.arm;
        let found: BTreeSet<_> = unit
            .roots
            .iter()
            .filter_map(|it| findings.get(it))
            .map(|it| it.said(|_| true))
            .collect();
        Ok(AssignedUnit {
            unit_id: self.focus.unit_id(place, unit),
            function_name: unit.name.clone(),
            stack_prefix: unit
                .stages(self.evidence)
                .next()
                .filter(|_| !arm.is_declared())
                .map(|it| it.stack.join("/")),
            boundary_health: if arm.shows_graph() { unit.health(self.evidence)? } else { None },
            checks: Captured::unless_empty(cut(Vec::from_iter(found).join("\n").trim(), 2000)),
        })
    }
}

pub(super) fn build(
    evidence: &Evidence<'_>,
    plan: &Plan,
    findings: &AllFindings,
    focus: &Focus,
) -> Result<Built> {
    let mut builder =
        Builder { evidence, plan, focus, artifacts: BTreeMap::new(), shown: HashMap::default() };
    let (limits, arm, job) =
        (&plan.limits, focus.arm, evidence.survey.pipelines[focus.pipeline].job);
    // What is shown twice is shown in full where it has the most room.
    let whole = (arm != Arm::GraphSelected).then(|| builder.input_and_result()).transpose()?;
    let drawn = if arm.shows_graph() { builder.draw()? } else { graph::Drawn::default() };
    let (pipeline_input, semantic_result) = whole.map_or_else(|| builder.input_and_result(), Ok)?;
    let ids =
        |units: &[Unit]| units.iter().enumerate().map(|(at, it)| focus.unit_id(at, it)).collect();
    let assigned =
        focus.units.iter().enumerate().map(|(at, it)| builder.assigned(findings, at, it));
    let assigned_units = assigned.collect::<Result<_>>()?;
    let mut package = Package {
        run_id: evidence.survey.run(focus.pipeline).map(|it| it.id.clone()),
        section: Section {
            assigned_units: ids(&focus.units),
            context_units: ids(&focus.context),
            excluded_overlap: ids(&focus.excluded),
            bounds: SectionBounds {
                units: limits.section_units.get(),
                nodes: limits.section_nodes.get(),
                edges: limits.section_edges.get(),
                tokens: limits.section_tokens.get(),
            },
            rounds_left: if arm.shows_graph() {
                limits.rounds.saturating_sub(focus.rounds)
            } else {
                0
            },
            omitted_nodes: Some(drawn.omitted).filter(|it| *it > 0),
        },
        assigned_units,
        visible_evidence_by_unit: drawn.visible,
        job_request: JobRequest {
            goal: plan.goal.clone(),
            job: job.map(|it| it.name.clone()),
            task: job.and_then(|it| it.task.clone()),
        },
        segments: builder.segments()?,
        pipeline_input,
        semantic_result,
        pipeline_stdout: builder.stream("stdout")?,
        pipeline_stderr: builder.stream("stderr")?,
        captured_nodes: drawn.nodes,
        captured_relationships: drawn.relationships,
        artifact_inspections_by_unit: BTreeMap::new(),
        allowed_evidence_refs: Vec::new(),
        pipeline_source: if arm == Arm::GraphSelected { Vec::new() } else { builder.sources()? },
        history: if arm.shows_history() { builder.history()? } else { Vec::new() },
        repair: focus.repair.clone(),
        rejected: None,
    };
    let (mut own, allowed) = (drawn.own, &mut package.allowed_evidence_refs);
    allowed.extend(package.captured_nodes.iter().map(|it| it.node_ref.clone()));
    allowed.extend(package.captured_relationships.iter().map(|it| it.relationship_ref.clone()));
    allowed.extend(builder.artifacts.keys().cloned());
    for (unit, inspected) in &focus.inspections {
        allowed.push(inspected.inspection_ref.clone());
        for refs in own.values_mut().filter(|it| it.contains(&inspected.artifact_ref)) {
            refs.insert(inspected.inspection_ref.clone());
        }
        package
            .artifact_inspections_by_unit
            .entry(unit.clone())
            .or_default()
            .push(inspected.clone());
    }
    Ok(Built { package, artifacts: builder.artifacts, own })
}
