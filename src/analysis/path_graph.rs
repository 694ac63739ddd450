//! The steps on the way from a fault to a result, and no others.

use std::collections::{BTreeMap, BTreeSet};

use super::reach::LinkEvidence;
use super::stage_graph::{StageEdge, StageGraph, StageNode, read_details};
use crate::error::{Error, Result};
use crate::event::Kind;
use crate::fold::{Evidence, Graph, OutlineNode, Reach, Seq, Spread, StepLink, Trust};
use crate::session::OpenSession;
use crate::store::Content;

/// The ends of a way through the graph. With one alone, it goes as far as the evidence does.
#[derive(Clone, Copy)]
pub(crate) struct PathEnds {
    /// The step whose work was used.
    pub(crate) from: Option<Seq>,
    /// The step that used it.
    pub(crate) to: Option<Seq>,
}

/// For each step on a way, its links to the steps before it there.
type Links = BTreeMap<Seq, Vec<StepLink>>;

/// The steps by which evidence of use leads between `ends`, at whatever depth they ran.
///
/// If `to` only saw `from`, it gives one way by which it came after it. Statements and a model's
/// responses are left out unless `all_statements` is set, and the way passes through them.
pub(crate) fn path_graph(
    session: &OpenSession,
    trust: &Trust,
    content: &mut Content,
    ends: PathEnds,
    all_statements: bool,
) -> Result<StageGraph> {
    let graph = &session.graph;
    let (details, runs) = read_details(session)?;
    let is_shown = |step: Seq| {
        let is_minor = graph.is_statement(step) || graph.kind(step) == Kind::LlmCalled;
        all_statements
            || !is_minor
            || [ends.from, ends.to].contains(&Some(step))
            || details.get(&step).is_some_and(|details| details.has_accesses())
    };
    let (mut nodes, mut edges) = (Vec::new(), Vec::new());
    // For each step that is left out, the shown steps that it leads back to.
    let mut passed_through = BTreeMap::<Seq, Vec<Seq>>::new();
    for (step, links) in links_between(graph, ends)? {
        let mut sources = BTreeMap::new();
        for link in links {
            for source in passed_through.get(&link.to).cloned().unwrap_or_else(|| vec![link.to]) {
                sources.entry(source).or_insert(link);
            }
        }
        if !is_shown(step) {
            passed_through.insert(step, sources.into_keys().collect());
            continue;
        }
        let place = OutlineNode { step, parent: None, depth: 1, folded: 0 };
        nodes.push(StageNode::new(session, trust, content, &place, &details)?);
        for (source, link) in sources {
            let evidence = LinkEvidence::of(session, step, link, Some(content))?;
            let file = evidence.detail.clone().filter(|_| link.evidence == Evidence::File);
            let (from, to, via) =
                (graph.hash(source), graph.hash(step), file.into_iter().collect());
            edges.push(StageEdge {
                from,
                to,
                via,
                data: BTreeSet::new(),
                evidence: Some(evidence),
            });
        }
    }
    let is_drawn = |run_id: &String| nodes.iter().any(|node| node.run_id.as_ref() == Some(run_id));
    let runs = runs.into_iter().filter(|run| is_drawn(&run.run_id)).collect();
    Ok(StageGraph { runs, nodes, edges, is_path: true })
}

fn links_between(graph: &Graph, PathEnds { from, to }: PathEnds) -> Result<Links> {
    let Some(from) = from else {
        let shows_use = |link: &StepLink| link.evidence != Evidence::Context;
        return Ok(links_back_from(to, |step| graph.links(step).filter(shows_use).collect()));
    };
    let spread = Spread::of(graph, [from].into_iter());
    let by_use = |step| match spread.reach(step) {
        Some(Reach::Used) => spread.links_that_carry(graph, step).collect(),
        _ if step == from => Vec::new(),
        Some(Reach::Seen) => spread.next_link(graph, step).into_iter().collect(),
        // It ran inside `from`, and is drawn for what it wrote.
        None => Vec::new(),
    };
    match to {
        Some(to) if to != from && spread.reach(to).is_none() => {
            let [from, to] = [from, to].map(|step| graph.hash(step).short());
            Err(Error::refused(format!("{to} does not rest on {from}, so there is no path"))
                .hint("the earlier step goes after --from, and the later one after --to"))
        }
        Some(to) => Ok(links_back_from([from, to], by_use)),
        None => {
            let users = graph.live().filter(|step| spread.reach(*step) == Some(Reach::Used));
            Ok(links_back_from(users.chain([from]), by_use))
        }
    }
}

/// The links of `steps`, and of all that those lead back to.
fn links_back_from(
    steps: impl IntoIterator<Item = Seq>,
    links_of: impl Fn(Seq) -> Vec<StepLink>,
) -> Links {
    let (mut found, mut pending) = (Links::new(), Vec::from_iter(steps));
    while let Some(step) = pending.pop() {
        found.entry(step).or_insert_with(|| {
            let links = links_of(step);
            pending.extend(links.iter().map(|link| link.to));
            links
        });
    }
    found
}
