//! What differs between two runs, sessions or forks.

mod code;
mod side;

use std::collections::BTreeSet;

use foldhash::HashSet;
use serde::Serialize;

pub(crate) use self::code::hunks;
use self::code::{ChangedCode, changed_code};
pub(crate) use self::side::DiffSide;
use super::step_change::{ChangedStep, Outputs};
use crate::error::{Error, Result};
use crate::event::EventHash;
use crate::fold::{Comparison, Pair, Seq, State, Trace};
use crate::session::traces;
use crate::store::Store;

/// Only so many changed steps have their data read and compared; the rest are only named.
const MAX_DETAILED: usize = 100;

#[derive(Serialize)]
pub(crate) struct Diff {
    /// How many events the two histories start with alike, and the last of them.
    pub(crate) shared_events: usize,
    pub(crate) shared_head: Option<EventHash>,
    /// How many paired steps gave the same output.
    pub(crate) unchanged: usize,
    /// The first step whose inputs were equal and whose output differs.
    pub(crate) first_divergence: Option<ChangedStep>,
    pub(crate) code: Vec<ChangedCode>,
    /// The functions whose code differs.
    pub(crate) functions: BTreeSet<String>,
    pub(crate) data: Vec<ChangedStep>,
    pub(crate) trust: Vec<ChangedTrust>,
    pub(crate) only_a: Vec<UnpairedStep>,
    pub(crate) only_b: Vec<UnpairedStep>,
}

#[derive(Serialize)]
pub(crate) struct UnpairedStep {
    pub(crate) name: String,
    pub(crate) hash: Option<EventHash>,
}

#[derive(Serialize)]
pub(crate) struct ChangedTrust {
    pub(crate) name: String,
    pub(crate) a: Option<EventHash>,
    pub(crate) b: Option<EventHash>,
    pub(crate) from: State,
    pub(crate) to: State,
}

/// A step that has no partner only because the one around it was reused is no difference.
fn unpaired(
    side: &DiffSide,
    all: &[Trace],
    alone: &[usize],
    stand_ins: &HashSet<Seq>,
) -> Vec<UnpairedStep> {
    let enclosing = side.view.graph.enclosing();
    let is_covered = |step: Seq| {
        let mut around =
            std::iter::successors(enclosing[step as usize], |it| enclosing[*it as usize]);
        around.any(|it| stand_ins.contains(&it))
    };
    let alone = alone.iter().map(|at| &all[*at]).filter(|it| !it.glue && !is_covered(it.step));
    alone.map(|it| UnpairedStep { name: it.name.clone(), hash: it.hash }).collect()
}

pub(crate) fn diff(store: &Store, a: &DiffSide, b: &DiffSide) -> Result<Diff> {
    let mut content = store.content();
    let old = traces(&a.view, &mut content, &a.steps())?;
    let new = traces(&b.view, &mut content, &b.steps())?;
    let comparison = Comparison::of(&old, &new);
    let mut changed_step = |pair: &Pair, is_detailed: bool| {
        let (old, new) = (&old[pair.before], &new[pair.after]);
        let mut outputs = |side: &DiffSide, trace: &Trace| match is_detailed {
            true => Outputs::of(&side.view, &mut content, trace.step),
            false => Ok(Outputs::default()),
        };
        Ok::<_, Error>(ChangedStep::new(pair, old, new, [outputs(a, old)?, outputs(b, new)?]))
    };
    let first = comparison.changed().find(|pair| pair.has_equal_inputs);
    let first_divergence = first.map(|pair| changed_step(pair, true)).transpose()?;
    let data =
        comparison.changed().enumerate().map(|(at, pair)| changed_step(pair, at < MAX_DETAILED));
    let data = data.collect::<Result<Vec<_>>>()?;

    let (trust_a, trust_b) = (a.view.trust()?, b.view.trust()?);
    let paired = || comparison.pairs.iter().map(|pair| (&old[pair.before], &new[pair.after]));
    let trust = paired().map(|(old, new)| ChangedTrust {
        name: new.name.clone(),
        a: old.hash,
        b: new.hash,
        from: trust_a.state(old.step),
        to: trust_b.state(new.step),
    });
    let (reused_a, reused_b) = (a.reused(), b.reused());
    let for_a =
        paired().filter(|(_, new)| reused_b.contains(&new.step)).map(|(old, _)| old.step).collect();
    let for_b =
        paired().filter(|(old, _)| reused_a.contains(&old.step)).map(|(_, new)| new.step).collect();
    let code_of = |trace: &Trace, name: &String| {
        trace.record.inputs.iter().any(|it| it.0 == "code" && it.1 == *name)
    };
    let edited = comparison.pairs.iter().flat_map(|pair| {
        let in_both = |name| code_of(&old[pair.before], name) && code_of(&new[pair.after], name);
        pair.inputs
            .iter()
            .filter(move |(kind, name)| kind == "code" && name != "statement" && in_both(name))
    });
    let hashes = a.view.hashes().iter().zip(b.view.hashes());
    let shared_events = hashes.take_while(|(a, b)| a == b).count();
    Ok(Diff {
        shared_events,
        shared_head: shared_events.checked_sub(1).map(|last| a.view.hashes()[last]),
        unchanged: comparison.pairs.len() - data.len(),
        first_divergence,
        functions: edited
            .map(|(_, name)| name.trim_start_matches("__main__:").replace(':', "."))
            .collect(),
        code: changed_code(a, b, &mut content)?,
        data,
        trust: trust.filter(|it| it.from != it.to).collect(),
        only_a: unpaired(a, &old, &comparison.only_before, &for_a),
        only_b: unpaired(b, &new, &comparison.only_after, &for_b),
    })
}
