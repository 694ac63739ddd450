//! Reads the work of the runs that are being continued, and says which of it is kept.

use foldhash::{HashMap, HashSet};

use super::work::{Status, Work};
use crate::error::{Error, Result};
use crate::event::own::{EffectEnded, Intent, OwnData};
use crate::event::{Event, Json, Kind};
use crate::fold::{Graph, Seq, State, Trust};
use crate::run::identity::{Draw, Identity, StepId, WorkKind};
use crate::session::{OpenSession, Run};
use crate::store::Content;

/// Which steps count as the past.
#[derive(Clone, Copy)]
pub(in crate::run) enum Keeping<'a> {
    /// Those that a fork, which is about to be made, will keep. `dropped` is in log order.
    AsFork { boundary: Option<Seq>, dropped: &'a [Seq] },
    /// Those that no fork dropped, and that nobody distrusts.
    NotDistrusted,
    /// All of one run, and what it was served.
    AsRecorded,
}

/// The work of a run, and of the runs that led up to it.
pub(in crate::run) struct History {
    /// In the order that they started.
    pub(in crate::run) runs: Vec<Run>,
    /// In log order. What only stood for earlier work is left out.
    pub(in crate::run) work: Vec<Work>,
    /// The kept times and ids in the order that they were drawn, each with the index of its run.
    pub(super) draws: Vec<(usize, Draw)>,
}

/// Among the runs that `is_candidate` accepts, the last that no fork has dropped whole.
pub(in crate::run) fn run_to_continue<'a>(
    session: &OpenSession,
    runs: &'a [Run],
    keeping: Keeping<'_>,
    is_candidate: impl Fn(&Run) -> bool,
) -> Result<Option<&'a Run>> {
    let drops = Drops::new(session, keeping)?;
    let mut latest_first = runs.iter().rev().filter(|run| is_candidate(run));
    let is_left = |run: &&Run| {
        !drops.has_event(run.started) || run.steps.iter().any(|step| !drops.has_step(step.seq))
    };
    Ok(latest_first.clone().find(is_left).or(latest_first.next()))
}

impl History {
    /// Reads `run`, the runs that it continued, and any that came between or after them.
    ///
    /// Refuses if the identity of some work is not stored, since that work could then be repeated.
    pub(in crate::run) fn read(
        session: &OpenSession,
        content: &mut Content,
        (all_runs, run): (&[Run], &Run),
        keeping: Keeping<'_>,
    ) -> Result<Self> {
        let is_replay = matches!(keeping, Keeping::AsRecorded);
        let mut runs = runs_around(all_runs, run);
        runs.retain(|other| !is_replay || other.started <= run.started);
        let mut work = read_work(session, content, &runs, !is_replay)?;
        let drops = Drops::new(session, keeping)?;
        let trust = session.trust()?;
        let is_replayed = |work: &Work| is_replay && runs[work.run].id == run.id;
        let dropped = dropped_work(&work, &runs, &drops, &trust, keeping);
        for one in work.iter_mut().filter(|one| dropped.contains(&one.id()) && !is_replayed(one)) {
            one.status = Status::Dropped;
        }
        settle_failures(&mut work);
        let mut draws = Vec::new();
        for one in work.iter_mut().filter(|one| one.status != Status::Dropped) {
            draws.extend(one.identity.draws.drain(..).map(|draw| (one.run, draw)));
        }
        work.retain(|one| !one.is(WorkKind::Repeat));
        Ok(Self { runs, work, draws })
    }
}

/// The runs of the command of `run`, from the first that it continued, at any remove.
fn runs_around(all: &[Run], run: &Run) -> Vec<Run> {
    let continued_by = |later: &&Run| {
        all.iter().find(|it| it.started < later.started && Some(&it.id) == later.continues.as_ref())
    };
    let first = std::iter::successors(Some(run), continued_by).last().unwrap_or(run);
    let is_related = |other: &&Run| {
        other.id == run.id
            || other.has_same_command(run)
            || [other, run].iter().all(|it| it.is_proxied && !it.has_command())
    };
    all.iter().filter(|other| other.started >= first.started).filter(is_related).cloned().collect()
}

