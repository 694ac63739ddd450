//! Which events a timeline shows.

use std::collections::BTreeSet;

use crate::error::nearest;
use crate::event::own::{ActionsClassed, Intent, OwnData, PlaceNoted, SourceRecord};
use crate::event::{Event, Kind, Policy};
use crate::fold::{Graph, Seq, State, Trust};
use crate::ops::observer::Observer;

/// Another name that `--agent` takes for the lead, which is the agent with no `agent_id`.
const MAIN_AGENT: &str = "main";
const MAX_AGENTS_LISTED: usize = 20;

/// The events to show. An event has to match one value of each list that is not empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct EventFilter {
    /// Whether to include the steps that a fork dropped, an agent's statements, intents, and a transcript's other records.
    pub(crate) all: bool,
    /// Agents' ids. `lead`, or `main`, is the agent that has none.
    pub(crate) agents: Vec<String>,
    /// Types of event, such as `tool_called`.
    pub(crate) types: Vec<String>,
    pub(crate) states: Vec<State>,
}

/// Whether `event` is bookkeeping that would only crowd a timeline.
fn is_detail(event: Event<'_>) -> bool {
    let types = [SourceRecord::TYPE, PlaceNoted::TYPE, ActionsClassed::TYPE, Intent::TYPE];
    let is_for_audit = |field| ["actions", "decided_by", "source_ids", "subject"].contains(&field);
    let only_adds_actions = event.kind() == Kind::StepAmended
        && event.data().get("actions").is_some()
        && event.data().members().all(|(field, _)| is_for_audit(field))
        && event.content().next().is_none();
    types.contains(&event.type_name()) || only_adds_actions
}

impl EventFilter {
    /// Whether `event` gets a row. An amendment is shown or hidden together with its step.
    pub(super) fn shows_row(&self, graph: &Graph, trust: &Trust, event: Event<'_>) -> bool {
        let step = step_of(graph, event);
        let is_hidden = step.is_some_and(|step| graph.is_dropped(step))
            || (is_detail(event) && self.types.is_empty());
        let step_type = step.and_then(|step| graph.kind(step).name());
        (self.all || !is_hidden)
            && (self.wants_type(event.type_name())
                || step_type.is_some_and(|name| self.wants_type(name)))
            && self.wants_step(graph, Some(trust), step)
    }

    /// Whether the stored line of `event` is shown. Only a dropped step is hidden unasked.
    ///
    /// `trust` is needed only if there are states to match.
    pub(super) fn shows_line(
        &self,
        graph: &Graph,
        trust: Option<&Trust>,
        event: Event<'_>,
    ) -> bool {
        (self.all || !graph.is_dropped(event.seq() as Seq))
            && self.wants_type(event.type_name())
            && self.wants_step(graph, trust, step_of(graph, event))
    }

    fn is_by_type_or_state(&self) -> bool {
        !self.types.is_empty() || !self.states.is_empty()
    }

    fn wants_type(&self, name: &str) -> bool {
        self.types.is_empty() || self.types.iter().any(|wanted| wanted == name)
    }

    /// Whether `step` has a wanted agent and state. An event that belongs to no step has neither.
    fn wants_step(&self, graph: &Graph, trust: Option<&Trust>, step: Option<Seq>) -> bool {
        let has_agent = |wanted: &String| step.is_some_and(|step| is_of_agent(graph, step, wanted));
        let has_state = |wanted: &State| {
            step.zip(trust).is_some_and(|(step, trust)| trust.state(step) == *wanted)
        };
        (self.agents.is_empty() || self.agents.iter().any(has_agent))
            && (self.states.is_empty() || self.states.iter().any(has_state))
    }

    /// Says that no event matched, and which agent or type may have been meant.
    pub(super) fn explain_no_match(&self, graph: &Graph, observer: &mut dyn Observer) {
        observer.note(&"no event matches");
        let agents: BTreeSet<_> = graph.live().map(|step| agent_name(graph, step)).collect();
        if self.agents.iter().any(|agent| !agents.contains(agent.as_str())) {
            let listed: Vec<_> = agents.into_iter().take(MAX_AGENTS_LISTED).collect();
            observer.hint(&format_args!("the agents are {}", listed.join(", ")));
        }
        let mut unknown = self.types.iter().filter(|name| Kind::of(name) == Kind::Custom);
        if let Some(near) = unknown.find_map(|name| nearest(name, Kind::known())) {
            observer.hint(&format_args!("did you mean --type {near}?"));
        }
    }
}

/// Tells the statements that only carry an agent from one call to the next, which would bury those calls.
#[derive(Default)]
pub(super) struct AgentStatements {
    /// The runs in which a model has asked for a tool.
    agents_runs: BTreeSet<String>,
    /// How many were left out.
    pub(super) hidden: u64,
}

impl AgentStatements {
    /// Call it with every event, in order.
    pub(super) fn track(&mut self, event: Event<'_>) {
        if event.data().get("tool_calls").is_some() {
            self.agents_runs.extend(event.facts().run_id.as_deref().map(str::to_owned));
        }
    }

    /// Whether `event` is one that printed and changed nothing, and that `filter` does not ask for.
    pub(super) fn hides(&mut self, filter: &EventFilter, trust: &Trust, event: Event<'_>) -> bool {
        if self.agents_runs.is_empty() || filter.all || filter.is_by_type_or_state() {
            return false;
        }
        let facts = event.facts();
        let is_hidden = facts.glue
            && facts.success == Some(true)
            && facts.writes.or(facts.effects).is_none()
            && ["stdout", "stderr"].iter().all(|name| event.content_named(name).is_none())
            && trust.state(event.seq() as Seq) == State::NotPipelineStep
            && facts.run_id.as_deref().is_some_and(|run| self.agents_runs.contains(run));
        self.hidden += u64::from(is_hidden);
        is_hidden
    }
}

/// The step that `event` is, or that it amends.
pub(super) fn step_of(graph: &Graph, event: Event<'_>) -> Option<Seq> {
    let seq = event.seq() as Seq;
    if graph.is_step(seq) { Some(seq) } else { graph.amended_at(seq) }
}

fn is_of_agent(graph: &Graph, step: Seq, name: &str) -> bool {
    agent_name(graph, step) == name || (name == MAIN_AGENT && graph.agent(step).is_empty())
}

fn agent_name(graph: &Graph, step: Seq) -> &str {
    match graph.agent(step) {
        "" => Policy::LEAD,
        agent => agent,
    }
}
