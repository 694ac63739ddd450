//! `summary.md`: a session on one page.

use super::cost::Cost;
use super::metrics::RatedMetrics;
use super::profile::live_profile;
use crate::error::Result;
use crate::event::{Kind, Outcome, SessionId};
use crate::fold::{Metrics, Profile};
use crate::session::OpenSession;
use crate::store::Store;
use crate::text::{as_text, counted, duration, number};

const NOT_RECORDED: &str = "not recorded";
const MAX_ROWS: usize = 100;

/// The text of a session's `summary.md`, given its metrics.
pub(crate) fn summary_markdown(
    store: &Store,
    session_id: &SessionId,
    rated: &RatedMetrics,
) -> Result<String> {
    let profile = live_profile(&OpenSession::open(store, session_id)?)?;
    let mut sections = vec![
        ("Overview", overview(&profile, &rated.metrics)),
        ("Agent Activity", agent_table(&profile)),
        ("Iterations", iterations(&profile)),
    ];
    match &rated.fork {
        None => sections.push(("Metrics", figures(&rated.metrics, &rated.cost))),
        Some(fork) => sections.extend([
            ("Metrics", figures(&fork.own, &fork.own_cost)),
            ("Inherited", figures(&fork.inherited, &fork.inherited_cost)),
        ]),
    }
    let indicators = rated
        .indicators
        .iter()
        .map(|indicator| format!("- {}: {}", indicator.label, indicator.text()));
    sections.push(("Performance", indicators.collect()));
    let section =
        |(title, lines): &(&str, Vec<String>)| format!("\n## {title}\n\n{}\n", lines.join("\n"));
    Ok(format!(
        "# Session Summary: {session_id}\n{}",
        sections.iter().map(section).collect::<String>()
    ))
}

/// The task, how long it took and how it ended.
fn overview(profile: &Profile, metrics: &Metrics) -> Vec<String> {
    let recorded = |text: Option<String>| text.unwrap_or_else(|| NOT_RECORDED.to_owned());
    let status = match (&profile.ended, profile.status()) {
        (None, _) => "not ended".to_owned(),
        (_, status) => status.map_or("ENDED".to_owned(), |status| as_text(&status.to_uppercase())),
    };
    vec![
        format!("- Task: {}", recorded(profile.start_field("task_description").map(as_text))),
        format!(
            "- Complexity: {}",
            recorded(profile.start_field("complexity_assessment").map(as_text))
        ),
        format!(
            "- Duration: {}",
            recorded(metrics.duration_ms.map(|millis| duration(millis as f64)))
        ),
        format!("- Status: {status}"),
    ]
}

/// A row for each agent that was spawned or called a tool.
fn agent_table(profile: &Profile) -> Vec<String> {
    let mut agents = profile.agents();
    agents.retain(|agent| agent.spawn.is_some() || agent.tool_calls > 0);
    if agents.is_empty() {
        return vec!["No agent was recorded.".to_owned()];
    }
    let mut lines = vec!["| Agent | Tools | Duration | Status |\n|---|---|---|---|".to_owned()];
    lines.extend(agents.iter().take(MAX_ROWS).map(|agent| {
        let status = match agent.result.map(|result| result.outcome) {
            Some(Some(Outcome::Succeeded)) => "Success",
            Some(Some(Outcome::Failed)) => "Failed",
            Some(_) => "Returned",
            None if agent.spawn.is_some() => "No result",
            None => "",
        };
        let time = agent.duration_ms().map_or(NOT_RECORDED.to_owned(), duration);
        format!("| {} | {} | {time} | {status} |", as_text(agent.label()), number(agent.tool_calls))
    }));
    lines.extend(omitted_rows(agents.len(), "more agent"));
    lines
}

/// A line for each round.
fn iterations(profile: &Profile) -> Vec<String> {
    let rounds = (1..).zip(profile.rounds()).take(MAX_ROWS).map(|(position, steps)| {
        let count = |kind| steps.iter().filter(|step| step.kind == kind).count();
        let gaps = steps[0].field("gaps_count").as_u64();
        format!(
            "- Round {}: {}, {}{}",
            steps[0].field("iteration_number").as_u64().unwrap_or(position),
            counted(count(Kind::AgentSpawned), "agent"),
            counted(count(Kind::ToolCalled), "tool call"),
            gaps.map_or(String::new(), |gaps| format!(", {} to fill", counted(gaps, "gap")))
        )
    });
    let lines: Vec<_> =
        rounds.chain(omitted_rows(profile.rounds().count(), "more round")).collect();
    if lines.is_empty() { vec!["No round was recorded.".to_owned()] } else { lines }
}

/// The line that says how many of `count` rows were left out, if any were.
fn omitted_rows(count: usize, noun: &str) -> Option<String> {
    (count > MAX_ROWS).then(|| format!("\n… and {}.", counted(count - MAX_ROWS, noun)))
}

/// A line for each total.
fn figures(metrics: &Metrics, cost: &Cost) -> Vec<String> {
    let Metrics { tools, tokens, .. } = metrics;
    let recorded = |count: Option<u64>| count.map_or(NOT_RECORDED.to_owned(), number);
    let aside = |count: Option<u64>, what: &str| {
        count
            .filter(|count| *count > 0)
            .map_or(String::new(), |count| format!(" ({} {what})", number(count)))
    };
    let label = if tokens.has_estimates() { "Estimated tokens" } else { "Tokens" };
    vec![
        format!(
            "- Total tool calls: {}{}",
            number(tools.total_calls),
            aside(tools.failed, "failed")
        ),
        format!("- Model calls: {}", recorded(metrics.llm_calls)),
        format!(
            "- {label}: {}{}",
            recorded(tokens.total),
            aside(tokens.cache_read, "read from a cache")
        ),
        format!("- Cost: {}", cost.text()),
        format!("- Checkpoints saved: {}", number(metrics.checkpoints)),
        format!("- Errors: {}", number(metrics.errors)),
    ]
}
