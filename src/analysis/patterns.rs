//! Which ways of working succeed, over a whole store.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::profile::profile;
use crate::error::Result;
use crate::event::{EventHash, Outcome, SessionId};
use crate::fold::{AgentProfile, Profile, Standing, State};
use crate::session::OpenSession;
use crate::store::Store;

const MAX_EXAMPLES: usize = 3;

#[derive(Serialize)]
pub(crate) struct Example {
    session_id: SessionId,
    head: EventHash,
    succeeded: bool,
}

#[derive(Default, Serialize)]
pub(crate) struct Pattern {
    pub(crate) name: String,
    pub(crate) sessions: u64,
    pub(crate) succeeded: u64,
    /// The 95% Wilson interval of the success rate.
    pub(crate) interval: [f64; 2],
    examples: Vec<Example>,
}

#[derive(Default, Serialize)]
pub(crate) struct SuccessPatterns {
    pub(crate) sessions: u64,
    /// Sessions whose log does not say how they went. They are in no pattern.
    pub(crate) undecided: u64,
    pub(crate) agent_combinations: Vec<Pattern>,
    pub(crate) delegation: Vec<Pattern>,
    pub(crate) iterations: Vec<Pattern>,
}

pub(crate) fn success_patterns(store: &Store) -> Result<SuccessPatterns> {
    let (mut found, mut tables) =
        (SuccessPatterns::default(), <[BTreeMap<String, Pattern>; 3]>::default());
    for session in store.sessions()? {
        let view = OpenSession::open(store, &session)?;
        let profile = profile(&view)?;
        found.sessions += 1;
        let Some(succeeded) = has_succeeded(&view, &profile)? else {
            found.undecided += 1;
            continue;
        };
        let mut agents = profile.agents();
        agents.retain(|agent| agent.spawn.is_some());
        let rounds = match profile.rounds().count() {
            0 => "none recorded".to_owned(),
            count => count.to_string(),
        };
        let names = [combination(&profile, &agents), delegation(&agents).to_owned(), rounds];
        for (table, name) in tables.iter_mut().zip(names) {
            let pattern = table.entry(name).or_default();
            pattern.sessions += 1;
            pattern.succeeded += u64::from(succeeded);
            if pattern.examples.len() < MAX_EXAMPLES {
                let (session_id, head) = (session.clone(), view.history.head());
                pattern.examples.push(Example { session_id, head, succeeded });
            }
        }
    }
    [found.agent_combinations, found.delegation, found.iterations] = tables.map(ranked);
    Ok(found)
}

/// Verdicts say it best; then the session's own last word; then its last run.
fn has_succeeded(view: &OpenSession, profile: &Profile) -> Result<Option<bool>> {
    let trust = view.trust()?;
    if !Standing::of(&view.graph, &trust).root_causes.is_empty() {
        return Ok(Some(false));
    }
    let gates = profile.ended.as_ref().and_then(|(_, data)| data["quality_gates_passed"].as_bool());
    let stated = profile.status().map(|status| status.eq_ignore_ascii_case("completed"));
    let is_passed = |step| matches!(trust.state(step), State::Trusted | State::NotPipelineStep);
    // A fork starts with only trusted steps, before it has done anything.
    let own_start = view.history.own().start.next_seq;
    let has_own = view.graph.live().next_back().is_some_and(|step| u64::from(step) >= own_start);
    let trusted = (has_own && view.graph.live().all(is_passed)).then_some(true);
    let ran = profile.last_run.map(|outcome| outcome == Outcome::Succeeded);
    Ok(stated.map(|it| it && gates != Some(false)).or(gates).or(ran).or(trusted))
}

fn combination(profile: &Profile, agents: &[AgentProfile<'_>]) -> String {
    let types = agents.iter().map(|it| it.spawn.and_then(|it| it.field("agent_type").as_str()));
    let types: BTreeSet<_> = types.map(|name| name.unwrap_or("unknown")).collect();
    let team = match types.is_empty() {
        true => "the lead alone".to_owned(),
        false => Vec::from_iter(types).join(" + "),
    };
    profile.planned("complexity_assessment").map_or(team.clone(), |task| format!("{task}: {team}"))
}

fn delegation(agents: &[AgentProfile<'_>]) -> &'static str {
    let known: BTreeSet<_> = agents.iter().flat_map(|it| [it.id, it.label()]).collect();
    let mut parents = agents.iter().filter_map(|it| it.spawn?.field("parent_agent").as_str());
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

/// By the low end of the interval, so that one lucky session does not come first.
fn ranked(table: BTreeMap<String, Pattern>) -> Vec<Pattern> {
    let named = |(name, it): (String, Pattern)| Pattern {
        name,
        interval: wilson(it.succeeded, it.sessions),
        ..it
    };
    let mut patterns: Vec<_> = table.into_iter().map(named).collect();
    patterns.sort_by(|a, b| b.interval[0].total_cmp(&a.interval[0]));
    patterns
}

fn wilson(succeeded: u64, sessions: u64) -> [f64; 2] {
    const Z: f64 = 1.96;
    let (good, all) = (succeeded as f64, sessions as f64);
    let middle = (good + Z * Z / 2.0) / (all + Z * Z);
    let reach = Z * (good * (all - good) / all + Z * Z / 4.0).sqrt() / (all + Z * Z);
    [middle - reach, middle + reach].map(|rate| (rate.clamp(0.0, 1.0) * 1e3).round() / 1e3)
}
