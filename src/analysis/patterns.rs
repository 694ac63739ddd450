//! Which ways of working succeed, over a whole store.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::profile::live_profile;
use crate::error::Result;
use crate::event::{EventHash, Outcome, SessionId};
use crate::fold::{AgentProfile, Profile, State, TrustSummary};
use crate::session::OpenSession;
use crate::store::Store;

const MAX_EXAMPLES: usize = 3;

/// A session that a pattern counts, cited so that a reader can check it.
#[derive(Clone, Serialize)]
pub(crate) struct ExampleSession {
    session_id: SessionId,
    head: EventHash,
    succeeded: bool,
}

/// One way of working, and how often the sessions that used it succeeded.
#[derive(Default, Serialize)]
pub(crate) struct SuccessPattern {
    pub(crate) name: String,
    pub(crate) sessions: u64,
    pub(crate) succeeded: u64,
    /// The 95% Wilson interval of the success rate.
    pub(crate) interval: [f64; 2],
    examples: Vec<ExampleSession>,
}

/// The ways of working in a store. Each list has the most surely successful first.
#[derive(Default, Serialize)]
pub(crate) struct SuccessPatterns {
    pub(crate) sessions: u64,
    /// How many sessions' logs do not say how they went. They are in no pattern.
    pub(crate) undecided: u64,
    pub(crate) agent_combinations: Vec<SuccessPattern>,
    pub(crate) delegation: Vec<SuccessPattern>,
    pub(crate) iterations: Vec<SuccessPattern>,
}

/// Groups `sessions` by how they worked, and counts the successes in each group.
pub(crate) fn success_patterns(
    store: &Store,
    sessions: impl IntoIterator<Item = SessionId>,
) -> Result<SuccessPatterns> {
    let mut patterns = SuccessPatterns::default();
    let [mut by_agents, mut by_delegation, mut by_rounds] = <[PatternTable; 3]>::default();
    for session_id in sessions {
        let session = OpenSession::open(store, &session_id)?;
        let profile = live_profile(&session)?;
        patterns.sessions += 1;
        let succeeded = has_succeeded(&session, &profile)?;
        tracing::trace!(session = %session_id, ?succeeded, "decided the outcome");
        let Some(succeeded) = succeeded else {
            patterns.undecided += 1;
            continue;
        };
        let mut subagents = profile.agents();
        subagents.retain(|agent| agent.spawn.is_some());
        let rounds = match profile.rounds().count() {
            0 => "none recorded".to_owned(),
            count => count.to_string(),
        };
        let example = ExampleSession { session_id, head: session.history.head(), succeeded };
        by_agents.add(agent_combination(&profile, &subagents), &example);
        by_delegation.add(delegation(&subagents).to_owned(), &example);
        by_rounds.add(rounds, &example);
    }
    Ok(SuccessPatterns {
        agent_combinations: by_agents.ranked(),
        delegation: by_delegation.ranked(),
        iterations: by_rounds.ranked(),
        ..patterns
    })
}

/// The patterns of one kind, by name, while their sessions are being counted.
#[derive(Default)]
struct PatternTable(BTreeMap<String, SuccessPattern>);

impl PatternTable {
    fn add(&mut self, name: String, session: &ExampleSession) {
        let pattern = self.0.entry(name).or_default();
        pattern.sessions += 1;
        pattern.succeeded += u64::from(session.succeeded);
        if pattern.examples.len() < MAX_EXAMPLES {
            pattern.examples.push(session.clone());
        }
    }

    /// The patterns, best first. They are ranked by the low end of the interval, so that one lucky
    /// session does not come first.
    fn ranked(self) -> Vec<SuccessPattern> {
        let finished = self.0.into_iter().map(|(name, pattern)| SuccessPattern {
            name,
            interval: wilson_interval(pattern.succeeded, pattern.sessions),
            ..pattern
        });
        let mut patterns: Vec<_> = finished.collect();
        patterns.sort_by(|a, b| b.interval[0].total_cmp(&a.interval[0]));
        patterns
    }
}

/// Whether a session succeeded, if its log says.
///
/// A root cause means that it did not. Otherwise its `session_ended` decides; failing that, its
/// last run; and failing that, trust in all of its steps.
fn has_succeeded(session: &OpenSession, profile: &Profile) -> Result<Option<bool>> {
    let trust = session.trust()?;
    if !TrustSummary::of(&session.graph, &trust).root_causes.is_empty() {
        return Ok(Some(false));
    }
    let gates =
        profile.ended.as_ref().and_then(|ended| ended.data["quality_gates_passed"].as_bool());
    let stated = profile.status().map(|status| status.eq_ignore_ascii_case("completed"));
    let is_passed = |step| matches!(trust.state(step), State::Trusted | State::NotPipelineStep);
    // A fork starts with only trusted steps, before it has done anything.
    let own_start = session.history.own().start.next_seq;
    let has_own = session.graph.live().next_back().is_some_and(|step| u64::from(step) >= own_start);
    let trusted = (has_own && session.graph.live().all(is_passed)).then_some(true);
    let ran = profile.last_run.map(|outcome| outcome == Outcome::Succeeded);
    Ok(stated.map(|completed| completed && gates != Some(false)).or(gates).or(ran).or(trusted))
}

/// Names the types of the subagents, after the task's complexity if that was assessed.
fn agent_combination(profile: &Profile, agents: &[AgentProfile<'_>]) -> String {
    let types = agents.iter().map(|agent| agent.spawn?.field("agent_type").as_str());
    let types: BTreeSet<_> = types.map(|name| name.unwrap_or("unknown")).collect();
    let team = match types.is_empty() {
        true => "the lead alone".to_owned(),
        false => Vec::from_iter(types).join(" + "),
    };
    profile
        .start_field("complexity_assessment")
        .map_or(team.clone(), |task| format!("{task}: {team}"))
}

/// Names how the work was handed to the subagents.
fn delegation(agents: &[AgentProfile<'_>]) -> &'static str {
    let known: BTreeSet<_> = agents.iter().flat_map(|agent| [agent.id, agent.label()]).collect();
    let mut parents = agents.iter().filter_map(|agent| agent.spawn?.field("parent_agent").as_str());
    let overlaps = |pair: &[AgentProfile<'_>]| {
        pair[0].result.zip(pair[1].spawn).is_some_and(|(result, next)| next.seq < result.seq)
    };
    match agents.len() {
        0 => "none",
        1 => "one subagent",
        _ if parents.any(|parent| known.contains(parent)) => "nested",
        _ if agents.windows(2).any(overlaps) => "in parallel",
        _ => "one after another",
    }
}

/// The 95% Wilson score interval of a success rate, to three decimal places.
fn wilson_interval(succeeded: u64, sessions: u64) -> [f64; 2] {
    const Z: f64 = 1.96;
    let (good, all) = (succeeded as f64, sessions as f64);
    let middle = (good + Z * Z / 2.0) / (all + Z * Z);
    let half_width = Z * (good * (all - good) / all + Z * Z / 4.0).sqrt() / (all + Z * Z);
    [middle - half_width, middle + half_width]
        .map(|rate| (rate.clamp(0.0, 1.0) * 1e3).round() / 1e3)
}
