//! All that the store asks of a disk. Tests put a faulty one in its place.

use std::any::Any;
use std::fs::{self, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{Error, Result};

/// How a file is opened or locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Read,
    /// Read and write, creating the file if need be.
    Write,
}

/// A lock, released when dropped or when the process dies.
pub(crate) type Lock = Box<dyn Any + Send>;

/// The operations on paths. Nothing is durable until it has been synced.
pub(crate) trait Disk: Send + Sync {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn DiskFile>>;
    /// Waits for a lock on the file at `path`: shared to read, exclusive to write.
    fn lock(&self, path: &Path, mode: Mode) -> io::Result<Lock>;
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    /// Creates `dir` and its parents, private to their owner.
    fn create_dir(&self, dir: &Path) -> io::Result<()>;
    /// Makes the creations, renames and removals in `dir` durable.
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file, or a folder and all in it.
    fn remove(&self, path: &Path) -> io::Result<()>;
}

/// The operations on an open file.
pub(crate) trait DiskFile: Send + Sync {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize>;
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn set_len(&self, len: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    fn stat(&self) -> io::Result<Stat>;
}

/// What tells whether a file has changed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stat {
    pub(crate) len: u64,
    /// Differs after any write to the file, or its replacement.
    pub(crate) version: [u64; 3],
}

static BYTES_READ: AtomicU64 = AtomicU64::new(0);

/// How many bytes this process has read from stores, for showing progress.
pub(crate) fn bytes_read() -> u64 {
    BYTES_READ.load(Ordering::Relaxed)
}

/// The operating system's own file system.
pub(crate) struct OsDisk;

impl OsDisk {
    fn open_file(path: &Path, mode: Mode) -> io::Result<fs::File> {
        let mut options = fs::File::options();
        options.read(true).write(mode == Mode::Write).create(mode == Mode::Write);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.open(path)
    }
}

impl Disk for OsDisk {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(Self::open_file(path, mode)?))
    }

    fn lock(&self, path: &Path, mode: Mode) -> io::Result<Lock> {
        let file = Self::open_file(path, mode)?;
        let is_exclusive = mode == Mode::Write;
        match if is_exclusive { file.try_lock() } else { file.try_lock_shared() } {
            Ok(()) => {}
            Err(TryLockError::Error(cause)) => return Err(cause),
            Err(TryLockError::WouldBlock) => {
                tracing::debug!(path = %path.display(), is_exclusive, "waiting for a lock");
                if is_exclusive { file.lock() } else { file.lock_shared() }?;
                tracing::debug!(path = %path.display(), "got the lock");
            }
        }
        Ok(Box::new(file))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().display().to_string());
        fs::read_dir(dir)?.map(name).collect()
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        fs::create_dir_all(dir)?;
        #[cfg(unix)]
        fs::set_permissions(dir, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        Ok(())
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        // Windows cannot open a folder as a file, and journals its entries anyway.
        if cfg!(unix) { fs::File::open(dir)?.sync_all() } else { Ok(()) }
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let is_dir = fs::symlink_metadata(path)?.is_dir();
        if is_dir { fs::remove_dir_all(path) } else { fs::remove_file(path) }
    }
}

impl DiskFile for fs::File {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let count = std::os::unix::fs::FileExt::read_at(self, buffer, offset)?;
        #[cfg(windows)]
        let count = std::os::windows::fs::FileExt::seek_read(self, buffer, offset)?;
        BYTES_READ.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        #[cfg(unix)]
        return std::os::unix::fs::FileExt::write_all_at(self, bytes, offset);
        #[cfg(windows)]
        return io::Seek::seek(&mut &*self, io::SeekFrom::Start(offset))
            .and_then(|_| (&mut &*self).write_all(bytes));
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        fs::File::set_len(self, len)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn stat(&self) -> io::Result<Stat> {
        let meta = self.metadata()?;
        #[cfg(unix)]
        let version = {
            // Unlike the modification time, the change time cannot be set back.
            use std::os::unix::fs::MetadataExt;
            [meta.ino(), meta.ctime().cast_unsigned(), meta.ctime_nsec().cast_unsigned()]
        };
        #[cfg(windows)]
        let version = {
            use std::os::windows::fs::MetadataExt;
            [meta.creation_time(), meta.last_write_time(), 0]
        };
        Ok(Stat { len: meta.len(), version })
    }
}

/// A [`Disk`] whose errors name the file.
#[derive(Clone)]
pub(crate) struct Files(pub(crate) Arc<dyn Disk>);

/// Turns an I/O error into one that says what was being done, and to which file.
fn with_path<T>(action: &str, path: &Path, result: io::Result<T>) -> Result<T> {
    result.map_err(|cause| Error::io(action, path, cause))
}

/// Turns the error for a path that does not exist into `None`.
fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause)
            if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// A name beside `path` that no other writer uses.
pub(super) fn temporary_beside(path: &Path) -> PathBuf {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let count = COUNT.fetch_add(1, Ordering::Relaxed);
    path.with_added_extension(format!("{}-{count}.tmp", std::process::id()))
}

/// The folder that holds `path`, which is `.` for a bare name.
pub(super) fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(".".as_ref())
}

impl Files {
    pub(crate) fn os() -> Self {
        Self(Arc::new(OsDisk))
    }

    pub(super) fn open(&self, path: &Path, mode: Mode) -> Result<OpenFile> {
        Ok(OpenFile {
            file: with_path("open", path, self.0.open(path, mode))?,
            path: path.to_owned(),
        })
    }

    /// Opens an empty file, in place of any that was there.
    pub(super) fn create(&self, path: &Path) -> Result<OpenFile> {
        let file = self.open(path, Mode::Write)?;
        if file.len()? > 0 {
            file.set_len(0)?;
        }
        Ok(file)
    }

