use std::collections::BTreeMap;

use super::one_of;

use crate::analysis::{Assessment, assess_session, assess_store, summary};
use crate::cli::meter::reading;
use crate::cli::output::{BAD, DIM, DOUBT, GOOD, Output};
use crate::cli::{Context, JsonArg, SessionArg};
use crate::error::{Error, Result};
use crate::fold::Metrics;
use crate::store::Band;
use crate::text::{clip, counted, duration, number};

const NOT_RECORDED: &str = "not recorded";

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Total the whole store, counting shared history once
    #[arg(long, conflicts_with = "session")]
    all: bool,
    /// Print the session's summary.md
    #[arg(long, conflicts_with_all = ["all", "json"])]
    summary: bool,
    /// Exit with 1 if an indicator is in this band or a worse one
    #[arg(long, value_name = "BAND", value_parser = one_of(&[Band::Warning, Band::Critical], Band::name))]
    fail_on: Option<Band>,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let session = (!args.all).then(|| context.session(&args.session)).transpose()?;
    let Context { store, out, .. } = context;
    let assessment = match &session {
        Some(session) => assess_session(store, session)?,
        None => reading("counting", None, || assess_store(store))?,
    };
    let printed = match session.filter(|_| args.summary) {
        Some(session) => {
            write!(out, "{}", summary(store, &session, &assessment)?).map_err(Into::into)
        }
        None if args.format.json => out.json(&assessment),
        None => print(out, &assessment),
    };
    let failing =
        assessment.indicators.iter().filter(|it| args.fail_on.is_some() && it.band >= args.fail_on);
    let failing: Vec<_> = failing.map(|it| format!("{} is {}", it.name, it.text())).collect();
    if failing.is_empty() {
        return printed;
    }
    Err(Error::refused(failing.join("; ")).hint(
        "`agentlog diagnose` looks for the cause; [indicators] in config.toml sets the bands",
    ))
}

fn print(out: &mut Output, assessment: &Assessment) -> Result<()> {
    let Assessment { metrics, fork, indicators, sessions } = assessment;
    let name = |metrics: &Metrics| {
        metrics.session_id.as_ref().map(ToString::to_string).unwrap_or_default()
    };
    let blocks = match (fork, sessions) {
        (Some(fork), _) => vec![
            ("fork", format!("{}, its own work", name(metrics)), &fork.own),
            (
                "inherited",
                format!("from {}, with the steps that were dropped", name(&fork.inherited)),
                &fork.inherited,
            ),
        ],
        (_, Some(count)) => vec![("store", counted(*count, "session"), metrics)],
        _ => vec![("session", name(metrics), metrics)],
    };
    for (label, title, metrics) in blocks {
        for (label, text) in [(label, title)].into_iter().chain(rows(metrics)) {
            writeln!(out, "{} {text}", out.paint.with(DIM, format_args!("{label:12}")))?;
        }
        writeln!(out)?;
    }
    let scope =
        fork.as_ref().map(|_| "the fork's own work").or(sessions.map(|_| "the average session"));
    scope.map_or(Ok(()), |scope| writeln!(out, "For {scope}:"))?;
    for indicator in indicators {
        let style = match indicator.band {
            Some(Band::Critical) => BAD,
            Some(Band::Warning) => DOUBT,
            Some(Band::Target) => GOOD,
            Some(Band::Fair) | None => DIM,
        };
        let label = out.paint.with(DIM, format_args!("{:19}", indicator.label));
        writeln!(out, "{label} {}", out.paint.with(style, indicator.text()))?;
    }
    Ok(())
}

fn rows(metrics: &Metrics) -> Vec<(&'static str, String)> {
    let Metrics { agents, tools, tokens, .. } = metrics;
    let recorded = |text: Option<String>| text.unwrap_or_else(|| NOT_RECORDED.to_owned());
    let buckets = [
        (tokens.input, "input"),
        (tokens.output, if tokens.output_is_lower_bound { "or more output" } else { "output" }),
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
        ("started", recorded(metrics.started_at.map(|time| time.to_string()))),
        ("ended", recorded(metrics.ended_at.map(|time| time.to_string()))),
        ("status", metrics.status.as_deref().map(|it| clip(it, 40)).unwrap_or_default()),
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
