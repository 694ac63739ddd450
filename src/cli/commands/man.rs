//! `agentlog man`

use std::path::PathBuf;

use crate::cli::context::Context;
use crate::error::{Error, Result};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// Write agentlog.1, and a page for each command, into this folder
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub(super) fn run(args: &Args, Context { out, parser, .. }: &mut Context<'_>) -> Result<()> {
    let Some(dir) = &args.output else {
        return clap_mangen::Man::new(parser()).render(out.stream()).map_err(Error::output);
    };
    let written =
        std::fs::create_dir_all(dir).and_then(|()| clap_mangen::generate_to(parser(), dir));
    written.map_err(|cause| Error::io("write in", dir, cause))
}