    pub(super) fn open_if_present(&self, path: &Path) -> Result<Option<OpenFile>> {
        let file = with_path("open", path, unless_absent(self.0.open(path, Mode::Read)))?;
        Ok(file.map(|file| OpenFile { file, path: path.to_owned() }))
    }

    pub(super) fn exists(&self, path: &Path) -> Result<bool> {
        Ok(self.open_if_present(path)?.is_some())
    }

    /// The first `limit` bytes of a file; `None` if it is absent.
    pub(super) fn read_small(&self, path: &Path, limit: usize) -> Result<Option<Vec<u8>>> {
        self.open_if_present(path)?.map(|file| file.read(0, limit)).transpose()
    }

    /// Waits for an exclusive lock, creating the lock file and its folder if need be.
    pub(super) fn lock(&self, path: &Path) -> Result<Lock> {
        if let Some(lock) = with_path("lock", path, unless_absent(self.0.lock(path, Mode::Write)))?
        {
            return Ok(lock);
        }
        with_path("lock", path, self.0.create_dir(parent_of(path)))?;
        with_path("lock", path, self.0.lock(path, Mode::Write))
    }

    /// Waits out any writer. Where there is no lock file, there has been no writer.
    pub(super) fn lock_shared(&self, path: &Path) -> Result<Option<Lock>> {
        with_path("lock", path, unless_absent(self.0.lock(path, Mode::Read)))
    }

    /// The names in `dir`, sorted; none if it is absent.
    pub(super) fn list(&self, dir: &Path) -> Result<Vec<String>> {
        let mut names =
            with_path("list", dir, unless_absent(self.0.list(dir)))?.unwrap_or_default();
        names.sort_unstable();
        Ok(names)
    }

    pub(super) fn create_dir(&self, dir: &Path) -> Result<()> {
        with_path("create", dir, self.0.create_dir(dir))
    }

    /// Creates `dir` so that it survives a crash, given that its parent does.
    pub(super) fn create_dir_durably(&self, dir: &Path) -> Result<()> {
        self.create_dir(dir)?;
        self.sync_dir(parent_of(dir))
    }

    pub(super) fn sync_dir(&self, dir: &Path) -> Result<()> {
        with_path("sync", dir, self.0.sync_dir(dir))
    }

    pub(super) fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        with_path("create", to, self.0.rename(from, to))
    }

    /// Removes a file or a folder, if it is there.
    pub(super) fn remove(&self, path: &Path) -> Result<()> {
        with_path("remove", path, unless_absent(self.0.remove(path))).map(drop)
    }

    /// Writes and syncs a whole file. Its folder is the caller's to sync.
    pub(super) fn write_synced(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let file = self.create(path)?;
        file.write_at(0, bytes)?;
        file.sync()
    }

    /// Puts the file that `fill` writes at `path` in one step, or leaves `path` as it was.
    pub(super) fn replace<T>(
        &self,
        path: &Path,
        fill: impl FnOnce(&OpenFile) -> Result<T>,
    ) -> Result<T> {
        let temporary = temporary_beside(path);
        let filled = self.create(&temporary).and_then(|file| fill(&file));
        let placed = filled.and_then(|value| self.rename(&temporary, path).map(|()| value));
        if placed.is_err() {
            let _ = self.remove(&temporary);
        }
        placed
    }

    /// Like [`Files::replace`], and the new file survives a crash.
    pub(super) fn replace_durably(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        self.replace(path, |file| file.write_at(0, bytes).and_then(|()| file.sync()))?;
        self.sync_dir(parent_of(path))
    }
}

/// An open file whose errors name it.
pub(super) struct OpenFile {
    file: Box<dyn DiskFile>,
    pub(super) path: PathBuf,
}

impl OpenFile {
    /// Reads `len` bytes at `offset`, or fewer if the file ends first.
    pub(super) fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let mut filled = 0;
        while filled < len {
            match self.file.read_at(offset + filled as u64, &mut bytes[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(Error::io("read", &self.path, cause)),
            }
        }
        bytes.truncate(filled);
        Ok(bytes)
    }

    /// Passes `from..to` to `each` in blocks, with their offsets.
    pub(super) fn blocks(
        &self,
        from: u64,
        to: u64,
        mut each: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        const BLOCK: u64 = 1 << 20;
        (from..to).step_by(BLOCK as usize).try_for_each(|offset| {
            let wanted = (to - offset).min(BLOCK) as usize;
            let block = self.read(offset, wanted)?;
            if block.len() < wanted {
                return Err(Error::io("read", &self.path, io::ErrorKind::UnexpectedEof.into()));
            }
            each(offset, &block)
        })
    }

    pub(super) fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        with_path("write", &self.path, self.file.write_at(offset, bytes))
    }

    pub(super) fn set_len(&self, len: u64) -> Result<()> {
        with_path("truncate", &self.path, self.file.set_len(len))
    }

    pub(super) fn sync(&self) -> Result<()> {
        with_path("sync", &self.path, self.file.sync())
    }

    pub(super) fn stat(&self) -> Result<Stat> {
        with_path("read", &self.path, self.file.stat())
    }

    pub(super) fn len(&self) -> Result<u64> {
        Ok(self.stat()?.len)
    }

    /// Reads or writes onward from `offset`.
    pub(super) fn stream(&self, offset: u64) -> Stream<'_> {
        Stream { handle: self, offset }
    }
}

/// An [`OpenFile`] as a reader or a writer.
pub(super) struct Stream<'a> {
    handle: &'a OpenFile,
    offset: u64,
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.handle.file.read_at(self.offset, buffer)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl Write for Stream<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.handle.file.write_at(self.offset, bytes)?;
        self.offset += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
