use std::io::Write;
use std::path::{Path, PathBuf};

use crate::cli::Context;
use crate::error::{Error, Result};
use crate::event::PrivateKey;
use crate::store::{self, read_key};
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

pub(super) fn run(args: &Args, Context { out, .. }: &mut Context<'_>) -> Result<()> {
    let (name, output) = match args {
        Args::Show { file } => return writeln!(out, "{}", read_key(file)?.public),
        Args::New { name, output } => (name, output),
    };
    let key = PrivateKey::new(name, &store::random_bytes()?)?;
    let path =
        output.clone().unwrap_or_else(|| format!("{}.key", name.replace(['/', '\\'], "-")).into());
    if path.symlink_metadata().is_ok() {
        return Err(Error::refused(format!("{} exists", path.display()))
            .hint("a key is never overwritten; give -o another name"));
    }
    write_private(&path, &key).map_err(|cause| Error::io("write", &path, cause))?;
    writeln!(out, "{}", key.public)?;
    out.note(format_args!(
        "hand out that line. Keep {} out of version control, and out of reach of the agents that it vouches for",
        shell_word(&path.display().to_string())
    ));
    Ok(())
}

fn write_private(path: &Path, key: &PrivateKey) -> std::io::Result<()> {
    let mut options = std::fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.write(true).create_new(true).open(path)?;
    writeln!(file, "{}", key.secret_text()).and_then(|()| file.sync_all())
}
