use super::one_of;
use super::review::{AgentArgs, PlanArg};
use crate::cli::output::Output;
use crate::cli::{Context, JsonArg, SessionArg};
use crate::error::Result;
use crate::event::SessionId;
use crate::review::{Arm, Experiment, Results, Spread, experiment};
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
    let capture = context.session(&args.session)?;
    let Context { store, out, .. } = context;
    store.keep_current();
    let (plan, options) = args.agent.load(store, args.plan.path())?;
    let is_chosen = |(at, arm): &(usize, Arm)| {
        if args.arms.is_empty() { *at < 4 } else { args.arms.contains(arm) }
    };
    let setup = Experiment {
        name: args.name.map_or_else(
            || format!("{capture}-exp{}", if args.no_carry { "-no-carry" } else { "" }).parse(),
            Ok,
        )?,
        capture,
        arms: Arm::ALL.into_iter().enumerate().filter(is_chosen).map(|it| it.1).collect(),
        repeat: args.repeat,
        carries: !args.no_carry,
        options,
    };
    let results = experiment(store, &plan, &setup, &mut |line| out.activity(line))?;
    if args.format.json { out.json(&results) } else { print(out, &results, args.repeat) }
}

fn print(out: &mut Output, results: &Results, repeat: u32) -> Result<()> {
    let whole = |it: Spread| {
        format!("{} ± {}", number(it.mean.round() as u64), number(it.deviation.round() as u64))
    };
    let heading = [
        "Arm",
        "Input tokens",
        "Bytes sent",
        "Relative to semantic",
        "Not trusted",
        "Effective repairs",
    ]
    .map(String::from);
    let rows = results.arms.iter().map(|it| {
        [
            it.arm.name().to_owned(),
            whole(it.input_tokens),
            whole(it.bytes_sent),
            it.relative_to_semantic.map_or("-".into(), |it| format!("{it:.2}×")),
            it.not_trusted
                .map_or("no answer".into(), |it| format!("{:.1} ± {:.1}", it.mean, it.deviation)),
            format!("{}/{}", it.effective_repairs, it.repairs),
        ]
    });
    let rows: Vec<_> = [heading].into_iter().chain(rows).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    for row in &rows {
        let figures = (1..row.len()).map(|at| format!("  {:>1$}", row[at], width(at)));
        writeln!(out, "{:1$}{2}", row[0], width(0), figures.collect::<String>())?;
    }
    let at_start = results
        .not_trusted_at_start
        .map_or("an unknown number of units".into(), |it| counted(it, "unit"));
    writeln!(
        out,
        "\nMean ± standard deviation over {}. The judge, {}, did not trust {at_start} in the capture.",
        counted(repeat, "round"),
        clean(&results.judge)
    )?;
    if results.arms.iter().flat_map(|it| &it.trials).any(|it| it.spent.estimated) {
        writeln!(
            out,
            "Where the reviewer gave no count, tokens are estimated as a quarter of the bytes."
        )?;
    }
    Ok(())
}
