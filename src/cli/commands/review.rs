//! `agentlog review`, and the flags that it shares with `drive`, `context` and `experiment`.

use std::path::PathBuf;

use super::run::PythonArgs;
use crate::cli::args::{JsonArg, SessionArg, one_of};
use crate::cli::context::Context;
use crate::cli::render::review::print_report;
use crate::error::{Error, Result};
use crate::ops::review::{
    AgentKind, AgentOverrides, ExecutionOptions, PlanChoice, PlanOverrides, RepairOptions,
    ReviewRequest, review,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    #[command(flatten)]
    plan: PlanArg,
    #[command(flatten)]
    agent: AgentArgs,
    #[command(flatten)]
    repair: RepairArgs,
    /// Ask the reviewer about every unit, even one that has a verdict, and reuse no step in a repair
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    format: JsonArg,
}

// `--plan FILE`.
#[derive(clap::Args)]
pub(super) struct PlanArg {
    /// Take the goal, boundaries, checks, agents and limits from this file [default: review.toml or jobs.toml, if it is here]
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
}

impl PlanArg {
    pub(super) fn choice(&self) -> PlanChoice {
        self.plan.clone().map_or(PlanChoice::InCurrentFolder, PlanChoice::File)
    }
}

// The flags that overrule the plan's reviewer and limits.
#[derive(clap::Args)]
pub(super) struct AgentArgs {
    /// Who reviews, and repairs unless the plan has a repairer [default: the plan's, or checks]
    #[arg(long, value_name = "KIND", value_parser = one_of(&AgentKind::ALL, AgentKind::name))]
    reviewer: Option<AgentKind>,
    /// The reviewer's model
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The base URL of an OpenAI-compatible reviewer
    #[arg(long, value_name = "URL")]
    url: Option<String>,
    /// A reviewer that reads a request as JSON and prints a receipt; or how to start Codex or Claude Code
    #[arg(long, value_name = "COMMAND")]
    command: Option<String>,
    /// Send no request that would take the tokens spent past this [default: 2000000]
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// Try at most this many repairs [default: 6]
    #[arg(long, value_name = "N")]
    max_repairs: Option<usize>,
    #[command(flatten)]
    python: PythonArgs,
    /// Run commands and repairs that came from another store
    #[arg(long)]
    yes: bool,
}

impl AgentArgs {
    pub(super) fn overrides(&self) -> Result<PlanOverrides> {
        let split = |line: &str| {
            shlex::split(line).filter(|words| !words.is_empty()).ok_or_else(|| {
                Error::usage("--command is empty, or has a quote that is not closed")
            })
        };
        let reviewer = AgentOverrides {
            kind: self.reviewer,
            model: self.model.clone(),
            url: self.url.clone(),
            command: self.command.as_deref().map(split).transpose()?,
        };
        Ok(PlanOverrides { reviewer, max_tokens: self.max_tokens, max_repairs: self.max_repairs })
    }

    pub(super) fn execution(&self) -> ExecutionOptions {
        ExecutionOptions {
            python: self.python.python.clone(),
            pickle: self.python.pickle,
            allow_foreign: self.yes,
        }
    }
}

// The flags that ask for repairs, and say how to make them.
#[derive(clap::Args)]
pub(super) struct RepairArgs {
    /// Repair each root cause in a fork. This executes what the repairer writes, on a copy of your files
    #[arg(long)]
    repair: bool,
    /// Repair with this unified diff; give it again for more
    #[arg(long, value_name = "FILE")]
    patch: Vec<PathBuf>,
    /// Once all is trusted, write the repaired sources and their outputs over your files
    #[arg(long)]
    apply: bool,
}

impl RepairArgs {
    pub(super) fn into_options(self) -> RepairOptions {
        RepairOptions { repair: self.repair, patches: self.patch, apply: self.apply }
    }
}

pub(super) fn run(args: Args, context: &mut Context<'_>) -> Result<()> {
    let request = ReviewRequest {
        session: args.session.choice()?,
        plan: args.plan.choice(),
        overrides: args.agent.overrides()?,
        execution: args.agent.execution(),
        repair: args.repair.into_options(),
        again: args.again,
    };
    let report = review(&mut context.ops_for_programs(), &request)?;
    let out = &mut *context.out;
    print_report(out, &report, args.format.json, request.repair.is_requested())
}
