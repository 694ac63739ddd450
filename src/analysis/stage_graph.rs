//! A session's graph of stages: the runs they belong to, and the files and tables between them.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::preview::about;
use super::reach::LinkEvidence;
use super::tables::{DataWarning, Dataflow, Shape};
use crate::error::Result;
use crate::event::{Access, EventHash, Json, Kind, Outcome, Resource};
use crate::fold::{Graph, Outline, OutlineNode, Reach, Seq, State, Trust};
use crate::session::OpenSession;
use crate::store::Content;

/// The shown steps of a session, with all that is needed to draw them.
#[derive(Serialize)]
pub(crate) struct StageGraph {
    /// The runs that the nodes belong to.
    pub(crate) runs: Vec<StageRun>,
    /// In log order.
    pub(crate) nodes: Vec<StageNode>,
    pub(crate) edges: Vec<StageEdge>,
    /// Whether it is the way between two steps, which is read in log order and not run by run.
    #[serde(skip)]
    pub(crate) is_path: bool,
}

/// A run, as the title of its nodes.
#[derive(Serialize)]
pub(crate) struct StageRun {
    pub(crate) run_id: String,
    pub(crate) name: Option<String>,
    pub(crate) agent_id: Option<String>,
}

/// A shown step as an answer reports it. It also stands for the hidden steps inside it.
#[derive(Serialize)]
pub(crate) struct StageNode {
    #[serde(skip)]
    pub(super) step: Seq,
    pub(crate) hash: EventHash,
    pub(crate) name: String,
    /// Its command or file, or what else it was about. Null if that content was not kept.
    pub(crate) label: Option<String>,
    pub(crate) state: State,
    /// For a tainted step, whether it used a fault or only saw one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reach: Option<Reach>,
    pub(crate) agent_id: Option<String>,
    pub(crate) run_id: Option<String>,
    /// The node that it ran inside.
    pub(crate) parent: Option<EventHash>,
    /// 1 for a stage.
    pub(crate) depth: u32,
    /// How many steps are folded into it.
    pub(crate) folded: u64,
    /// Whether it is only a statement between stages.
    #[serde(rename = "glue")]
    pub(crate) is_statement: bool,
    /// Whether its result was served from an earlier run.
    pub(crate) reused: bool,
    /// Null if it reported no outcome.
    pub(crate) success: Option<bool>,
    /// The files and tables that it read, with those of the steps folded into it.
    pub(crate) reads: BTreeSet<String>,
    /// The files and tables that it wrote, likewise.
    pub(crate) writes: BTreeSet<String>,
    /// The shape of each of those files that holds a table.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) tables: BTreeMap<String, Shape>,
    /// What looks wrong in the tables that it gave.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) warnings: Vec<DataWarning>,
    /// Whether it or a step folded into it names values or files, which may be tables.
    #[serde(skip)]
    pub(super) has_data: bool,
}

/// An edge from a node to one that is downstream of it.
#[derive(Serialize)]
pub(crate) struct StageEdge {
    pub(crate) from: EventHash,
    pub(crate) to: EventHash,
    /// The files and tables that the one wrote and the other read.
    pub(crate) via: Vec<String>,
    /// The values and files with rows that the one gave, and that reached the other.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) data: BTreeSet<EdgeData>,
    /// On the way between two steps, what the edge rests on.
    #[serde(flatten, skip_serializing_if = "Option::is_none")]
    pub(crate) evidence: Option<LinkEvidence>,
}

/// A value or a file that an edge carries.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct EdgeData {
    /// `result`, a variable or a file.
    pub(crate) name: String,
    #[serde(flatten)]
    pub(crate) shape: Shape,
}

/// The warnings of each step that has any.
pub(crate) type WarningsByStep = BTreeMap<Seq, Vec<DataWarning>>;

/// The warnings of the live stages of `session`, and of the statements between those.
pub(crate) fn data_warnings(
    session: &OpenSession,
    trust: &Trust,
    dataflow: &Dataflow<'_>,
) -> Result<WarningsByStep> {
    let (details, _) = read_details(session)?;
    warnings_down_to(
        1,
        &session.graph,
        trust,
        dataflow,
        &details,
        &entry_points(&session.graph, &details),
    )
}

