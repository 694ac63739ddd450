//! What each step cost and how it went, for the reports that look inside a session.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::seq::Seq;
use super::traits::Fold;
use crate::error::Result;
use crate::event::{Access, ContentId, Event, EventHash, Facts, Kind, Outcome};

/// A step's cost and outcome, amendments included: what a diagnosis and a summary compare.
///
/// It holds figures that are too large to keep in the graph, which every command loads.
#[derive(Clone)]
pub(crate) struct StepProfile {
    pub(crate) seq: Seq,
    pub(crate) hash: EventHash,
    pub(crate) kind: Kind,
    /// The id of its agent. Empty for the lead.
    pub(crate) agent: Rc<str>,
    /// Its tool, its agent type, its type of error or of decision, or its name.
    pub(crate) name: Rc<str>,
    /// When it happened, in milliseconds since the epoch. `None` if the step is untimed.
    pub(crate) millis: Option<i64>,
    pub(crate) duration_ms: Option<f64>,
    pub(crate) outcome: Option<Outcome>,
    /// Whether permission for it was refused, which is no failure of its own.
    pub(crate) is_refused: bool,
    /// Its tokens, less cache reads. `None` also where the figure is that of a whole run.
    pub(crate) tokens: Option<u64>,
    /// The id of its arguments. Equal arguments have equal ids, even where the content was not
    /// kept.
    pub(crate) input: Option<ContentId>,
    /// The keys of the files and tables that it wrote.
    pub(crate) writes: Vec<[u8; 32]>,
    /// The whole `data` of the rarer kinds: spawns, decisions, errors and iterations.
    data: Option<Box<serde_json::Value>>,
}

impl StepProfile {
    /// Whether it is an error, or ran and reported that it failed.
    pub(crate) fn is_failure(&self) -> bool {
        self.kind == Kind::ErrorOccurred
            || (self.outcome == Some(Outcome::Failed) && !self.is_refused)
    }

    /// A field of its `data`. Null if there is none, or if `data` is not kept for its kind.
    pub(crate) fn field(&self, name: &str) -> &serde_json::Value {
        self.data.as_ref().map_or(&serde_json::Value::Null, |data| &data[name])
    }

    /// Takes the outcome, figures and writes from the step's own event or from an amendment.
    fn apply_outcome(&mut self, event: Event<'_>, facts: &Facts<'_>) {
        if let Some(outcome) = facts.outcome() {
            (self.outcome, self.is_refused) = (Some(outcome), facts.is_refusal());
        }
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
    /// Empty for the lead, and for a spawn that gives no id.
    pub(crate) id: &'a str,
    pub(crate) spawn: Option<&'a StepProfile>,
    /// Its last result.
    pub(crate) result: Option<&'a StepProfile>,
    pub(crate) tool_calls: u64,
    /// The times of its first and last steps, in milliseconds.
    pub(crate) span: Option<(i64, i64)>,
}

impl AgentProfile<'_> {
    /// What to call it: its type, or else its id.
    pub(crate) fn label(&self) -> &str {
        match self.spawn.filter(|spawn| !spawn.field("agent_type").is_null()) {
            Some(spawn) => &spawn.name,
            None if self.id.is_empty() && self.spawn.is_none() => "lead",
            None if self.id.is_empty() => "unnamed",
            None => self.id,
        }
    }

    /// How long its result says that it took, or else the time between its first and last steps.
    pub(crate) fn duration_ms(&self) -> Option<f64> {
        let stated = self.result.and_then(|result| result.duration_ms);
        stated.or(self.span.map(|(first, last)| (last - first) as f64))
    }
}

/// An event that starts or ends a session.
pub(crate) struct SessionEvent {
    pub(crate) hash: EventHash,
    pub(crate) data: serde_json::Value,
}

