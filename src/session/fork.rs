//! Starts a new session from a boundary of an old one, by writing one event.

use super::open::OpenSession;
use super::pending::Inheritance;
use crate::error::{Error, Obstacle, Result};
use crate::event::own::VerdictsLost;
use crate::event::{Draft, SessionForked, SessionId, Verdict};
use crate::fold::{Fold, Graph, Seq, State, Trust};
use crate::store::{self, SessionStorage, Store};

/// Where and how to fork.
pub(crate) struct ForkOptions {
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
    pub(crate) fn redo<'a>(
        &'a self,
        parent: &'a OpenSession,
    ) -> impl Iterator<Item = Seq> + Clone + 'a {
        self.dropped.iter().copied().filter(|step| parent.graph.is_live(*step))
    }

    pub(crate) fn kept<'a>(
        &'a self,
        parent: &'a OpenSession,
    ) -> impl Iterator<Item = Seq> + Clone + 'a {
        let mut dropped = self.dropped.iter().peekable();
        parent.graph.live().filter(move |step| {
            while dropped.next_if(|next| **next < *step).is_some() {}
            dropped.peek() != Some(&step)
        })
    }

    /// The dropped steps that did something to the outside world.
    pub(crate) fn effects<'a>(
        &'a self,
        parent: &'a OpenSession,
    ) -> impl Iterator<Item = Seq> + Clone + 'a {
        self.dropped.iter().copied().filter(|step| !parent.graph.effects(*step).is_empty())
    }
}

/// Starts a session from `parent`, which is left at the head that the fork starts from.
pub(crate) fn fork(
    store: &Store,
    parent: &mut OpenSession,
    options: &ForkOptions,
) -> Result<Forked> {
    let session = options.name.clone().map_or_else(|| free_name(store, parent.id(), "fork"), Ok)?;
    parent.require_settings()?;
    // These are checked again under the lock. Checking now keeps a refusal from changing the parent.
    store.require_free(&session)?;
    require_boundary(parent, options)?;
    // A read-only parent cannot record what is pending, so that goes into the fork instead.
    let inherited = match store.require(parent.id())? {
        SessionStorage::Live => parent.record_pending(store)?,
        _ => parent.pending().inheritance.clone(),
    };
    let mut kept_fault = None;
    let (data, boundary, dropped) = store.fork(&session, &parent.id().clone(), |history| {
        parent.advance_to(history)?;
        let (graph, trust) = (&parent.graph, parent.trust()?);
        let boundary = options.at.map(|at| step_meant(parent, at)).transpose()?;
        let forced = match boundary.and_then(|at| objection(parent, &trust, at)) {
            Some(error) if !options.force => return Err(error),
            objection => objection.is_some(),
        };
        let is_fault = |step: &Seq| {
            graph.is_live(*step) && trust.verdict(*step).is_some_and(Verdict::is_fault)
        };
        kept_fault = (0..boundary.filter(|_| !forced).unwrap_or(0))
            .find(is_fault)
            .map(|step| (step, trust.state(step)));
        let plain = parent.history.fork_data(boundary.map(|step| graph.hash(step)));
        let data = SessionForked { keep_trusted: options.keep_trusted, forced, ..plain };
        let dropped = dropped_from(parent.recorded_graph(), boundary, options.keep_trusted)?;
        Ok((Draft::fork(&data, store::now())?, (data, boundary, dropped)))
    })?;
    tracing::info!(parent = %parent.id(), fork = %session, dropped = dropped.len(), "forked");
    let pending = parent.pending();
    if pending.policy.is_some() || !pending.inheritance.withdrawn.is_empty() {
        let mut child = OpenSession::open(store, &session)?;
        child.record_pending_policy(store)?;
        child.copy_withdrawals(store, &pending.inheritance.withdrawn)?;
    }
    Ok(Forked { session, data, boundary, dropped, kept_fault, inherited })
}

/// Refuses as [`fork`] would if the step that `options` name is no boundary, but writes nothing.
pub(crate) fn require_boundary(parent: &OpenSession, options: &ForkOptions) -> Result<()> {
    let (boundary, trust) =
        (options.at.map(|at| step_meant(parent, at)).transpose()?, parent.trust()?);
    let objection = boundary.and_then(|step| objection(parent, &trust, step));
    match objection.filter(|_| !options.force) {
        None => Ok(()),
        Some(error) if parent.pending().inheritance.withdrawn.is_empty() => Err(error),
        Some(error) => Err(error.at("an ancestor has withdrawn trust")),
    }
}

