//! Counts of agents, tools, model calls and tokens.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use schemars::JsonSchema;
use serde::Serialize;

use super::repeats::RepeatDetector;
use super::step_usage::{StepUsage, starts_import_with_low_output};
use super::traits::Fold;
use crate::error::Result;
use crate::event::{Digest, Event, EventHash, Facts, Kind, Outcome, SessionId, Timestamp, Usage};

/// What a session, or a whole store, did and used. A figure that the log does not record is null,
/// and never a zero.
#[derive(Debug, Default, PartialEq, Serialize, JsonSchema)]
pub(crate) struct Metrics {
    /// Null for a whole store.
    pub(crate) session_id: Option<SessionId>,
    pub(crate) started_at: Option<Timestamp>,
    pub(crate) ended_at: Option<Timestamp>,
    /// From the first step to the last; for a store, the sum over its fork trees.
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

/// How many subagents were spawned, and how their last results say they did.
#[derive(Debug, Default, PartialEq, Serialize, JsonSchema)]
pub(crate) struct AgentCounts {
    pub(crate) spawned: u64,
    pub(crate) succeeded: u64,
    pub(crate) failed: u64,
    /// How many were spawned of each type.
    pub(crate) by_type: BTreeMap<String, u64>,
    /// Those whose result says how they did, `partial` included.
    #[serde(skip)]
    pub(crate) finished: u64,
}

/// How many tool calls were made, and how many of them failed.
#[derive(Debug, Default, PartialEq, Serialize, JsonSchema)]
pub(crate) struct ToolCounts {
    pub(crate) total_calls: u64,
    pub(crate) failed: Option<u64>,
    /// How many calls were made of each tool.
    pub(crate) by_tool: BTreeMap<String, u64>,
    /// The calls that name no agent.
    #[serde(skip)]
    pub(crate) by_lead: u64,
}

/// How many tokens the model calls used, by kind.
#[derive(Debug, Default, PartialEq, Serialize, JsonSchema)]
pub(crate) struct TokenCounts {
    pub(crate) input: Option<u64>,
    pub(crate) output: Option<u64>,
    pub(crate) cache_read: Option<u64>,
    pub(crate) cache_write: Option<u64>,
    pub(crate) estimated_input: Option<u64>,
    pub(crate) estimated_output: Option<u64>,
    pub(crate) total: Option<u64>,
    /// Whether `output` may be too low. Claude Code can save a placeholder for a response's output,
    /// and never correct it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) output_is_lower_bound: bool,
}

/// The figures of one step, held apart from the totals while an amendment can still change them.
struct CountedStep {
    kind: Kind,
    /// Whether the importer inferred the step, which its source does not record.
    inferred: bool,
    outcome: Option<Outcome>,
    usage: StepUsage,
}

/// A session and its forks, whose steps are held until the tree ends.
#[derive(Default)]
struct ForkTree {
    steps: HashMap<EventHash, CountedStep>,
    /// Each agent's last result, which alone says how it did.
    last_results: HashMap<String, EventHash>,
    /// The times of the first and the last step.
    span: Option<(Timestamp, Timestamp)>,
    repeats: RepeatDetector,
}

/// The fold that gives [`Metrics`].
///
/// It must be given each event once: those of one history, or each session of a store after its
/// parent.
#[derive(Default)]
pub(crate) struct MetricsFold {
    metrics: Metrics,
    tree: ForkTree,
    /// The keys of the imported calls seen so far, so that copied history counts once.
    imported: HashSet<Digest>,
}

impl Fold for MetricsFold {
    fn step(&mut self, event: Event<'_>) -> Result<()> {
        let facts = event.facts();
        let kind = event.kind();
        let repeat_key = self.tree.repeats.key(event, &facts);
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
            Kind::Own => {
                self.metrics.tokens.output_is_lower_bound |= starts_import_with_low_output(event);
            }
            Kind::StepAmended => {
                if let Some(step) = facts.subject.and_then(|hash| self.tree.steps.get_mut(&hash)) {
                    step.outcome = known_outcome(step.kind, &facts).or(step.outcome);
                    step.usage.amend(&facts);
                }
            }
            _ if kind.is_step() && repeat_key.is_none_or(|key| self.imported.insert(key)) => {
                self.count(event, &facts)
            }
            _ => {}
        }
        Ok(())
    }
}

