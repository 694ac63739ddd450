//! Where a session stands: what went wrong first, and where to go on from.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::context::Context;
use super::spread::Spread;
use super::steps::{Step, StepList, StepSource};
use super::warnings;
use crate::error::{Error, Result};
use crate::event::{EventHash, Kind, SessionForked, SessionId, Verdict};
use crate::fold::{Graph, Reach, Seq, State, Trust, TrustSummary};
use crate::governance::require_trusted;
use crate::session::SessionChoice;

/// What to ask of [`status`].
pub(crate) struct StatusRequest {
    pub(crate) session: SessionChoice,
    /// Which steps to list, if any.
    pub(crate) listing: Option<Listing>,
    /// A step that has to be a trusted boundary. With one, every event is checked.
    pub(crate) require_trusted: Option<String>,
}

/// Which steps to list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Listing {
    Live,
    /// Also those that a fork dropped or a later run retired.
    All,
}

/// Where a session stands.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Status {
    pub(crate) session_id: SessionId,
    pub(crate) head: EventHash,
    pub(crate) counts: StateCounts,
    /// The failed or suspect steps that have no such step upstream.
    pub(crate) root_causes: StepList,
    /// For each of the first five root causes, what used it and what only saw it.
    pub(crate) spread: Vec<Spread>,
    /// The last trusted step before the first root cause.
    pub(crate) resume_from: Option<Step>,
    /// A later step than `resume_from` that a verdict of trusted, with its upstream, would make the boundary.
    pub(crate) boundary_candidate: Option<Step>,
    /// What ancestors withdrew after the fork. The states count it, though this log does not hold it yet.
    pub(crate) withdrawn: Vec<WithdrawnTrust>,
    /// Only if they were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) steps: Option<ListedSteps>,
    /// Why the step in `require_trusted` is not a trusted boundary, if it is not.
    #[serde(skip)]
    pub(crate) gate_failure: Option<Error>,
}

/// How many live steps are in each state.
#[derive(Clone, Copy, JsonSchema)]
#[schemars(with = "BTreeMap<State, u64>", inline)]
pub(crate) struct StateCounts([u64; State::ALL.len()]);

/// A verdict or a new outcome that an ancestor gave an inherited step, after the fork.
#[derive(Serialize, JsonSchema)]
pub(crate) struct WithdrawnTrust {
    /// The inherited step.
    pub(crate) subject: EventHash,
    /// Null for a new outcome.
    pub(crate) verdict: Option<Verdict>,
    /// The ancestor's event.
    pub(crate) hash: EventHash,
    /// The ancestor.
    pub(crate) session_id: SessionId,
}

/// Steps with their names and states.
#[derive(JsonSchema)]
#[schemars(with = "Vec<ListedStep>", inline)]
pub(crate) struct ListedSteps {
    pub(crate) steps: StepList,
    listing: Listing,
}

/// A step in a listing.
#[derive(Serialize, JsonSchema)]
struct ListedStep<'a> {
    hash: EventHash,
    name: &'a str,
    state: State,
    /// For a tainted step, whether it used a fault or only saw one.
    #[serde(skip_serializing_if = "Option::is_none")]
    reach: Option<Reach>,
    /// Only where the steps that are no longer live are listed too.
    #[serde(skip_serializing_if = "Option::is_none")]
    live: Option<bool>,
}

/// Names a session's root causes and where to fork, and counts its steps by state.
pub(crate) fn status(context: &mut Context<'_>, request: &StatusRequest) -> Result<Status> {
    let session = match request.require_trusted {
        Some(_) => context.open_uncached(&request.session)?,
        None => context.open(&request.session)?,
    };
    // The step must be in this very session: in another, it may well be trusted.
    let gate = request.require_trusted.as_deref();
    let gate = gate.map(|text| require_trusted(&session, session.require(text)?));
    let source = StepSource::new(context.store(), session)?;
    let (session, graph) = (source.session(), source.graph());
    warnings::of_trust(context.observer, session);
    let standing = TrustSummary::of(graph, source.trust());
    let withdrawn = session.pending().inheritance.withdrawn.iter().map(|withdrawal| {
        Ok(WithdrawnTrust {
            subject: graph.hash(withdrawal.subject),
            verdict: withdrawal.verdict(),
            hash: withdrawal.origin(),
            session_id: withdrawal.event.get().session_id().parse()?,
        })
    });
    let list = |listing| {
        let steps = match listing {
            Listing::Live => source.list(graph.live()),
            Listing::All => source.list((0..graph.len()).filter(|seq| graph.is_step(*seq))),
        };
        ListedSteps { steps, listing }
    };
    Ok(Status {
        session_id: session.id().clone(),
        head: session.history.head(),
        counts: StateCounts::of(graph, source.trust()),
        root_causes: source.list(standing.root_causes),
        spread: Spread::of_root_causes(&source)?,
        resume_from: standing.resume_from.map(|step| source.step(step)),
        boundary_candidate: standing.candidate.map(|step| source.step(step)),
        withdrawn: withdrawn.collect::<Result<_>>()?,
        steps: request.listing.map(list),
        gate_failure: gate.and_then(Result::err),
    })
}