/// The steps that a fork of `parent` at the step `boundary` would drop, if it were made now.
pub(crate) fn steps_dropped_by_fork(
    store: &Store,
    parent: &OpenSession,
    boundary: Option<Seq>,
    keep_trusted: bool,
) -> Result<Vec<Seq>> {
    // A fork event acts on the log before it, which holds what is pending unless it is read-only.
    let graph = match store.require(parent.id())? {
        SessionStorage::Live => &parent.graph,
        _ => parent.recorded_graph(),
    };
    dropped_from(graph, boundary, keep_trusted)
}

fn dropped_from(graph: &Graph, boundary: Option<Seq>, keep_trusted: bool) -> Result<Vec<Seq>> {
    let trust = keep_trusted.then(|| Trust::of(graph)).transpose()?;
    Ok(graph.dropped_by_fork(boundary, trust.as_ref()))
}

/// Forks from the last valid event of a damaged session, keeping every step before it.
///
/// Intact verdicts from after the damage are copied in if they withdraw trust. Others may be lost,
/// so no approval from before the fork counts in it. Returns the valid prefix, the fork, and the
/// damage.
pub(crate) fn salvage(
    store: &Store,
    damaged: &SessionId,
    name: Option<SessionId>,
) -> Result<(OpenSession, Forked, Error)> {
    let mut graph = Graph::default();
    let found = store.valid_prefix(damaged, |event| graph.step(event))?;
    let prefix = OpenSession::open_uncached(store, found.prefix)?;
    let later: Vec<_> = prefix.history.segments().cloned().chain(found.cut_off).collect();
    // Past a rule that this version does not know, withdrawals could be missed.
    prefix.trust()?;
    let inherited = Inheritance::after(
        store,
        &later,
        |_| false,
        prefix.recorded_graph(),
        None,
        &mut <_>::default(),
    )?;
    let session = name.map_or_else(|| free_name(store, damaged, "salvage"), Ok)?;
    let data = SessionForked { salvage: true, ..prefix.history.fork_data(None) };
    store.fork_prefix(&session, &prefix.history, &Draft::fork(&data, store::now())?)?;
    let mut child = OpenSession::open(store, &session)?;
    child.copy_withdrawals(store, &inherited.withdrawn)?;
    child.record_losses(store, &[VerdictsLost::new(prefix.id().clone(), prefix.history.len())])?;
    Ok((
        prefix,
        Forked { session, data, boundary: None, dropped: Vec::new(), kept_fault: None, inherited },
        found.damage,
    ))
}

fn step_meant(session: &OpenSession, at: Seq) -> Result<Seq> {
    match session.graph.verdict_at(at) {
        None if session.graph.is_step(at) => Ok(at),
        Some((subject, Verdict::Trusted)) => Ok(subject),
        _ => Err(Error::refused(format!(
            "{} is neither a step nor a verdict of trusted",
            session.graph.hash(at).short()
        ))
        .hint("`agentlog status` prints the fork command to run")),
    }
}

/// Why `step` is no boundary, if it is none.
fn objection(session: &OpenSession, trust: &Trust, step: Seq) -> Option<Error> {
    let (graph, session) = (&session.graph, session.id());
    let short = |step: Seq| graph.hash(step).short();
    let named = |step: Seq| format!("{} ({})", short(step), graph.name(step));
    let cause =
        trust.cause(graph, step).last().map(|cause| (named(cause.to), trust.state(cause.to)));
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
    let way_on = match (trusted, earlier.find(|step| trust.could_be_boundary(graph, *step))) {
        (Some(trusted), _) => format!(
            "the nearest trusted boundary is {0}: `agentlog fork {0} -s {session}`",
            short(trusted)
        ),
        (None, Some(candidate)) => {
            format!("no trusted boundary comes before it; {}", judge(candidate))
        }
        (None, None) => format!(
            "no step before it is fit to be a boundary; `agentlog fork --restart -s {session}` keeps none"
        ),
    };
    let message = format!("{} is not a trusted boundary: {reason}", named(step));
    let error = Error::refused_by(Obstacle::NotABoundary, message);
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
