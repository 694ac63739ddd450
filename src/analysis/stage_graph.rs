//! One map of a session: its stages, the runs they belong to, and the files and tables between.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use crate::error::Result;
use crate::event::{Access, EventHash, Json, Kind, Outcome, Place};
use crate::fold::{Outline, Seq, State, Trust};
use crate::session::OpenSession;

#[derive(Serialize)]
pub(crate) struct StageGraph {
    pub(crate) runs: Vec<StageRun>,
    pub(crate) nodes: Vec<StageNode>,
    pub(crate) edges: Vec<StageEdge>,
}

#[derive(Serialize)]
pub(crate) struct StageRun {
    pub(crate) run_id: String,
    pub(crate) name: Option<String>,
    pub(crate) agent_id: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct StageNode {
    pub(crate) hash: EventHash,
    pub(crate) name: String,
    pub(crate) state: State,
    pub(crate) agent_id: Option<String>,
    pub(crate) run_id: Option<String>,
    pub(crate) parent: Option<EventHash>,
    pub(crate) depth: u32,
    /// How many steps are folded into it.
    pub(crate) folded: u64,
    pub(crate) glue: bool,
    pub(crate) reused: bool,
    pub(crate) success: Option<bool>,
    /// With those of the steps folded into it.
    pub(crate) reads: BTreeSet<String>,
    pub(crate) writes: BTreeSet<String>,
}

#[derive(Serialize)]
pub(crate) struct StageEdge {
    pub(crate) from: EventHash,
    pub(crate) to: EventHash,
    /// The files and tables that the one wrote and the other read.
    pub(crate) via: Vec<String>,
}

#[derive(Default)]
struct Details {
    run: Option<String>,
    reused: bool,
    reads: Vec<String>,
    writes: Vec<String>,
}

fn details(view: &OpenSession) -> Result<(HashMap<Seq, Details>, Vec<StageRun>)> {
    let (mut steps, mut runs) = (HashMap::<Seq, Details>::default(), Vec::new());
    view.history.scan(|event| {
        let (seq, facts) = (event.seq() as Seq, event.facts());
        let step = view.graph.amended_at(seq).unwrap_or(seq);
        if let (Kind::RunStarted, Some(run)) = (event.kind(), &facts.run_id) {
            let (name, agent_id) = (facts.name.map(Into::into), facts.agent_id.map(Into::into));
            runs.push(StageRun { run_id: run.to_string(), name, agent_id });
        } else if view.graph.is_live(step)
            && (facts.run_id.is_some() || facts.reads.or(facts.writes).is_some())
        {
            // A path that is content stays out of a map, as it does out of the log.
            let names = |list| {
                Access::list(event, list).filter_map(|access| match access.place {
                    Place::File(name) | Place::Table(name) => Some(name.into_owned()),
                    Place::PrivateFile(_) => None,
                })
            };
            let known = steps.entry(step).or_default();
            known.run = known.run.take().or(facts.run_id.map(Into::into));
            known.reused |= event.data().get("reused").is_some_and(Json::is_true);
            known.reads.extend(names(facts.reads));
            known.writes.extend(names(facts.writes));
        }
        Ok(())
    })?;
    Ok((steps, runs))
}

fn entries(view: &OpenSession, details: &HashMap<Seq, Details>) -> HashSet<Seq> {
    let (graph, enclosing) = (&view.graph, view.graph.enclosing());
    let mut tops = BTreeMap::<_, Vec<_>>::new();
    for step in graph.live().filter(|it| !graph.is_glue(*it)) {
        let is_top = enclosing[step as usize].is_none_or(|around| !graph.is_live(around));
        if let (true, Some(run)) = (is_top, details.get(&step).and_then(|it| it.run.as_ref())) {
            tops.entry(run).or_default().push(step);
        }
    }
    tops.into_values().flat_map(|tops| graph.entries(tops)).collect()
}

/// With `statements`, all of them are shown, and not only those that touch a file or table.
pub(crate) fn stage_graph(
    view: &OpenSession,
    trust: &Trust,
    depth: u32,
    statements: bool,
) -> Result<StageGraph> {
    let graph = &view.graph;
    let (details, mut runs) = details(view)?;
    let entries = entries(view, &details);
    let raised_here = |step| {
        let failed = |step| graph.outcome(step) == Some(Outcome::Failed);
        failed(step) && !graph.upstream(step).any(|(earlier, _)| failed(earlier))
    };
    let notable = |step: Seq| {
        let has_files = details.get(&step).is_some_and(|it| it.reads.len() + it.writes.len() > 0);
        has_files || raised_here(step) || (statements && graph.is_glue(step))
    };
    let outline = Outline::of(graph, trust, depth, notable, |step| entries.contains(&step));
    let node = |it: &crate::fold::OutlineNode| {
        let own = details.get(&it.step);
        let node = StageNode {
            hash: graph.hash(it.step),
            name: graph.name(it.step).to_owned(),
            state: trust.state(it.step),
            agent_id: Some(graph.agent(it.step)).filter(|it| !it.is_empty()).map(Into::into),
            run_id: own.and_then(|own| own.run.clone()),
            parent: it.parent.map(|parent| graph.hash(parent)),
            depth: it.depth,
            folded: it.folded,
            glue: graph.is_glue(it.step),
            reused: own.is_some_and(|own| own.reused),
            success: graph.outcome(it.step).map(|outcome| outcome == Outcome::Succeeded),
            reads: BTreeSet::new(),
            writes: BTreeSet::new(),
        };
        (it.step, node)
    };
    let mut nodes: BTreeMap<_, _> = outline.nodes.iter().map(node).collect();
    for (step, own) in &details {
        if let Some(node) = outline.shown_as[*step as usize].and_then(|it| nodes.get_mut(&it)) {
            node.reads.extend(own.reads.iter().cloned());
            node.writes.extend(own.writes.iter().cloned());
        }
    }
    let edge = |((from, to), readers): (&(Seq, Seq), &BTreeSet<Seq>)| {
        let read = readers.iter().filter_map(|it| details.get(it)).flat_map(|it| &it.reads);
        let shared: BTreeSet<_> = read.filter(|it| nodes[from].writes.contains(*it)).collect();
        StageEdge {
            from: graph.hash(*from),
            to: graph.hash(*to),
            via: shared.into_iter().cloned().collect(),
        }
    };
    let edges = outline.edges.iter().map(edge).collect();
    let used: HashSet<_> = nodes.values().filter_map(|node| node.run_id.as_ref()).collect();
    runs.retain(|run| used.contains(&run.run_id));
    Ok(StageGraph { runs, nodes: nodes.into_values().collect(), edges })
}
