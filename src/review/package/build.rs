//! Builds a package from its spec, and keeps what is needed to hold an answer to it.

use std::collections::{BTreeMap, BTreeSet};

use super::artifacts::{ArtifactPresenter, UNLIMITED};
use super::format::{
    AssignedUnit, BoundaryHealth, JobRequest, Package, PipelineInput, Section, SectionBounds,
    ShownArtifact, Untrusted, VisibleEvidence,
};
use super::graph::{ShownGraph, show_graph};
use super::present::cut;
use super::spec::{NodesShown, PackageSpec, UnitInspection};
use crate::error::Result;
use crate::event::Kind;
use crate::review::checks::FindingsByStage;
use crate::review::evidence::Evidence;
use crate::review::ledger::estimated_tokens;
use crate::review::plan::{Limits, Plan};
use crate::review::survey::Stage;
use crate::review::units::Unit;
use crate::value::Datum;

/// A package, with what its references stand for.
pub(in crate::review) struct BuiltPackage {
    pub(in crate::review) package: Package,
    /// The whole value behind each `artifact_ref`.
    pub(in crate::review) artifacts: BTreeMap<String, Datum>,
    /// By unit, the references that are evidence of that unit itself. Empty if there are no nodes.
    pub(in crate::review) own_refs: BTreeMap<String, BTreeSet<String>>,
}

impl BuiltPackage {
    /// Whether it is within the limits on a unit and a section. Only a selective one has to be.
    pub(in crate::review) fn fits(&self, detail: NodesShown, limits: &Limits) -> bool {
        let package = &self.package;
        let unit_fits = |unit: &VisibleEvidence| {
            unit.nodes.len() + unit.input_nodes.len() <= limits.unit_nodes.get()
                && unit.relationships.len() <= limits.unit_edges.get()
        };
        let tokens =
            || estimated_tokens(serde_json::to_string(package).map_or(0, |json| json.len() as u64));
        !detail.is_selective()
            || (package.visible_evidence_by_unit.values().all(unit_fits)
                && package.captured_nodes.len() <= limits.section_nodes.get()
                && package.captured_relationships.len() <= limits.section_edges.get()
                && tokens() <= limits.section_tokens.get() as u64)
    }

    /// Adds a slice that the agent asked for. It is evidence of the units that its artifact is of.
    fn add_inspection(&mut self, UnitInspection { unit_id, result }: UnitInspection) {
        self.package.allowed_evidence_refs.push(result.inspection_ref.clone());
        for refs in self.own_refs.values_mut().filter(|refs| refs.contains(&result.artifact_ref)) {
            refs.insert(result.inspection_ref.clone());
        }
        self.package.artifact_inspections_by_unit.entry(unit_id).or_default().push(result);
    }
}

