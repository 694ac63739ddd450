//! Writes the file that a user named for an export: all of it, or nothing.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::error::{Error, Result};
use crate::event::PRIVATE_KEY_PREFIX;
use crate::store::{Store, read_start};

/// Puts what `fill` writes at `path`. After any failure, `path` is as it was.
///
/// If a write fails, the error names `path`, whatever `fill` made of that failure. Refuses a path
/// inside the store, and one that is taken by a private key or by anything but a regular file.
pub(crate) fn write_file_atomically(
    store: &Store,
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let folder = checked_folder_of(store, path)?;
    let cannot_write = |cause| Error::io("write", path, cause);
    let temporary = tempfile::Builder::new().suffix(".tmp").tempfile_in(folder);
    let temporary = temporary.map_err(cannot_write)?;
    let _note = store.note_temporary_copy(temporary.path());
    fill_buffered(temporary.as_file(), path, fill)?;
    temporary.persist(path).map_err(|failure| cannot_write(failure.error))?;
    tracing::debug!(file = %path.display(), "wrote the export");
    Ok(())
}

/// The folder that `path` is in, provided that an export may be written to `path`.
fn checked_folder_of<'a>(store: &Store, path: &'a Path) -> Result<&'a Path> {
    let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
    let is_in_store = match (folder.canonicalize(), store.root().canonicalize()) {
        (Ok(folder), Ok(root)) => folder.starts_with(root),
        _ => false,
    };
    let is_taken_by_non_file = path.metadata().is_ok_and(|existing| !existing.is_file());
    if is_in_store || is_taken_by_non_file || !folder.is_dir() {
        return Err(Error::refused(format!("cannot export to {}", path.display()))
            .hint("give -o the name of a file, in a folder outside the store"));
    }
    let start = read_start(path, PRIVATE_KEY_PREFIX.len() as u64);
    if start.is_ok_and(|start| start == PRIVATE_KEY_PREFIX.as_bytes()) {
        let message = format!("{} is a private key, which would be lost", path.display());
        return Err(Error::refused(message).hint("give -o another name"));
    }
    Ok(folder)
}

/// Lets `fill` write to `file` through a buffer, and reports a failed write as one to `path`.
fn fill_buffered(
    file: impl Write,
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let mut buffered = BufWriter::new(ErrorKeepingWriter { inner: file, first_error: None });
    let outcome = fill(&mut buffered).and_then(|()| buffered.flush().map_err(Error::output));
    match buffered.get_mut().first_error.take() {
        Some(cause) => Err(Error::io("write", path, cause)),
        None => outcome,
    }
}

/// A writer that keeps its first error, and gives its caller only an error of the same kind.
struct ErrorKeepingWriter<W> {
    inner: W,
    first_error: Option<io::Error>,
}

impl<W> ErrorKeepingWriter<W> {
    fn keep(&mut self, error: io::Error) -> io::Error {
        let kind = error.kind();
        // An interrupted write is tried again, so it is no failure.
        if kind != io::ErrorKind::Interrupted {
            self.first_error.get_or_insert(error);
        }
        kind.into()
    }
}

impl<W: Write> Write for ErrorKeepingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).map_err(|error| self.keep(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush().map_err(|error| self.keep(error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Scratch;

    struct FullDisk;

    impl Write for FullDisk {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            Err(io::Error::new(io::ErrorKind::StorageFull, "the disk is full"))
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn a_failed_write_names_the_file_whether_or_not_it_was_buffered() {
        for size in [1, 1 << 20] {
            let fill = |out: &mut dyn Write| out.write_all(&vec![0; size]).map_err(Error::output);
            let error = fill_buffered(FullDisk, Path::new("out.csv"), fill).unwrap_err();
            assert_eq!(error.to_string(), "cannot write out.csv: the disk is full");
        }
    }

    #[test]
    fn an_export_that_fails_keeps_its_error_and_leaves_the_earlier_file() {
        let (scratch, folder) = (Scratch::new(), tempfile::tempdir().unwrap());
        let path = folder.path().join("out.csv");
        std::fs::write(&path, "earlier").unwrap();
        let outcome = write_file_atomically(&scratch.store, &path, |out| {
            out.write_all(b"half").unwrap();
            Err(Error::damaged("the log changed"))
        });
        assert_eq!(outcome.unwrap_err().to_string(), "the log changed");
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "earlier");
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
