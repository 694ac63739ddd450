use std::collections::BTreeMap;
use std::io::Write;

use serde::Serialize;

use crate::audit::{session_metrics, store_metrics};
use crate::cli::output::DIM;
use crate::cli::render::text::{clip, counted, duration, number};
use crate::cli::{Context, JsonArg, SessionArg};
use crate::error::Result;
use crate::fold::Metrics;

const NOT_RECORDED: &str = "not recorded";

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Total the whole store, counting shared history once
    #[arg(long, conflicts_with = "session")]
    all: bool,
    #[command(flatten)]
    format: JsonArg,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    metrics: Metrics,
    #[serde(skip_serializing_if = "Option::is_none")]
    sessions: Option<usize>,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let report = match args.all {
        true => store_metrics(&context.store)
            .map(|(metrics, count)| Report { metrics, sessions: Some(count) })?,
        false => Report {
            metrics: session_metrics(&context.store, &context.session(&args.session)?)?,
            sessions: None,
        },
    };
    let out = &mut *context.out;
    if args.format.json {
        return out.json(&report);
    }
    for (label, text) in rows(&report) {
        writeln!(out, "{} {text}", out.paint.with(DIM, format_args!("{label:12}")))?;
    }
    Ok(())
}

fn rows(Report { metrics, sessions }: &Report) -> Vec<(&'static str, String)> {
    let Metrics { agents, tools, tokens, .. } = metrics;
    let recorded = |text: Option<String>| text.unwrap_or_else(|| NOT_RECORDED.to_owned());
    let buckets = [
        (tokens.input, "input"),
        (tokens.output, "output"),
        (tokens.cache_read, "cache read"),
        (tokens.cache_write, "cache write"),
        (tokens.estimated_input, "estimated input"),
        (tokens.estimated_output, "estimated output"),
    ];
    let buckets: Vec<_> = buckets
        .into_iter()
        .filter_map(|(count, name)| Some(format!("{} {name}", number(count?))))
        .collect();
    let failed = tools
        .failed
        .map_or("outcomes not recorded".to_owned(), |count| format!("{} failed", number(count)));
    let mut rows = vec![
        match &metrics.session_id {
            Some(session) => ("session", session.to_string()),
            None => ("store", counted(sessions.unwrap_or(0), "session")),
        },
        ("started", recorded(metrics.started_at.map(|time| time.to_string()))),
        ("ended", recorded(metrics.ended_at.map(|time| time.to_string()))),
        ("duration", recorded(metrics.duration_ms.map(|millis| duration(millis as f64)))),
        (
            "agents",
            format!(
                "{} spawned, {} succeeded, {} failed",
                number(agents.spawned),
                number(agents.succeeded),
                number(agents.failed)
            ),
        ),
        ("", by_name(&agents.by_type)),
        ("tool calls", format!("{}, {failed}", number(tools.total_calls))),
        ("", by_name(&tools.by_tool)),
        ("model calls", recorded(metrics.llm_calls.map(number))),
        (
            "tokens",
            recorded(
                tokens.total.map(|total| format!("{}: {}", number(total), buckets.join(", "))),
            ),
        ),
        ("iterations", number(metrics.iterations)),
        ("checkpoints", number(metrics.checkpoints)),
        ("errors", number(metrics.errors)),
    ];
    rows.retain(|(_, text)| !text.is_empty());
    rows
}

/// The commonest first.
fn by_name(counts: &BTreeMap<String, u64>) -> String {
    const MAX_NAMES: usize = 12;
    let mut sorted: Vec<_> = counts.iter().collect();
    sorted.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let named = sorted
        .iter()
        .take(MAX_NAMES)
        .map(|(name, count)| format!("{} {}", clip(name, 40), number(**count)));
    named.chain(sorted.get(MAX_NAMES).map(|_| "…".to_owned())).collect::<Vec<_>>().join(", ")
}
