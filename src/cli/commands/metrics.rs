//! `agentlog metrics`

use std::collections::BTreeMap;

use crate::analysis::cost::Cost;
use crate::analysis::{Indicator, RatedMetrics};
use crate::cli::args::{FilterArgs, JsonArg, SessionArg, one_of};
use crate::cli::context::Context;
use crate::cli::output::{BAD, DIM, DOUBT, GOOD, Output};
use crate::error::Result;
use crate::fold::{AgentCounts, Metrics, TokenCounts, ToolCounts};
use crate::ops::metrics::{Band, MetricsRequest, MetricsScope, metrics};
use crate::text::{clip, counted, duration, number};

const NOT_RECORDED: &str = "not recorded";

#[derive(clap::Args)]
#[command(mut_arg("session", |arg| arg.conflicts_with_all(FilterArgs::IDS)))]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Total every session, or all that the flags below leave, counting shared history once
    #[arg(long, conflicts_with = "session")]
    all: bool,
    /// Print the session's summary.md
    #[arg(long, conflicts_with_all = ["all", "json"], conflicts_with_all = FilterArgs::IDS)]
    summary: bool,
    /// Exit with 1 if an indicator is in this band or a worse one
    #[arg(long, value_name = "BAND", value_parser = one_of(&[Band::Warning, Band::Critical], Band::name))]
    fail_on: Option<Band>,
    #[command(flatten)]
    format: JsonArg,
    #[command(flatten)]
    filter: FilterArgs,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let filter = args.filter.filter()?;
    let scope = match args.all || filter.needs_description() {
        true => MetricsScope::Store(filter),
        false => {
            MetricsScope::Session { session: args.session.choice()?, with_summary: args.summary }
        }
    };
    let answer = metrics(&mut context.ops(), &MetricsRequest { scope, fail_on: args.fail_on })?;
    let out = &mut *context.out;
    let printed = match &answer.summary {
        Some(summary) => write!(out, "{summary}"),
        None if args.format.json => out.json(&answer),
        None => print(out, &answer.rated),
    };
    out.conclude(printed, answer.gate_failure)
}

fn print(out: &mut Output, rated: &RatedMetrics) -> Result<()> {
    let session_of = |metrics: &Metrics| {
        metrics.session_id.as_ref().map(ToString::to_string).unwrap_or_default()
    };
    if let Some(fork) = &rated.fork {
        let (session, parent) = (session_of(&rated.metrics), session_of(&fork.inherited));
        print_row(out, "fork", &format!("{session}, its own work"))?;
        print_metrics(out, &fork.own, &fork.own_cost)?;
        print_row(out, "inherited", &format!("from {parent}, with the steps that were dropped"))?;
        print_metrics(out, &fork.inherited, &fork.inherited_cost)?;
        writeln!(out, "For the fork's own work:")?;
    } else if let Some(sessions) = rated.sessions {
        print_row(out, "store", &counted(sessions, "session"))?;
        print_metrics(out, &rated.metrics, &rated.cost)?;
        writeln!(out, "For the average session:")?;
    } else {
        print_row(out, "session", &session_of(&rated.metrics))?;
        print_metrics(out, &rated.metrics, &rated.cost)?;
    }
    rated.indicators.iter().try_for_each(|indicator| print_indicator(out, indicator))
}

/// Prints a row for each figure, and then an empty line.
fn print_metrics(out: &mut Output, metrics: &Metrics, cost: &Cost) -> Result<()> {
    let recorded = |text: Option<String>| text.unwrap_or_else(|| NOT_RECORDED.to_owned());
    let rows = [
        ("started", recorded(metrics.started_at.map(|time| time.to_string()))),
        ("ended", recorded(metrics.ended_at.map(|time| time.to_string()))),
        ("status", metrics.status.as_deref().map(|status| clip(status, 40)).unwrap_or_default()),
        ("duration", recorded(metrics.duration_ms.map(|millis| duration(millis as f64)))),
        ("agents", agents_text(&metrics.agents)),
        ("", commonest_first(&metrics.agents.by_type)),
        ("tool calls", tools_text(&metrics.tools)),
        ("", commonest_first(&metrics.tools.by_tool)),
        ("model calls", recorded(metrics.llm_calls.map(number))),
        ("tokens", recorded(tokens_text(&metrics.tokens))),
        ("cost", cost.text()),
        ("iterations", number(metrics.iterations)),
        ("checkpoints", number(metrics.checkpoints)),
        ("errors", number(metrics.errors)),
    ];
    for (label, text) in rows.iter().filter(|(_, text)| !text.is_empty()) {
        print_row(out, label, text)?;
    }
    writeln!(out)
}

fn print_row(out: &mut Output, label: &str, text: &str) -> Result<()> {
    writeln!(out, "{} {text}", out.paint.with(DIM, format_args!("{label:12}")))
}

fn print_indicator(out: &mut Output, indicator: &Indicator) -> Result<()> {
    let style = match indicator.band {
        Some(Band::Critical) => BAD,
        Some(Band::Warning) => DOUBT,
        Some(Band::Target) => GOOD,
        Some(Band::Fair) | None => DIM,
    };
    let label = out.paint.with(DIM, format_args!("{:19}", indicator.label));
    writeln!(out, "{label} {}", out.paint.with(style, indicator.text()))
}

fn agents_text(agents: &AgentCounts) -> String {
    let [spawned, succeeded, failed] =
        [agents.spawned, agents.succeeded, agents.failed].map(number);
    if agents.spawned > 0 && agents.finished == 0 {
        return format!("{spawned} spawned, outcomes not recorded");
    }
    format!("{spawned} spawned, {succeeded} succeeded, {failed} failed")
}

fn tools_text(tools: &ToolCounts) -> String {
    let total = number(tools.total_calls);
    match tools.failed {
        Some(failed) => format!("{total}, {} failed or refused", number(failed)),
        None => format!("{total}, outcomes not recorded"),
    }
}

/// The total, and each kind of token that was recorded. `None` if none was.
fn tokens_text(tokens: &TokenCounts) -> Option<String> {
    let kinds = [
        (tokens.input, "input"),
        (tokens.output, if tokens.output_is_lower_bound { "or more output" } else { "output" }),
        (tokens.cache_read, "cache read"),
        (tokens.cache_write, "cache write"),
        (tokens.estimated_input, "estimated input"),
        (tokens.estimated_output, "estimated output"),
    ];
    let recorded: Vec<_> = kinds
        .into_iter()
        .filter_map(|(count, kind)| Some(format!("{} {kind}", number(count?))))
        .collect();
    Some(format!("{}: {}", number(tokens.total?), recorded.join(", ")))
}

/// Lists the commonest names with their counts, as in `bash 12, edit 3`.
fn commonest_first(counts: &BTreeMap<String, u64>) -> String {
    const MAX_NAMES: usize = 12;
    let mut sorted: Vec<_> = counts.iter().collect();
    sorted.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let named = sorted
        .iter()
        .take(MAX_NAMES)
        .map(|(name, count)| format!("{} {}", clip(name, 40), number(**count)));
    named.chain(sorted.get(MAX_NAMES).map(|_| "…".to_owned())).collect::<Vec<_>>().join(", ")
}
