//! Trusts a whole run, or all of it but some steps, with ordinary verdicts in one commit.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use super::context::Context;
use super::steps::{Step, StepList, StepSource};
use super::warnings;
use crate::error::{Error, Result, excerpt, nearest};
use crate::event::{EventHash, SessionId, Verdict};
use crate::fold::{Seq, State};
pub(crate) use crate::session::WhyLeft;
use crate::session::{
    Judgement, OpenSession, Run, RunVerdicts, SessionChoice, executed_steps, judge_all,
};
use crate::store::read_key;

/// What to ask of [`trust_run`].
pub(crate) struct TrustRunRequest {
    pub(crate) session: SessionChoice,
    /// A run's id or the start of one, its script, or a REF that is part of it. `None` for the last run.
    pub(crate) run: Option<String>,
    /// The steps to leave as they are: each a REF, or a name that stands for all its steps in the run.
    pub(crate) except: Vec<String>,
    pub(crate) by: Option<String>,
    pub(crate) reason: Option<String>,
    /// The file of a private key to sign with. The key's name takes the place of `by`.
    pub(crate) key_file: Option<PathBuf>,
}

/// The verdicts that were recorded on a run, and how its steps now stand.
#[derive(Serialize, JsonSchema)]
pub(crate) struct TrustedRun {
    pub(crate) session_id: SessionId,
    pub(crate) run_id: String,
    /// Its script or program.
    pub(crate) name: Option<String>,
    /// The hashes of the new verdicts.
    pub(crate) verdicts: Vec<EventHash>,
    /// The step of each verdict.
    pub(crate) judged: StepList,
    /// The steps that got no verdict, without those that ran inside one.
    pub(crate) left: Vec<LeftStep>,
    /// The steps that have the verdict `trusted`, but follow one that has none or a bad one.
    pub(crate) held_back: Vec<HeldBackStep>,
    /// How many of the run's steps have each state.
    #[schemars(with = "BTreeMap<String, u64>")]
    pub(crate) counts: BTreeMap<State, u64>,
}

/// A step that was left as it was.
#[derive(Serialize, JsonSchema)]
pub(crate) struct LeftStep {
    #[serde(rename = "hash")]
    pub(crate) step: Step,
    pub(crate) name: String,
    pub(crate) state: State,
    pub(crate) reason: WhyLeft,
}

/// A step that is provisional or tainted, in spite of its own verdict.
#[derive(Serialize, JsonSchema)]
pub(crate) struct HeldBackStep {
    #[serde(rename = "hash")]
    pub(crate) step: Step,
    pub(crate) name: String,
    pub(crate) state: State,
    /// The step upstream that has no verdict, or a bad one.
    pub(crate) follows: Option<Step>,
}

/// Records `trusted` on each step of a run that needs a verdict. It overrides none.
///
/// Refuses all if the policy would not count one of them.
pub(crate) fn trust_run(
    context: &mut Context<'_>,
    request: &TrustRunRequest,
) -> Result<TrustedRun> {
    let mut session = context.open(&request.session)?;
    let runs = Run::all(&session)?;
    let run = find_run(&session, &runs, request.run.as_deref())?;
    let excepted = find_excepted(&session, &runs, run, &request.except)?;
    let judgement = Judgement {
        verdict: Verdict::Trusted,
        upstream: false,
        contained: false,
        by: request.by.clone(),
        reason: request.reason.clone(),
        key: request.key_file.as_deref().map(read_key).transpose()?,
    };
    // Writing gives the log a new head, after which the loss would no longer show.
    if let Err(lost) = session.history.require_head() {
        context.observer.warn(&lost);
    }
    let mut left = BTreeMap::new();
    let recorded = judge_all(context.store(), &mut session, &judgement, |session| {
        let verdicts = RunVerdicts::of(&session.graph, &*session.trust()?, run, &excepted);
        left = verdicts.left;
        Ok(verdicts.subjects)
    })?;
    let source = StepSource::new(context.store(), session)?;
    if let Some(inherited) = &recorded.inherited {
        warnings::of_copied(context.observer, source.session(), inherited);
    }
    warnings::of_trust(context.observer, source.session());
    let (graph, trust) = (source.graph(), source.trust());
    if run.finished.is_none() {
        context.observer.warn(&"the run has not ended, so any later steps will have no verdict");
    }
    let still_trusted =
        excepted.iter().filter(|step| trust.verdict(**step) == Some(Verdict::Trusted));
    for name in still_trusted.map(|step| graph.name(*step)).collect::<BTreeSet<_>>() {
        context.observer.warn(&format_args!(
            "{} was judged trusted before, and --except does not undo that; judge it `suspect`",
            excerpt(name)
        ));
    }

    let kept_steps = || run.all_steps().filter(|step| !graph.is_dropped(*step));
    let mut counts = BTreeMap::new();
    kept_steps().for_each(|step| *counts.entry(trust.state(step)).or_default() += 1);
    let held_back = kept_steps().filter(|step| {
        trust.has_own_verdict(*step)
            && !graph.is_statement(*step)
            && matches!(trust.state(*step), State::Provisional | State::Tainted)
    });
    let held_back = held_back.map(|step| HeldBackStep {
        step: source.step(step),
        name: graph.name(step).into(),
        state: trust.state(step),
        follows: trust.cause(graph, step).last().map(|link| source.step(link.to)),
    });
    let left = left.into_iter().map(|(step, reason)| LeftStep {
        step: source.step(step),
        name: graph.name(step).into(),
        state: trust.state(step),
        reason,
    });
    Ok(TrustedRun {
        session_id: source.session().id().clone(),
        run_id: run.id.clone(),
        name: run.name.clone(),
        verdicts: recorded.hashes,
        judged: source.list(recorded.subjects),
        left: left.collect(),
        held_back: held_back.collect(),
        counts,
    })
}