/// Reads all that `spec` asks for from the log.
///
/// An answer is recalled by the digest of its package, so the same log must give the same bytes.
pub(in crate::review) fn build_package(
    evidence: &Evidence<'_>,
    plan: &Plan,
    findings: &FindingsByStage,
    spec: &PackageSpec,
) -> Result<BuiltPackage> {
    let mut presenter = ArtifactPresenter::new(evidence, spec.detail);
    // What is shown twice has its content where it has the most room, so that part goes first.
    let (graph, run) = if spec.detail.is_selective() {
        let graph = show_graph(evidence, &plan.limits, spec, &mut presenter)?;
        // The run's own inputs and outputs can be inspected, and a unit's are shown with it.
        let limit = plan.limits.inline_characters / 4;
        (graph, ShownRun::of(evidence, plan, spec.pipeline, &mut presenter, limit)?)
    } else {
        let run = ShownRun::of(evidence, plan, spec.pipeline, &mut presenter, UNLIMITED)?;
        (show_graph(evidence, &plan.limits, spec, &mut presenter)?, run)
    };
    let ShownGraph { nodes, relationships, visible_by_unit, own_refs, omitted_nodes } = graph;
    let pipeline_source = (spec.attachments.sources.iter())
        .map(|source| {
            presenter.show_data(
                format!("source:{}", source.path),
                Datum::Text(source.text.clone()),
                UNLIMITED,
            )
        })
        .collect();
    let assigned_units = spec
        .units
        .iter()
        .enumerate()
        .map(|(index, unit)| assigned_unit(evidence, findings, spec.detail, index, unit));
    let node_refs = nodes.iter().map(|node| &node.node_ref);
    let relationship_refs = relationships.iter().map(|edge| &edge.relationship_ref);
    let job = evidence.survey.pipelines[spec.pipeline].job;
    let package = Package {
        run_id: evidence.survey.run(spec.pipeline).map(|run| run.id.clone()),
        section: section(spec, &plan.limits, omitted_nodes),
        assigned_units: assigned_units.collect::<Result<_>>()?,
        visible_evidence_by_unit: visible_by_unit,
        job_request: JobRequest {
            goal: plan.goal.clone(),
            job: job.map(|job| job.name.clone()),
            task: job.and_then(|job| job.task.clone()),
        },
        segments: run.segments,
        pipeline_input: run.input,
        semantic_result: run.outputs,
        pipeline_stdout: run.stdout,
        pipeline_stderr: run.stderr,
        allowed_evidence_refs: node_refs
            .chain(relationship_refs)
            .chain(presenter.by_ref.keys())
            .cloned()
            .collect(),
        captured_nodes: nodes,
        captured_relationships: relationships,
        artifact_inspections_by_unit: BTreeMap::new(),
        pipeline_source,
        history: spec.attachments.history.clone(),
        repair: spec.repair.clone(),
        rejected: None,
    };
    let mut built = BuiltPackage { package, artifacts: presenter.by_ref, own_refs };
    for inspection in &spec.inspections {
        built.add_inspection(inspection.clone());
    }
    Ok(built)
}

fn section(spec: &PackageSpec, limits: &Limits, omitted_nodes: usize) -> Section {
    let ids =
        |units: &[Unit]| units.iter().enumerate().map(|(index, unit)| unit.id(index)).collect();
    Section {
        assigned_units: ids(&spec.units),
        context_units: ids(&spec.context),
        excluded_overlap: ids(&spec.excluded_context),
        bounds: SectionBounds {
            units: limits.section_units.get(),
            nodes: limits.section_nodes.get(),
            edges: limits.section_edges.get(),
            tokens: limits.section_tokens.get(),
        },
        rounds_left: if spec.detail.shows_nodes() {
            limits.rounds.saturating_sub(spec.rounds_used)
        } else {
            0
        },
        omitted_nodes: (omitted_nodes > 0).then_some(omitted_nodes),
    }
}

fn assigned_unit(
    evidence: &Evidence<'_>,
    findings: &FindingsByStage,
    detail: NodesShown,
    index: usize,
    unit: &Unit,
) -> Result<AssignedUnit> {
    let of_unit = || unit.roots.iter().filter_map(|root| findings.get(root));
    let warnings =
        of_unit().flat_map(|found| &found.warnings).map(|text| format!("warning: {text}"));
    let found: BTreeSet<_> = of_unit().map(|found| found.describe()).chain(warnings).collect();
    let first_stage = unit.stages(evidence.survey).next();
    let health = first_stage
        .filter(|_| detail.shows_nodes())
        .map(|first| boundary_health(evidence, unit, first));
    Ok(AssignedUnit {
        unit_id: unit.id(index),
        function_name: unit.name.clone(),
        stack_prefix: first_stage.filter(|_| unit.is_from_graph).map(|stage| stage.stack.join("/")),
        boundary_health: health.transpose()?,
        checks: Untrusted::unless_empty(cut(Vec::from_iter(found).join("\n").trim(), 2000)),
    })
}

