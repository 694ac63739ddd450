//! The file that `-o` names.

use std::io::{BufWriter, Write};
use std::path::Path;

use super::meter::reading;
use crate::error::{Error, Result};
use crate::store::Store;

/// Puts what `fill` writes at `path`, or leaves `path` as it was.
pub(super) fn write_whole(
    store: &Store,
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(".".as_ref());
    let is_in_store = folder
        .canonicalize()
        .ok()
        .zip(store.root().canonicalize().ok())
        .is_some_and(|(it, root)| it.starts_with(root));
    if is_in_store || path.metadata().is_ok_and(|existing| !existing.is_file()) || !folder.is_dir()
    {
        return Err(Error::refused(format!("cannot export to {}", path.display()))
            .hint("give -o the name of a file, in a folder outside the store"));
    }
    // Half an export must not pass for a whole one.
    let failed = |cause: std::io::Error| Error::io("write", path, cause);
    let mut file = BufWriter::new(tempfile::NamedTempFile::new_in(folder).map_err(failed)?);
    reading("exporting", None, || fill(&mut file))?;
    let file = file.into_inner().map_err(|error| failed(error.into_error()))?;
    file.persist(path).map_err(|error| failed(error.error))?;
    Ok(())
}
