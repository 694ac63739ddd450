//! Whether a repair made things better, by the stages of its fork beside those of its parent.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::fold::State;
use crate::review::checks::{self, Status};
use crate::review::evidence::Evidence;
use crate::review::journal::Journal;
use crate::review::ledger::Attempt;
use crate::review::plan::Plan;
use crate::review::problems::run_problem;
use crate::review::report::root_causes;
use crate::review::survey::Survey;

pub(super) enum Judgement {
    Better(String),
    NoBetter(String),
    Undecided,
}

type Side<'a> = (&'a Journal<'a>, &'a Survey<'a>);

/// All the calls of one stage of one command.
#[derive(Default)]
struct Tally {
    /// How many findings or verdicts are against it.
    faults: usize,
    reasons: Vec<String>,
    is_judged: bool,
    is_in_doubt: bool,
}

/// By command and name. A statement's name is its line, which a repair may move, so they count as one.
fn tallies((journal, survey): Side<'_>) -> Result<BTreeMap<(String, String), Tally>> {
    let mut tallies = BTreeMap::<_, Tally>::new();
    for stage in survey.stages.iter().filter(|it| survey.pipelines[it.pipeline].is_current) {
        let name = if journal.graph().is_glue(stage.root) { "a statement" } else { stage.name() };
        let tally =
            tallies.entry((survey.pipelines[stage.pipeline].label(), name.into())).or_default();
        let faulty: Vec<_> = stage.steps().filter(|it| journal.is_faulty(*it)).collect();
        if let Some(outermost) = faulty.last() {
            let found = checks::recorded(journal, stage.root)?
                .map_or(0, |it| it.1.count(Status::Failed) + it.1.count(Status::Flagged));
            tally.faults += found.max(1);
            tally.reasons.push(journal.reason_for(*outermost)?);
        }
        tally.is_judged |= !journal.is_unjudged(stage.root) || !faulty.is_empty();
        tally.is_in_doubt |= journal.trust.state(stage.root) != State::Trusted;
    }
    Ok(tallies)
}

pub(super) fn weigh(
    attempt: &Attempt,
    plan: &Plan,
    before: Side<'_>,
    after: Side<'_>,
) -> Result<Judgement> {
    let (journal, survey) = after;
    let mut rerun = Vec::new();
    for (at, pipeline) in survey.pipelines.iter().enumerate() {
        let Some(run) = survey.run(at).filter(|it| it.started > attempt.planned) else { continue };
        let had_worked = survey
            .runs
            .iter()
            .rfind(|it| it.command_key == run.command_key && it.started < attempt.planned);
        if had_worked.is_some_and(|it| it.succeeded)
            && let Some(problem) = run_problem(journal, survey, at)?
        {
            return Ok(Judgement::NoBetter(problem));
        }
        let is_old = |(path, item): &&(String, _)| {
            attempt.changes.iter().any(|it| it.path == *path && it.before == *item)
        };
        if let Some((path, _)) = run.sources.iter().find(is_old) {
            return Ok(Judgement::NoBetter(format!("the run loaded {path} without the repair")));
        }
        rerun.push(pipeline.label());
    }
    let unmatched = |(journal, survey): Side<'_>| {
        checks::unmatched(&Evidence::new(journal, survey), plan, true)
    };
    let (known, is_whole) = (
        unmatched(before)?,
        (0..survey.pipelines.len())
            .map(|at| run_problem(journal, survey, at))
            .all(|it| matches!(it, Ok(None))),
    );
    if let Some(problem) = unmatched(after)?.into_iter().find(|it| is_whole && !known.contains(it))
    {
        return Ok(Judgement::NoBetter(problem));
    }

    let (old, new, none) = (tallies(before)?, tallies(after)?, Tally::default());
    let pairs = || {
        old.iter()
            .filter(|it| rerun.contains(&it.0.0))
            .map(|(key, was)| (&key.1, was, new.get(key)))
    };
    let against = |name: &str, word: &str, now: &Tally| {
        format!("{name} {word}\n{}", now.reasons.first().map_or("", String::as_str))
    };
    let broken = || {
        pairs().filter_map(|(name, was, now)| {
            Some((name, was, now.filter(|it| it.faults > 0 && was.faults == 0 && was.is_judged)?))
        })
    };
    let mended: Vec<_> = pairs()
        .filter(|(_, was, now)| {
            was.faults > now.unwrap_or(&none).faults && now.is_none_or(|it| it.is_judged)
        })
        .collect();
    // A stage that the fault had tainted may show a fault of its own once its input is right.
    let worse = broken().find(|it| !it.1.is_in_doubt).or_else(|| broken().nth(mended.len()));
    if let Some((name, _, now)) = worse {
        return Ok(Judgement::NoBetter(against(name, "was right, and is now wrong", now)));
    }
    let causes = root_causes(journal, survey);
    let old_step = before.0.step_of(attempt.step);
    let is_helper = old_step.is_some_and(|step| {
        before.1.stage_of(step).is_some_and(|it| it.root != step) && !before.0.graph().is_glue(step)
    });
    let is_other_helper = |step: &u32| {
        survey.stage_of(*step).is_some_and(|it| it.root != *step)
            && journal.graph().name(*step) != attempt.name
    };
    let mut wrong = pairs().filter(|it| it.1.faults > 0);
    Ok(match (mended.first(), wrong.next()) {
        (Some((name, _, now)), _) if now.is_some_and(|it| it.faults > 0) => {
            Judgement::Better(format!("less is wrong with {name}"))
        }
        (Some((name, ..)), _) => Judgement::Better(format!("{name} is no longer wrong")),
        _ if is_helper && !causes.is_empty() && causes.iter().all(is_other_helper) => {
            Judgement::Better("the fault is now in another helper".into())
        }
        (None, Some((name, _, Some(now)))) if now.faults > 0 => {
            Judgement::NoBetter(against(name, "is still wrong", now))
        }
        (None, None) if !rerun.is_empty() && causes.is_empty() => {
            Judgement::Better("no fault is left".into())
        }
        (None, None) if !rerun.is_empty() => {
            Judgement::NoBetter(format!("{} is still wrong", journal.graph().name(causes[0])))
        }
        _ => Judgement::Undecided,
    })
}
