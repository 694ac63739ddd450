//! The flag that names a private key.

use std::path::PathBuf;

// `--key FILE`, for a command that signs.
#[derive(clap::Args)]
pub(super) struct KeyArg {
    /// Sign with this private key [default: `signing_key` in config.toml]
    #[arg(long, value_name = "FILE")]
    pub(super) key: Option<PathBuf>,
}
