//! The nodes and edges of a package: the units with their helpers collapsed, and what they used.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde_json::{Map, Value, json};

use super::artifacts::ArtifactPresenter;
use super::format::{Node, Relationship, Untrusted, VisibleEvidence, node_ref};
use super::present::{cut, preview};
use super::spec::{NodesShown, PackageSpec};
use crate::error::Result;
use crate::event::Outcome;
use crate::fold::{EdgeKind, Seq, State};
use crate::review::evidence::{Artifact, ArtifactRole, Evidence};
use crate::review::plan::Limits;
use crate::review::survey::Stage;
use crate::review::units::Unit;
use crate::value::Datum;

/// The name under which the statements of a function are one helper.
const STATEMENTS: &str = "<statements>";
/// How many calls of an expanded helper are shown, besides those that raised.
const MAX_CALLS_SHOWN: usize = 12;
const MAX_PREVIEW: usize = 300;
/// The preview of a collection that a stage is given, which is the output of another node too.
const MAX_COLLECTION_PREVIEW: usize = 100;
/// Fields of `data` that only tie a step to its source, or repeat its artifacts.
const FIELDS_NOT_SHOWN: [&str; 8] =
    ["source_ids", "record_id", "usage", "reads", "writes", "subject", "same_as", "ordinal"];
/// How a statement starts if it only defines or imports a name.
const DEFINITION_STARTS: [&str; 6] = ["def ", "async def ", "class ", "import ", "from ", "@"];

/// The part of a package that shows the graph.
#[derive(Default)]
pub(super) struct ShownGraph {
    pub(super) nodes: Vec<Node>,
    pub(super) relationships: Vec<Relationship>,
    pub(super) visible_by_unit: BTreeMap<String, VisibleEvidence>,
    /// By unit, the references that are evidence of that unit itself.
    pub(super) own_refs: BTreeMap<String, BTreeSet<String>>,
    /// How many nodes there was no room for.
    pub(super) omitted_nodes: usize,
}

/// How much of a step its node shows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum NodeDetail {
    Outputs,
    /// Also its code, its arguments and the files that it read.
    Full,
}

/// The steps that are shown for one unit.
#[derive(Default)]
struct UnitSteps {
    own: BTreeSet<Seq>,
    inputs: BTreeSet<Seq>,
    /// The stack prefixes of the helpers whose calls are among `own`.
    expanded_helpers: BTreeSet<String>,
    /// Those of the other helpers, each with its number of calls.
    collapsed_helpers: BTreeMap<String, usize>,
    omitted: usize,
}

/// An edge between two nodes: `to` used `from`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    from: Seq,
    to: Seq,
}

impl Edge {
    fn reference(&self) -> String {
        format!("{}>{}", node_ref(self.from), node_ref(self.to))
    }
}

/// The nodes and edges that `spec` asks for.
pub(super) fn show_graph(
    evidence: &Evidence<'_>,
    limits: &Limits,
    spec: &PackageSpec,
    presenter: &mut ArtifactPresenter<'_>,
) -> Result<ShownGraph> {
    let mut shown = ShownGraph::default();
    if !spec.detail.shows_nodes() {
        return Ok(shown);
    }
    let selector = StepSelector { evidence, limits, spec };
    let steps_by_unit =
        spec.units.iter().map(|unit| selector.steps_of(unit)).collect::<Result<Vec<_>>>()?;
    let visible = selector.visible_steps(&steps_by_unit);
    let edges = selector.edges_among(&visible);

    let mut builder = NodeBuilder {
        evidence,
        inline_characters: limits.inline_characters,
        shows_code: spec.detail.is_selective(),
        first_node_with_code: BTreeMap::new(),
    };
    for (&step, &detail) in &visible {
        shown.nodes.push(builder.node(step, detail, presenter)?);
    }
    for (edge, kind) in &edges {
        let kind = json!(kind).as_str().unwrap_or_default().to_owned();
        shown.relationships.push(Relationship { relationship_ref: edge.reference(), kind });
    }
    for (index, (unit, steps)) in spec.units.iter().zip(steps_by_unit).enumerate() {
        let visible = VisibleEvidence {
            nodes: steps.own.iter().copied().map(node_ref).collect(),
            input_nodes: steps.inputs.into_iter().map(node_ref).collect(),
            relationships: edges
                .keys()
                .filter(|edge| steps.own.contains(&edge.to))
                .map(Edge::reference)
                .collect(),
            expanded_helpers: steps.expanded_helpers.into_iter().collect(),
            collapsed_helpers: steps.collapsed_helpers,
        };
        let own_nodes = shown.nodes.iter().filter(|node| visible.nodes.contains(&node.node_ref));
        let artifact_refs =
            own_nodes.flat_map(|node| &node.artifacts).map(|artifact| &artifact.artifact_ref);
        let own_refs = visible.nodes.iter().chain(&visible.relationships).chain(artifact_refs);
        shown.own_refs.insert(unit.id(index), own_refs.cloned().collect());
        shown.visible_by_unit.insert(unit.id(index), visible);
        shown.omitted_nodes += steps.omitted;
    }
    Ok(shown)
}

