//! `agentlog completions`

use clap_complete::Shell;

use crate::cli::context::Context;
use crate::error::Result;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The shell
    shell: Shell,
}

pub(super) fn run(args: &Args, Context { out, parser, .. }: &mut Context<'_>) -> Result<()> {
    // The generator panics if a write fails, and one to memory cannot.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut parser(), "agentlog", &mut script);
    out.write_all(&script)
}
