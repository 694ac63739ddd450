//! Verdicts that outlive a fork.
//!
//! A fork drops a tainted step, so the same step in the next run is no twin of it and has no verdict.
//! If the two have the same record, what was said of one holds for the other. That saves a review,
//! and keeps a fault that is not yet repaired from being forgotten.

use foldhash::HashMap;

use super::checks::CHECKS;
use super::journal::{Journal, Ruling};
use super::survey::Survey;
use crate::error::Result;
use crate::event::Verdict;
use crate::fold::Seq;

pub(super) fn rulings(journal: &Journal<'_>, survey: &Survey<'_>) -> Result<Vec<Ruling>> {
    let graph = journal.graph();
    let captured: HashMap<_, _> =
        survey.runs.iter().flat_map(|run| &run.steps).map(|it| (it.seq, it)).collect();
    let record = |step: Seq| captured.get(&step)?.record.filter(|it| !it.masked).map(|it| it.id);
    let mut judged: Vec<_> = captured
        .keys()
        .filter(|it| graph.is_dropped(**it))
        .filter_map(|it| Some((journal.own_verdict(*it)?, *it)))
        .collect();
    judged.sort_unstable();
    let latest: HashMap<_, _> =
        judged.into_iter().filter_map(|it| Some((record(it.1)?, it))).collect();

    let mut rulings = Vec::new();
    for step in survey.pipelines.iter().flat_map(|it| &it.steps).copied() {
        let earlier = record(step).and_then(|id| latest.get(&id));
        let Some((given, old)) =
            earlier.filter(|_| journal.own_verdict(step).is_none() && !graph.is_dropped(step))
        else {
            continue;
        };
        let (Some(verdict), Some(by)) = (journal.trust.verdict(*old), journal.judged_by(*old))
        else {
            continue;
        };
        // A helper was doubted for what its stage gave, so the doubt goes once that is different.
        let is_alike =
            |root| root == step || record(root).is_some_and(|id| latest.contains_key(&id));
        let is_doubt = verdict == Verdict::Suspect
            && !survey.stage_of(step).is_none_or(|it| is_alike(it.root));
        // What cannot be reused may have done something that its record does not show.
        let is_unseen = !verdict.taints() && captured[&step].not_reusable.is_some();
        let is_entry = survey.pipelines.iter().any(|it| it.entries.contains(&step));
        if by != CHECKS && verdict != Verdict::Superseded && !is_doubt && !is_unseen && !is_entry {
            let (reason, basis) = (journal.reason_for(*old)?, Some(graph.hash(*given)));
            rulings.push(Ruling {
                step,
                verdict,
                by: by.into(),
                reason,
                basis,
                evidence: vec![*old],
            });
        }
    }
    Ok(rulings)
}
