//! Makes and reads signing keys. Keys are files of the user's, so neither operation needs a store.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::event::{PrivateKey, PublicKey};
use crate::governance::write_private_key;
use crate::store::{random_bytes, read_key};

/// Whose key to make, and where to put it.
pub(crate) struct NewKeyRequest {
    /// The name that each of its signatures carries.
    pub(crate) name: String,
    /// The file for the private key, which must not exist. By default, `NAME.key`.
    pub(crate) path: Option<PathBuf>,
}

/// A key that has been made.
pub(crate) struct NewKey {
    pub(crate) public: PublicKey,
    /// The file that holds the private key.
    pub(crate) path: PathBuf,
}

/// Makes a key pair, and writes the private key to a new file.
pub(crate) fn new_key(request: &NewKeyRequest) -> Result<NewKey> {
    let key = PrivateKey::new(&request.name, &random_bytes()?)?;
    let default_path = || format!("{}.key", request.name.replace(['/', '\\'], "-")).into();
    let path = request.path.clone().unwrap_or_else(default_path);
    write_private_key(&path, &key)?;
    Ok(NewKey { public: key.public, path })
}

/// The public key of the private key in `key_file`.
pub(crate) fn public_key(key_file: &Path) -> Result<PublicKey> {
    Ok(read_key(key_file)?.public)
}