/// How a step of this kind ended. Of a call that only `returned`, that is not recorded.
fn known_outcome(kind: Kind, facts: &Facts<'_>) -> Option<Outcome> {
    let only_returned = kind == Kind::ToolCalled && facts.status.as_deref() == Some("returned");
    facts.outcome().filter(|outcome| *outcome != Outcome::Other || !only_returned)
}

impl MetricsFold {
    /// Counts a step that repeats no other.
    fn count(&mut self, event: Event<'_>, facts: &Facts<'_>) {
        let Self { metrics, tree, .. } = self;
        match event.kind() {
            Kind::AgentSpawned => {
                metrics.agents.spawned += 1;
                count_name(&mut metrics.agents.by_type, facts.agent_type.as_deref());
            }
            Kind::ToolCalled => {
                metrics.tools.total_calls += 1;
                metrics.tools.by_lead += u64::from(facts.agent_id.is_none());
                count_name(&mut metrics.tools.by_tool, facts.tool_name.as_deref());
            }
            Kind::ResultReceived => {
                let agent = facts.agent_id.as_deref();
                let earlier =
                    agent.and_then(|id| tree.last_results.insert(id.into(), event.hash()));
                if let Some(earlier) = earlier.and_then(|hash| tree.steps.get_mut(&hash)) {
                    // Only the last result counts, so the earlier becomes a step of no special kind.
                    earlier.kind = Kind::Custom;
                }
            }
            Kind::IterationStarted => metrics.iterations += 1,
            Kind::CheckpointSaved => metrics.checkpoints += 1,
            Kind::ErrorOccurred => metrics.errors += 1,
            _ => {}
        }

        let counted = CountedStep {
            kind: event.kind(),
            inferred: facts.inferred,
            outcome: known_outcome(event.kind(), facts),
            usage: StepUsage::of(facts),
        };
        tree.steps.insert(event.hash(), counted);
    }

    /// Adds the held steps to the totals, and frees them. Call it between fork trees.
    pub(crate) fn end_tree(&mut self) {
        let tree = std::mem::take(&mut self.tree);
        let metrics = &mut self.metrics;
        if let Some((first, last)) = tree.span {
            metrics.started_at = Some(metrics.started_at.map_or(first, |known| known.min(first)));
            let duration = metrics.duration_ms.get_or_insert(0);
            *duration = duration.saturating_add(last.millis() - first.millis());
        }
        // Only sums are taken, so the map's order does not matter.
        for step in tree.steps.into_values() {
            let failed = step.outcome.map(|outcome| u64::from(outcome == Outcome::Failed));
            match step.kind {
                Kind::ToolCalled => add(&mut metrics.tools.failed, failed),
                Kind::ResultReceived => {
                    metrics.agents.failed += failed.unwrap_or(0);
                    metrics.agents.finished += u64::from(step.outcome.is_some());
                    metrics.agents.succeeded += u64::from(step.outcome == Some(Outcome::Succeeded));
                }
                Kind::LlmCalled if !step.inferred || step.usage.tokens.is_some() => {
                    add(&mut metrics.llm_calls, Some(step.usage.call_count()));
                }
                _ => {}
            }
            if let Some(usage) = step.usage.tokens {
                metrics.tokens.add(&usage);
            }
        }
    }

    /// The totals of the session `session_id`, or with none, of a store.
    pub(crate) fn finish(mut self, session_id: Option<SessionId>) -> Metrics {
        self.end_tree();
        if self.metrics.tools.total_calls == 0 {
            self.metrics.tools.failed = Some(0);
        }
        if session_id.is_none() {
            self.metrics.status = None;
        }
        Metrics { session_id, ..self.metrics }
    }
}

impl TokenCounts {
    /// The total, less the tokens read from a cache. A cached prefix is read again at every call,
    /// so those measure the count of calls, and not the work.
    pub(crate) fn without_cache_reads(&self) -> Option<u64> {
        Some(self.total?.saturating_sub(self.cache_read.unwrap_or(0)))
    }

    /// Whether any of the figures is an estimate.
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

/// Adds `count` to `total`, which stays `None` until some count is recorded.
fn add(total: &mut Option<u64>, count: Option<u64>) {
    if let Some(count) = count {
        *total = Some(total.unwrap_or(0).saturating_add(count));
    }
}

/// Adds one to the count of `name`. It allocates only for a name that is new.
fn count_name(counts: &mut BTreeMap<String, u64>, name: Option<&str>) {
    let name = name.unwrap_or("unknown");
    match counts.get_mut(name) {
        Some(count) => *count += 1,
        None => {
            counts.insert(name.to_owned(), 1);
        }
    }
}
