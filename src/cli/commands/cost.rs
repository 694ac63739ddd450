//! `agentlog cost`

use crate::analysis::cost::{CostGrouping, CostReport, CostRow, ForkCost};
use crate::cli::args::{JsonArg, ScopeArgs, one_of};
use crate::cli::context::Context;
use crate::cli::output::{DIM, Output};
use crate::error::Result;
use crate::ops::cost::{CostRequest, cost};
use crate::text::{clean, clip, counted, number};

/// The most groups of unpriced calls that are printed.
const MAX_UNPRICED: usize = 20;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// What each row stands for; days are in UTC
    #[arg(long, value_name = "WHAT", default_value = "session",
        value_parser = one_of(&CostGrouping::ALL, CostGrouping::name))]
    by: CostGrouping,
    #[command(flatten)]
    format: JsonArg,
    #[command(flatten)]
    scope: ScopeArgs,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let request = CostRequest { filter: args.scope.filter()?, by: args.by };
    let report = cost(&mut context.ops(), &request)?;
    let out = &mut *context.out;
    let printed = if args.format.json { print_json(out, &report) } else { print(out, &report) };
    out.conclude(printed, report.failures)
}

/// Warns of unpriced calls too, since whoever picks `usd` out of the JSON would take them as free.
fn print_json(out: &mut Output, report: &CostReport) -> Result<()> {
    out.json(report)?;
    if let count @ 1.. = report.total.unpriced_calls {
        let calls = counted(count, "unpriced call");
        out.warn(format_args!("`usd` leaves out {calls}; `unpriced` says why"));
    }
    Ok(())
}

fn print(out: &mut Output, report: &CostReport) -> Result<()> {
    if !report.rows.is_empty() {
        let heading = ["cost", "calls", "unpriced", "dearest call", report.by.name()];
        print_table(out, heading, report.rows.iter().map(row_cells).collect())?;
    }
    if !report.forks.is_empty() {
        let heading = ["own", "saved", "wasted", "head", "fork"];
        print_table(out, heading, report.forks.iter().map(fork_cells).collect())?;
    }
    let settings = if report.has_price_settings { ", and those in config.toml" } else { "" };
    writeln!(out, "Total: {}", report.total.text())?;
    writeln!(
        out,
        "{} at the list prices of {}{settings}",
        counted(report.total.calls, "call"),
        report.prices_date
    )?;
    out.section("Unpriced:", report.unpriced.iter(), MAX_UNPRICED, |group| {
        let model = group.model.as_deref().map(|model| format!(" of {}", clip(model, 80)));
        Ok(format!(
            "{}{}: {} (first {} in {})",
            counted(group.calls, "call"),
            model.unwrap_or_default(),
            group.reason.text(),
            group.hash.short(),
            group.session_id
        ))
    })?;
    report.caveats.iter().for_each(|caveat| out.note(caveat));
    if report.unpriced.iter().any(|group| group.reason.is_mended_by_settings()) {
        out.hint("[prices] in config.toml adds prices, aliases and an `unnamed_model`");
    }
    Ok(())
}

fn row_cells(row: &CostRow) -> [String; 5] {
    let key = row.key.as_deref().map_or("(not recorded)".into(), clean);
    let title = row.title.as_deref().map(|title| format!("  {}", clip(title, 50)));
    [
        row.cost.short_text(),
        number(row.cost.calls),
        number(row.cost.unpriced_calls),
        row.dearest_call.as_ref().map(|call| call.hash.short().to_string()).unwrap_or_default(),
        format!("{key}{}", title.unwrap_or_default()),
    ]
}

fn fork_cells(fork: &ForkCost) -> [String; 5] {
    [
        fork.own.short_text(),
        fork.saved.short_text(),
        fork.wasted.short_text(),
        fork.head.short().to_string(),
        format!("{}, from {}", fork.session_id, fork.parent),
    ]
}

/// Prints three columns of figures, one of hashes and one of names, and then an empty line.
fn print_table(out: &mut Output, heading: [&str; 5], rows: Vec<[String; 5]>) -> Result<()> {
    let widths: [usize; 4] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].len()).fold(heading[column].len(), usize::max)
    });
    let line = |cells: [&str; 5]| {
        let figures = (0..3).map(|column| format!("{:>1$}  ", cells[column], widths[column]));
        format!("{}{:3$}  {}", figures.collect::<String>(), cells[3], cells[4], widths[3])
    };
    writeln!(out, "{}", out.paint.with(DIM, line(heading)))?;
    for row in &rows {
        writeln!(out, "{}", line(row.each_ref().map(String::as_str)))?;
    }
    writeln!(out)
}
