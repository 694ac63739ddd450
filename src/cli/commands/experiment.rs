//! `agentlog experiment`

use super::review::{AgentArgs, PlanArg};
use crate::cli::args::{JsonArg, SessionArg, one_of};
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::error::Result;
use crate::event::SessionId;
use crate::ops::experiment::{Arm, ExperimentRequest, ExperimentResults, Spread, experiment};
use crate::text::{clean, counted, number};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    #[command(flatten)]
    plan: PlanArg,
    /// The arms to run, with commas between; the `declared` ones owe nothing to the graph [default: the first four]
    #[arg(long, value_name = "ARM", value_delimiter = ',', value_parser = one_of(&Arm::ALL, Arm::name))]
    arms: Vec<Arm>,
    /// Run each arm this many times
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeat: u32,
    /// Have graph_selected review every unit again after a repair, as the other arms do
    #[arg(long)]
    no_carry: bool,
    /// Start its sessions' names with this; an experiment of that name is taken up where it was [default: SESSION-exp]
    #[arg(long, value_name = "ID")]
    name: Option<SessionId>,
    #[command(flatten)]
    agent: AgentArgs,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: Args, context: &mut Context<'_>) -> Result<()> {
    let request = ExperimentRequest {
        session: args.session.choice()?,
        plan: args.plan.choice(),
        arms: args.arms,
        repeat: args.repeat,
        carry_verdicts: !args.no_carry,
        name: args.name,
        overrides: args.agent.overrides()?,
        execution: args.agent.execution(),
    };
    let results = experiment(&mut context.ops_for_programs(), &request)?;
    let out = &mut *context.out;
    if args.format.json {
        return out.json(&results);
    }
    print_table(out, &results)?;
    print_footnotes(out, &results, request.repeat)
}

fn print_table(out: &mut Output, results: &ExperimentResults) -> Result<()> {
    let rounded = |Spread { mean, deviation, .. }| {
        format!("{} ± {}", number(mean.round() as u64), number(deviation.round() as u64))
    };
    let to_tenths = |Spread { mean, deviation, .. }| format!("{mean:.1} ± {deviation:.1}");
    let heading = [
        "Arm",
        "Input tokens",
        "Bytes sent",
        "Relative to semantic",
        "Not trusted",
        "Effective repairs",
    ];
    let mut rows = vec![heading.map(String::from)];
    rows.extend(results.arms.iter().map(|result| {
        [
            result.arm.name().to_owned(),
            rounded(result.input_tokens),
            rounded(result.bytes_sent),
            result.relative_to_semantic.map_or("-".into(), |ratio| format!("{ratio:.2}×")),
            result.not_trusted.map_or("no answer".into(), to_tenths),
            format!("{}/{}", result.effective_repairs, result.repairs),
        ]
    }));
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    for row in &rows {
        let figures = (1..row.len()).map(|column| format!("  {:>1$}", row[column], width(column)));
        writeln!(out, "{:1$}{2}", row[0], width(0), figures.collect::<String>())?;
    }
    Ok(())
}

fn print_footnotes(out: &mut Output, results: &ExperimentResults, repeat: u32) -> Result<()> {
    let at_start = results
        .not_trusted_at_start
        .map_or("an unknown number of units".into(), |count| counted(count, "unit"));
    writeln!(
        out,
        "\nMean ± standard deviation over {}. The judge, {}, did not trust {at_start} at the start.",
        counted(repeat, "round"),
        clean(&results.judge)
    )?;
    if results.arms.iter().flat_map(|result| &result.trials).any(|trial| trial.spent.estimated) {
        writeln!(
            out,
            "Where the reviewer gave no count, tokens are estimated as a quarter of the bytes."
        )?;
    }
    Ok(())
}
