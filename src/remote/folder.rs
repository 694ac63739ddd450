//! A remote in a folder, on any file system that can rename a file.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use walkdir::WalkDir;

use super::objects::{Objects, PARTIAL_MARK};
use crate::error::{Error, Result};
use crate::store::{random_bytes, read_start};

/// What a folder remote asks of a file system. The crash simulation puts a faulty one in its place.
pub(crate) trait Volume: Sync {
    /// The paths of the files under `dir`, at any depth. None if it is absent.
    fn files_under(&self, dir: &Path) -> io::Result<Vec<PathBuf>>;
    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>>;
    /// Writes a new file, and syncs it.
    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()>;
    /// Renames a file in one step, unless `to` is taken. Returns whether it did.
    fn rename_if_free(&self, from: &Path, to: &Path) -> io::Result<bool>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn create_dir(&self, dir: &Path) -> io::Result<()>;
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
}

/// The objects in one folder. Each is written under a name of its own, and renamed once it is whole.
pub(crate) struct Folder<V> {
    pub(crate) volume: V,
    pub(crate) root: PathBuf,
}

impl Folder<OsVolume> {
    pub(super) fn open(path: &Path, may_create: bool) -> Result<Self> {
        if may_create && !path.exists() {
            fs::create_dir_all(path).map_err(|cause| Error::io("create", path, cause))?;
        }
        if !path.is_dir() {
            return Err(Error::refused(format!("there is no folder {}", path.display())));
        }
        Ok(Self { volume: OsVolume, root: path.to_owned() })
    }
}

impl<V: Volume> Folder<V> {
    /// Writes `bytes` at `partial`, and gives them the name `path` unless that is taken.
    fn place(&self, partial: &Path, path: &Path, bytes: &[u8]) -> io::Result<bool> {
        let folder = path.parent().unwrap_or(&self.root);
        if unless_absent(self.volume.write(partial, bytes))?.is_none() {
            self.volume.create_dir(folder)?;
            for above in folder.ancestors().skip(1).take_while(|dir| dir.starts_with(&self.root)) {
                self.volume.sync_dir(above)?;
            }
            self.volume.write(partial, bytes)?;
        }
        let is_placed = match self.volume.rename_if_free(partial, path) {
            // Another push has finished the same object, and cleared its partial copies away.
            Err(_) if self.volume.read(path, 0).is_ok() => false,
            renamed => renamed?,
        };
        self.volume.sync_dir(folder).map(|()| is_placed)
    }
}

/// The error for a failure to `action` (a verb) the object or folder at `path`.
fn failed(action: &str, path: &Path, cause: io::Error) -> Error {
    Error::io(action, path, cause).hint(
        "check the folder's permissions and free space; the same command goes on where it stopped",
    )
}

/// Turns the error for a path that does not exist into `None`.
fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

impl<V: Volume> Objects for Folder<V> {
    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let dir = self.root.join(folder);
        let paths = self.volume.files_under(&dir).map_err(|cause| failed("list", &dir, cause))?;
        let name = |path: &PathBuf| {
            let parts = path.strip_prefix(&dir).ok()?.iter().map(|part| part.to_str());
            Some(parts.collect::<Option<Vec<_>>>()?.join("/"))
        };
        Ok(paths.iter().filter_map(name).collect())
    }

    fn get(&self, name: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        let path = self.root.join(name);
        unless_absent(self.volume.read(&path, limit)).map_err(|cause| failed("read", &path, cause))
    }

    fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool> {
        let [a, b, c, d, ..] = random_bytes()?;
        let partial =
            self.root.join(format!("{name}{PARTIAL_MARK}{}", u32::from_le_bytes([a, b, c, d])));
        let path = self.root.join(name);
        let placed = self.place(&partial, &path, &bytes);
        if !matches!(placed, Ok(true)) {
            let _ = self.volume.remove(&partial);
        }
        placed.map_err(|cause| failed("write", &path, cause))
    }

    fn delete(&self, name: &str) -> Result<()> {
        let path = self.root.join(name);
        let removed = unless_absent(self.volume.remove(&path)).and_then(|removed| match removed {
            Some(()) => self.volume.sync_dir(path.parent().unwrap_or(&self.root)),
            None => Ok(()),
        });
        removed.map_err(|cause| failed("remove", &path, cause))
    }
}

/// The operating system's file system. Its files get the usual permissions, since others share them.
pub(super) struct OsVolume;

impl Volume for OsVolume {
    fn files_under(&self, dir: &Path) -> io::Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for entry in WalkDir::new(dir).follow_links(true) {
            // A file can go while the folder is being listed.
            let entry = unless_absent(entry.map_err(io::Error::from))?;
            files.extend(
                entry.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()),
            );
        }
        Ok(files)
    }

    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        read_start(path, limit as u64)
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut file = fs::File::create_new(path)?;
        file.write_all(bytes)?;
        file.sync_all()
    }

    fn rename_if_free(&self, from: &Path, to: &Path) -> io::Result<bool> {
        let mut file = tempfile::TempPath::try_from_path(from)?;
        file.disable_cleanup(true);
        // This takes a rename that refuses to replace, or else a hard link.
        match file.persist_noclobber(to).map_err(|failure| failure.error) {
            Ok(()) => Ok(true),
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(false),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Err(cause),
            Err(_) => rename_under_lock(from, to),
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        fs::create_dir_all(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        // Windows cannot open a folder as a file, and some network file systems cannot sync one.
        let synced = if cfg!(unix) { fs::File::open(dir)?.sync_all() } else { Ok(()) };
        synced.or_else(|cause| match cause.kind() {
            ErrorKind::InvalidInput | ErrorKind::Unsupported => Ok(()),
            _ => Err(cause),
        })
    }
}

/// Like [`Volume::rename_if_free`], for a file system that has only a plain rename.
///
/// The lock is a folder, since making one either succeeds or fails on every file system.
fn rename_under_lock(from: &Path, to: &Path) -> io::Result<bool> {
    const MAX_TRIES: u32 = 200;
    const PAUSE: Duration = Duration::from_millis(50);
    let lock = to.with_added_extension("lock");
    for _ in 0..MAX_TRIES {
        match fs::create_dir(&lock) {
            Ok(()) => {
                let renamed = fs::exists(to).and_then(|is_taken| match is_taken {
                    true => Ok(false),
                    false => fs::rename(from, to).map(|()| true),
                });
                return fs::remove_dir(&lock).and(renamed);
            }
            Err(cause) if cause.kind() != ErrorKind::AlreadyExists => return Err(cause),
            Err(_) if fs::exists(to)? => return Ok(false),
            Err(_) => std::thread::sleep(PAUSE),
        }
    }
    let advice =
        format!("another push holds {}; if none is running, remove that folder", lock.display());
    Err(io::Error::other(advice))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_only_a_plain_rename_one_of_many_writers_wins() {
        let folder = tempfile::tempdir().unwrap();
        let object = folder.path().join("object");
        let has_won = |writer: u8| {
            let partial = folder.path().join(writer.to_string());
            fs::write(&partial, [writer]).unwrap();
            rename_under_lock(&partial, &object).unwrap()
        };
        let winners: Vec<_> = std::thread::scope(|scope| {
            let writers: Vec<_> = (0..8)
                .map(|writer| scope.spawn(move || has_won(writer).then_some(writer)))
                .collect();
            writers.into_iter().filter_map(|writer| writer.join().unwrap()).collect()
        });
        assert_eq!(winners, fs::read(&object).unwrap());
        assert!(!folder.path().join("object.lock").exists());
    }
}
