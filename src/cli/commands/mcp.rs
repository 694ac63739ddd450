//! `agentlog mcp`

use std::io::{IsTerminal, stdin};

use crate::cli::args::SessionArg;
use crate::cli::context::Context;
use crate::error::Result;
use crate::event::Policy;
use crate::serve::mcp::{McpSettings, serve};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Record its verdicts as this agent's: its `agent_id`, or `lead` for the one that has none
    #[arg(long, value_name = "ID", default_value = Policy::LEAD, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    agent: String,
    /// Offer neither `judge` nor `fork`
    #[arg(long)]
    read_only: bool,
}

pub(super) fn run(args: &Args, Context { handle: store, out, .. }: &mut Context<'_>) -> Result<()> {
    if stdin().is_terminal() {
        out.note(
            "this speaks MCP on standard input and output, for a client to start; Ctrl-D ends",
        );
    }
    let (session, agent) = (args.session.choice()?, args.agent.clone());
    serve(store, McpSettings { session, agent, read_only: args.read_only })
}
