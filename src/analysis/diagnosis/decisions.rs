//! What was planned and decided, against what then happened.

use super::finding::{Finding, FindingTopic, MAX_OF_A_KIND};
use super::grouping::largest_first;
use crate::error::excerpt;
use crate::event::Kind;
use crate::fold::{Profile, StepProfile};
use crate::store::{Band, Bands};
use crate::text::counted;

/// Each complexity, with the most tool calls and subagents that it takes.
const COMPLEXITIES: [(&str, u64, u64); 4] =
    [("trivial", 5, 0), ("simple", 20, 1), ("moderate", 80, 4), ("complex", u64::MAX, u64::MAX)];

pub(super) fn findings(profile: &Profile, iterations: &Bands) -> Vec<Finding> {
    let mut findings: Vec<_> = path(profile).into_iter().collect();
    findings.extend(doubts(profile));
    findings.extend(plan(profile));
    for agent in profile.agents() {
        let Some(spawn) = agent.spawn else { continue };
        if let Some(misjudged) = misjudged(spawn.field("complexity").as_str(), agent.tool_calls, 0)
        {
            let calls = counted(agent.tool_calls, "tool call");
            let text = format!("The task of {} {misjudged}: {calls}", agent.label());
            let is_known = agent.tool_calls > 0 && findings.len() < 2 * MAX_OF_A_KIND;
            findings.extend(
                is_known
                    .then(|| Finding::new(FindingTopic::Decisions, "complexity", text, [spawn])),
            );
        }
    }
    findings.extend(rounds(profile, iterations));
    findings.extend(overlap(profile));
    findings
}

fn path(profile: &Profile) -> Option<Finding> {
    const MAX_SHOWN: usize = 10;
    let decisions = profile.of_kind(Kind::DecisionMade);
    let mut shown: Vec<_> = decisions.clone().take(MAX_SHOWN).map(choice).collect();
    shown.extend(decisions.clone().nth(MAX_SHOWN).map(|_| "…".to_owned()));
    let text = format!("{}: {}", counted(decisions.clone().count(), "decision"), shown.join(" → "));
    (!shown.is_empty()).then(|| Finding::new(FindingTopic::Decisions, "decisions", text, decisions))
}

fn choice(step: &StepProfile) -> String {
    match step.field("choice") {
        serde_json::Value::Null => step.name.to_string(),
        serde_json::Value::String(text) => format!("{} ({})", step.name, excerpt(text)),
        other => format!("{} ({other})", step.name),
    }
}

fn doubts(profile: &Profile) -> Option<Finding> {
    let last_failure = profile.steps.iter().rfind(|step| step.is_failure())?.seq;
    let is_doubt = |step: &&StepProfile| {
        let confidence = step.field("confidence");
        step.seq < last_failure
            && (confidence == "low" || confidence.as_f64().is_some_and(|it| it < 0.5))
    };
    let doubts = profile.of_kind(Kind::DecisionMade).filter(is_doubt);
    let text = format!(
        "{} of low confidence came before a failure",
        counted(doubts.clone().count(), "decision")
    );
    Some(Finding::new(FindingTopic::Decisions, "low_confidence", text, doubts))
}

fn plan(profile: &Profile) -> Vec<Finding> {
    let Some((started, data)) = &profile.started else { return Vec::new() };
    let [calls, agents] =
        [Kind::ToolCalled, Kind::AgentSpawned].map(|it| profile.of_kind(it).count() as u64);
    let finding = |kind, text| Finding {
        topic: FindingTopic::Decisions,
        kind,
        text,
        evidence: vec![*started],
    };
    let complexity =
        misjudged(profile.planned("complexity_assessment"), calls, agents).map(|misjudged| {
            let (calls, agents) = (counted(calls, "tool call"), counted(agents, "subagent"));
            finding("complexity", format!("The task {misjudged}: {calls} and {agents}"))
        });
    let planned =
        data["planned_agents"].as_u64().filter(|planned| *planned != agents).map(|planned| {
            finding(
                "planned_agents",
                format!("The plan was for {}, and {agents} ran", counted(planned, "agent")),
            )
        });
    complexity.into_iter().chain(planned).collect()
}

/// Work can well be lighter than was feared, so only a wide miss that way is worth a word.
fn misjudged(assessed: Option<&str>, calls: u64, agents: u64) -> Option<String> {
    let assessed = COMPLEXITIES
        .iter()
        .position(|it| assessed.is_some_and(|word| it.0.eq_ignore_ascii_case(word)))?;
    let seen = COMPLEXITIES.iter().position(|it| calls <= it.1 && agents <= it.2)?;
    (seen > assessed || seen + 1 < assessed).then(|| {
        format!(
            "was assessed as {}, but went like a {} one",
            COMPLEXITIES[assessed].0, COMPLEXITIES[seen].0
        )
    })
}

fn rounds(profile: &Profile, bands: &Bands) -> Vec<Finding> {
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

/// Subagents that write one file were not given separate work.
fn overlap(profile: &Profile) -> Option<Finding> {
    let delegated = profile.steps.iter().filter(|step| !step.agent.is_empty());
    let mut files =
        largest_first(delegated.flat_map(|step| step.writes.iter().map(move |it| (it, step))));
    files.retain(|(_, writers)| writers.iter().any(|writer| writer.agent != writers[0].agent));
    let text = format!("More than one subagent wrote to {}", counted(files.len(), "file"));
    let mut writers: Vec<_> = files.into_iter().flat_map(|(_, writers)| writers).collect();
    writers.sort_by_key(|step| step.seq);
    writers.dedup_by_key(|step| step.seq);
    (!writers.is_empty())
        .then(|| Finding::new(FindingTopic::Decisions, "shared_files", text, writers))
}
