//! `summary.md`: a session on one page.

use super::metrics::RatedMetrics;
use super::profile::profile;
use crate::error::Result;
use crate::event::{Kind, Outcome, SessionId};
use crate::fold::{Metrics, Profile};
use crate::session::OpenSession;
use crate::store::Store;
use crate::text::{as_text, counted, duration, number};

const NOT_RECORDED: &str = "not recorded";
const MAX_ROWS: usize = 100;

pub(crate) fn summary_markdown(
    store: &Store,
    session: &SessionId,
    rated: &RatedMetrics,
) -> Result<String> {
    let profile = profile(&OpenSession::open(store, session)?)?;
    let mut sections = vec![
        ("Overview", overview(&profile, &rated.metrics)),
        ("Agent Activity", activity(&profile)),
        ("Iterations", iterations(&profile)),
    ];
    match &rated.fork {
        None => sections.push(("Metrics", figures(&rated.metrics))),
        Some(fork) => sections
            .extend([("Metrics", figures(&fork.own)), ("Inherited", figures(&fork.inherited))]),
    }
    let indicators = rated.indicators.iter().map(|it| format!("- {}: {}", it.label, it.text()));
    sections.push(("Performance", indicators.collect()));
    let section =
        |(title, lines): &(&str, Vec<String>)| format!("\n## {title}\n\n{}\n", lines.join("\n"));
    Ok(format!(
        "# Session Summary: {session}\n{}",
        sections.iter().map(section).collect::<String>()
    ))
}

fn overview(profile: &Profile, metrics: &Metrics) -> Vec<String> {
    let recorded = |text: Option<String>| text.unwrap_or_else(|| NOT_RECORDED.to_owned());
    let status = match (&profile.ended, profile.status()) {
        (None, _) => "not ended".to_owned(),
        (_, status) => status.map_or("ENDED".to_owned(), |it| as_text(&it.to_uppercase())),
    };
    vec![
        format!("- Task: {}", recorded(profile.planned("task_description").map(as_text))),
        format!(
            "- Complexity: {}",
            recorded(profile.planned("complexity_assessment").map(as_text))
        ),
        format!("- Duration: {}", recorded(metrics.duration_ms.map(|it| duration(it as f64)))),
        format!("- Status: {status}"),
    ]
}

fn activity(profile: &Profile) -> Vec<String> {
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
    lines.extend(rest(agents.len(), "more agent"));
    lines
}

fn iterations(profile: &Profile) -> Vec<String> {
    let rounds = (1..).zip(profile.rounds()).take(MAX_ROWS).map(|(place, steps)| {
        let count = |kind| steps.iter().filter(|step| step.kind == kind).count();
        let gaps = steps[0].field("gaps_count").as_u64();
        format!(
            "- Round {}: {}, {}{}",
            steps[0].field("iteration_number").as_u64().unwrap_or(place),
            counted(count(Kind::AgentSpawned), "agent"),
            counted(count(Kind::ToolCalled), "tool call"),
            gaps.map_or(String::new(), |gaps| format!(", {} to fill", counted(gaps, "gap")))
        )
    });
    let lines: Vec<_> = rounds.chain(rest(profile.rounds().count(), "more round")).collect();
    if lines.is_empty() { vec!["No round was recorded.".to_owned()] } else { lines }
}

fn rest(count: usize, noun: &str) -> Option<String> {
    (count > MAX_ROWS).then(|| format!("\n… and {}.", counted(count - MAX_ROWS, noun)))
}

fn figures(metrics: &Metrics) -> Vec<String> {
    let Metrics { tools, tokens, .. } = metrics;
    let recorded = |count: Option<u64>| count.map_or(NOT_RECORDED.to_owned(), number);
    let aside = |count: Option<u64>, what: &str| {
        count.filter(|it| *it > 0).map_or(String::new(), |it| format!(" ({} {what})", number(it)))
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
        format!("- Checkpoints saved: {}", number(metrics.checkpoints)),
        format!("- Errors: {}", number(metrics.errors)),
    ]
}
