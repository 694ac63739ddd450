//! What each step cost and how it went, for the reports that look inside a session.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::seq::Seq;
use crate::event::{Access, ContentId, Event, EventHash, Facts, Json, Kind, Outcome};

#[derive(Clone)]
pub(crate) struct StepProfile {
    pub(crate) seq: Seq,
    pub(crate) hash: EventHash,
    pub(crate) kind: Kind,
    /// Empty for the lead.
    pub(crate) agent: Rc<str>,
    /// Its tool, its agent type, its type of error or of decision, or its name.
    pub(crate) name: Rc<str>,
    pub(crate) millis: Option<i64>,
    pub(crate) duration_ms: Option<f64>,
    pub(crate) outcome: Option<Outcome>,
    /// Without cache reads. `None` also where the figure is that of a whole run.
    pub(crate) tokens: Option<u64>,
    /// Equal arguments have equal ids, even where the content was not kept.
    pub(crate) input: Option<ContentId>,
    pub(crate) writes: Vec<[u8; 32]>,
    /// The whole `data` of the rarer kinds: spawns, decisions, errors and iterations.
    data: Option<Box<serde_json::Value>>,
}

impl StepProfile {
    pub(crate) fn is_failure(&self) -> bool {
        self.kind == Kind::ErrorOccurred || self.outcome == Some(Outcome::Failed)
    }

    pub(crate) fn field(&self, name: &str) -> &serde_json::Value {
        self.data.as_ref().map_or(&serde_json::Value::Null, |data| &data[name])
    }

    fn take_outcome(&mut self, event: Event<'_>, facts: &Facts<'_>) {
        self.outcome = facts.outcome().or(self.outcome);
        self.duration_ms = facts.duration_ms.or(self.duration_ms);
        if let Some(usage) = facts.usage.filter(|_| event.data().get("usage_of_run").is_none()) {
            let counts = [usage.input, usage.output, usage.cache_write];
            self.tokens = counts.into_iter().flatten().reduce(u64::saturating_add);
        }
        self.writes.extend(Access::list(event, facts.writes).map(|write| write.place.key()));
    }
}

/// One agent's part in a session.
#[derive(Default)]
pub(crate) struct AgentProfile<'a> {
    pub(crate) id: &'a str,
    pub(crate) spawn: Option<&'a StepProfile>,
    /// Its last.
    pub(crate) result: Option<&'a StepProfile>,
    pub(crate) tool_calls: u64,
    pub(crate) span: Option<(i64, i64)>,
}

impl AgentProfile<'_> {
    pub(crate) fn label(&self) -> &str {
        match self.spawn.filter(|spawn| !spawn.field("agent_type").is_null()) {
            Some(spawn) => &spawn.name,
            None if self.id.is_empty() && self.spawn.is_none() => "lead",
            None if self.id.is_empty() => "unnamed",
            None => self.id,
        }
    }

    pub(crate) fn duration_ms(&self) -> Option<f64> {
        let stated = self.result.and_then(|result| result.duration_ms);
        stated.or(self.span.map(|(first, last)| (last - first) as f64))
    }
}

#[derive(Default)]
pub(crate) struct Profile {
    /// In log order.
    pub(crate) steps: Vec<StepProfile>,
    /// The hash and `data` of the latest such event. A fork has not ended when its parent has.
    pub(crate) started: Option<(EventHash, serde_json::Value)>,
    pub(crate) ended: Option<(EventHash, serde_json::Value)>,
    pub(crate) last_run: Option<Outcome>,
    at: HashMap<EventHash, usize>,
    names: HashSet<Rc<str>>,
}

impl Profile {
    pub(crate) fn step(&mut self, event: Event<'_>) {
        let (facts, data) = (event.facts(), event.data());
        match event.kind() {
            Kind::SessionStarted => self.started = Some((event.hash(), data.to_value())),
            Kind::SessionEnded => self.ended = Some((event.hash(), data.to_value())),
            Kind::SessionForked => (self.ended, self.last_run) = (None, None),
            Kind::RunFinished => self.last_run = facts.outcome(),
            Kind::StepAmended => {
                let step = facts.subject.and_then(|subject| self.at.get(&subject));
                step.into_iter().for_each(|at| self.steps[*at].take_outcome(event, &facts));
            }
            kind if kind.is_step() => {
                let mut step = self.new_step(event, &facts, data);
                step.take_outcome(event, &facts);
                self.at.insert(step.hash, self.steps.len());
                self.steps.push(step);
            }
            _ => {}
        }
    }

