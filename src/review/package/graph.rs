//! The nodes and edges of a package: the units with their helpers collapsed, and what they used.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::present::{cut, preview};
use super::{Arm, Builder, Captured, Node, Relationship, Visible, node_ref};
use crate::error::Result;
use crate::event::Outcome;
use crate::fold::{Seq, State};
use crate::review::evidence::Role;
use crate::review::survey::Stage;
use crate::review::units::Unit;
use crate::value::Datum;

/// The name under which the statements of a function are one helper.
const STATEMENTS: &str = "<statements>";
const MAX_PREVIEW: usize = 300;
/// A collection that a stage is given is the output of another node.
const MAX_COLLECTION_PREVIEW: usize = 100;
/// Fields of `data` that only tie a step to its source, or repeat its artifacts.
const NOT_SHOWN: [&str; 8] =
    ["source_ids", "record_id", "usage", "reads", "writes", "subject", "same_as", "ordinal"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Detail {
    Outputs,
    Full,
}

#[derive(Default)]
pub(super) struct Drawn {
    pub(super) nodes: Vec<Node>,
    pub(super) relationships: Vec<Relationship>,
    pub(super) visible: BTreeMap<String, Visible>,
    pub(super) own: BTreeMap<String, BTreeSet<String>>,
    pub(super) omitted: usize,
}

/// The steps that show of one unit.
#[derive(Default)]
struct Selection {
    own: BTreeSet<Seq>,
    inputs: BTreeSet<Seq>,
    expanded: BTreeSet<String>,
    collapsed: BTreeMap<String, usize>,
    omitted: usize,
}

impl Builder<'_> {
    fn select(&self, unit: &Unit) -> Result<Selection> {
        let (graph, survey) = (self.evidence.journal.graph(), self.evidence.survey);
        let is_all = self.focus.arm == Arm::GraphFull;
        let limits = &self.plan.limits;
        // Each node has an edge or two, and half the room is kept for what the agent asks for.
        let room = if is_all {
            usize::MAX
        } else {
            limits.unit_nodes.min(limits.section_nodes).get().min(limits.unit_edges.get() / 2)
        };
        let mut selection = Selection::default();
        selection
            .own
            .extend(unit.stages(self.evidence).flat_map(|it| it.lead.iter().chain([&it.root])));
        let steps: Vec<_> = unit.stages(self.evidence).flat_map(Stage::steps).collect();
        for step in survey.inputs(graph, &steps, true).into_iter().rev() {
            match graph.is_glue(step) && self.is_definition(step)? {
                true => {}
                false if selection.inputs.len() < room / 2 => drop(selection.inputs.insert(step)),
                false => selection.omitted += 1,
            }
        }
        let mut opened: std::collections::VecDeque<_> =
            unit.stages(self.evidence).map(|it| (it.root, it.stack.join("/"))).collect();
        while let Some((step, prefix)) = opened.pop_front() {
            for part in
                survey.parts(graph, step).into_iter().filter(|it| !selection.inputs.contains(it))
            {
                let prefix = format!(
                    "{prefix}/{}",
                    if graph.is_glue(part) { STATEMENTS } else { graph.name(part) }
                );
                if !is_all && !self.focus.expanded.contains(&prefix) {
                    *selection.collapsed.entry(prefix).or_default() += 1;
                    continue;
                }
                const MAX_CALLS_SHOWN: usize = 12;
                let shown = opened.iter().filter(|it| it.1 == prefix).count();
                let is_alike = !is_all
                    && !graph.is_glue(part)
                    && shown >= MAX_CALLS_SHOWN
                    && graph.outcome(part) != Some(Outcome::Failed);
                if is_alike || selection.own.len() + selection.inputs.len() >= room {
                    selection.omitted += 1;
                } else if selection.own.insert(part) {
                    opened.push_back((part, prefix.clone()));
                }
                selection.expanded.insert(prefix);
            }
        }
        Ok(selection)
    }

    /// An import or a `def` is upstream of all that names it, and says nothing of a result.
    fn is_definition(&self, step: Seq) -> Result<bool> {
        let code = self.evidence.text(step, "code")?;
        let graph = self.evidence.journal.graph();
        let is_plain =
            graph.outcome(step) != Some(Outcome::Failed) && graph.effects(step).is_empty();
        Ok(is_plain
            && (code.is_empty()
                || ["def ", "async def ", "class ", "import ", "from ", "@"]
                    .iter()
                    .any(|it| code.starts_with(it))))
    }

    pub(super) fn draw(&mut self) -> Result<Drawn> {
        let (journal, survey, focus) = (self.evidence.journal, self.evidence.survey, self.focus);
        let graph = journal.graph();
        let selections =
            focus.units.iter().map(|it| self.select(it)).collect::<Result<Vec<_>>>()?;
        let is_trusted = |step: Seq| journal.trust.state(step) == State::Trusted;
        let unless_trusted = |step: Seq, is_shown: bool| {
            (step, if is_shown && !is_trusted(step) { Detail::Full } else { Detail::Outputs })
        };
        let mut wanted: Vec<_> = focus.reached.iter().map(|it| (*it, Detail::Outputs)).collect();
        wanted.extend(
            selections
                .iter()
                .flat_map(|it| &it.inputs)
                .map(|it| unless_trusted(*it, graph.is_glue(*it))),
        );
        wanted.extend(
            focus
                .context
                .iter()
                .filter_map(|it| it.roots.last())
                .map(|it| unless_trusted(*it, true)),
        );
        wanted.extend(
            selections
                .iter()
                .flat_map(|it| &it.own)
                .chain(&focus.fetched)
                .map(|it| (*it, Detail::Full)),
        );
        if focus.arm == Arm::GraphFull {
            wanted.extend(
                survey.pipelines[focus.pipeline].steps.iter().map(|it| (*it, Detail::Full)),
            );
        }
        wanted.sort_unstable();
        let visible: BTreeMap<_, _> = wanted.into_iter().collect();

        // An edge into a collapsed helper is drawn to the step around it.
        let stand_in = |step: Seq| {
            std::iter::successors(Some(step), |it| survey.parent(*it))
                .find(|it| visible.contains_key(it))
        };
        let hidden =
            focus.units.iter().flat_map(|it| it.stages(self.evidence)).flat_map(|it| &it.inside);
        let mut edges = BTreeMap::new();
        for (step, to) in visible.keys().chain(hidden).filter_map(|it| Some((*it, stand_in(*it)?)))
        {
            for (earlier, kind) in graph.upstream(step) {
                if let Some(from) = stand_in(survey.original(earlier)).filter(|from| *from != to) {
                    edges.entry((from, to)).or_insert(kind);
                }
            }
        }
        let edge_ref = |(from, to): &(Seq, Seq)| format!("{}>{}", node_ref(*from), node_ref(*to));

        let mut drawn = Drawn::default();
        let mut codes = BTreeMap::new();
        for (step, detail) in &visible {
            drawn.nodes.push(self.node(*step, *detail, &mut codes)?);
        }
        let kind = |kind| json!(kind).as_str().unwrap_or_default().to_owned();
        drawn.relationships = edges
            .iter()
            .map(|(ends, it)| Relationship { relationship_ref: edge_ref(ends), kind: kind(it) })
            .collect();
        for (place, (unit, selection)) in focus.units.iter().zip(selections).enumerate() {
            let refs =
                |steps: &BTreeSet<Seq>| steps.iter().copied().map(node_ref).collect::<Vec<_>>();
            let shown = Visible {
                nodes: refs(&selection.own),
                input_nodes: refs(&selection.inputs),
                relationships: edges
                    .keys()
                    .filter(|it| selection.own.contains(&it.1))
                    .map(edge_ref)
                    .collect(),
                expanded_helpers: selection.expanded.into_iter().collect(),
                collapsed_helpers: selection.collapsed,
            };
            let nodes = drawn.nodes.iter().filter(|it| shown.nodes.contains(&it.node_ref));
            let artifacts = nodes.flat_map(|it| &it.artifacts).map(|it| &it.artifact_ref);
            let id = focus.unit_id(place, unit);
            drawn.own.insert(
                id.clone(),
                shown.nodes.iter().chain(&shown.relationships).chain(artifacts).cloned().collect(),
            );
            drawn.visible.insert(id, shown);
            drawn.omitted += selection.omitted;
        }
        Ok(drawn)
    }

    /// `codes` has the node that first showed each text.
    fn node(
        &mut self,
        step: Seq,
        detail: Detail,
        codes: &mut BTreeMap<String, String>,
    ) -> Result<Node> {
        let (evidence, limit) = (self.evidence, self.plan.limits.inline_characters);
        let (graph, details) = (evidence.journal.graph(), evidence.step(step)?);
        let is_full = detail == Detail::Full;
        let stage = evidence.survey.stage_of(step).filter(|it| it.root == step);
        let steps = stage.map_or_else(|| vec![step], |it| evidence.survey.all_inside(it));
        let mut artifacts = evidence.outputs(step, &steps)?;
        let is_listed = |name: &str| artifacts.iter().any(|it| it.name == name);
        let is_shown = |role, name: &str| match role {
            Role::Value => name != "result",
            Role::Other => is_full && !is_listed(name),
            _ => false,
        };
        let others: Vec<_> =
            details.artifacts.iter().filter(|it| is_shown(it.role, &it.name)).cloned().collect();
        artifacts.extend(others);
        if is_full {
            artifacts.extend(evidence.files(&steps, Role::Read)?);
        }
        let is_artifact =
            |name: &str| name == "result" || details.items.contains_key(&format!("value:{name}"));
        let mut node = Node {
            node_ref: node_ref(step),
            name: graph.name(step).into(),
            state: if graph.is_glue(step) && evidence.journal.is_unjudged(step) {
                "statement"
            } else {
                evidence.journal.trust.state(step).name()
            }
            .into(),
            place: None,
            code: None,
            same_code_as: None,
            arguments: None,
            set: self.previews(step, "output", |name| !is_artifact(name))?,
            data: None,
            failed: graph.outcome(step) == Some(Outcome::Failed),
            artifacts: self.show_all(&artifacts, limit)?,
        };
        if is_full && details.is_scanned {
            node.place = details.data["file"]
                .as_str()
                .map(|file| format!("{file}:{}", details.data["line"]));
            node.arguments = self.previews(step, "input", |_| true)?;
            let code = if self.focus.arm == Arm::GraphSelected {
                evidence.text(step, "code")?
            } else {
                String::new()
            };
            node.same_code_as = codes.get(&code).filter(|_| !code.is_empty()).cloned();
            if node.same_code_as.is_none() {
                codes.insert(code.clone(), node.node_ref.clone());
                node.code = Captured::unless_empty(code);
            }
        } else if is_full {
            let mut data = details.data.as_object().cloned().unwrap_or_default();
            data.retain(|key, _| !NOT_SHOWN.contains(&key.as_str()));
            let data: Datum = serde_json::from_value(data.into()).unwrap_or(Datum::Null);
            node.data = Some(Captured::of(preview(&data, limit).value));
        }
        Ok(node)
    }

    /// `side` is `input` or `output`.
    fn previews(
        &self,
        step: Seq,
        side: &str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Option<Captured>> {
        let details = self.evidence.step(step)?;
        let listed = details.data[format!("{side}s")].as_array().filter(|_| details.is_scanned);
        let Some(listed) = listed else { return Ok(None) };
        let previews: Value =
            serde_json::from_str(&self.evidence.text(step, side)?).unwrap_or_default();
        let describe = |it: &Value| {
            let (name, kind) =
                (it["name"].as_str().filter(|name| is_wanted(name))?, it["type"].as_str()?);
            let shape =
                it.get("shape").filter(|_| kind != "str").map(Value::to_string).unwrap_or_default();
            let is_passed_on = side == "input"
                && !shape.is_empty()
                && self.evidence.survey.appearances(step).next().is_some();
            let preview = cut(
                previews[name].as_str().unwrap_or_default(),
                if is_passed_on { MAX_COLLECTION_PREVIEW } else { MAX_PREVIEW },
            );
            Some((name.to_owned(), Value::from(format!("{kind}{shape} {preview}"))))
        };
        let described: Map<_, _> = listed.iter().filter_map(describe).collect();
        Ok((!described.is_empty()).then(|| Captured::of(described)))
    }
}
