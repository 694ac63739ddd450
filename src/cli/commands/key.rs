//! `agentlog key`

use std::path::PathBuf;

use crate::cli::args::JsonArg;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::error::Result;
use crate::ops::key::{KeyFile, NewKeyRequest, new_key, show_key};
use crate::text::shell_word;

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Args {
    /// Write a new private key to a file, and print its public key
    New {
        /// Whose it is; every signature carries this name
        name: String,
        /// The file, which must not exist yet [default: NAME.key]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        #[command(flatten)]
        format: JsonArg,
    },
    /// Print the public key of a private one
    Show {
        /// The private key
        file: PathBuf,
        #[command(flatten)]
        format: JsonArg,
    },
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let out = &mut *context.out;
    match args {
        Args::Show { file, format } => print(out, &show_key(file)?, format),
        Args::New { name, output, format } => {
            let key = new_key(&NewKeyRequest { name: name.clone(), path: output.clone() })?;
            print(out, &key, format)?;
            out.note(format_args!(
                "hand out that line. Keep {} out of version control, and out of reach of the agents that it vouches for",
                shell_word(&key.path.display().to_string())
            ));
            Ok(())
        }
    }
}

fn print(out: &mut Output, key: &KeyFile, format: &JsonArg) -> Result<()> {
    if format.json { out.json(key) } else { writeln!(out, "{}", key.public_key) }
}