/// All work of `runs` that has an identity. An intent and its result are one piece of work.
fn read_work(
    session: &OpenSession,
    content: &mut Content,
    runs: &[Run],
    must_be_whole: bool,
) -> Result<Vec<Work>> {
    let indexes: HashMap<_, _> = runs.iter().enumerate().map(|(at, run)| (&*run.id, at)).collect();
    let mut work = Vec::<Work>::new();
    // The index in `work` of each intent that has no result yet, by its run and its number or scope.
    let mut intents = HashMap::<(usize, String), usize>::default();
    session.history.scan(|event| {
        let run = event.data().get_str("run_id").and_then(|id| indexes.get(&*id).copied());
        let Some(run) = run else { return Ok(()) };
        if let Some(ended) = EffectEnded::of(event) {
            if let Some(index) = intents.remove(&(run, ended.intent.to_string())) {
                let effect = &mut work[index];
                (effect.seq, effect.succeeded) = (event.seq() as Seq, Some(ended.success));
                effect.identity.is_effect = !ended.not_done;
                effect.identity.can_be_served = event.content_named("outcome").is_some();
                effect.items.extend(event.content().map(|(name, item)| (name.into(), item)));
            }
            return Ok(());
        }
        let Some(item) = event.content_named(Identity::ITEM) else { return Ok(()) };
        let Some(identity) = Identity::read(Some(item), content)? else {
            return if must_be_whole { Err(not_stored(event, &runs[run])) } else { Ok(()) };
        };
        let is_seen_tool = identity.kind == WorkKind::SeenTool;
        let key =
            (run, if is_seen_tool { identity.scope.clone() } else { identity.id.to_string() });
        let mut one = work_of(&session.graph, event, run, identity);
        if event.type_name() == Intent::TYPE {
            intents.insert(key, work.len());
        } else if let Some(index) = intents.remove(&key) {
            // The intent stays only for the draws that it carries.
            let intent = &mut work[index];
            (intent.identity.kind, intent.identity.id) = (WorkKind::Repeat, one.identity.id);
            intent.succeeded = Some(true);
            one.items.extend(intent.item("about").map(|about| ("about".into(), about)));
        }
        work.push(one);
        Ok(())
    })?;
    work.sort_by_key(|one| one.seq);
    Ok(work)
}

fn not_stored(event: Event<'_>, run: &Run) -> Error {
    let step = event.hash().short();
    Error::refused(format!(
        "{} cannot be continued: what {step} did was erased, or not kept",
        run.id
    ))
    .hint("a run that is to be continued needs its content, so record it without --no-content")
}

fn work_of(graph: &Graph, event: Event<'_>, run: usize, identity: Identity) -> Work {
    let (seq, data, facts) = (event.seq() as Seq, event.data(), event.facts());
    let stack = data.get("stack").into_iter().flat_map(Json::items).filter_map(Json::as_str);
    let used =
        facts.usage.map(|usage| usage.buckets().into_iter().flatten().fold(0, u64::saturating_add));
    Work {
        seq,
        hash: event.hash(),
        run,
        name: facts.name.unwrap_or_default().into(),
        stack: stack.map(Into::into).collect(),
        items: event.content().map(|(name, item)| (name.into(), item)).collect(),
        status: Status::Kept,
        succeeded: facts.success,
        original: graph.same_as(seq).filter(|_| data.get("reused").is_some_and(Json::is_true)),
        cost_ms: data.get("saved_ms").and_then(Json::as_f64).or(facts.duration_ms).unwrap_or(0.0),
        tokens: used.or(data.get("saved_tokens").and_then(Json::as_u64)).unwrap_or(0),
        tool_calls: data.get("tool_calls").map_or(0, |names| names.items().count()),
        set_by: data.get_str("set_by").map(Into::into),
        given: None,
        identity,
    }
}

/// What the forks of a history have dropped, with one that is about to be made.
struct Drops<'a> {
    graph: &'a Graph,
    /// For each fork, the events that it leaves behind, as the first and the one after the last.
    left_behind: Vec<(Seq, Seq)>,
    by_next_fork: &'a [Seq],
}

impl<'a> Drops<'a> {
    fn new(session: &'a OpenSession, keeping: Keeping<'a>) -> Result<Self> {
        let graph = &session.graph;
        let mut drops = Self { graph, left_behind: Vec::new(), by_next_fork: &[] };
        for seq in (0..graph.len()).filter(|seq| graph.kind(*seq) == Kind::SessionForked) {
            if let Some(fork) = session.event(seq)?.get().fork().filter(|fork| !fork.salvage) {
                let boundary = graph.hashes().iter().position(|hash| Some(*hash) == fork.boundary);
                drops.left_behind.push((boundary.map_or(0, |step| step as Seq + 1), seq));
            }
        }
        if let Keeping::AsFork { boundary, dropped } = keeping {
            drops.left_behind.push((boundary.map_or(0, |step| step + 1), Seq::MAX));
            drops.by_next_fork = dropped;
        }
        Ok(drops)
    }

