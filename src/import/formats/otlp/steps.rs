//! Turns spans into steps. A trace says what contained what, but not what used what, so each step
//! follows all that its agent did before it, except tools that were running beside it.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::conventions::Role;
use super::tree::{Node, Tree};
use crate::event::{Kind, Usage};
use crate::import::item::Item;

/// What one agent's next step follows.
#[derive(Default)]
struct Frontier {
    keys: Vec<String>,
    /// If those are all tools: what they follow, and when the first of them ends.
    beside: Option<(Vec<String>, u64)>,
}

struct Builder<'t> {
    nodes: &'t [Node],
    /// For each span, that of its agent, and the nearest tool that it lies in.
    owners: Vec<(Option<usize>, Option<usize>)>,
    frontiers: HashMap<Option<usize>, Frontier>,
    items: Vec<Item>,
}

pub(super) fn items(tree: &Tree) -> Vec<Item> {
    let nodes = &tree.nodes[..];
    let mut builder =
        Builder { nodes, owners: owners(nodes), frontiers: HashMap::default(), items: Vec::new() };
    // The nodes are in the order of a walk, so a span's last descendant closes its range.
    let mut last: Vec<_> = (0..nodes.len()).collect();
    for (at, node) in nodes.iter().enumerate().rev() {
        node.parent.into_iter().for_each(|parent| last[parent] = last[parent].max(last[at]));
    }
    let starts = nodes.iter().enumerate().map(|(at, it)| (it.start, at, false, Reverse(at)));
    let ends = nodes.iter().enumerate().map(|(at, it)| (it.end, last[at], true, Reverse(at)));
    let mut moments: Vec<_> = starts.chain(ends).collect();
    moments.sort_unstable();
    for (_, _, is_end, Reverse(at)) in moments {
        if is_end { builder.end(at) } else { builder.start(at) }
    }
    let uncount = |key: &String| {
        let amendment = nodes.first()?.span.origin(0).amendment(key, format!("{key}:repeated"));
        let nothing = Usage::from_buckets([Some(0), Some(0), None, None]);
        Some(amendment.set("usage", nothing).set("call_count", 0))
    };
    builder.items.extend(tree.overcounted.iter().filter_map(uncount));
    builder.items
}

/// Two nested agent spans are one agent, unless their names differ or a tool lies between them.
fn owners(nodes: &[Node]) -> Vec<(Option<usize>, Option<usize>)> {
    let mut owners = Vec::<(Option<usize>, Option<usize>)>::with_capacity(nodes.len());
    for (at, node) in nodes.iter().enumerate() {
        let (agent, tool) = node.parent.map_or((None, None), |parent| {
            let is_tool = nodes[parent].span.role == Role::Tool;
            (owners[parent].0, is_tool.then_some(parent).or(owners[parent].1))
        });
        let is_same = |outer: usize| {
            let letters = |name: &str| name.to_lowercase().replace(['-', '_', ' '], "");
            let names = [node, &nodes[outer]].map(|it| letters(&it.span.agent_name));
            tool < Some(outer) && (names[0] == names[1] || names.iter().any(String::is_empty))
        };
        let is_new = node.span.role == Role::Agent && !agent.is_some_and(is_same);
        owners.push((if is_new { Some(at) } else { agent }, tool));
    }
    owners
}

