//! Makes steps of spans.
//!
//! A trace says what contained what, but not what used what. So each step follows all that its agent
//! did before it, except tools that were running beside it.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::conventions::Role;
use super::span::Span;
use super::tree::{NodeIndex, SpanNode, SpanTree};
use crate::event::own::SourceRecord;
use crate::event::{Kind, Usage};
use crate::import::output::event::ParsedEvent;

/// The events of all the spans in `tree`, in the order in which the spans started and ended.
pub(super) fn events_of(tree: &SpanTree) -> Vec<ParsedEvent> {
    let nodes = &tree.nodes[..];
    let mut builder = EventBuilder {
        nodes,
        enclosing: enclosing_spans(nodes),
        frontiers: HashMap::default(),
        events: Vec::new(),
    };
    for SpanBoundary { is_end, node: Reverse(index), .. } in boundaries_in_order(nodes) {
        if is_end { builder.end_span(index) } else { builder.start_span(index) }
    }
    let mut events = builder.events;
    if let Some(first) = nodes.first() {
        let no_tokens = Usage::from_buckets([Some(0), Some(0), None, None]);
        for key in &tree.overcounted {
            let correction = first.span.origin_at(0).amendment(key, format!("{key}:repeated"));
            events.push(correction.set("usage", no_tokens).set("call_count", 0));
        }
    }
    events
}

/// The start or the end of a span. They sort by time, and at equal times, as brackets nest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SpanBoundary {
    nanos: u64,
    /// For a start, the span itself. For an end, its last descendant.
    position: NodeIndex,
    is_end: bool,
    /// Of spans that end at the same position, the innermost ends first.
    node: Reverse<NodeIndex>,
}

fn boundaries_in_order(nodes: &[SpanNode]) -> Vec<SpanBoundary> {
    let mut last_descendant: Vec<_> = (0..nodes.len()).collect();
    for (index, node) in nodes.iter().enumerate().rev() {
        if let Some(parent) = node.parent {
            last_descendant[parent] = last_descendant[parent].max(last_descendant[index]);
        }
    }
    let mut boundaries = Vec::with_capacity(2 * nodes.len());
    for (index, SpanNode { start, end, .. }) in nodes.iter().enumerate() {
        let node = Reverse(index);
        boundaries.push(SpanBoundary { nanos: *start, position: index, is_end: false, node });
        let position = last_descendant[index];
        boundaries.push(SpanBoundary { nanos: *end, position, is_end: true, node });
    }
    boundaries.sort_unstable();
    boundaries
}

/// The agent and the tool that a span lies in.
#[derive(Clone, Copy, Default)]
struct Enclosing {
    /// The span of its agent, which may be the span itself.
    agent: Option<NodeIndex>,
    /// The nearest span of a tool above it.
    tool: Option<NodeIndex>,
}

/// What each of `nodes` lies in.
///
/// Two nested agent spans are one agent, unless their names differ or a tool lies between them.
fn enclosing_spans(nodes: &[SpanNode]) -> Vec<Enclosing> {
    let mut all = Vec::<Enclosing>::with_capacity(nodes.len());
    for (index, node) in nodes.iter().enumerate() {
        let mut enclosing = node.parent.map_or(Enclosing::default(), |parent| all[parent]);
        if node.parent.is_some_and(|parent| nodes[parent].span.role == Role::Tool) {
            enclosing.tool = node.parent;
        }
        let is_same_agent = |outer: NodeIndex| {
            enclosing.tool < Some(outer) && may_be_same_agent(&node.span, &nodes[outer].span)
        };
        if node.span.role == Role::Agent && !enclosing.agent.is_some_and(is_same_agent) {
            enclosing.agent = Some(index);
        }
        all.push(enclosing);
    }
    all
}

/// Whether two spans give their agent the same name, however it is spelt, or one gives none.
fn may_be_same_agent(inner: &Span, outer: &Span) -> bool {
    let letters = |span: &Span| span.agent_name.to_lowercase().replace(['-', '_', ' '], "");
    let [inner, outer] = [inner, outer].map(letters);
    inner == outer || inner.is_empty() || outer.is_empty()
}

/// The steps that one agent's next step follows.
#[derive(Default)]
struct Frontier {
    keys: Vec<String>,
    /// Set if those steps are all tool calls.
    running_tools: Option<RunningTools>,
}

/// Tool calls that overlap in time, and so do not follow one another.
struct RunningTools {
    /// The keys of the steps that they all follow.
    deps: Vec<String>,
    /// When the first of them ends. A call that starts before then is one of them.
    first_end: u64,
}

/// Makes the events of spans as they start and end.
struct EventBuilder<'t> {
    nodes: &'t [SpanNode],
    enclosing: Vec<Enclosing>,
    /// Each agent's frontier, by the agent's span. Steps outside any agent share one.
    frontiers: HashMap<Option<NodeIndex>, Frontier>,
    events: Vec<ParsedEvent>,
}