/// The fold that keeps a [`StepProfile`] of each step, and how the session started and ended.
#[derive(Default)]
pub(crate) struct Profile {
    /// In log order.
    pub(crate) steps: Vec<StepProfile>,
    /// The latest `session_started`.
    pub(crate) started: Option<SessionEvent>,
    /// The latest `session_ended`. A fork has not ended when its parent has.
    pub(crate) ended: Option<SessionEvent>,
    /// The outcome of the last run since the last fork.
    pub(crate) last_run: Option<Outcome>,
    /// Where each step is in `steps`, for its amendments.
    positions: HashMap<EventHash, usize>,
    /// Every name, so that the steps can share one copy of each.
    names: HashSet<Rc<str>>,
}

impl Fold for Profile {
    fn step(&mut self, event: Event<'_>) -> Result<()> {
        let facts = event.facts();
        let session_event = || SessionEvent { hash: event.hash(), data: event.data().to_value() };
        match event.kind() {
            Kind::SessionStarted => self.started = Some(session_event()),
            Kind::SessionEnded => self.ended = Some(session_event()),
            Kind::SessionForked => (self.ended, self.last_run) = (None, None),
            Kind::RunFinished => self.last_run = facts.outcome(),
            Kind::StepAmended => {
                if let Some(position) = facts.subject.and_then(|hash| self.positions.get(&hash)) {
                    self.steps[*position].apply_outcome(event, &facts);
                }
            }
            kind if kind.is_step() => {
                let mut step = self.new_step(event, &facts);
                step.apply_outcome(event, &facts);
                self.positions.insert(step.hash, self.steps.len());
                self.steps.push(step);
            }
            _ => {}
        }
        Ok(())
    }
}

impl Profile {
    fn new_step(&mut self, event: Event<'_>, facts: &Facts<'_>) -> StepProfile {
        let data = event.data();
        let (name, keeps_data) = match event.kind() {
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
            agent: self.intern(facts.agent_id.as_deref().unwrap_or_default()),
            name: self.intern(name.as_deref().unwrap_or(event.type_name())),
            millis: (!facts.untimed).then(|| event.timestamp().millis()),
            duration_ms: None,
            outcome: None,
            is_refused: false,
            tokens: None,
            input: event.content_named("input").map(|item| item.id),
            writes: Vec::new(),
            data: keeps_data.then(|| Box::new(data.to_value())),
        }
    }

    /// The shared copy of `name`.
    fn intern(&mut self, name: &str) -> Rc<str> {
        self.names.get(name).cloned().unwrap_or_else(|| {
            let name = Rc::<str>::from(name);
            self.names.insert(name.clone());
            name
        })
    }

    /// Drops the steps that are not wanted. No more events can be folded in after this.
    pub(crate) fn keep_only(&mut self, is_wanted: impl Fn(Seq) -> bool) {
        self.steps.retain(|step| is_wanted(step.seq));
        self.positions = HashMap::default();
    }

    /// The steps of one kind, in log order.
    pub(crate) fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &StepProfile> + Clone {
        self.steps.iter().filter(move |step| step.kind == kind)
    }

    /// A text field of `session_started`.
    pub(crate) fn start_field(&self, field: &str) -> Option<&str> {
        self.started.as_ref()?.data[field].as_str()
    }

    /// How the session says that it ended.
    pub(crate) fn status(&self) -> Option<&str> {
        self.ended.as_ref()?.data["status"].as_str()
    }

    /// The agents, in the order in which they first appear. Each spawn that has no id is an agent
    /// of its own.
    pub(crate) fn agents(&self) -> Vec<AgentProfile<'_>> {
        let mut agents = Vec::<AgentProfile<'_>>::new();
        let mut positions = BTreeMap::new();
        for step in &self.steps {
            let position = match step.kind == Kind::AgentSpawned && step.agent.is_empty() {
                true => agents.len(),
                false => *positions.entry(&*step.agent).or_insert(agents.len()),
            };
            if position == agents.len() {
                agents.push(AgentProfile { id: &step.agent, ..AgentProfile::default() });
            }
            let agent = &mut agents[position];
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