impl Status {
    fn source(&self) -> &StepSource {
        &self.root_causes.source
    }

    /// How the session was forked, if it is a fork.
    pub(crate) fn fork(&self) -> Option<&SessionForked> {
        self.source().session().history.own().fork.as_ref()
    }

    /// The live steps that reported a failure, and have no verdict.
    pub(crate) fn unjudged_failures(&self) -> StepList {
        let (graph, trust) = (self.source().graph(), self.source().trust());
        let is_one = |step: &Seq| graph.has_failed(*step) && trust.verdict(*step).is_none();
        self.source().list(graph.live().filter(is_one))
    }

    /// The live steps for which permission was refused.
    pub(crate) fn refusals(&self) -> StepList {
        let graph = self.source().graph();
        self.source().list(graph.live().filter(|step| graph.is_refused(*step)))
    }

    /// Where the failure of the last stage arose, if it failed: its last part, for as far down as
    /// that failed too.
    pub(crate) fn origin_of_last_failure(&self) -> Option<Step> {
        let graph = self.source().graph();
        let is_stage = |step: &Seq| !graph.is_statement(*step);
        let has_failed = |step: &Seq| graph.has_failed(*step);
        let last = graph.live().rfind(is_stage).filter(has_failed);
        let inside = |step: &Seq| graph.parts(*step).filter(is_stage).last().filter(has_failed);
        let innermost = std::iter::successors(last, inside).last()?;
        Some(self.source().step(innermost))
    }

    /// Whether a plain fork at `boundary`, or with none a restart, would drop a trusted step.
    pub(crate) fn has_trusted_after(&self, boundary: Option<&Step>) -> bool {
        let (graph, trust) = (self.source().graph(), self.source().trust());
        let boundary = boundary.map(|step| step.seq);
        graph.live().any(|step| Some(step) > boundary && trust.state(step) == State::Trusted)
    }

    /// Whether the first root cause is a model call or tool call that `agentlog run` recorded.
    pub(crate) fn has_fault_in_agents_run(&self) -> Result<bool> {
        self.root_causes.steps.first().map_or(Ok(false), |root| self.is_call_in_agents_run(*root))
    }

    /// Whether the work ends in a failure, in a run of an agent that `agentlog run` recorded.
    pub(crate) fn ends_in_failed_agents_run(&self) -> Result<bool> {
        let (source, Some(origin)) = (self.source(), self.origin_of_last_failure()) else {
            return Ok(false);
        };
        let graph = source.graph();
        let is_call = |step: &Seq| matches!(graph.kind(*step), Kind::ToolCalled | Kind::LlmCalled);
        let Some(call) = graph.live().rfind(is_call) else { return Ok(false) };
        let run_of = |step: Seq| -> Result<_> {
            Ok(source.session().event(step)?.get().data().get_str("run_id").map(String::from))
        };
        Ok(self.is_call_in_agents_run(call)? && run_of(call)? == run_of(origin.seq)?)
    }

    /// Whether `step` is a call that a continue could serve or make again.
    fn is_call_in_agents_run(&self, step: Seq) -> Result<bool> {
        let source = self.source();
        if !matches!(source.graph().kind(step), Kind::ToolCalled | Kind::LlmCalled) {
            return Ok(false);
        }
        let identity = source.session().event(step)?.get().content_named("identity");
        identity.map_or(Ok(false), |item| source.content().has_bytes(item.id))
    }

    /// Whether `step` is a model's response that asked for a tool call which is a root cause.
    pub(crate) fn asked_for_root_cause(&self, step: &Step) -> bool {
        let graph = self.source().graph();
        let was_asked_for = |root: &Seq| {
            graph.kind(*root) == Kind::ToolCalled
                && graph.upstream(*root).any(|(upstream, _)| upstream == step.seq)
        };
        graph.kind(step.seq) == Kind::LlmCalled && self.root_causes.steps.iter().any(was_asked_for)
    }
}

impl StateCounts {
    pub(super) fn of(graph: &Graph, trust: &Trust) -> Self {
        let mut counts = [0; State::ALL.len()];
        graph.live().for_each(|step| counts[trust.state(step) as usize] += 1);
        Self(counts)
    }

    /// Every state, with its count.
    pub(crate) fn iter(self) -> impl Iterator<Item = (State, u64)> + Clone {
        State::ALL.into_iter().zip(self.0)
    }
}

impl Serialize for StateCounts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let by_name: BTreeMap<_, _> =
            self.iter().map(|(state, count)| (state.name(), count)).collect();
        by_name.serialize(serializer)
    }
}

impl Serialize for ListedSteps {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (graph, trust) = (self.steps.source.graph(), self.steps.source.trust());
        serializer.collect_seq(self.steps.steps.iter().map(|&step| ListedStep {
            hash: graph.hash(step),
            name: graph.name(step),
            state: trust.state(step),
            reach: trust.reach(step),
            live: (self.listing == Listing::All).then(|| graph.is_live(step)),
        }))
    }
}
