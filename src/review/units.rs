//! Groups stages into the units that a reviewer judges, and orders those by dataflow.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::evidence::Evidence;
use super::package::{Health, Order};
use super::survey::{Origin, Stage, is_named};
use crate::error::Result;
use crate::fold::Seq;

/// The calls of one function at one place in a run, or any other single stage.
#[derive(Clone)]
pub(super) struct Unit {
    pub(super) name: String,
    pub(super) roots: Vec<Seq>,
    pub(super) order: Order,
}

impl Unit {
    pub(super) fn of(stage: &Stage) -> Self {
        Self { name: stage.name().into(), roots: vec![stage.root], order: Order::Dataflow }
    }

    pub(super) fn stages<'a>(
        &'a self,
        evidence: &'a Evidence<'_>,
    ) -> impl Iterator<Item = &'a Stage> + Clone {
        self.roots.iter().filter_map(|root| evidence.survey.stage_of(*root))
    }

    pub(super) fn health(&self, evidence: &Evidence<'_>) -> Result<Option<Health>> {
        let (graph, survey) = (evidence.journal.graph(), evidence.survey);
        let Some(first) = self.stages(evidence).next() else { return Ok(None) };
        let steps: Vec<_> = self.stages(evidence).flat_map(Stage::steps).collect();
        let (mut outputs, mut not_followed, mut degraded) = (0, BTreeSet::new(), false);
        for stage in self.stages(evidence) {
            outputs += evidence.outputs(stage.root, &survey.all_inside(stage))?.len();
            let data = &evidence.step(stage.root)?.data;
            let capped = data["capped"].as_array().into_iter().flatten();
            not_followed.extend(capped.filter_map(|it| it.as_str().map(String::from)));
            degraded |= !data["degraded"].is_null();
        }
        Ok(Some(Health {
            calls: self.roots.len(),
            inputs: survey.inputs(graph, &steps, false).len()
                + evidence.files(&steps, super::evidence::Role::Read)?.len(),
            outputs,
            grouped_by: first.origin,
            ordered_by: self.order,
            unobserved_boundaries: survey.unobserved(first.pipeline),
            not_followed: not_followed.into_iter().collect(),
            degraded,
        }))
    }
}

/// Each unit comes after those it used. Where loops make that impossible, they come as they ended.
pub(super) fn by_dataflow(evidence: &Evidence<'_>, pipeline: usize) -> Vec<Unit> {
    let (graph, survey) = (evidence.journal.graph(), evidence.survey);
    let (mut units, mut places, mut unit_of) =
        (Vec::<Unit>::new(), HashMap::default(), HashMap::default());
    for stage in survey.stages_in(pipeline) {
        let alone = (stage.origin == Origin::Recorded || survey.run(pipeline).is_none())
            .then_some(stage.root);
        let at = *places.entry((&stage.stack, alone)).or_insert(units.len());
        match units.get_mut(at) {
            Some(unit) => unit.roots.push(stage.root),
            None => units.push(Unit::of(stage)),
        }
        unit_of.insert(stage.root, at);
    }
    let (mut waits_for, mut users) =
        (vec![BTreeSet::new(); units.len()], vec![Vec::new(); units.len()]);
    for stage in survey.stages_in(pipeline) {
        let (at, steps) = (unit_of[&stage.root], stage.steps().collect::<Vec<_>>());
        let used =
            survey.inputs(graph, &steps, false).into_iter().filter_map(|it| survey.stage_of(it));
        // A stage around this one may have fed it, and still cannot be judged before it.
        for other in used
            .filter(|it| it.root < stage.root)
            .filter_map(|it| unit_of.get(&it.root))
            .filter(|it| **it != at)
        {
            users[*other].extend(waits_for[at].insert(*other).then_some(at));
        }
    }
    let end = |at: usize| units[at].roots.last().copied();
    let mut left: BTreeMap<_, _> = (0..units.len()).map(|at| (end(at), at)).collect();
    let mut ready: BTreeSet<_> = (0..units.len()).filter(|at| waits_for[*at].is_empty()).collect();
    let mut ordered = Vec::new();
    while let Some((at, order)) = ready
        .pop_first()
        .map(|at| (at, Order::Dataflow))
        .or_else(|| Some((*left.values().next()?, Order::Capture)))
    {
        left.remove(&end(at));
        ordered.push(Unit { order, ..units[at].clone() });
        for user in &users[at] {
            waits_for[*user].remove(&at);
            ready.extend(
                (waits_for[*user].is_empty() && left.contains_key(&end(*user))).then_some(*user),
            );
        }
    }
    ordered
}

/// Units that owe nothing to the graph: the declared boundaries, or else each function at the top of
/// the sources, in the order that they are written.
pub(super) fn as_declared(evidence: &Evidence<'_>, pipeline: usize) -> Result<Vec<Unit>> {
    let (graph, survey) = (evidence.journal.graph(), evidence.survey);
    let mut names = survey.pipelines[pipeline].boundaries.clone();
    for (_, item) in
        survey.run(pipeline).filter(|_| names.is_empty()).iter().flat_map(|run| &run.sources)
    {
        let text = evidence.journal.text(Some(*item))?;
        let defined = text.lines().filter_map(|it| {
            it.trim_start_matches("async ").strip_prefix("def ")?.split(['(', '[']).next()
        });
        names.extend(defined.filter(|it| *it != "main").map(String::from));
    }
    let unit = |name: String| {
        let is_its = |step: &Seq| match survey.stage_of(*step).filter(|it| it.root == *step) {
            Some(stage) => is_named(&name, &stage.stack),
            None => graph.name(*step) == name,
        };
        let roots = survey.pipelines[pipeline].steps.iter().copied().filter(is_its).collect();
        Unit { name, roots, order: Order::Capture }
    };
    Ok(names.into_iter().map(unit).collect())
}
