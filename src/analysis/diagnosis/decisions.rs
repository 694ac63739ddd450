//! What was planned and decided, against what then happened.

use super::finding::{Finding, FindingTopic, MAX_OF_A_KIND};
use super::grouping::groups_by_size;
use crate::error::excerpt;
use crate::event::Kind;
use crate::fold::{AgentProfile, Profile, StepProfile};
use crate::store::{Band, Thresholds};
use crate::text::counted;

/// A word by which a task's complexity is assessed, and the most work that such a task takes.
struct Complexity {
    name: &'static str,
    max_tool_calls: u64,
    max_subagents: u64,
}

/// From the simplest up.
const COMPLEXITIES: [Complexity; 4] = [
    Complexity { name: "trivial", max_tool_calls: 5, max_subagents: 0 },
    Complexity { name: "simple", max_tool_calls: 20, max_subagents: 1 },
    Complexity { name: "moderate", max_tool_calls: 80, max_subagents: 4 },
    Complexity { name: "complex", max_tool_calls: u64::MAX, max_subagents: u64::MAX },
];

/// The session's decisions, and where its work departed from its plan. `iterations` says how many
/// rounds are too many.
pub(super) fn findings(profile: &Profile, iterations: &Thresholds) -> Vec<Finding> {
    let mut findings: Vec<_> = decision_path(profile).into_iter().collect();
    findings.extend(low_confidence(profile));
    findings.extend(departures_from_plan(profile));
    let room = (2 * MAX_OF_A_KIND).saturating_sub(findings.len());
    findings.extend(profile.agents().iter().filter_map(misjudged_subtask).take(room));
    findings.extend(wasted_rounds(profile, iterations));
    findings.extend(shared_files(profile));
    findings
}

/// A subagent whose task went otherwise than it was assessed.
fn misjudged_subtask(agent: &AgentProfile<'_>) -> Option<Finding> {
    // With no call recorded, nothing is known of how it went.
    let spawn = agent.spawn.filter(|_| agent.tool_calls > 0)?;
    let misjudged = misjudged(spawn.field("complexity").as_str(), agent.tool_calls, 0)?;
    let calls = counted(agent.tool_calls, "tool call");
    let text = format!("The task of {} {misjudged}: {calls}", agent.label());
    Some(Finding::new(FindingTopic::Decisions, "complexity", text, [spawn]))
}

/// Lists the decisions in order.
fn decision_path(profile: &Profile) -> Option<Finding> {
    const MAX_SHOWN: usize = 10;
    let decisions = profile.of_kind(Kind::DecisionMade);
    let mut shown: Vec<_> = decisions.clone().take(MAX_SHOWN).map(decision_text).collect();
    shown.extend(decisions.clone().nth(MAX_SHOWN).map(|_| "…".to_owned()));
    let text = format!("{}: {}", counted(decisions.clone().count(), "decision"), shown.join(" → "));
    (!shown.is_empty()).then(|| Finding::new(FindingTopic::Decisions, "decisions", text, decisions))
}

/// A decision's type, and its choice if it states one.
fn decision_text(step: &StepProfile) -> String {
    match step.field("choice") {
        serde_json::Value::Null => step.name.to_string(),
        serde_json::Value::String(text) => format!("{} ({})", step.name, excerpt(text)),
        other => format!("{} ({other})", step.name),
    }
}

/// The decisions of low confidence that came before the last failure.
fn low_confidence(profile: &Profile) -> Option<Finding> {
    let last_failure = profile.steps.iter().rfind(|step| step.is_failure())?.seq;
    let is_doubt = |step: &&StepProfile| {
        let confidence = step.field("confidence");
        step.seq < last_failure
            && (confidence == "low" || confidence.as_f64().is_some_and(|level| level < 0.5))
    };
    let doubts = profile.of_kind(Kind::DecisionMade).filter(is_doubt);
    let text = format!(
        "{} of low confidence came before a failure",
        counted(doubts.clone().count(), "decision")
    );
    Some(Finding::new(FindingTopic::Decisions, "low_confidence", text, doubts))
}

