//! `agentlog blame`

use crate::cli::context::Context;
use crate::error::{Error, Result};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {}

pub(super) fn run(_: &Args, _: &mut Context<'_>) -> Result<()> {
    Err(Error::usage("not built yet"))
}
