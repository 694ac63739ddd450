//! Starts a new session from a boundary of an old one, by writing one event.

use super::open::View;
use super::policy::{adopt_policy, pending_policy};
use super::withdrawals::{Inheritance, copy_withdrawals};
use crate::error::{Error, Result};
use crate::event::{Draft, SessionForked, SessionId, Verdict};
use crate::fold::{Graph, Seq, State, Trust};
use crate::store::{self, Residence, Store};

pub(crate) struct ForkRequest {
    /// A step, or the verdict that made it trusted. `None` keeps no step.
    pub(crate) at: Option<Seq>,
    pub(crate) name: Option<SessionId>,
    pub(crate) keep_trusted: bool,
    pub(crate) force: bool,
}

/// A fork, in terms of its parent's graph.
pub(crate) struct Forked {
    pub(crate) session: SessionId,
    pub(crate) data: SessionForked,
    pub(crate) boundary: Option<Seq>,
    /// The steps that it drops, in log order. Those that were live must be redone.
    pub(crate) dropped: Vec<Seq>,
    /// The first failed or suspect step before a trusted boundary. It is kept, like all before it.
    pub(crate) kept_fault: Option<(Seq, State)>,
    /// The withdrawals that were copied on the way.
    pub(crate) inherited: Inheritance,
}

impl Forked {
    pub(crate) fn redo<'a>(&'a self, parent: &'a View) -> impl Iterator<Item = Seq> + Clone + 'a {
        self.dropped.iter().copied().filter(|step| parent.graph.is_live(*step))
    }

    pub(crate) fn kept<'a>(&'a self, parent: &'a View) -> impl Iterator<Item = Seq> + Clone + 'a {
        let mut dropped = self.dropped.iter().peekable();
        parent.graph.live().filter(move |step| {
            while dropped.next_if(|next| **next < *step).is_some() {}
            dropped.peek() != Some(&step)
        })
    }

    /// The dropped steps that did something to the outside world.
    pub(crate) fn effects<'a>(
        &'a self,
        parent: &'a View,
    ) -> impl Iterator<Item = Seq> + Clone + 'a {
        self.dropped.iter().copied().filter(|step| !parent.graph.effects(*step).is_empty())
    }
}

/// Leaves `parent` at the head that the fork starts from.
pub(crate) fn fork(store: &Store, parent: &mut View, request: &ForkRequest) -> Result<Forked> {
    let session =
        request.name.clone().map_or_else(|| free_name(store, parent.session(), "fork"), Ok)?;
    // A read-only parent cannot take its withdrawals or a policy, so they go into the fork instead.
    let read_only = store.require(parent.session())? != Residence::Live;
    let inherited = match read_only {
        true => Inheritance::of(store, parent, &parent.trust()?)?,
        false => copy_withdrawals(store, parent)?,
    };
    let pending = if read_only { &inherited.withdrawn[..] } else { &[] };
    let policy = pending_policy(store, parent)?;
    let mut kept_fault = None;
    let (data, boundary, dropped) = store.fork(&session, &parent.session().clone(), |history| {
        parent.advance(history)?;
        let (graph, trust) = (&parent.graph, parent.trust()?);
        let boundary = request.at.map(|at| step_meant(parent, at)).transpose()?;
        let supposed = (!pending.is_empty() || policy.is_some()).then(|| {
            let mut graph = graph.with_withdrawals(pending)?;
            policy.iter().for_each(|policy| graph.adopt(policy));
            Trust::of(&graph)
        });
        let supposed = supposed.transpose()?;
        let forced = match boundary
            .and_then(|at| objection(parent, supposed.as_ref().unwrap_or(&trust), at))
        {
            Some(error) if !request.force && inherited.withdrawn.is_empty() => return Err(error),
            Some(error) if !request.force => {
                return Err(error.at("an ancestor has withdrawn trust"));
            }
            objection => objection.is_some(),
        };
        let is_fault = |step: &Seq| {
            graph.is_live(*step) && trust.verdict(*step).is_some_and(Verdict::is_fault)
        };
        kept_fault = (0..boundary.filter(|_| !forced).unwrap_or(0))
            .find(is_fault)
            .map(|step| (step, trust.state(step)));
        let plain = parent.history.fork_data(boundary.map(|step| graph.hash(step)));
        let data = SessionForked { keep_trusted: request.keep_trusted, forced, ..plain };
        let dropped = graph.dropped_by_fork(boundary, request.keep_trusted.then_some(&trust));
        Ok((Draft::fork(&data, store::now())?, (data, boundary, dropped)))
    })?;
    if !pending.is_empty() || policy.is_some() {
        let mut view = View::cached(store, &session)?;
        adopt_policy(store, &mut view)?;
        if read_only {
            inherited.copy_into(store, &mut view)?;
        }
    }
    Ok(Forked { session, data, boundary, dropped, kept_fault, inherited })
}

