//! Groups stages into the units that a reviewer judges, and orders those by dataflow.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use serde::Serialize;

use super::survey::{Stage, StageOrigin, Survey};
use crate::fold::{Graph, Seq};

/// What a reviewer gives one verdict on: the calls of one function at one place in a run, or any
/// other single stage.
#[derive(Clone)]
pub(super) struct Unit {
    pub(super) name: String,
    /// The step of each call.
    pub(super) roots: Vec<Seq>,
    pub(super) order: UnitOrder,
    /// Whether the graph gave it. If not, a package tells nothing of where in the graph it is.
    pub(super) is_from_graph: bool,
}

/// What decided a unit's place among the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(super) enum UnitOrder {
    Dataflow,
    Capture,
}

impl Unit {
    pub(super) fn of(stage: &Stage) -> Self {
        Self {
            name: stage.name().into(),
            roots: vec![stage.root],
            order: UnitOrder::Dataflow,
            is_from_graph: true,
        }
    }

    pub(super) fn stages<'a>(
        &'a self,
        survey: &'a Survey<'_>,
    ) -> impl Iterator<Item = &'a Stage> + Clone {
        self.roots.iter().filter_map(|root| survey.stage_of(*root))
    }

    /// Its name in a package, where it is at `index` in a list.
    ///
    /// A unit of the graph is named after its first step, and so has one name in every section.
    pub(super) fn id(&self, index: usize) -> String {
        match self.roots.first() {
            Some(root) if self.is_from_graph => format!("u{root}"),
            _ => format!("u{}", index + 1),
        }
    }
}

/// The units of a pipeline, each after those that it used. Where loops make that impossible, they
/// come in the order that they ended.
pub(super) fn units_by_dataflow(graph: &Graph, survey: &Survey<'_>, pipeline: usize) -> Vec<Unit> {
    let units = group_stages(survey, pipeline);
    let unit_of_root: HashMap<Seq, usize> = (units.iter().enumerate())
        .flat_map(|(index, unit)| unit.roots.iter().map(move |root| (*root, index)))
        .collect();
    let mut waits_for = vec![BTreeSet::new(); units.len()];
    let mut users = vec![Vec::new(); units.len()];
    for stage in survey.stages_in(pipeline) {
        let user = unit_of_root[&stage.root];
        let inputs = survey.inputs(graph, &stage.steps().collect::<Vec<_>>());
        for input in inputs.into_iter().filter_map(|step| survey.stage_of(step)) {
            // A stage around this one may have fed it, and still cannot be judged before it.
            if input.root < stage.root
                && let Some(&used) = unit_of_root.get(&input.root)
                && used != user
                && waits_for[user].insert(used)
            {
                users[used].push(user);
            }
        }
    }

    let end_of = |index: usize| units[index].roots.last().copied();
    let mut unplaced: BTreeMap<_, _> =
        (0..units.len()).map(|index| (end_of(index), index)).collect();
    let mut ready: BTreeSet<_> =
        (0..units.len()).filter(|index| waits_for[*index].is_empty()).collect();
    let mut ordered = Vec::new();
    while let Some(&first_to_end) = unplaced.values().next() {
        let (index, order) = match ready.pop_first() {
            Some(index) => (index, UnitOrder::Dataflow),
            None => (first_to_end, UnitOrder::Capture),
        };
        unplaced.remove(&end_of(index));
        ordered.push(Unit { order, ..units[index].clone() });
        for &user in &users[index] {
            waits_for[user].remove(&index);
            if waits_for[user].is_empty() && unplaced.contains_key(&end_of(user)) {
                ready.insert(user);
            }
        }
    }
    ordered
}

/// Puts the scanned calls that have the same stack in one unit. Any other stage is a unit alone.
fn group_stages(survey: &Survey<'_>, pipeline: usize) -> Vec<Unit> {
    let mut units = Vec::<Unit>::new();
    let mut unit_of_stack = HashMap::default();
    for stage in survey.stages_in(pipeline) {
        let is_scanned = stage.origin != StageOrigin::Recorded && survey.run(pipeline).is_some();
        let index = if is_scanned {
            *unit_of_stack.entry(&stage.stack).or_insert(units.len())
        } else {
            units.len()
        };
        match units.get_mut(index) {
            Some(unit) => unit.roots.push(stage.root),
            None => units.push(Unit::of(stage)),
        }
    }
    units
}