/// The warnings of each stage and statement, and of each call inside them down to `depth`.
fn warnings_down_to(
    depth: u32,
    graph: &Graph,
    trust: &Trust,
    dataflow: &Dataflow<'_>,
    details: &HashMap<Seq, StepDetails>,
    entry_points: &HashSet<Seq>,
) -> Result<WarningsByStep> {
    let mut warnings = WarningsByStep::new();
    let has_data = |step: Seq| details.get(&step).is_some_and(|details| details.has_data);
    if !details.keys().any(|step| has_data(*step)) {
        return Ok(warnings);
    }
    let outline = Outline::of(graph, trust, depth, has_data, |step| entry_points.contains(&step));
    // The latest come first, in case there is too much to read.
    for node in outline
        .nodes
        .iter()
        .rev()
        .filter(|it| has_data(it.step) && !entry_points.contains(&it.step))
    {
        // What a caller did to a helper's argument would pass for the helper's own work.
        if node.depth == 1 || dataflow.inputs(node.step)?.computed_arguments.is_empty() {
            let found = dataflow.warnings(node.step)?;
            warnings.extend((!found.is_empty()).then_some((node.step, found)));
        }
    }
    Ok(warnings)
}

/// The stages of `session`, and the calls inside them down to `depth`.
///
/// A statement is shown if it touches a file or table, went wrong or has a warning; with `all_statements`, always.
pub(crate) fn stage_graph(
    session: &OpenSession,
    trust: &Trust,
    content: &mut Content,
    dataflow: &Dataflow<'_>,
    depth: u32,
    all_statements: bool,
) -> Result<StageGraph> {
    let graph = &session.graph;
    let (details, mut runs) = read_details(session)?;
    let entry_points = entry_points(graph, &details);
    let mut warnings = warnings_down_to(depth, graph, trust, dataflow, &details, &entry_points)?;
    let is_notable = |step: Seq| {
        details.get(&step).is_some_and(StepDetails::has_accesses)
            || is_origin_of_failure(graph, step)
            || warnings.contains_key(&step)
            || (all_statements && graph.is_statement(step))
    };
    let outline = Outline::of(graph, trust, depth, is_notable, |step| entry_points.contains(&step));
    let mut nodes: BTreeMap<_, _> = (outline.nodes.iter())
        .map(|shown| Ok((shown.step, StageNode::new(session, trust, content, shown, &details)?)))
        .collect::<Result<_>>()?;
    for (step, accesses) in &details {
        if let Some(node) = outline.shown_as[*step as usize].and_then(|shown| nodes.get_mut(&shown))
        {
            node.reads.extend(accesses.reads.iter().cloned());
            node.writes.extend(accesses.writes.iter().cloned());
            node.has_data |= accesses.has_data;
        }
    }
    for (step, node) in &mut nodes {
        node.warnings = warnings.remove(step).unwrap_or_default();
    }
    let edges = outline.edges.iter().map(|((from, to), readers)| {
        let read =
            readers.iter().filter_map(|step| details.get(step)).flat_map(|reader| &reader.reads);
        let via: BTreeSet<_> = read.filter(|name| nodes[from].writes.contains(*name)).collect();
        StageEdge {
            from: graph.hash(*from),
            to: graph.hash(*to),
            via: via.into_iter().cloned().collect(),
            data: BTreeSet::new(),
            evidence: None,
        }
    });
    let edges = edges.collect();
    let shown_runs: HashSet<_> = nodes.values().filter_map(|node| node.run_id.as_ref()).collect();
    runs.retain(|run| shown_runs.contains(&run.run_id));
    tracing::debug!(depth, nodes = nodes.len(), runs = runs.len(), "made the graph of stages");
    Ok(StageGraph { runs, nodes: nodes.into_values().collect(), edges, is_path: false })
}

impl StageNode {
    /// The node of a shown step, as yet without reads and writes.
    pub(super) fn new(
        session: &OpenSession,
        trust: &Trust,
        content: &mut Content,
        shown: &OutlineNode,
        details: &HashMap<Seq, StepDetails>,
    ) -> Result<Self> {
        let (graph, step, details) = (&session.graph, shown.step, details.get(&shown.step));
        let has_label = details.is_some_and(|details| details.has_label);
        let label = has_label.then(|| about(session.event(step)?.get(), content)).transpose()?;
        Ok(Self {
            step,
            hash: graph.hash(step),
            name: graph.name(step).to_owned(),
            label: label.flatten(),
            reach: trust.reach(step),
            state: trust.state(step),
            agent_id: Some(graph.agent(step)).filter(|agent| !agent.is_empty()).map(Into::into),
            run_id: details.and_then(|details| details.run_id.clone()),
            parent: shown.parent.map(|parent| graph.hash(parent)),
            depth: shown.depth,
            folded: shown.folded,
            is_statement: graph.is_statement(step),
            reused: details.is_some_and(|details| details.reused),
            success: graph.outcome(step).map(|outcome| outcome == Outcome::Succeeded),
            reads: BTreeSet::new(),
            writes: BTreeSet::new(),
            tables: BTreeMap::new(),
            warnings: Vec::new(),
            has_data: details.is_some_and(|details| details.has_data),
        })
    }
}

