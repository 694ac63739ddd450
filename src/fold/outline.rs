//! The live graph collapsed to its stages: the structure that `graph` draws.

use std::collections::{BTreeMap, BTreeSet};

use super::edges::EdgeKind;
use super::graph::Graph;
use super::seq::Seq;
use super::trust::Trust;
use crate::event::{Kind, Verdict};

/// The steps to show down to some depth, and the edges between them.
pub(crate) struct Outline {
    /// For each live step, the shown one that stands for it: itself, or the nearest around it.
    pub(crate) shown_as: Vec<Option<Seq>>,
    /// In log order.
    pub(crate) nodes: Vec<OutlineNode>,
    pub(crate) edges: OutlineEdges,
}

/// Each edge from upstream to downstream, with the steps whose reads made it, if any did.
type OutlineEdges = BTreeMap<(Seq, Seq), BTreeSet<Seq>>;

/// Where a shown step lies in an [`Outline`].
pub(crate) struct OutlineNode {
    pub(crate) step: Seq,
    /// The shown step that it ran inside.
    pub(crate) parent: Option<Seq>,
    /// 1 for a stage.
    pub(crate) depth: u32,
    /// How many hidden steps, statements aside, are inside it.
    pub(crate) folded: u64,
}

/// A shown step that is upstream of another, directly or through hidden steps.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct EdgeSource {
    shown: Seq,
    /// The last step on the way that is joined to the one before it by a read.
    reader: Option<Seq>,
}

impl Outline {
    /// The outline that shows steps down to `max_depth`.
    ///
    /// A statement is shown only if it `is_notable` or is judged bad, and edges pass through the
    /// others. The same goes for an entry point: a function such as `main`, which only holds stages.
    pub(crate) fn of(
        graph: &Graph,
        trust: &Trust,
        max_depth: u32,
        is_notable: impl Fn(Seq) -> bool,
        is_entry_point: impl Fn(Seq) -> bool,
    ) -> Self {
        let enclosing = graph.enclosing();
        let mut shown_as: Vec<Option<Seq>> = vec![None; graph.len() as usize];
        let mut depths = vec![0; graph.len() as usize];
        let mut nodes = BTreeMap::new();
        // A step comes after its parts, so this order meets it first.
        for step in graph.live().rev() {
            let outer = enclosing[step as usize].filter(|outer| graph.is_live(*outer));
            let outer_depth = outer.map_or(0, |outer| depths[outer as usize]);
            let parent = outer
                .and_then(|outer| shown_as[outer as usize])
                .filter(|shown| !is_entry_point(*shown));
            let is_minor = graph.is_statement(step) || is_entry_point(step);
            let is_bad = trust.verdict(step).is_some_and(Verdict::taints);
            depths[step as usize] = outer_depth + u32::from(!is_minor);
            shown_as[step as usize] = parent;
            if outer_depth < max_depth && (!is_minor || is_bad || is_notable(step)) {
                shown_as[step as usize] = Some(step);
                nodes.insert(step, OutlineNode { step, parent, depth: outer_depth + 1, folded: 0 });
            } else if let Some(node) = parent.and_then(|parent| nodes.get_mut(&parent)) {
                node.folded += u64::from(!is_minor);
            }
        }
        // A hidden step belongs to the one around it only if none of that one's parts are shown.
        let edge_end = |step: Seq| {
            let shown = shown_as[step as usize]?;
            (shown == step || depths[shown as usize] >= max_depth).then_some(shown)
        };
        let edges = edges_between(graph, &nodes, edge_end);
        Self { shown_as, nodes: nodes.into_values().collect(), edges }
    }
}

/// The edges between `nodes`. `edge_end` gives the node at which a step's edges end, or `None` for a
/// step that they pass through.
fn edges_between(
    graph: &Graph,
    nodes: &BTreeMap<Seq, OutlineNode>,
    edge_end: impl Fn(Seq) -> Option<Seq>,
) -> OutlineEdges {
    let mut edges = OutlineEdges::new();
    let mut passed_through = vec![BTreeSet::<EdgeSource>::new(); graph.len() as usize];
    for step in graph.live() {
        let mut sources = BTreeSet::new();
        for (upstream, kind) in
            graph.upstream(step).filter(|(upstream, _)| graph.is_live(*upstream))
        {
            let reader = (kind == EdgeKind::Read).then_some(step);
            if let Some(shown) = edge_end(upstream) {
                sources.insert(EdgeSource { shown, reader });
            } else {
                let further = passed_through[upstream as usize].iter();
                sources.extend(
                    further
                        .map(|source| EdgeSource { reader: reader.or(source.reader), ..*source }),
                );
            }
        }
        let Some(target) = edge_end(step) else {
            passed_through[step as usize] = sources;
            continue;
        };
        for EdgeSource { shown, reader } in sources {
            if shown != target && nodes[&shown].parent != Some(target) {
                edges.entry((shown, target)).or_default().extend(reader);
            }
        }
    }
    edges
}

impl Graph {
    /// The functions that only hold a run's stages: the one call at its top, if it has calls inside,
    /// and so on down. `level` lists the calls at the top.
    pub(crate) fn entry_points(&self, mut level: Vec<Seq>) -> Vec<Seq> {
        let mut entry_points = Vec::new();
        // Beside `main`, a script may have made a call or two to set itself up.
        if let Some(main) = level.iter().find(|step| self.name(**step) == "main") {
            level = vec![*main];
        }
        while let [only] = level[..] {
            level = self.parts(only).filter(|part| !self.is_statement(*part)).collect();
            // A function that calls only one other, however often, is itself a stage.
            let is_stage = level.iter().all(|part| {
                self.kind(*part) != Kind::StepCaptured || self.name(*part) == self.name(level[0])
            });
            if level.is_empty() || (is_stage && self.name(only) != "main") {
                break;
            }
            entry_points.push(only);
        }
        entry_points
    }
}
