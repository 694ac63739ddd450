//! The files of keys and checkpoints that a user names, and the choice of the key that signs.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crate::error::{Error, Result};
use crate::event::{Checkpoint, PrivateKey, PublicKey};
use crate::store::{Store, read_key, read_text};

const MAX_PUBLIC_KEY_BYTES: usize = 1 << 10;

/// The private key in `key_file`, or else the one that the store's settings name.
///
/// Refuses if there is neither.
pub(crate) fn require_signing_key(store: &Store, key_file: Option<&Path>) -> Result<PrivateKey> {
    if let Some(file) = key_file {
        return read_key(file);
    }
    store.signing_key()?.ok_or_else(|| {
        Error::refused("there is no key to sign with")
            .hint("`agentlog key new NAME` makes one; give it with --key, or set `signing_key` in config.toml")
    })
}

/// Writes `key` to a new file that only its owner can read. Refuses if `path` is taken.
pub(crate) fn write_private_key(path: &Path, key: &PrivateKey) -> Result<()> {
    if path.symlink_metadata().is_ok() {
        return Err(Error::refused(format!("{} exists", path.display()))
            .hint("a key is never overwritten; give -o another name"));
    }
    let write = || -> io::Result<()> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.write(true).create_new(true).open(path)?;
        writeln!(file, "{}", key.secret_text())?;
        file.sync_all()
    };
    write().map_err(|cause| Error::io("write", path, cause))
}

/// Parses a public key, given as its line of text or as the name of a file that holds the line.
///
/// The text is tried first, so that a file named like a key cannot stand in for that key.
pub(crate) fn read_public_key(key_or_file: &str) -> Result<PublicKey> {
    let file = Path::new(key_or_file);
    match key_or_file.parse::<PublicKey>() {
        Ok(key) => Ok(key),
        Err(_) if file.is_file() => {
            let line = read_text(file, MAX_PUBLIC_KEY_BYTES)?;
            line.trim().parse().map_err(|error: Error| error.at(key_or_file))
        }
        // Every key has a `+` in it.
        Err(_) if !key_or_file.contains('+') => Err(Error::no_such_file(file).at("--public-key")),
        Err(error) => Err(error.at("--public-key")),
    }
}

/// Reads the checkpoint in `file`, without checking its signature.
pub(crate) fn read_checkpoint(file: &Path) -> Result<Checkpoint> {
    Checkpoint::parse(&read_text(file, Checkpoint::MAX_BYTES)?)
        .map_err(|error| error.at(file.display()))
}
