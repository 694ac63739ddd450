//! Lets a folder remote lie on the disk that fails and crashes on demand.

use std::io;
use std::path::{Path, PathBuf};

use super::memory::MemoryDisk;
use crate::remote::{Folder, Remote, Volume};
use crate::store::disk::{Disk, Mode};

impl MemoryDisk {
    /// A remote in the folder `root` of this disk.
    pub(crate) fn remote(&self, root: &str) -> Remote {
        Remote::new(Box::new(Folder { volume: self.clone(), root: root.into() }), root)
    }
}

impl Volume for MemoryDisk {
    fn files_under(&self, dir: &Path) -> io::Result<Vec<PathBuf>> {
        let names = match self.list(dir) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            names => names?,
        };
        let mut files = Vec::new();
        for path in names.iter().map(|name| dir.join(name)) {
            match MemoryDisk::read(self, &path) {
                Some(_) => files.push(path),
                None => files.extend(self.files_under(&path)?),
            }
        }
        Ok(files)
    }

    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        self.open(path, Mode::Read)?;
        let mut bytes = MemoryDisk::read(self, path).unwrap_or_default();
        bytes.truncate(limit);
        Ok(bytes)
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let file = self.open(path, Mode::Write)?;
        file.write_at(0, bytes)?;
        file.sync()
    }

    fn rename_if_free(&self, from: &Path, to: &Path) -> io::Result<bool> {
        if MemoryDisk::read(self, to).is_some() {
            return Ok(false);
        }
        self.rename(from, to).map(|()| true)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        Disk::remove(self, path)
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        Disk::create_dir(self, dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        Disk::sync_dir(self, dir)
    }
}