/// Where the session's work differs from what its `session_started` planned.
fn departures_from_plan(profile: &Profile) -> Vec<Finding> {
    let Some(started) = &profile.started else { return Vec::new() };
    let [calls, agents] =
        [Kind::ToolCalled, Kind::AgentSpawned].map(|kind| profile.of_kind(kind).count() as u64);
    let finding = |kind, text| Finding {
        topic: FindingTopic::Decisions,
        kind,
        text,
        evidence: vec![started.hash],
    };
    let complexity =
        misjudged(profile.start_field("complexity_assessment"), calls, agents).map(|misjudged| {
            let (calls, agents) = (counted(calls, "tool call"), counted(agents, "subagent"));
            finding("complexity", format!("The task {misjudged}: {calls} and {agents}"))
        });
    let planned = started.data["planned_agents"].as_u64().filter(|planned| *planned != agents).map(
        |planned| {
            finding(
                "planned_agents",
                format!("The plan was for {}, and {agents} ran", counted(planned, "agent")),
            )
        },
    );
    complexity.into_iter().chain(planned).collect()
}

/// Says how a task that took so many `calls` and `agents` differs from its assessment, if it does.
///
/// Work can well be lighter than was feared, so that counts only if it is two levels lighter.
fn misjudged(assessed: Option<&str>, calls: u64, agents: u64) -> Option<String> {
    let word = assessed?;
    let assessed = COMPLEXITIES.iter().position(|level| level.name.eq_ignore_ascii_case(word))?;
    let seen = COMPLEXITIES
        .iter()
        .position(|level| calls <= level.max_tool_calls && agents <= level.max_subagents)?;
    (seen > assessed || seen + 1 < assessed).then(|| {
        let (assessed, seen) = (COMPLEXITIES[assessed].name, COMPLEXITIES[seen].name);
        format!("was assessed as {assessed}, but went like a {seen} one")
    })
}

/// The rounds past the target, and those that closed no gap.
fn wasted_rounds(profile: &Profile, bands: &Thresholds) -> Vec<Finding> {
    let starts: Vec<_> = profile.of_kind(Kind::IterationStarted).collect();
    let excess =
        (1..).zip(&starts).filter(|(count, _)| bands.band_of(f64::from(*count)) >= Band::Warning);
    let target = bands.target(|count| count.to_string());
    let text = format!("{} ran, where the target is {target}", counted(starts.len(), "round"));
    let gaps = |step: &StepProfile| step.field("gaps_count").as_u64().filter(|gaps| *gaps > 0);
    let stalled =
        starts.windows(2).filter(|pair| gaps(pair[0]).is_some() && gaps(pair[1]) >= gaps(pair[0]));
    let idle = format!(
        "{} left as many gaps as there were before",
        counted(stalled.clone().count(), "round")
    );
    vec![
        Finding::new(
            FindingTopic::Decisions,
            "excess_iterations",
            text,
            excess.map(|(_, step)| *step),
        ),
        Finding::new(FindingTopic::Decisions, "no_progress", idle, stalled.map(|pair| pair[0])),
    ]
}

/// The files that several subagents wrote, which shows that they were not given separate work.
fn shared_files(profile: &Profile) -> Option<Finding> {
    let delegated = profile.steps.iter().filter(|step| !step.agent.is_empty());
    let mut files = groups_by_size(
        delegated.flat_map(|step| step.writes.iter().map(move |place| (place, step))),
    );
    files.retain(|(_, writers)| writers.iter().any(|writer| writer.agent != writers[0].agent));
    let text = format!("More than one subagent wrote to {}", counted(files.len(), "file"));
    let mut writers: Vec<_> = files.into_iter().flat_map(|(_, writers)| writers).collect();
    writers.sort_by_key(|step| step.seq);
    writers.dedup_by_key(|step| step.seq);
    (!writers.is_empty())
        .then(|| Finding::new(FindingTopic::Decisions, "shared_files", text, writers))
}
