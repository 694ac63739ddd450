//! The folds on histories built in memory.

mod discount;
mod metrics;
mod model;
mod reach;
mod rules;

use std::collections::HashMap;

use serde_json::{Value, json};

use super::Seq;
use super::graph::Graph;
use super::state::State;
use super::traits::Fold;
use super::trust::Trust;
use super::trust_summary::TrustSummary;
use crate::event::{Chain, ContentId, EventHash, Link, OwnedEvent, ResolvedLinks, Salt};
use crate::testing::{drafts, id};

/// A history and its graph. A step is marked with its name, so lines can say `@name`.
#[derive(Clone, Default)]
struct TestHistory {
    events: Vec<OwnedEvent>,
    graph: Graph,
    marks: HashMap<String, EventHash>,
    chain: Chain,
}

impl TestHistory {
    fn of(lines: &[Value]) -> Self {
        let mut history = Self::default();
        for line in lines {
            history.add(line);
        }
        history
    }

    fn seal(&mut self, line: &Value) -> OwnedEvent {
        let draft = drafts(std::slice::from_ref(line)).remove(0);
        let hash = |link: &Link| match link {
            Link::Hash(hash) => *hash,
            Link::Mark(mark) => self.marks[mark],
        };
        let resolved =
            draft.links.as_ref().map_or_else(ResolvedLinks::default, |links| ResolvedLinks {
                deps: links.deps.iter().flatten().map(hash).collect(),
                parts: links.parts.iter().flatten().map(hash).collect(),
                in_data: links.in_data.iter().map(|entry| Some(hash(&entry.link))).collect(),
                content: links
                    .content
                    .iter()
                    .map(|item| ContentId::of(&Salt([1; 32]), &item.digest))
                    .collect(),
            });
        let mut bytes = Vec::new();
        let hash = draft.seal(&id("s"), &resolved, &mut self.chain, &mut bytes).unwrap();
        self.marks.extend(line["data"]["name"].as_str().map(|name| (name.to_owned(), hash)));
        bytes.pop();
        OwnedEvent::check(bytes).unwrap()
    }

    fn add(&mut self, line: &Value) -> Seq {
        let event = self.seal(line);
        self.graph.step(event.get()).unwrap();
        self.events.push(event);
        self.graph.len() - 1
    }

    fn trust(&self) -> Trust {
        Trust::of(&self.graph).unwrap()
    }

    fn summary(&self) -> TrustSummary {
        TrustSummary::of(&self.graph, &self.trust())
    }

    fn states(&self) -> Vec<State> {
        let trust = self.trust();
        self.graph.live().map(|step| trust.state(step)).collect()
    }

    fn names(&self, steps: impl Iterator<Item = Seq>) -> Vec<&str> {
        steps.map(|step| self.graph.name(step)).collect()
    }

    /// The names of the steps directly upstream of the last event.
    fn last_follows(&self) -> Vec<&str> {
        self.names(self.graph.upstream(self.graph.len() - 1).map(|(step, _)| step))
    }
}

fn fork(boundary: Option<EventHash>, keep_trusted: bool) -> Value {
    let data = json!({ "parent": "p", "parent_size": 1, "boundary": boundary, "keep_trusted": keep_trusted });
    json!({ "event": "session_forked", "data": data })
}

/// A step with more fields in its `data`.
fn step_with(name: &str, mut data: Value) -> Value {
    data["name"] = name.into();
    json!({ "event": "step_captured", "data": data })
}
