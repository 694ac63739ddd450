//! The live graph folded to its stages: what `graph` draws.

use std::collections::{BTreeMap, BTreeSet};

use super::edges::EdgeKind;
use super::graph::Graph;
use super::seq::Seq;
use super::trust::Trust;
use crate::event::Kind;

pub(crate) struct Outline {
    /// For each live step, the shown one that stands for it: itself, or the nearest around it.
    pub(crate) shown_as: Vec<Option<Seq>>,
    /// In log order.
    pub(crate) nodes: Vec<OutlineNode>,
    /// From upstream to downstream, each with the step whose read made it, if one did.
    pub(crate) edges: BTreeMap<(Seq, Seq), BTreeSet<Seq>>,
}

pub(crate) struct OutlineNode {
    pub(crate) step: Seq,
    /// The shown step that it ran inside.
    pub(crate) parent: Option<Seq>,
    /// 1 for a stage.
    pub(crate) depth: u32,
    /// How many steps, statements aside, are folded into it.
    pub(crate) folded: u64,
}

impl Outline {
    /// Shows steps down to `depth`. A statement is shown only if it is `notable` or judged bad;
    /// edges pass through the others. `is_entry` marks functions such as `main`, which only hold
    /// the stages, and are treated likewise.
    pub(crate) fn of(
        graph: &Graph,
        trust: &Trust,
        depth: u32,
        notable: impl Fn(Seq) -> bool,
        is_entry: impl Fn(Seq) -> bool,
    ) -> Self {
        let enclosing = graph.enclosing();
        let around = |step: Seq| enclosing[step as usize].filter(|it| graph.is_live(*it));
        let count = graph.len() as usize;
        let (mut shown_as, mut depths) = (vec![None; count], vec![0; count]);
        let mut nodes = BTreeMap::new();
        // A step comes after its parts, so this order meets it first.
        for step in graph.live().rev() {
            let above = around(step).map_or(0, |it| depths[it as usize]);
            let holder: Option<Seq> = around(step).and_then(|it| shown_as[it as usize]);
            let is_minor = graph.is_glue(step) || is_entry(step);
            depths[step as usize] = above + u32::from(!is_minor);
            let is_bad = trust.verdict(step).is_some_and(|verdict| verdict.taints());
            let parent = holder.filter(|it| !is_entry(*it));
            shown_as[step as usize] = parent;
            if above < depth && (!is_minor || is_bad || notable(step)) {
                shown_as[step as usize] = Some(step);
                nodes.insert(step, OutlineNode { step, parent, depth: above + 1, folded: 0 });
            } else if let Some(node) = parent.and_then(|it| nodes.get_mut(&it)) {
                node.folded += u64::from(!is_minor);
            }
        }
        // What is hidden inside an opened step is passed through, and stands for nothing.
        let stands_for = |step: Seq| {
            let shown = shown_as[step as usize]?;
            (shown == step || depths[shown as usize] >= depth).then_some(shown)
        };
        let mut edges = BTreeMap::<_, BTreeSet<_>>::new();
        let mut passed = vec![BTreeSet::new(); count];
        for step in graph.live() {
            let mut sources = BTreeSet::new();
            for (upstream, kind) in graph.upstream(step).filter(|(it, _)| graph.is_live(*it)) {
                let reader = (kind == EdgeKind::Read).then_some(step);
                match stands_for(upstream) {
                    Some(source) => drop(sources.insert((source, reader))),
                    None => sources.extend(
                        passed[upstream as usize]
                            .iter()
                            .map(|it: &(Seq, Option<Seq>)| (it.0, reader.or(it.1))),
                    ),
                }
            }
            let Some(target) = stands_for(step) else {
                passed[step as usize] = sources;
                continue;
            };
            for (source, reader) in sources
                .into_iter()
                .filter(|(source, _)| *source != target && nodes[source].parent != Some(target))
            {
                edges.entry((source, target)).or_default().extend(reader);
            }
        }
        Self { shown_as, nodes: nodes.into_values().collect(), edges }
    }
}

impl Graph {
    /// The functions that only hold a run's stages: the one call at its top, if it has calls inside.
    /// `level` lists the calls at the top.
    pub(crate) fn entries(&self, mut level: Vec<Seq>) -> Vec<Seq> {
        let mut entries = Vec::new();
        // Beside `main`, a script may have made a call or two to set itself up.
        if let Some(main) = level.iter().find(|step| self.name(**step) == "main") {
            level = vec![*main];
        }
        while let [only] = level[..] {
            level = self.parts(only).filter(|it| !self.is_glue(*it)).collect();
            let is_stage = level.iter().all(|it| {
                self.kind(*it) != Kind::StepCaptured || self.name(*it) == self.name(level[0])
            });
            if level.is_empty() || (is_stage && self.name(only) != "main") {
                break;
            }
            entries.push(only);
        }
        entries
    }
}
