//! Counts of agents, tools, model calls and tokens.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use schemars::JsonSchema;
use serde::Serialize;

use super::repeats::Repeats;
use crate::event::{
    Digest, Event, EventHash, Facts, Kind, Outcome, SessionId, Source, Timestamp, Usage,
};

/// `None` means that the log does not record the figure; it is never a zero.
#[derive(Debug, Default, PartialEq, Serialize, JsonSchema)]
pub(crate) struct Metrics {
    pub(crate) session_id: Option<SessionId>,
    pub(crate) started_at: Option<Timestamp>,
    pub(crate) ended_at: Option<Timestamp>,
    pub(crate) duration_ms: Option<i64>,
    /// How it ended, as `session_ended` says.
    pub(crate) status: Option<String>,
    pub(crate) agents: AgentCounts,
    pub(crate) tools: ToolCounts,
    pub(crate) llm_calls: Option<u64>,
    pub(crate) tokens: TokenCounts,
    pub(crate) iterations: u64,
    pub(crate) checkpoints: u64,
    pub(crate) errors: u64,
}

#[derive(Debug, Default, PartialEq, Serialize, JsonSchema)]
pub(crate) struct AgentCounts {
    pub(crate) spawned: u64,
    pub(crate) succeeded: u64,
    pub(crate) failed: u64,
    pub(crate) by_type: BTreeMap<String, u64>,
    /// Those whose result says how they did, `partial` included.
    #[serde(skip)]
    pub(crate) finished: u64,
}

#[derive(Debug, Default, PartialEq, Serialize, JsonSchema)]
pub(crate) struct ToolCounts {
    pub(crate) total_calls: u64,
    pub(crate) failed: Option<u64>,
    pub(crate) by_tool: BTreeMap<String, u64>,
    /// The calls that name no agent.
    #[serde(skip)]
    pub(crate) by_lead: u64,
}

#[derive(Debug, Default, PartialEq, Serialize, JsonSchema)]
pub(crate) struct TokenCounts {
    pub(crate) input: Option<u64>,
    pub(crate) output: Option<u64>,
    pub(crate) cache_read: Option<u64>,
    pub(crate) cache_write: Option<u64>,
    pub(crate) estimated_input: Option<u64>,
    pub(crate) estimated_output: Option<u64>,
    pub(crate) total: Option<u64>,
    /// Claude Code can save a placeholder for a response's output, and never correct it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) output_is_lower_bound: bool,
}

/// The figures of one step that an amendment can still change.
struct Counted {
    kind: Kind,
    inferred: bool,
    calls: u32,
    outcome: Option<Outcome>,
    usage: Option<Box<Usage>>,
}

/// One fork tree, whose steps are held until the tree ends.
#[derive(Default)]
struct Tree {
    steps: HashMap<EventHash, Counted>,
    /// Only an agent's last result says how it did.
    last_results: HashMap<String, EventHash>,
    span: Option<(Timestamp, Timestamp)>,
    repeats: Repeats,
}

/// Takes each event once: one history, or each session of a store after its parent.
#[derive(Default)]
pub(crate) struct MetricsFold {
    metrics: Metrics,
    tree: Tree,
    /// The imported calls seen so far, so that copied history counts once.
    imported: HashSet<Digest>,
}

impl MetricsFold {
    pub(crate) fn step(&mut self, event: Event<'_>) {
        let facts = event.facts();
        let (kind, key) = (event.kind(), self.tree.repeats.key(event, &facts));
        let timed = kind.is_step() || matches!(kind, Kind::SessionStarted | Kind::SessionEnded);
        if timed && !facts.untimed {
            let time = event.timestamp();
            let (first, last) = self.tree.span.unwrap_or((time, time));
            self.tree.span = Some((first.min(time), last.max(time)));
        }
        match kind {
            Kind::SessionEnded => {
                let time = Some(event.timestamp()).filter(|_| !facts.untimed);
                self.metrics.ended_at = self.metrics.ended_at.max(time);
                self.metrics.status = facts.status.map(Into::into);
            }
            Kind::SessionForked => {
                (self.metrics.ended_at, self.metrics.status) = (None, None);
            }
            Kind::Own if event.type_name() == Source::EVENT => {
                self.metrics.tokens.output_is_lower_bound |=
                    event.data().get_str("format").is_some_and(|it| it == "claude-code");
            }
            Kind::StepAmended => {
                if let Some(step) = facts.subject.and_then(|hash| self.tree.steps.get_mut(&hash)) {
                    step.outcome = facts.outcome().or(step.outcome);
                    step.calls = calls(&facts).unwrap_or(step.calls);
                    step.usage = facts.usage.map(Box::new).or(step.usage.take());
                }
            }
            _ if kind.is_step() && key.is_none_or(|key| self.imported.insert(key)) => {
                self.count(event, &facts)
            }
            _ => {}
        }
    }

