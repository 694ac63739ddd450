//! Works out which steps of a run need a verdict for the run to be trusted, and which must get none.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::runs::Run;
use crate::event::{Outcome, Verdict};
use crate::fold::{Graph, Seq, Trust, VerdictSource};

/// Why a step gets no verdict when its run is trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum WhyLeft {
    /// It was named as an exception.
    Excepted,
    /// Its verdict is `failed`, `suspect` or `superseded`.
    BadVerdict,
    /// It failed, and that ended the run.
    EndedRun,
    /// A step that is left ran inside it.
    Encloses,
    /// It shares its verdicts with a step that is left.
    SameAs,
}

/// The verdicts that trust a run.
pub(crate) struct RunVerdicts {
    /// The steps to judge `trusted`, in log order.
    pub(crate) subjects: Vec<Seq>,
    /// The steps of the run that are left as they are, without those that ran inside one.
    pub(crate) left: BTreeMap<Seq, WhyLeft>,
}

impl RunVerdicts {
    /// Chooses the verdicts for `run`, so that none reaches a step in `excepted`.
    ///
    /// A stage gets a verdict of its own, and its helpers get none. So a later verdict of `failed` on
    /// the stage takes their trust away too.
    pub(crate) fn of(graph: &Graph, trust: &Trust, run: &Run, excepted: &BTreeSet<Seq>) -> Self {
        let steps: BTreeSet<_> = run.all_steps().filter(|step| !graph.is_dropped(*step)).collect();
        let enclosing = graph.enclosing();
        let outer_steps =
            |step: Seq| successors(enclosing[step as usize], |at| enclosing[*at as usize]);
        let mut left = steps_to_leave(graph, trust, &enclosing, excepted);
        for step in failures_that_ended(graph, run, &steps, &enclosing) {
            left.entry(step).or_insert(WhyLeft::EndedRun);
        }
        let leaves_its_parts = |step: Seq| {
            excepted.contains(&step) || trust.verdict(step).is_some_and(Verdict::taints)
        };
        let is_inside_left = |step: Seq| outer_steps(step).any(leaves_its_parts);
        let top_calls = steps.iter().copied().filter(|step| {
            !graph.is_statement(*step) && outer_steps(*step).all(|outer| !steps.contains(&outer))
        });
        let entry_points: HashSet<_> =
            graph.entry_points(top_calls.collect()).into_iter().collect();

        let top_level_code: HashSet<_> =
            run.steps.iter().filter(|step| step.is_top_level_code).map(|step| step.seq).collect();

        let mut subjects = Vec::new();
        // The steps that will have the verdict `trusted`, of their own or from a step around them.
        let mut covered = HashSet::default();
        // A step comes after its parts, so this order meets it first.
        for &step in steps.iter().rev() {
            let outer = enclosing[step as usize].filter(|outer| covered.contains(outer));
            // A review by checks leaves this verdict on the statements that it has no check for.
            let is_passed_over = top_level_code.contains(&step)
                && trust.verdict(step) == Some(Verdict::NotPipelineStep);
            let source = trust.verdict_source(step).filter(|_| !is_passed_over);
            if left.contains_key(&step)
                || source == Some(VerdictSource::Own)
                || is_inside_left(step)
            {
                continue;
            }
            let is_covered = outer
                .is_some_and(|outer| graph.is_statement(step) || !entry_points.contains(&outer));
            if is_covered {
                covered.insert(step);
            } else if matches!(source, None | Some(VerdictSource::Statement)) {
                covered.insert(step);
                subjects.push(step);
            }
        }
        subjects.reverse();
        left.retain(|step, _| {
            excepted.contains(step) || (steps.contains(step) && !is_inside_left(*step))
        });
        Self { subjects, left }
    }
}

/// The excepted and the bad steps of the whole history, and each step whose verdict would reach one.
fn steps_to_leave(
    graph: &Graph,
    trust: &Trust,
    enclosing: &[Option<Seq>],
    excepted: &BTreeSet<Seq>,
) -> BTreeMap<Seq, WhyLeft> {
    let mut equivalents = HashMap::<Seq, Vec<Seq>>::default();
    let mut left = BTreeMap::new();
    for step in (0..graph.len()).filter(|seq| graph.is_step(*seq)) {
        if let Some(earlier) = graph.same_as(step) {
            equivalents.entry(step).or_default().push(earlier);
            equivalents.entry(earlier).or_default().push(step);
        }
        if trust.verdict(step).is_some_and(Verdict::taints) {
            left.insert(step, WhyLeft::BadVerdict);
        } else if excepted.contains(&step) {
            left.insert(step, WhyLeft::Excepted);
        }
    }
    let mut to_visit: Vec<_> = left.keys().copied().collect();
    while let Some(step) = to_visit.pop() {
        let outer = enclosing[step as usize].map(|outer| (outer, WhyLeft::Encloses));
        let same =
            equivalents.get(&step).into_iter().flatten().map(|same| (*same, WhyLeft::SameAs));
        for (other, why) in outer.into_iter().chain(same) {
            left.entry(other).or_insert_with(|| {
                to_visit.push(other);
                why
            });
        }
    }
    left
}

/// The steps whose failure ended `run`: nothing around them or after them recovered from it.
fn failures_that_ended(
    graph: &Graph,
    run: &Run,
    steps: &BTreeSet<Seq>,
    enclosing: &[Option<Seq>],
) -> BTreeSet<Seq> {
    let mut ended = BTreeSet::new();
    if run.succeeded {
        return ended;
    }
    let has_succeeded = |step: &Seq| graph.outcome(*step) == Some(Outcome::Succeeded);
    // A statement in a `finally` runs after a failure too, and so shows no recovery.
    let calls = steps.iter().copied().filter(|step| !graph.is_statement(*step));
    let is_recovered_from = graph.with_upstream(calls.filter(has_succeeded));
    for &step in steps.iter().rev() {
        let outer = enclosing[step as usize].filter(|outer| steps.contains(outer));
        if graph.has_failed(step)
            && !is_recovered_from[step as usize]
            && outer.is_none_or(|outer| ended.contains(&outer))
        {
            ended.insert(step);
        }
    }
    ended
}