    fn new_step(&mut self, event: Event<'_>, facts: &Facts<'_>, data: Json<'_>) -> StepProfile {
        let (name, is_rare) = match event.kind() {
            Kind::ToolCalled => (facts.tool_name.clone(), false),
            Kind::LlmCalled => (Some("model call".into()), false),
            Kind::ResultReceived => (Some("agent result".into()), false),
            Kind::AgentSpawned => (facts.agent_type.clone(), true),
            Kind::ErrorOccurred => (data.get_str("error_type"), true),
            Kind::DecisionMade => (data.get_str("decision_type"), true),
            kind => (facts.name.clone(), kind == Kind::IterationStarted),
        };
        StepProfile {
            seq: event.seq().try_into().unwrap_or(Seq::MAX),
            hash: event.hash(),
            kind: event.kind(),
            agent: self.shared(facts.agent_id.as_deref().unwrap_or_default()),
            name: self.shared(name.as_deref().unwrap_or(event.type_name())),
            millis: (!facts.untimed).then(|| event.timestamp().millis()),
            duration_ms: None,
            outcome: None,
            tokens: None,
            input: event.content_named("input").map(|item| item.id),
            writes: Vec::new(),
            data: is_rare.then(|| Box::new(data.to_value())),
        }
    }

    fn shared(&mut self, name: &str) -> Rc<str> {
        self.names.get(name).cloned().unwrap_or_else(|| {
            let name = Rc::<str>::from(name);
            self.names.insert(name.clone());
            name
        })
    }

    /// Call once every event is in.
    pub(crate) fn keep_only(&mut self, is_wanted: impl Fn(Seq) -> bool) {
        self.steps.retain(|step| is_wanted(step.seq));
        self.at = HashMap::default();
    }

    pub(crate) fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &StepProfile> + Clone {
        self.steps.iter().filter(move |step| step.kind == kind)
    }

    /// A text field of `session_started`.
    pub(crate) fn planned(&self, field: &str) -> Option<&str> {
        self.started.as_ref()?.1[field].as_str()
    }

    pub(crate) fn status(&self) -> Option<&str> {
        self.ended.as_ref()?.1["status"].as_str()
    }

    /// In the order in which they first appear. Each spawn that has no id is an agent of its own.
    pub(crate) fn agents(&self) -> Vec<AgentProfile<'_>> {
        let (mut agents, mut at) = (Vec::<AgentProfile<'_>>::new(), BTreeMap::new());
        for step in &self.steps {
            let place = match step.kind == Kind::AgentSpawned && step.agent.is_empty() {
                true => agents.len(),
                false => *at.entry(&*step.agent).or_insert(agents.len()),
            };
            if place == agents.len() {
                agents.push(AgentProfile { id: &step.agent, ..AgentProfile::default() });
            }
            let agent = &mut agents[place];
            match step.kind {
                Kind::AgentSpawned => agent.spawn = Some(step),
                Kind::ResultReceived if !step.agent.is_empty() => agent.result = Some(step),
                Kind::ToolCalled => agent.tool_calls += 1,
                _ => {}
            }
            if let Some(time) = step.millis {
                let (first, last) = agent.span.unwrap_or((time, time));
                agent.span = Some((first.min(time), last.max(time)));
            }
        }
        agents
    }

    /// The steps of each round, each starting with its `iteration_started`.
    pub(crate) fn rounds(&self) -> impl Iterator<Item = &[StepProfile]> {
        let rounds = self.steps.chunk_by(|_, next| next.kind != Kind::IterationStarted);
        rounds.filter(|round| round[0].kind == Kind::IterationStarted)
    }
}