impl EventBuilder<'_> {
    /// Whether the span starts an agent of its own.
    fn is_agent(&self, index: NodeIndex) -> bool {
        self.enclosing[index].agent == Some(index)
    }

    /// The agent of the span's parent.
    fn outer_agent(&self, index: NodeIndex) -> Option<NodeIndex> {
        self.enclosing[self.nodes[index].parent?].agent
    }

    fn agent_id(&self, agent: Option<NodeIndex>) -> Option<&str> {
        agent.map(|agent| self.nodes[agent].span.id.as_str())
    }

    fn start_span(&mut self, index: NodeIndex) {
        let node = &self.nodes[index];
        let SpanNode { span, key, .. } = node;
        let origin = span.origin_at(span.start);
        let model_call = |key: &str| {
            let step = origin.event(Kind::LlmCalled, key).set("model", &span.model);
            let step = step.set("usage", node.usage).correcting(&["usage"]);
            step.set("inferred", node.usage.is_none().then_some(true))
        };
        let is_model_call =
            node.usage.is_some() || (span.role == Role::Model && !node.contains_model_call);
        let event = match span.role {
            Role::Agent if self.is_agent(index) => {
                let outer = self.outer_agent(index);
                let keys = self.frontiers.entry(outer).or_default().keys.clone();
                self.frontiers.insert(Some(index), Frontier { keys, running_tools: None });
                origin
                    .event(Kind::AgentSpawned, key)
                    .set("model", &span.model)
                    .set("agent_type", &span.agent_name)
                    .set("parent_agent", self.agent_id(outer))
                    .span_text("prompt", span.input.as_ref())
            }
            Role::Tool => {
                let step = origin.event(Kind::ToolCalled, key).set("tool_name", &span.tool_name);
                with_outcome(step, span, "output")
            }
            Role::Retrieval => {
                let step = origin.event(Kind::StepCaptured, key).set("name", "retrieval");
                with_outcome(step, span, "output")
            }
            _ if is_model_call => with_outcome(model_call(key), span, "text"),
            Role::Container if span.input.is_some() && span.parent.is_none() => {
                origin.event(Kind::TaskAssigned, key).span_text("prompt", span.input.as_ref())
            }
            _ => origin
                .own(key, &SourceRecord::of_type("span"))
                .span_text("record", span.record.as_ref()),
        };
        let event = match event.is_step() {
            true => event
                .span_text("instructions", span.instructions.as_ref())
                .span_text("details", span.details.as_ref()),
            false => event,
        };
        // An agent or a tool that reports tokens made a model call that has no span.
        let implies_model_call = is_model_call && event.kind() != Kind::LlmCalled;
        self.push(index, event);
        if implies_model_call {
            self.push(index, model_call(&format!("{key}:usage")));
        }
    }

    fn end_span(&mut self, index: NodeIndex) {
        let node = &self.nodes[index];
        let span = &node.span;
        let key = format!("{}:end", node.key);
        let origin = span.origin_at(span.end);
        let is_unexplained_failure = span.role == Role::Container
            && span.failed
            && !node.contains_failure
            && self.enclosing[index].tool.is_none();
        if self.is_agent(index) {
            let result = origin
                .event(Kind::ResultReceived, &key)
                .set("success", !span.failed)
                .set("duration_ms", span.duration_ms())
                .span_text("output", span.output.as_ref().or(span.message.as_ref()));
            self.push(index, result);
            self.frontiers.entry(self.outer_agent(index)).or_default().keys.push(key);
        } else if is_unexplained_failure {
            let error = origin.event(Kind::ErrorOccurred, key).set("error_type", "span_error");
            self.push(index, error.span_text("message", span.message.as_ref()));
        } else if span.refuses_parent {
            self.events
                .push(origin.amendment(&span.parent_key().unwrap_or_default(), key).denied());
        } else if span.name == "claude_code.tool.execution" && span.failed {
            // Only this child says how its tool did.
            let tool = span.parent_key().unwrap_or_default();
            self.events.push(origin.amendment(&tool, key).set("success", false));
        }
    }

    /// Adds an event of the span at `index`. A step is given its agent and its edges.
    fn push(&mut self, index: NodeIndex, event: ParsedEvent) {
        let node = &self.nodes[index];
        let Enclosing { agent, tool } = self.enclosing[index];
        let event = event.set("parent_span", &node.span.parent);
        if !event.is_step() {
            self.events.push(event);
            return;
        }
        let step = event.set("agent_id", self.agent_id(agent));
        let is_tool_call = step.kind() == Kind::ToolCalled;
        let frontier = self.frontiers.entry(agent).or_default();
        let mut deps = match &mut frontier.running_tools {
            Some(running) if is_tool_call && node.start < running.first_end => {
                running.first_end = running.first_end.min(node.end);
                frontier.keys.push(step.key.clone());
                running.deps.clone()
            }
            _ => {
                let deps = std::mem::replace(&mut frontier.keys, vec![step.key.clone()]);
                frontier.running_tools =
                    is_tool_call.then(|| RunningTools { deps: deps.clone(), first_end: node.end });
                deps
            }
        };
        deps.extend(tool.map(|tool| self.nodes[tool].key.clone()));
        self.events.push(step.after(deps));
    }
}

/// Adds to `step` how `span` went, with its input, and its output as the content `output_name`.
fn with_outcome(step: ParsedEvent, span: &Span, output_name: &str) -> ParsedEvent {
    step.set("success", !span.failed)
        .set("duration_ms", span.duration_ms())
        .span_text("input", span.input.as_ref())
        .span_text(output_name, span.output.as_ref())
        .span_text("message", span.message.as_ref())
}