/// Whether `text` is the id of a run in the chosen session, or the start of one, and names no event.
pub(crate) fn is_run_id(
    context: &mut Context<'_>,
    choice: &SessionChoice,
    text: &str,
) -> Result<bool> {
    if !text.starts_with("run_") {
        return Ok(false);
    }
    let session = context.open(choice)?;
    Ok(session.find(text)?.is_none()
        && Run::all(&session)?.iter().any(|run| run.id.starts_with(text)))
}

/// The run that `text` names, or else the last. Refuses one that has no step left.
fn find_run<'r>(session: &OpenSession, runs: &'r [Run], text: Option<&str>) -> Result<&'r Run> {
    let last = runs.last().ok_or_else(|| {
        Error::not_found(format!("session {} has no run", session.id()))
            .hint("`agentlog judge REF trusted --upstream` trusts a step and all that led to it")
    })?;
    let run = text.map_or(Ok(last), |text| run_named(session, runs, text))?;
    if run.all_steps().all(|step| session.graph.is_dropped(step)) {
        return Err(Error::refused(format!("{} has no step to judge in {}", run.id, session.id()))
            .hint("`agentlog graph` shows the runs that have live steps"));
    }
    Ok(run)
}

fn run_named<'r>(session: &OpenSession, runs: &'r [Run], text: &str) -> Result<&'r Run> {
    let has_name = |run: &&Run| run.id == text || run.name.as_deref() == Some(text);
    if let Some(run) = runs.iter().rfind(has_name) {
        return Ok(run);
    }
    let mut with_prefix =
        runs.iter().filter(|run| text.starts_with("run_") && run.id.starts_with(text));
    let run = match (with_prefix.next(), with_prefix.next()) {
        (Some(_), Some(_)) => {
            return Err(Error::refused(format!(
                "`{}` starts the ids of several runs",
                excerpt(text)
            ))
            .hint("give more of the id"));
        }
        (Some(run), None) => Some(run),
        _ => session.find(text)?.and_then(|seq| runs.iter().find(|run| run.has(seq))),
    };
    run.ok_or_else(|| {
        Error::not_found(format!(
            "no run of session {} is called `{}`",
            session.id(),
            excerpt(text)
        ))
        .hint("give its id, its script or one of its steps; `agentlog graph` shows the runs")
    })
}

/// The steps that `texts` name in `run`, or inside a step that it reused. Each must name one.
fn find_excepted(
    session: &OpenSession,
    runs: &[Run],
    run: &Run,
    texts: &[String],
) -> Result<BTreeSet<Seq>> {
    let graph = &session.graph;
    let steps: BTreeSet<_> = run.all_steps().chain(executed_steps(session, runs, run)).collect();
    let mut excepted = BTreeSet::new();
    for text in texts {
        let mut found: Vec<_> =
            steps.iter().copied().filter(|step| is_name_of(text, graph.name(*step))).collect();
        if found.is_empty() {
            found.extend(session.find(text)?.filter(|step| steps.contains(step)));
        }
        if found.is_empty() {
            let names: BTreeSet<_> = steps.iter().map(|step| graph.name(*step)).collect();
            let hint = match nearest(text, names) {
                Some(name) => format!("did you mean `{}`?", excerpt(name)),
                None => "`agentlog graph --depth 2 --statements` shows its steps".to_owned(),
            };
            let message = format!("no step of {} is called `{}`", run.id, excerpt(text));
            return Err(Error::not_found(message).hint(hint));
        }
        excepted.extend(found);
    }
    Ok(excepted)
}

/// Whether `text` is the step's `name`, with or without its class and its decorator.
fn is_name_of(text: &str, name: &str) -> bool {
    let function = name.split_once('@').map_or(name, |(function, _decorator)| function);
    name == text
        || function.strip_suffix(text).is_some_and(|start| start.is_empty() || start.ends_with('.'))
}
