//! `agentlog replay`

use std::path::PathBuf;

use crate::cli::args::{SessionArg, one_of};
use crate::cli::confirm::ask_to_execute;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::render::reproduction::print_reproduction;
use crate::cli::render::timeline::{print_omissions, print_row};
use crate::error::Result;
use crate::fold::State;
use crate::ops::replay::{
    EventFilter, ExecuteRequest, ReplayRequest, TimelineFormat, TimelineUpdate, execute, replay,
};
use crate::run::ReplayedCode;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Show the whole history: steps that a fork dropped, the statements between an agent's calls, the intent before each effect, and a transcript's other records
    #[arg(long)]
    all: bool,
    /// Show only steps of this agent; `lead` is the one with no id
    #[arg(long, value_name = "ID")]
    agent: Vec<String>,
    /// Show only events of this type, such as tool_called
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    types: Vec<String>,
    /// Show only steps in this state
    #[arg(long, value_delimiter = ',', value_parser = one_of(&State::ALL, State::name))]
    state: Vec<State>,
    /// Start at this event
    #[arg(long, value_name = "REF")]
    from: Option<String>,
    /// Stop after this event; states are still those of the whole history
    #[arg(long, value_name = "REF", conflicts_with = "follow")]
    until: Option<String>,
    /// Go on printing events as they are appended; rows already printed are not revised
    #[arg(short, long)]
    follow: bool,
    /// Print content whole
    #[arg(long)]
    full: bool,
    /// Print the stored lines
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    execution: ExecuteArgs,
}

// `--execute`, and the flags that go with it.
#[derive(clap::Args)]
struct ExecuteArgs {
    /// Execute the recorded code on the recorded inputs in a scratch folder, and compare each step
    #[arg(long, conflicts_with_all = ["all", "agent", "types", "state", "from", "until", "follow", "full"])]
    execute: bool,
    /// With --execute: run today's code against the recorded replies, as a regression test
    ///
    /// It needs no network and no keys, and causes no effect. It exits with 1 at the first difference.
    #[arg(long, requires = "execute")]
    current: bool,
    /// With --execute: only this run [default: the latest run of each command]
    #[arg(long, value_name = "ID", requires = "execute")]
    run: Option<String>,
    /// With --execute: use this interpreter [default: the recorded one]
    #[arg(long, value_name = "EXE", requires = "execute")]
    python: Option<PathBuf>,
    /// With --execute: do not ask before executing code that came from another store
    #[arg(long, requires = "execute")]
    yes: bool,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    if args.execution.execute { execute_runs(args, context) } else { show_timeline(args, context) }
}

fn show_timeline(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let request = ReplayRequest {
        session: args.session.choice()?,
        filter: EventFilter {
            all: args.all,
            agents: args.agent.clone(),
            types: args.types.clone(),
            states: args.state.clone(),
        },
        from: args.from.clone(),
        until: args.until.clone(),
        follow: args.follow,
        format: if args.json {
            TimelineFormat::StoredLines
        } else {
            TimelineFormat::Rows { full: args.full }
        },
    };
    context.call_reading_then_printing(|ops, out| {
        replay(ops, &request, &mut |update| print_update(&mut out.get(), update))
    })
}

fn print_update(out: &mut Output, update: TimelineUpdate<'_>) -> Result<()> {
    match update {
        TimelineUpdate::Row(row) => print_row(out, row),
        TimelineUpdate::StoredLine(line) => out.json_line(line),
        TimelineUpdate::EndOfHistory(omissions) => print_omissions(out, omissions),
        TimelineUpdate::Waiting => out.flush(),
    }
}

fn execute_runs(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let request = ExecuteRequest {
        session: args.session.choice()?,
        run: args.execution.run.clone(),
        python: args.execution.python.clone(),
        code: if args.execution.current { ReplayedCode::Current } else { ReplayedCode::Recorded },
    };
    let execution = context.call_printing(|ops, out| {
        let confirm = &mut |danger: &str| Ok(args.execution.yes || ask_to_execute(danger)?);
        execute(ops, &request, confirm, &mut |run| {
            if args.json { Ok(()) } else { print_reproduction(&mut out.get(), run) }
        })
    })?;
    if args.json {
        context.out.json(&execution)?;
    }
    execution.require_reproduced()
}
