//! What an agent answers, and holding that to the package it was sent. An error here is a problem
//! with the answer, worded for the agent. The doc comments on the types go into their schemas.

use std::collections::{BTreeSet, VecDeque};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::evidence::Evidence;
use super::package::{Built, Captured, Focus, Inspected, SliceRequest, slice_rows, step_in};
use crate::error::excerpt;
use crate::event::Verdict;
use crate::fold::Seq;

const MAX_REQUESTS: usize = 16;
const MAX_WALK_DEPTH: usize = 5;
const MAX_WALK_NODES: usize = 25;

/// Either `units`, or requests for more evidence.
#[derive(Deserialize, Default)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct ReviewReceipt {
    pub(super) units: Vec<UnitVerdict>,
    #[serde(flatten)]
    pub(super) requests: Requests,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(super) struct UnitVerdict {
    pub(super) unit_id: String,
    #[serde(default)]
    pub(super) criteria: Vec<String>,
    pub(super) reasoning: String,
    #[serde(default)]
    pub(super) evidence_refs: Vec<String>,
    #[serde(default)]
    pub(super) suspect_node_refs: Vec<String>,
    #[serde(deserialize_with = "verdict")]
    #[cfg_attr(test, schemars(schema_with = "super::schemas::verdict"))]
    pub(super) decision: Verdict,
}

/// By its name alone: serde would also take `{"trusted": null}`.
fn verdict<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Verdict, D::Error> {
    let names = Verdict::ALL.map(Verdict::name).join(", ");
    Verdict::parse(&String::deserialize(from)?)
        .ok_or_else(|| serde::de::Error::custom(format!("a decision is one of {names}")))
}

/// Either the new source, or the node that is really at fault, or requests for more evidence.
#[derive(Deserialize, Default)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct RepairReceipt {
    pub(super) change_summary: String,
    pub(super) replacement_source: String,
    pub(super) suspect_node_refs: Vec<String>,
    #[serde(flatten)]
    pub(super) requests: Requests,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(super) struct AuthorReceipt {
    pub(super) source: String,
    #[serde(default)]
    pub(super) summary: String,
    /// The functions that are its stages.
    #[serde(default)]
    pub(super) boundaries: Vec<String>,
}

#[derive(Deserialize, Default)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct Requests {
    expand_helper_prefixes: Vec<String>,
    inspect_artifacts: Vec<Inspection>,
    fetch_nodes: Vec<String>,
    walk_edges: Vec<Walk>,
}

impl Requests {
    /// What an arm without the graph leaves out of a schema.
    pub(super) const FIELDS: [&str; 4] =
        ["expand_helper_prefixes", "inspect_artifacts", "fetch_nodes", "walk_edges"];
}

#[derive(Deserialize, Default)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Inspection {
    unit_id: String,
    artifact_ref: String,
    /// Keys joined by dots, or empty.
    pub(super) path: String,
    pub(super) start: usize,
    pub(super) count: usize,
    /// Empty for all.
    pub(super) columns: Vec<String>,
    pub(super) search: String,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Walk {
    node_ref: String,
    direction: Direction,
    #[serde(default)]
    depth: usize,
}

#[derive(Clone, Copy, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
enum Direction {
    Up,
    Down,
}

/// One JSON object, alone or in a code fence.
pub(super) fn parse<T: DeserializeOwned>(answer: &str) -> Result<T, String> {
    let fenced = answer.trim().strip_prefix("```").and_then(|it| it.strip_suffix("```"));
    let text = fenced
        .map_or(answer, |it| it.trim_start_matches("json"))
        .trim()
        .trim_start_matches('\u{feff}');
    if !text.starts_with('{') {
        return Err("the answer is not a JSON object".into());
    }
    serde_json::from_str(text)
        .map_err(|error| format!("the answer does not fit the schema: {error}"))
}

/// The step that a reference to a node of the package names.
pub(super) fn shown_step(built: &Built, node: &str) -> Result<Seq, String> {
    let is_shown = built.package.captured_nodes.iter().any(|it| it.node_ref == node);
    step_in(node)
        .filter(|_| is_shown)
        .ok_or_else(|| format!("`{}` is no node of this package", excerpt(node)))
}

impl ReviewReceipt {
    /// Gives the verdicts in the order of the assigned units.
    pub(super) fn verdicts(self, built: &Built) -> Result<Vec<UnitVerdict>, String> {
        let assigned = &built.package.section.assigned_units;
        let mut given: Vec<Option<UnitVerdict>> = assigned.iter().map(|_| None).collect();
        for unit in self.units {
            let id = excerpt(&unit.unit_id);
            let at = assigned
                .iter()
                .position(|it| *it == unit.unit_id)
                .ok_or_else(|| format!("`{id}` is not an assigned unit"))?;
            unit.validate(built).map_err(|problem| format!("{id}: {problem}"))?;
            if given[at].replace(unit).is_some() {
                return Err(format!("{id} is judged twice"));
            }
        }
        let all = given.into_iter().zip(assigned);
        all.map(|(unit, id)| unit.ok_or_else(|| format!("{id} is assigned, and is not judged")))
            .collect()
    }
}

