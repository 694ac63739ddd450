//! Reads the small files that a user names, such as keys, checkpoints and proofs.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::disk::Files;
use crate::error::{Error, Result};
use crate::event::PrivateKey;
use crate::text::{decode, size_limit};

/// The first `limit` bytes of a file or a pipe, or all of a shorter one.
pub(crate) fn read_start(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads a text file of at most `limit` bytes. It undoes what mail or an editor may have done: the
/// result has LF line ends, no space around it, and one final newline.
pub(crate) fn read_text(path: &Path, limit: usize) -> Result<String> {
    let bytes = Files::os().read_small(path, limit + 1)?;
    let bytes = bytes.ok_or_else(|| Error::no_such_file(path))?;
    if bytes.len() > limit {
        return Err(Error::refused(format!(
            "{} is past the limit of {}",
            path.display(),
            size_limit(limit as u64)
        )));
    }
    Ok(decode(&bytes).replace("\r\n", "\n").trim().to_owned() + "\n")
}

/// Reads the file of a private key.
pub(crate) fn read_key(path: &Path) -> Result<PrivateKey> {
    PrivateKey::parse(read_text(path, 1 << 10)?.trim()).map_err(|error| error.at(path.display()))
}
