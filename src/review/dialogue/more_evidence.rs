//! Grants an agent's requests for more evidence. An error here is worded for the agent.

use std::collections::{BTreeSet, VecDeque};

use serde_json::json;

use super::receipt::{Direction, EvidenceRequests, Inspection, Walk};
use crate::error::excerpt;
use crate::fold::{Graph, Seq};
use crate::review::package::{
    BuiltPackage, InspectionResult, PackageSpec, SliceRequest, UnitInspection, Untrusted,
    slice_rows, step_of_ref,
};
use crate::review::survey::Survey;

/// The most requests in one round.
const MAX_REQUESTS: usize = 16;
const MAX_WALK_DEPTH: usize = 5;
const MAX_WALK_NODES: usize = 25;

/// `spec`, from which `built` was made, with all that `requests` ask for.
pub(super) fn widen_spec(
    graph: &Graph,
    survey: &Survey<'_>,
    spec: &PackageSpec,
    built: &BuiltPackage,
    requests: &EvidenceRequests,
) -> Result<PackageSpec, String> {
    if built.package.section.rounds_left == 0 {
        return Err("no rounds are left, so answer with the evidence that you have".into());
    }
    if requests.len() > MAX_REQUESTS {
        return Err(format!("make at most {MAX_REQUESTS} requests at a time"));
    }
    let mut wider = PackageSpec { rounds_used: spec.rounds_used + 1, ..spec.clone() };
    let mut expanded_units = BTreeSet::new();
    for prefix in &requests.expand_helper_prefixes {
        let mut units = built.package.visible_evidence_by_unit.iter();
        let Some((unit_id, _)) =
            units.find(|(_, visible)| visible.collapsed_helpers.contains_key(prefix))
        else {
            return Err(format!("`{}` is not one of the collapsed_helpers", excerpt(prefix)));
        };
        if !expanded_units.insert(unit_id) {
            return Err(format!("expand one helper of {unit_id} at a time"));
        }
        wider.expanded_helpers.insert(prefix.clone());
    }
    for inspection in &requests.inspect_artifacts {
        wider.inspections.push(inspect(built, inspection, wider.inspections.len() + 1)?);
    }
    // Any step of the history may be asked for, and not only those in the package.
    let step_of = |node: &str| {
        let step = step_of_ref(node).filter(|step| *step < graph.len() && graph.is_step(*step));
        step.map(|step| survey.original(step))
            .ok_or_else(|| format!("there is no node `{}`", excerpt(node)))
    };
    for node in &requests.fetch_nodes {
        wider.steps_in_full.insert(step_of(node)?);
    }
    for walk in &requests.walk_edges {
        wider.steps_by_outputs.extend(walk_from(graph, survey, step_of(&walk.node_ref)?, walk));
    }
    Ok(wider)
}

/// The slice that `inspection` asks for, as the package's inspection of this `number`.
fn inspect(
    built: &BuiltPackage,
    inspection: &Inspection,
    number: usize,
) -> Result<UnitInspection, String> {
    let Inspection { unit_id, artifact_ref, path, start, count, columns, search } = inspection;
    let name = excerpt(artifact_ref);
    let data = built
        .artifacts
        .get(artifact_ref)
        .ok_or_else(|| format!("`{name}` is no artifact of this package"))?;
    let request = SliceRequest {
        path: path.clone(),
        search: search.clone(),
        columns: columns.clone(),
        start: *start,
        count: *count,
    };
    let slice = slice_rows(data, &request).map_err(|problem| format!("in {name}, {problem}"))?;
    let assigned = &built.package.section.assigned_units;
    let unit_id = assigned.iter().find(|assigned| *assigned == unit_id).or(assigned.first());
    let result = InspectionResult {
        inspection_ref: format!("i{number}"),
        artifact_ref: artifact_ref.clone(),
        matches: slice.matching,
        slice: Untrusted::new(json!(slice.table)),
    };
    Ok(UnitInspection { unit_id: unit_id.cloned().unwrap_or_default(), result })
}

/// `start`, and the steps nearest to it in the walk's direction.
fn walk_from(graph: &Graph, survey: &Survey<'_>, start: Seq, walk: &Walk) -> BTreeSet<Seq> {
    let max_depth = walk.depth.clamp(1, MAX_WALK_DEPTH);
    let mut reached = BTreeSet::from([start]);
    let mut to_visit = VecDeque::from([(start, 0)]);
    while let Some((step, depth)) = to_visit.pop_front()
        && depth < max_depth
    {
        for neighbour in neighbours(graph, survey, step, walk.direction) {
            let neighbour = survey.original(neighbour);
            if reached.len() <= MAX_WALK_NODES && reached.insert(neighbour) {
                to_visit.push_back((neighbour, depth + 1));
            }
        }
    }
    reached
}

/// The steps one edge from `step`, but for its own parts and the step around it.
fn neighbours(graph: &Graph, survey: &Survey<'_>, step: Seq, direction: Direction) -> Vec<Seq> {
    match direction {
        Direction::Up => {
            let used = graph.upstream(step).map(|(earlier, _)| earlier);
            used.filter(|earlier| survey.parent(*earlier) != Some(step)).collect()
        }
        Direction::Down => {
            let with_reuses = graph.live().filter(|other| survey.original(*other) == step);
            let users = with_reuses.flat_map(|other| graph.directly_downstream(other));
            users
                .filter(|user| graph.is_live(*user) && survey.parent(step) != Some(*user))
                .collect()
        }
    }
}