/// What a node needs of a step that the [`Graph`] does not keep, and so has to be read from the log.
#[derive(Default)]
pub(super) struct StepDetails {
    run_id: Option<String>,
    /// Whether its name alone does not say what it was: it is a call of a tool, a prompt, a process,
    /// or a statement or a cell that is a stage.
    has_label: bool,
    /// Whether it describes its values, or names a file whose bytes it holds.
    has_data: bool,
    is_process: bool,
    reused: bool,
    reads: Vec<String>,
    writes: Vec<String>,
}

impl StepDetails {
    /// Whether the step read or wrote a file or table.
    pub(super) fn has_accesses(&self) -> bool {
        !self.reads.is_empty() || !self.writes.is_empty()
    }
}

/// Reads the details of each live step that has any, and every run.
pub(super) fn read_details(
    session: &OpenSession,
) -> Result<(HashMap<Seq, StepDetails>, Vec<StageRun>)> {
    let mut steps = HashMap::<Seq, StepDetails>::default();
    let mut runs = Vec::new();
    session.history.scan(|event| {
        let (seq, facts) = (event.seq() as Seq, event.facts());
        let step = session.graph.amended_at(seq).unwrap_or(seq);
        let is_process = facts.run_id.is_some() && event.data().get("is_process").is_some();
        let is_labelled = is_process
            || matches!(event.kind(), Kind::ToolCalled | Kind::TaskAssigned)
            || (!facts.glue && facts.run_id.is_some() && event.is_statement_or_cell());
        if let (Kind::RunStarted, Some(run_id)) = (event.kind(), &facts.run_id) {
            runs.push(StageRun {
                run_id: run_id.to_string(),
                name: facts.name.map(Into::into),
                agent_id: facts.agent_id.map(Into::into),
            });
        } else if session.graph.is_live(step)
            && (is_labelled || facts.run_id.is_some() || facts.reads.or(facts.writes).is_some())
        {
            // A path that is stored as content stays out of the graph, as it does out of the log.
            let names = |list| {
                Access::list(event, list).filter_map(|access| match access.place {
                    Resource::File(name) | Resource::Table(name) => Some(name.into_owned()),
                    Resource::PrivateFile(_) => None,
                })
            };
            let details = steps.entry(step).or_default();
            details.run_id = details.run_id.take().or(facts.run_id.map(Into::into));
            details.has_label |= is_labelled;
            let holds_file = |list| {
                Access::list(event, list).any(|access| {
                    access.content.is_some() && matches!(access.place, Resource::File(_))
                })
            };
            details.has_data |=
                ["inputs", "outputs"].iter().any(|field| event.data().get(field).is_some())
                    || holds_file(facts.reads)
                    || holds_file(facts.writes);
            details.is_process |= is_process;
            details.reused |= event.data().get("reused").is_some_and(Json::is_true);
            details.reads.extend(names(facts.reads));
            details.writes.extend(names(facts.writes));
        }
        Ok(())
    })?;
    Ok((steps, runs))
}

/// The steps that only hold the stages of a run: a function such as `main`, or a command's first process.
fn entry_points(graph: &Graph, details: &HashMap<Seq, StepDetails>) -> HashSet<Seq> {
    let enclosing = graph.enclosing();
    let mut top_calls_by_run = BTreeMap::<_, Vec<_>>::new();
    let run_of_function =
        |step: Seq| details.get(&step).filter(|it| !it.is_process)?.run_id.as_ref();
    for step in graph.live().filter(|step| !graph.is_statement(*step)) {
        // A script that an agent or a command started has that as the step around it.
        let outer = enclosing[step as usize].filter(|outer| graph.is_live(*outer));
        if let Some(run_id) = run_of_function(step)
            && outer.and_then(run_of_function).is_none()
        {
            top_calls_by_run.entry((run_id, outer)).or_default().push(step);
        }
    }
    let is_process = |step: Seq| details.get(&step).is_some_and(|it| it.is_process);
    let is_first_process = |step: &Seq| {
        is_process(*step)
            && !enclosing[*step as usize].is_some_and(is_process)
            && graph.parts(*step).any(|part| !graph.is_statement(part))
    };
    let functions = top_calls_by_run.into_values().flat_map(|calls| graph.entry_points(calls));
    functions.chain(graph.live().filter(is_first_process)).collect()
}

/// Whether `step` failed, and no step directly upstream of it did.
fn is_origin_of_failure(graph: &Graph, step: Seq) -> bool {
    let has_failed = |step| graph.outcome(step) == Some(Outcome::Failed);
    has_failed(step) && !graph.upstream(step).any(|(upstream, _)| has_failed(upstream))
}