impl UnitVerdict {
    fn validate(&self, built: &Built) -> Result<(), String> {
        if let Some(invented) =
            self.evidence_refs.iter().find(|it| !built.package.allowed_evidence_refs.contains(it))
        {
            return Err(format!("`{}` is not in allowed_evidence_refs", excerpt(invented)));
        }
        self.suspect_node_refs.iter().try_for_each(|it| shown_step(built, it).map(drop))?;
        let own = built.own.get(&self.unit_id);
        let is_cited = self.evidence_refs.iter().any(|it| own.is_none_or(|own| own.contains(it)));
        // Either of these lets what follows the unit be trusted.
        let clears = !self.decision.taints();
        match self.decision {
            _ if self.reasoning.trim().is_empty() => Err("it has no reasoning".into()),
            decision if clears && !is_cited => Err(format!(
                "{decision} needs a reference to one of the unit's own nodes, relationships or artifacts"
            )),
            decision if !decision.is_fault() && !self.suspect_node_refs.is_empty() => {
                Err(format!("it is {decision}, and yet has suspect nodes"))
            }
            _ => Ok(()),
        }
    }
}

impl Requests {
    fn count(&self) -> usize {
        self.expand_helper_prefixes.len()
            + self.inspect_artifacts.len()
            + self.fetch_nodes.len()
            + self.walk_edges.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.count() == 0
    }

    /// The focus with all that they ask for.
    pub(super) fn grant(
        &self,
        evidence: &Evidence<'_>,
        built: &Built,
        focus: &Focus,
    ) -> Result<Focus, String> {
        if built.package.section.rounds_left == 0 {
            return Err("no rounds are left, so answer with the evidence that you have".into());
        } else if self.count() > MAX_REQUESTS {
            return Err(format!("make at most {MAX_REQUESTS} requests at a time"));
        }
        let (graph, mut next) =
            (evidence.journal.graph(), Focus { rounds: focus.rounds + 1, ..focus.clone() });
        let mut opened = BTreeSet::new();
        for prefix in &self.expand_helper_prefixes {
            let mut units = built.package.visible_evidence_by_unit.iter();
            let unit = units.find(|it| it.1.collapsed_helpers.contains_key(prefix));
            let (id, _) = unit.ok_or_else(|| {
                format!("`{}` is not one of the collapsed_helpers", excerpt(prefix))
            })?;
            if !opened.insert(id) {
                return Err(format!("expand one helper of {id} at a time"));
            }
            next.expanded.insert(prefix.clone());
        }
        for wanted in &self.inspect_artifacts {
            let name = excerpt(&wanted.artifact_ref);
            let data = built
                .artifacts
                .get(&wanted.artifact_ref)
                .ok_or_else(|| format!("`{name}` is no artifact of this package"))?;
            let request = SliceRequest {
                path: wanted.path.clone(),
                search: wanted.search.clone(),
                columns: wanted.columns.clone(),
                start: wanted.start,
                count: wanted.count,
            };
            let slice =
                slice_rows(data, &request).map_err(|problem| format!("in {name}, {problem}"))?;
            let (matches, slice) = (slice.matching, serde_json::json!(slice.table));
            let assigned = &built.package.section.assigned_units;
            let unit = assigned
                .iter()
                .find(|it| **it == wanted.unit_id)
                .or(assigned.first())
                .cloned()
                .unwrap_or_default();
            let (inspection_ref, artifact_ref) =
                (format!("i{}", next.inspections.len() + 1), wanted.artifact_ref.clone());
            next.inspections.push((
                unit,
                Inspected { inspection_ref, artifact_ref, matches, slice: Captured::of(slice) },
            ));
        }
        let any_step = |node: &str| {
            let step = step_in(node).filter(|it| *it < graph.len() && graph.is_step(*it));
            step.map(|it| evidence.survey.original(it))
                .ok_or_else(|| format!("there is no node `{}`", excerpt(node)))
        };
        for node in &self.fetch_nodes {
            next.fetched.insert(any_step(node)?);
        }
        for walk in &self.walk_edges {
            next.reached.extend(walk.from(evidence, any_step(&walk.node_ref)?));
        }
        Ok(next)
    }
}

impl Walk {
    /// The nearest steps first. It goes neither into a step's parts nor out to the step around it.
    fn from(&self, evidence: &Evidence<'_>, start: Seq) -> BTreeSet<Seq> {
        let (graph, survey) = (evidence.journal.graph(), evidence.survey);
        let (mut reached, mut pending) = (BTreeSet::from([start]), VecDeque::from([(start, 0)]));
        while let Some((step, depth)) =
            pending.pop_front().filter(|it| it.1 < self.depth.clamp(1, MAX_WALK_DEPTH))
        {
            let next: Vec<_> = match self.direction {
                Direction::Up => graph
                    .upstream(step)
                    .map(|it| it.0)
                    .filter(|it| survey.parent(*it) != Some(step))
                    .collect(),
                Direction::Down => {
                    let twins = graph.live().filter(|it| survey.original(*it) == step);
                    let users = twins.flat_map(|it| graph.directly_downstream(it));
                    users
                        .filter(|it| graph.is_live(*it) && survey.parent(step) != Some(*it))
                        .collect()
                }
            };
            for found in next.into_iter().map(|it| survey.original(it)) {
                if reached.len() <= MAX_WALK_NODES && reached.insert(found) {
                    pending.push_back((found, depth + 1));
                }
            }
        }
        reached
    }
}
