//! Makes and reads signing keys. Keys are files of the user's, so neither operation needs a store.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::archive::serialize_lossy;
use crate::error::Result;
use crate::event::PrivateKey;
use crate::governance::write_private_key;
use crate::store::{random_bytes, read_key};

/// Whose key to make, and where to put it.
pub(crate) struct NewKeyRequest {
    /// The name that each of its signatures carries.
    pub(crate) name: String,
    /// The file for the private key, which must not exist. By default, `NAME.key`.
    pub(crate) path: Option<PathBuf>,
}

/// The file of a private key, and its public key.
#[derive(Serialize)]
pub(crate) struct KeyFile {
    /// The line to hand out, as `verify` takes it.
    pub(crate) public_key: String,
    #[serde(serialize_with = "serialize_lossy")]
    pub(crate) path: PathBuf,
}

/// Makes a key pair, and writes the private key to a new file.
pub(crate) fn new_key(request: &NewKeyRequest) -> Result<KeyFile> {
    let key = PrivateKey::new(&request.name, &random_bytes()?)?;
    let default_path = || format!("{}.key", request.name.replace(['/', '\\'], "-")).into();
    let path = request.path.clone().unwrap_or_else(default_path);
    write_private_key(&path, &key)?;
    Ok(KeyFile { public_key: key.public.to_string(), path })
}

/// The public key of the private key in `path`.
pub(crate) fn show_key(path: &Path) -> Result<KeyFile> {
    Ok(KeyFile { public_key: read_key(path)?.public.to_string(), path: path.to_owned() })
}
