//! Files that only save time. Whatever is absent, damaged or out of date is ignored.
//!
//! Each is checksummed, and bound to the *generation* of the files that it was made from. A file's
//! generation is a digest that stays the same while agentlog appends to it, and changes if anything
//! else touches it. So a log that was edited is read again, and its damage found, just as if there
//! were no cache.

use std::io::{self, BufWriter, Read, Write};
use std::path::PathBuf;

use super::disk::{Files, Mode, OpenFile, Stat, parent_of};
use crate::error::Error;
use crate::event::Digest;

/// The length of the CRC-32 that ends a checksummed file or page.
pub(super) const CHECKSUM_BYTES: usize = 4;

/// The store's `cache` folder. A name is a path inside it. No failure here is an error.
#[derive(Clone)]
pub(super) struct Cache {
    files: Files,
    dir: PathBuf,
}

/// A digest that changes with any write to the file.
fn fingerprint(stat: Stat) -> Digest {
    Digest::of(bytemuck::cast_slice(&[stat.len, stat.version[0], stat.version[1], stat.version[2]]))
}

/// One generation for several files.
pub(super) fn combine(generations: &[Digest]) -> Digest {
    Digest::of(bytemuck::cast_slice(generations))
}

impl Cache {
    pub(super) fn new(files: Files, dir: PathBuf) -> Self {
        Self { files, dir }
    }

    /// The generation of the file that the cache knows as `name`, which is now as `stat` says.
    pub(super) fn generation(&self, name: &str, stat: Stat) -> Digest {
        self.recorded_generation(name, stat).unwrap_or_else(|| fingerprint(stat))
    }

    /// The generation that [`Cache::record_append`] noted, if nothing has touched the file since.
    pub(super) fn recorded_generation(&self, name: &str, stat: Stat) -> Option<Digest> {
        let record = self.files.read_small(&self.generation_path(name), 64);
        let record = record.ok().flatten().unwrap_or_default();
        match bytemuck::try_cast_slice::<u8, Digest>(&record) {
            Ok([recorded, generation]) if *recorded == fingerprint(stat) => Some(*generation),
            _ => None,
        }
    }

    /// Notes that `file` has only been appended to since it had `generation`, and so keeps it.
    pub(super) fn record_append(&self, name: &str, generation: Digest, file: &OpenFile) {
        let path = self.generation_path(name);
        let open = || self.files.open(&path, Mode::Write);
        let record =
            open().or_else(|_| self.files.create_dir(parent_of(&path)).and_then(|()| open()));
        if let (Ok(record), Ok(stat)) = (record, file.stat()) {
            let _ = record.write_at(0, bytemuck::cast_slice(&[fingerprint(stat), generation]));
        }
    }

    /// The file that holds the fingerprint of `name` after the last append, and then its generation.
    fn generation_path(&self, name: &str) -> PathBuf {
        self.dir.join(format!("{name}.stamp"))
    }

    pub(super) fn open(&self, name: &str) -> Option<OpenFile> {
        self.files.open_if_present(&self.dir.join(name)).ok().flatten()
    }

    /// Replaces a file, if the store can be written at all. It is not synced.
    pub(super) fn save(&self, name: &str, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        let path = self.dir.join(name);
        let saved = self.files.create_dir(parent_of(&path)).and_then(|()| {
            self.files.replace(&path, |file| {
                let mut out = BufWriter::new(file.stream(0));
                fill(&mut out)
                    .and_then(|()| out.flush())
                    .map_err(|cause| Error::io("write", &path, cause))
            })
        });
        match saved {
            Ok(()) => tracing::debug!(name, "saved to the cache"),
            Err(error) => tracing::debug!(name, %error, "cannot save to the cache"),
        }
    }

    /// Like [`Cache::save`], with a checksum for [`Cache::load_checksummed`].
    pub(super) fn save_checksummed(
        &self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) {
        self.save(name, |out| {
            let mut out = Checksummed { inner: out, sum: crc32fast::Hasher::new() };
            fill(&mut out)?;
            out.inner.write_all(&out.sum.finalize().to_le_bytes())
        });
    }

    /// What `parse` makes of the file, given its size, provided that the checksum then matches.
    pub(super) fn load_checksummed<T>(
        &self,
        name: &str,
        parse: impl FnOnce(&mut dyn Read, u64) -> Option<T>,
    ) -> Option<T> {
        let file = self.open(name)?;
        let mut input = Checksummed { inner: file.stream(0), sum: crc32fast::Hasher::new() };
        let value = parse(&mut input, file.len().ok()?)?;
        let mut stored = [0; CHECKSUM_BYTES];
        input.inner.read_exact(&mut stored).ok()?;
        if input.sum.finalize().to_le_bytes() != stored {
            tracing::debug!(name, "ignored a cached file: its checksum is wrong");
            return None;
        }
        tracing::debug!(name, "read from the cache");
        Some(value)
    }

    /// Removes what must not come back after a crash. This alone can fail.
    pub(super) fn remove_durably(&self, name: &str) -> Result<(), Error> {
        let path = self.dir.join(name);
        if self.files.list(&self.dir)?.iter().any(|entry| entry == name) {
            self.files.remove(&path)?;
            self.files.sync_dir(&self.dir)?;
        }
        Ok(())
    }

    pub(super) fn remove(&self, name: &str) {
        let _ = self.files.remove(&self.dir.join(name));
    }
}

/// A reader or writer that takes the CRC-32 of all that passes through it.
struct Checksummed<T> {
    inner: T,
    sum: crc32fast::Hasher,
}

impl<T: Read> Read for Checksummed<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Small reads are summed while they are still in the processor's cache.
        let wanted = buffer.len().min(256 << 10);
        let count = self.inner.read(&mut buffer[..wanted])?;
        self.sum.update(&buffer[..count]);
        Ok(count)
    }
}

impl<T: Write> Write for Checksummed<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.inner.write(bytes)?;
        self.sum.update(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
