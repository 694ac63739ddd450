//! `agentlog key`

use std::path::PathBuf;

use crate::cli::context::Context;
use crate::error::Result;
use crate::ops::key::{NewKeyRequest, new_key, public_key};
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
    },
    /// Print the public key of a private one
    Show {
        /// The private key
        file: PathBuf,
    },
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let out = &mut *context.out;
    match args {
        Args::Show { file } => writeln!(out, "{}", public_key(file)?),
        Args::New { name, output } => {
            let key = new_key(&NewKeyRequest { name: name.clone(), path: output.clone() })?;
            writeln!(out, "{}", key.public)?;
            out.note(format_args!(
                "hand out that line. Keep {} out of version control, and out of reach of the agents that it vouches for",
                shell_word(&key.path.display().to_string())
            ));
            Ok(())
        }
    }
}