/// Chooses the steps that become nodes, and the edges between them.
struct StepSelector<'a> {
    evidence: &'a Evidence<'a>,
    limits: &'a Limits,
    spec: &'a PackageSpec,
}

impl StepSelector<'_> {
    /// A unit's calls, what they used, and the calls of its expanded helpers.
    fn steps_of(&self, unit: &Unit) -> Result<UnitSteps> {
        let (graph, survey, limits) =
            (self.evidence.journal.graph(), self.evidence.survey, self.limits);
        let shows_all = self.spec.detail == NodesShown::All;
        // Each node has an edge or two.
        let max_nodes =
            limits.unit_nodes.min(limits.section_nodes).get().min(limits.unit_edges.get() / 2);
        let max_nodes = if shows_all { usize::MAX } else { max_nodes };
        let mut steps = UnitSteps::default();
        steps
            .own
            .extend(unit.stages(survey).flat_map(|stage| stage.lead.iter().chain([&stage.root])));

        let all_steps: Vec<_> = unit.stages(survey).flat_map(Stage::steps).collect();
        for input in survey.inputs_with_statements(graph, &all_steps).into_iter().rev() {
            if self.is_definition(input)? {
                continue;
            }
            // Half the room is kept for what the agent asks for.
            if steps.inputs.len() < max_nodes / 2 {
                steps.inputs.insert(input);
            } else {
                steps.omitted += 1;
            }
        }

        let mut to_open: VecDeque<_> =
            unit.stages(survey).map(|stage| (stage.root, stage.stack.join("/"))).collect();
        while let Some((step, outer_prefix)) = to_open.pop_front() {
            for part in
                survey.parts(graph, step).into_iter().filter(|part| !steps.inputs.contains(part))
            {
                let is_statement = graph.is_statement(part);
                let prefix = format!(
                    "{outer_prefix}/{}",
                    if is_statement { STATEMENTS } else { graph.name(part) }
                );
                if !shows_all && !self.spec.expanded_helpers.contains(&prefix) {
                    *steps.collapsed_helpers.entry(prefix).or_default() += 1;
                    continue;
                }
                let is_one_of_many = !shows_all
                    && !is_statement
                    && graph.outcome(part) != Some(Outcome::Failed)
                    && to_open.iter().filter(|(_, other)| *other == prefix).count()
                        >= MAX_CALLS_SHOWN;
                if is_one_of_many || steps.own.len() + steps.inputs.len() >= max_nodes {
                    steps.omitted += 1;
                } else if steps.own.insert(part) {
                    to_open.push_back((part, prefix.clone()));
                }
                steps.expanded_helpers.insert(prefix);
            }
        }
        Ok(steps)
    }

    /// Whether a step is an import or a `def`, which is upstream of all that names it, and says
    /// nothing of a result.
    fn is_definition(&self, step: Seq) -> Result<bool> {
        let graph = self.evidence.journal.graph();
        if !graph.is_statement(step)
            || graph.outcome(step) == Some(Outcome::Failed)
            || !graph.effects(step).is_empty()
        {
            return Ok(false);
        }
        let code = self.evidence.text(step, "code")?;
        Ok(code.is_empty() || DEFINITION_STARTS.iter().any(|start| code.starts_with(start)))
    }

    /// Every step that becomes a node, with the most detail that anything wants of it.
    fn visible_steps(&self, steps_by_unit: &[UnitSteps]) -> BTreeMap<Seq, NodeDetail> {
        let (journal, spec) = (self.evidence.journal, self.spec);
        let mut visible = BTreeMap::new();
        let mut show = |step: Seq, detail: NodeDetail| {
            let shown = visible.entry(step).or_insert(detail);
            *shown = detail.max(*shown);
        };
        let full_unless_trusted = |step| {
            if journal.trust.state(step) == State::Trusted {
                NodeDetail::Outputs
            } else {
                NodeDetail::Full
            }
        };
        for &step in &spec.steps_by_outputs {
            show(step, NodeDetail::Outputs);
        }
        for &input in steps_by_unit.iter().flat_map(|steps| &steps.inputs) {
            show(
                input,
                if journal.graph().is_statement(input) {
                    full_unless_trusted(input)
                } else {
                    NodeDetail::Outputs
                },
            );
        }
        for &last_call in spec.context.iter().filter_map(|unit| unit.roots.last()) {
            show(last_call, full_unless_trusted(last_call));
        }
        let whole_run = match spec.detail {
            NodesShown::All => &self.evidence.survey.pipelines[spec.pipeline].steps[..],
            _ => &[],
        };
        for &step in steps_by_unit
            .iter()
            .flat_map(|steps| &steps.own)
            .chain(&spec.steps_in_full)
            .chain(whole_run)
        {
            show(step, NodeDetail::Full);
        }
        visible
    }

    /// The edges between the visible steps. One into a collapsed helper goes to the step around it.
    fn edges_among(&self, visible: &BTreeMap<Seq, NodeDetail>) -> BTreeMap<Edge, EdgeKind> {
        let (graph, survey) = (self.evidence.journal.graph(), self.evidence.survey);
        let nearest_visible = |step: Seq| {
            std::iter::successors(Some(step), |step| survey.parent(*step))
                .find(|step| visible.contains_key(step))
        };
        let helpers = self
            .spec
            .units
            .iter()
            .flat_map(|unit| unit.stages(survey))
            .flat_map(|stage| &stage.inside);
        let mut edges = BTreeMap::new();
        for &step in visible.keys().chain(helpers) {
            let Some(to) = nearest_visible(step) else { continue };
            for (earlier, kind) in graph.upstream(step) {
                if let Some(from) =
                    nearest_visible(survey.original(earlier)).filter(|from| *from != to)
                {
                    edges.entry(Edge { from, to }).or_insert(kind);
                }
            }
        }
        edges
    }
}

