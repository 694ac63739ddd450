//! The keys and checkpoints that a command line names.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::event::{Checkpoint, PrivateKey, PublicKey};
use crate::store::{Store, read_key, read_text};

#[derive(clap::Args)]
pub(super) struct KeyArg {
    /// Sign with this private key [default: `signing_key` in config.toml]
    #[arg(long, value_name = "FILE")]
    pub(super) key: Option<PathBuf>,
}

impl KeyArg {
    pub(super) fn find(&self, store: &Store) -> Result<Option<PrivateKey>> {
        self.key.as_deref().map_or_else(|| store.signing_key(), |file| read_key(file).map(Some))
    }

    pub(super) fn require(&self, store: &Store) -> Result<PrivateKey> {
        self.find(store)?.ok_or_else(|| {
            Error::refused("there is no key to sign with")
                .hint("`agentlog key new NAME` makes one; give it with --key, or set `signing_key` in config.toml")
        })
    }
}

/// The key itself, or a file that holds it. A file must not stand in for a key that is spelt out.
pub(super) fn public_key(given: &str) -> Result<PublicKey> {
    given.parse().or_else(|error: Error| match Path::new(given) {
        file if file.is_file() => {
            read_text(file, 1 << 10)?.trim().parse().map_err(|it: Error| it.at(given))
        }
        _ => Err(error.at("--public-key")),
    })
}

pub(super) fn read_checkpoint(file: &Path) -> Result<Checkpoint> {
    Checkpoint::parse(&read_text(file, Checkpoint::MAX_BYTES)?)
        .map_err(|error| error.at(file.display()))
}