fn boundary_health(
    evidence: &Evidence<'_>,
    unit: &Unit,
    first_stage: &Stage,
) -> Result<BoundaryHealth> {
    let (graph, survey) = (evidence.journal.graph(), evidence.survey);
    let steps: Vec<_> = unit.stages(survey).flat_map(Stage::steps).collect();
    let mut outputs = 0;
    let mut not_followed = BTreeSet::new();
    let mut degraded = false;
    for stage in unit.stages(survey) {
        outputs += evidence.outputs(stage.root, &survey.all_inside(stage))?.len();
        let details = evidence.step(stage.root)?;
        not_followed.extend(
            details.list("capped").iter().filter_map(|name| name.as_str().map(String::from)),
        );
        degraded |= !details.data["degraded"].is_null();
    }
    Ok(BoundaryHealth {
        calls: unit.roots.len(),
        inputs: survey.inputs(graph, &steps).len() + evidence.files_read(&steps)?.len(),
        outputs,
        grouped_by: first_stage.origin,
        ordered_by: unit.order,
        unobserved_boundaries: survey.unobserved_boundaries(first_stage.pipeline),
        not_followed: not_followed.into_iter().collect(),
        degraded,
    })
}

/// What a package shows of a run as a whole.
struct ShownRun {
    input: PipelineInput,
    outputs: Vec<ShownArtifact>,
    /// The items that its job fans out over.
    segments: Option<ShownArtifact>,
    stdout: Option<ShownArtifact>,
    stderr: Option<ShownArtifact>,
}

impl ShownRun {
    /// Shows each part within `limit`.
    fn of(
        evidence: &Evidence<'_>,
        plan: &Plan,
        index: usize,
        presenter: &mut ArtifactPresenter<'_>,
        limit: usize,
    ) -> Result<Self> {
        let (graph, survey) = (evidence.journal.graph(), evidence.survey);
        let pipeline = &survey.pipelines[index];
        let Some(run) = survey.run(index) else {
            let first_task =
                pipeline.steps.iter().find(|step| graph.kind(**step) == Kind::TaskAssigned);
            let prompt = first_task.map(|step| evidence.text(*step, "prompt")).transpose()?;
            let command = Untrusted::new(prompt.map(|prompt| cut(&prompt, limit)));
            let input = PipelineInput { command, files: Vec::new() };
            return Ok(Self {
                input,
                outputs: Vec::new(),
                segments: None,
                stdout: None,
                stderr: None,
            });
        };
        let input = PipelineInput {
            command: Untrusted::new(pipeline.command.as_ref().map(|command| command.words())),
            files: presenter.show_all(&evidence.files_read(&pipeline.steps)?, limit)?,
        };
        let outputs = match pipeline.top_steps.iter().rfind(|step| !graph.is_statement(**step)) {
            Some(last_call) => evidence.outputs(survey.original(*last_call), &pipeline.steps)?,
            None => evidence.files_written(&pipeline.steps)?,
        };
        let outputs = presenter.show_all(&outputs, limit)?;
        let items = match pipeline.job.and_then(|job| job.for_each.as_ref()) {
            Some(list) => evidence.written_part(plan, list)?,
            None => None,
        };
        let segments =
            items.map(|items| presenter.show_data("segments".into(), items.value, limit));
        let printed = |stream| {
            pipeline
                .top_steps
                .iter()
                .map(|step| evidence.text(*step, stream))
                .collect::<Result<String>>()
        };
        let mut show_text = |name: &str, text: String| {
            (!text.is_empty())
                .then(|| presenter.show_data(name.into(), Datum::Text(text.into()), limit))
        };
        let stdout = show_text("pipeline_stdout", printed("stdout")?);
        let stderr = show_text(
            "pipeline_stderr",
            printed("stderr")? + evidence.journal.text(run.error)?.as_str(),
        );
        Ok(Self { input, outputs, segments, stdout, stderr })
    }
}