/// Turns steps into the nodes of one package.
struct NodeBuilder<'a> {
    evidence: &'a Evidence<'a>,
    inline_characters: usize,
    shows_code: bool,
    /// By the text of the code.
    first_node_with_code: BTreeMap<String, String>,
}

/// The values that go into a call, or those that a step sets.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Variables {
    Arguments,
    Assigned,
}

impl NodeBuilder<'_> {
    fn node(
        &mut self,
        step: Seq,
        detail: NodeDetail,
        presenter: &mut ArtifactPresenter<'_>,
    ) -> Result<Node> {
        let (journal, graph) = (self.evidence.journal, self.evidence.journal.graph());
        let is_statement = graph.is_statement(step) && journal.is_unjudged(step);
        let mut node = Node {
            node_ref: node_ref(step),
            name: graph.name(step).into(),
            state: if is_statement { "statement" } else { journal.trust.state(step).name() }.into(),
            set: self.describe(step, Variables::Assigned)?,
            failed: graph.outcome(step) == Some(Outcome::Failed),
            artifacts: presenter
                .show_all(&self.artifacts_of(step, detail)?, self.inline_characters)?,
            ..Node::default()
        };
        if detail == NodeDetail::Outputs {
            return Ok(node);
        }
        let details = self.evidence.step(step)?;
        if details.is_scanned {
            node.place = details.data["file"]
                .as_str()
                .map(|file| format!("{file}:{}", details.data["line"]));
            node.arguments = self.describe(step, Variables::Arguments)?;
            if self.shows_code {
                self.add_code(&mut node, self.evidence.text(step, "code")?);
            }
        } else {
            let mut fields = details.data.as_object().cloned().unwrap_or_default();
            fields.retain(|field, _| !FIELDS_NOT_SHOWN.contains(&field.as_str()));
            let fields: Datum = serde_json::from_value(fields.into()).unwrap_or(Datum::Null);
            node.data = Some(Untrusted::new(preview(&fields, self.inline_characters).value));
        }
        Ok(node)
    }

    /// Gives the node its code, or a reference to the first node that has the same.
    fn add_code(&mut self, node: &mut Node, code: String) {
        if let Some(first) = self.first_node_with_code.get(&code) {
            node.same_code_as = Some(first.clone());
        } else if !code.is_empty() {
            self.first_node_with_code.insert(code.clone(), node.node_ref.clone());
            node.code = Some(Untrusted::new(code));
        }
    }

    /// The step's result, the files that it wrote and the values that it set; and in full, also its
    /// other items and the files that it read. A stage has the files of all that ran inside it.
    fn artifacts_of(&self, step: Seq, detail: NodeDetail) -> Result<Vec<Artifact>> {
        let (evidence, survey) = (self.evidence, self.evidence.survey);
        let steps = survey
            .stage_rooted_at(step)
            .map_or_else(|| vec![step], |stage| survey.all_inside(stage));
        let outputs = evidence.outputs(step, &steps)?;
        let is_also_shown = |artifact: &&Artifact| match artifact.role {
            ArtifactRole::Value => artifact.name != "result",
            ArtifactRole::Other => {
                detail == NodeDetail::Full
                    && outputs.iter().all(|output| output.name != artifact.name)
            }
            ArtifactRole::FileRead | ArtifactRole::FileWritten => false,
        };
        let others = evidence.step(step)?.artifacts.iter().filter(is_also_shown).cloned().collect();
        let files_read =
            if detail == NodeDetail::Full { evidence.files_read(&steps)? } else { Vec::new() };
        Ok([outputs, others, files_read].concat())
    }

    /// The type, shape and start of each of a scanned step's variables, but for those that are artifacts.
    fn describe(&self, step: Seq, variables: Variables) -> Result<Option<Untrusted>> {
        let details = self.evidence.step(step)?;
        let (field, item) = match variables {
            Variables::Arguments => ("inputs", "input"),
            Variables::Assigned => ("outputs", "output"),
        };
        if !details.is_scanned || details.list(field).is_empty() {
            return Ok(None);
        }
        let previews: Value =
            serde_json::from_str(&self.evidence.text(step, item)?).unwrap_or_default();
        let is_stage = self.evidence.survey.stage_rooted_at(step).is_some();
        let mut described = Map::new();
        for variable in details.list(field) {
            let (Some(name), Some(type_name)) =
                (variable["name"].as_str(), variable["type"].as_str())
            else {
                continue;
            };
            let is_artifact =
                name == "result" || details.items.contains_key(&format!("value:{name}"));
            if variables == Variables::Assigned && is_artifact {
                continue;
            }
            let shape = variable
                .get("shape")
                .filter(|_| type_name != "str")
                .map(Value::to_string)
                .unwrap_or_default();
            let is_collection_given_to_stage =
                variables == Variables::Arguments && is_stage && !shape.is_empty();
            let limit =
                if is_collection_given_to_stage { MAX_COLLECTION_PREVIEW } else { MAX_PREVIEW };
            let start = cut(previews[name].as_str().unwrap_or_default(), limit);
            described.insert(name.into(), format!("{type_name}{shape} {start}").into());
        }
        Ok((!described.is_empty()).then(|| Untrusted::new(described)))
    }
}