impl Builder<'_> {
    fn is_agent(&self, at: usize) -> bool {
        self.owners[at].0 == Some(at)
    }

    fn outer_agent(&self, at: usize) -> Option<usize> {
        self.owners[self.nodes[at].parent?].0
    }

    fn agent_id(&self, agent: Option<usize>) -> Option<&str> {
        agent.map(|agent| self.nodes[agent].span.id.as_str())
    }

    fn start(&mut self, at: usize) {
        let node = &self.nodes[at];
        let (span, origin) = (&node.span, node.span.origin(node.span.start));
        let ran = |step: Item, output: &str| {
            let step = step.set("success", !span.failed).set("duration_ms", span.duration_ms());
            let step = step.text("input", &span.input).text(output, &span.output);
            step.text("message", &span.message)
        };
        let model_call = |key: &str| {
            let step = origin.step(Kind::LlmCalled, key).set("model", &span.model);
            step.set("usage", node.usage).set("inferred", node.usage.is_none().then_some(true))
        };
        let is_call = node.usage.is_some() || (span.role == Role::Model && !node.wraps_model);
        let step = match span.role {
            Role::Agent if self.is_agent(at) => {
                let outer = self.outer_agent(at);
                let keys = self.frontiers.entry(outer).or_default().keys.clone();
                self.frontiers.insert(Some(at), Frontier { keys, beside: None });
                let step = origin.step(Kind::AgentSpawned, &node.key).set("model", &span.model);
                let step = step.set("agent_type", &span.agent_name).text("prompt", &span.input);
                step.set("parent_agent", self.agent_id(outer))
            }
            Role::Tool => ran(
                origin.step(Kind::ToolCalled, &node.key).set("tool_name", &span.tool_name),
                "output",
            ),
            Role::Retrieval => {
                ran(origin.step(Kind::StepCaptured, &node.key).set("name", "retrieval"), "output")
            }
            _ if is_call => ran(model_call(&node.key), "text"),
            Role::Frame if span.input.is_some() && span.parent.is_none() => {
                origin.step(Kind::TaskAssigned, &node.key).text("prompt", &span.input)
            }
            _ => origin.source_part("span", &node.key, None).text("record", &span.record),
        };
        let hides_call = is_call && Kind::of(&step.event) != Kind::LlmCalled;
        self.add(at, step);
        if hides_call {
            self.add(at, model_call(&format!("{}:usage", node.key)));
        }
    }

    fn end(&mut self, at: usize) {
        let node = &self.nodes[at];
        let (span, key) = (&node.span, format!("{}:end", node.key));
        let origin = span.origin(span.end);
        if self.is_agent(at) {
            let result = origin.step(Kind::ResultReceived, &key).set("success", !span.failed);
            let result = result.set("duration_ms", span.duration_ms());
            self.add(
                at,
                result.text(
                    "output",
                    if span.output.is_some() { &span.output } else { &span.message },
                ),
            );
            let outer = self.frontiers.entry(self.outer_agent(at)).or_default();
            outer.keys.push(key);
        } else if span.role == Role::Frame
            && span.failed
            && !node.wraps_failure
            && self.owners[at].1.is_none()
        {
            let error = origin.step(Kind::ErrorOccurred, key).set("error_type", "span_error");
            self.add(at, error.text("message", &span.message));
        } else if span.name == "claude_code.tool.execution" && span.failed {
            // Only this child says how its tool did.
            let tool = span.parent.as_ref().map(|tool| span.key_of(tool)).unwrap_or_default();
            self.items.push(origin.amendment(&tool, key).set("success", false));
        }
    }

    fn add(&mut self, at: usize, item: Item) {
        let (node, (agent, tool)) = (&self.nodes[at], self.owners[at]);
        let item = item.set("parent_span", &node.span.parent);
        if !item.is_step() {
            return self.items.push(item);
        }
        let item = item.set("agent_id", self.agent_id(agent));
        let is_tool = Kind::of(&item.event) == Kind::ToolCalled;
        let frontier = self.frontiers.entry(agent).or_default();
        let mut deps = match &mut frontier.beside {
            Some((deps, first_end)) if is_tool && node.start < *first_end => {
                *first_end = node.end.min(*first_end);
                frontier.keys.push(item.key.clone());
                deps.clone()
            }
            _ => {
                let deps = std::mem::replace(&mut frontier.keys, vec![item.key.clone()]);
                frontier.beside = is_tool.then(|| (deps.clone(), node.end));
                deps
            }
        };
        deps.extend(tool.map(|tool| self.nodes[tool].key.clone()));
        self.items.push(item.after(deps));
    }
}