/// Forks from the last valid event of a damaged session, keeping every step before it.
///
/// Intact verdicts from after the damage are copied in if they withdraw trust. Returns the valid
/// prefix, the fork, and the damage.
pub(crate) fn salvage(
    store: &Store,
    damaged: &SessionId,
    name: Option<SessionId>,
) -> Result<(View, Forked, Error)> {
    let mut graph = Graph::default();
    let found = store.valid_prefix(damaged, |event| graph.step(event))?;
    let prefix = View::checked(found.prefix)?;
    let later: Vec<_> = prefix.history.segments().cloned().chain(found.cut_off).collect();
    let inherited = Inheritance::after(store, &prefix, &prefix.trust()?, &later)?;
    let session = name.map_or_else(|| free_name(store, damaged, "salvage"), Ok)?;
    let data = SessionForked { salvage: true, ..prefix.history.fork_data(None) };
    store.fork_prefix(&session, &prefix.history, &Draft::fork(&data, store::now())?)?;
    inherited.copy_into(store, &mut View::cached(store, &session)?)?;
    Ok((
        prefix,
        Forked { session, data, boundary: None, dropped: Vec::new(), kept_fault: None, inherited },
        found.damage,
    ))
}

fn step_meant(view: &View, at: Seq) -> Result<Seq> {
    match view.graph.judgement_at(at) {
        None if view.graph.is_step(at) => Ok(at),
        Some((subject, Verdict::Trusted)) => Ok(subject),
        _ => Err(Error::refused(format!(
            "{} is neither a step nor a verdict of trusted",
            view.graph.hash(at).short()
        ))
        .hint("`agentlog status` prints the fork command to run")),
    }
}

/// Why `step` is no boundary, if it is none.
fn objection(view: &View, trust: &Trust, step: Seq) -> Option<Error> {
    let (graph, session) = (&view.graph, view.session());
    let short = |step: Seq| graph.hash(step).short();
    let named = |step: Seq| format!("{} ({})", short(step), graph.name(step));
    let cause =
        trust.cause(graph, step).last().map(|(cause, _)| (named(*cause), trust.state(*cause)));
    let reason = match (trust.state(step), cause) {
        _ if graph.is_dropped(step) => "an earlier fork dropped it".to_owned(),
        _ if !graph.is_live(step) => "a later run retired it".to_owned(),
        (State::Trusted, _) => return None,
        (State::Tainted, Some((cause, state))) => {
            format!("it is tainted by {cause}, which is {state}")
        }
        (State::Provisional, Some((cause, _))) => {
            format!("it is provisional, as {cause} upstream has no verdict")
        }
        (state, _) => format!("it is {state}"),
    };
    let mut earlier = (0..=step).rev().filter(|step| graph.is_live(*step));
    let trusted = earlier.clone().find(|step| trust.state(*step) == State::Trusted);
    let judge = |step| {
        format!("`agentlog judge {} trusted --upstream -s {session}` makes one", short(step))
    };
    let way_on = match (trusted, earlier.find(|step| trust.could_be_boundary(*step))) {
        (Some(trusted), _) => format!(
            "the nearest trusted boundary is {0}: `agentlog fork {0} -s {session}`",
            short(trusted)
        ),
        (None, Some(candidate)) => {
            format!("no trusted boundary comes before it; {}", judge(candidate))
        }
        (None, None) => format!(
            "no step before it can be trusted; `agentlog fork --restart -s {session}` keeps none"
        ),
    };
    let error = Error::refused(format!("{} is not a trusted boundary: {reason}", named(step)));
    Some(error.hint(format!("{way_on}. With --force, it forks here anyway and records that")))
}

/// `<root>-fork-<n>`. Forks of forks share the numbering, so names stay short.
pub(crate) fn free_name(store: &Store, parent: &SessionId, word: &str) -> Result<SessionId> {
    let is_number = |text: &str| text.parse::<u32>().is_ok();
    let suffixed = parent.as_str().rsplit_once("-fork-").filter(|(_, number)| is_number(number));
    let stem = suffixed.map_or(parent.as_str(), |(stem, _)| stem);
    let stem = format!("{}-{word}-", &stem[..stem.len().min(108)]);
    let taken = store.sessions()?;
    let numbers = taken
        .iter()
        .filter_map(|session| session.as_str().strip_prefix(&stem)?.parse::<u32>().ok());
    format!("{stem}{}", u64::from(numbers.max().unwrap_or(0)) + 1).parse()
}