    fn count(&mut self, event: Event<'_>, facts: &Facts<'_>) {
        let Self { metrics, tree, .. } = self;
        match event.kind() {
            Kind::AgentSpawned => {
                metrics.agents.spawned += 1;
                tally(&mut metrics.agents.by_type, facts.agent_type.as_deref());
            }
            Kind::ToolCalled => {
                metrics.tools.total_calls += 1;
                metrics.tools.by_lead += u64::from(facts.agent_id.is_none());
                tally(&mut metrics.tools.by_tool, facts.tool_name.as_deref());
            }
            Kind::ResultReceived => {
                let agent = facts.agent_id.as_deref();
                let earlier =
                    agent.and_then(|id| tree.last_results.insert(id.into(), event.hash()));
                if let Some(earlier) = earlier.and_then(|hash| tree.steps.get_mut(&hash)) {
                    earlier.kind = Kind::Custom;
                }
            }
            Kind::IterationStarted => metrics.iterations += 1,
            Kind::CheckpointSaved => metrics.checkpoints += 1,
            Kind::ErrorOccurred => metrics.errors += 1,
            _ => {}
        }
        let (outcome, usage) = (facts.outcome(), facts.usage.map(Box::new));
        let counted = Counted {
            kind: event.kind(),
            inferred: facts.inferred,
            calls: calls(facts).unwrap_or(1),
            outcome,
            usage,
        };
        tree.steps.insert(event.hash(), counted);
    }

    /// Call between fork trees, to free their steps. Sums do not depend on the map's order.
    pub(crate) fn end_tree(&mut self) {
        let (tree, metrics) = (std::mem::take(&mut self.tree), &mut self.metrics);
        if let Some((first, last)) = tree.span {
            metrics.started_at = Some(metrics.started_at.map_or(first, |known| known.min(first)));
            let duration = metrics.duration_ms.get_or_insert(0);
            *duration = duration.saturating_add(last.millis() - first.millis());
        }
        for step in tree.steps.into_values() {
            let failed = step.outcome.map(|outcome| u64::from(outcome == Outcome::Failed));
            match step.kind {
                Kind::ToolCalled => add(&mut metrics.tools.failed, failed),
                Kind::ResultReceived => {
                    metrics.agents.failed += failed.unwrap_or(0);
                    metrics.agents.finished += u64::from(step.outcome.is_some());
                    metrics.agents.succeeded += u64::from(step.outcome == Some(Outcome::Succeeded));
                }
                Kind::LlmCalled if !step.inferred || step.usage.is_some() => {
                    add(&mut metrics.llm_calls, Some(step.calls.into()));
                }
                _ => {}
            }
            if let Some(usage) = step.usage {
                metrics.tokens.add(&usage);
            }
        }
    }

    pub(crate) fn finish(mut self, session_id: Option<SessionId>) -> Metrics {
        self.end_tree();
        if self.metrics.tools.total_calls == 0 {
            self.metrics.tools.failed = Some(0);
        }
        self.metrics.status.take_if(|_| session_id.is_none());
        Metrics { session_id, ..self.metrics }
    }
}

impl TokenCounts {
    /// A cached prefix is read again at every call, so it measures the count of calls, not the work.
    pub(crate) fn without_cache_reads(&self) -> Option<u64> {
        Some(self.total?.saturating_sub(self.cache_read.unwrap_or(0)))
    }

    pub(crate) fn has_estimates(&self) -> bool {
        self.estimated_input.or(self.estimated_output).is_some()
    }

    fn add(&mut self, usage: &Usage) {
        let (input, output) = match usage.estimated {
            true => (&mut self.estimated_input, &mut self.estimated_output),
            false => (&mut self.input, &mut self.output),
        };
        let totals = [input, output, &mut self.cache_read, &mut self.cache_write];
        for (total, count) in totals.into_iter().zip(usage.buckets()) {
            add(total, count);
            add(&mut self.total, count);
        }
    }
}

fn calls(facts: &Facts<'_>) -> Option<u32> {
    facts.call_count.map(|count| count.try_into().unwrap_or(u32::MAX))
}

fn add(total: &mut Option<u64>, count: Option<u64>) {
    if let Some(count) = count {
        *total = Some(total.unwrap_or(0).saturating_add(count));
    }
}

fn tally(counts: &mut BTreeMap<String, u64>, name: Option<&str>) {
    let name = name.unwrap_or("unknown");
    match counts.get_mut(name) {
        Some(count) => *count += 1,
        None => drop(counts.insert(name.to_owned(), 1)),
    }
}