    fn has_step(&self, step: Seq) -> bool {
        self.graph.is_dropped(step) || self.by_next_fork.binary_search(&step).is_ok()
    }

    /// Whether an event that is no step comes after the boundary of a later fork.
    fn has_event(&self, seq: Seq) -> bool {
        self.left_behind.iter().any(|(first, end)| (*first..*end).contains(&seq))
    }
}

/// The ids of the work that is not to be the past.
fn dropped_work(
    work: &[Work],
    runs: &[Run],
    drops: &Drops<'_>,
    trust: &Trust,
    keeping: Keeping<'_>,
) -> HashSet<(usize, StepId)> {
    let is_step = |one: &&Work| drops.graph.is_step(one.seq);
    let is_judged_bad = |step| trust.verdict(step).is_some_and(|verdict| verdict.taints());
    let is_distrusted = |step| {
        matches!(keeping, Keeping::NotDistrusted)
            && (is_judged_bad(step) || trust.state(step) == State::Tainted)
    };
    let is_out = |step| drops.has_step(step) || is_distrusted(step);
    let (out, kept): (Vec<_>, Vec<_>) = work.iter().filter(is_step).partition(|it| is_out(it.seq));
    let kept: HashSet<_> = kept.into_iter().map(Work::id).collect();
    let bad: HashSet<_> = out.iter().filter(|it| is_judged_bad(it.seq)).map(|it| it.id()).collect();
    // To drop a step that was served is to drop the step that it stood for, and all inside that.
    let originals: HashSet<_> =
        out.iter().filter(|it| it.is(WorkKind::Repeat)).filter_map(|it| it.original).collect();
    let redone: HashSet<_> =
        work.iter().filter(|it| originals.contains(&it.seq)).map(Work::id).collect();

    let is_dropped = |one: &&Work| {
        let is_in_bad_call = one.enclosing().any(|call| bad.contains(&call));
        if one.enclosing().chain([one.id()]).any(|id| redone.contains(&id)) {
            return true;
        }
        if is_step(one) {
            return is_out(one.seq) || (is_in_bad_call && trust.state(one.seq) != State::Trusted);
        }
        // An effect has no verdict of its own. It goes with its call, or else with its place.
        let steps = &runs[one.run].steps;
        let step_before = steps[..steps.partition_point(|step| step.seq < one.seq)].last();
        !one.enclosing().any(|call| kept.contains(&call))
            && !kept.contains(&one.id())
            && (is_in_bad_call
                || drops.has_event(one.seq)
                || step_before.is_some_and(|step| is_distrusted(step.seq)))
    };
    work.iter().filter(is_dropped).map(Work::id).collect()
}

/// Says of each piece of work that did not succeed whether it is still the past.
///
/// It is if its run dealt with it and went on. If not, a continue is to try it again.
fn settle_failures(work: &mut [Work]) {
    let succeeded = |one: &&Work| one.succeeded == Some(true) && !one.is(WorkKind::Repeat);
    let good_calls: HashSet<_> = work.iter().filter(succeeded).map(Work::id).collect();
    let (mut answered_later, mut runs_that_went_on) = (HashSet::default(), HashSet::default());
    for one in work.iter_mut().rev() {
        let attempt = (one.run, one.identity.key.clone());
        if one.succeeded == Some(true) {
            if one.is(WorkKind::Model) {
                runs_that_went_on.insert(one.run);
            }
            answered_later.insert(attempt);
        } else if one.is_kept() {
            let is_in_good_call = one.enclosing().any(|call| good_calls.contains(&call));
            one.status = match one.identity.kind {
                WorkKind::Request
                    if one.succeeded.is_some() && answered_later.contains(&attempt) =>
                {
                    Status::Retried
                }
                // Some effects have no end that can be seen, but for that of their call.
                WorkKind::Effect if is_in_good_call => Status::Kept,
                _ if one.succeeded.is_none() => Status::Unfinished,
                WorkKind::SeenTool => Status::Kept,
                WorkKind::Model => Status::Unfinished,
                _ if is_in_good_call || runs_that_went_on.contains(&one.run) => Status::Kept,
                _ => Status::Unfinished,
            };
        }
    }
}
