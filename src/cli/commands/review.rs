use std::path::{Path, PathBuf};

use super::one_of;
use super::run::PythonArgs;
use crate::cli::render::review::conclude;
use crate::cli::{Context, JsonArg, SessionArg};
use crate::error::{Error, Result};
use crate::review::{AgentKind, Controller, Options, Patch, Plan};
use crate::store::Store;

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

#[derive(clap::Args)]
pub(super) struct PlanArg {
    /// Take the goal, boundaries, checks, agents and limits from this file [default: review.toml or jobs.toml, if it is here]
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
}

impl PlanArg {
    pub(super) fn path(&self) -> Option<&Path> {
        self.plan.as_deref().or_else(|| {
            ["review.toml", "jobs.toml"].into_iter().map(Path::new).find(|it| it.is_file())
        })
    }
}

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
    pub(super) fn load(self, store: &Store, path: Option<&Path>) -> Result<(Plan, Options)> {
        let mut plan = Plan::load(store, path)?;
        let words = |line: String| {
            shlex::split(&line).filter(|it| !it.is_empty()).ok_or_else(|| {
                Error::usage("--command is empty, or has a quote that is not closed")
            })
        };
        plan.reviewer.overrule(
            self.reviewer,
            self.model,
            self.url,
            self.command.map(words).transpose()?,
        );
        plan.limits.tokens = self.max_tokens.unwrap_or(plan.limits.tokens);
        plan.limits.repairs = self.max_repairs.unwrap_or(plan.limits.repairs);
        let PythonArgs { python, pickle } = self.python;
        Ok((plan, Options { python, pickle, runs_foreign: self.yes, ..Options::default() }))
    }
}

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
    pub(super) fn add_to(self, options: Options) -> Result<Options> {
        let patches: Vec<_> = self.patch.iter().map(|it| Patch::read(it)).collect::<Result<_>>()?;
        Ok(Options {
            repair: self.repair || !patches.is_empty(),
            patches,
            apply: self.apply,
            ..options
        })
    }
}

pub(super) fn run(args: Args, context: &mut Context<'_>) -> Result<()> {
    let session = context.session(&args.session)?;
    let Context { store, out, .. } = context;
    let (plan, options) = args.agent.load(store, args.plan.path())?;
    let options = Options { again: args.again, ..args.repair.add_to(options)? };
    let is_repair = options.repair;
    let report = Controller::open(store, &session, &plan, options, &mut |line| out.activity(line))?
        .review()?;
    conclude(out, &report, args.format.json, is_repair)
}
