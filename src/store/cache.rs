//! Files that only save time. Whatever is absent, damaged or out of date is ignored.
//!
//! Each is checksummed, and bound to the *stamp* of the files it was made from. A stamp stays the
//! same while agentlog appends to a file, and changes if anything else touches it. So a log that
//! was edited is read again, and its damage found, just as if there were no cache.

use std::io::{self, BufWriter, Read, Write};
use std::path::PathBuf;

use super::disk::{Files, Handle, Mode, Stat, parent_of};
use crate::error::Error;
use crate::event::Digest;

#[derive(Clone)]
pub(super) struct Cache {
    files: Files,
    dir: PathBuf,
}

fn fingerprint(stat: Stat) -> Digest {
    Digest::of(bytemuck::cast_slice(&[stat.len, stat.version[0], stat.version[1], stat.version[2]]))
}

/// One stamp for several files.
pub(super) fn combine(stamps: &[Digest]) -> Digest {
    Digest::of(bytemuck::cast_slice(stamps))
}

impl Cache {
    pub(super) fn new(files: Files, dir: PathBuf) -> Self {
        Self { files, dir }
    }

    /// The stamp of the file that the cache knows as `name`, which is now as `stat` says.
    pub(super) fn stamp(&self, name: &str, stat: Stat) -> Digest {
        self.carried_stamp(name, stat).unwrap_or_else(|| fingerprint(stat))
    }

    /// The stamp, provided that the file is just as agentlog last left it.
    pub(super) fn carried_stamp(&self, name: &str, stat: Stat) -> Option<Digest> {
        let record = self.files.read_small(&self.dir.join(format!("{name}.stamp")), 64);
        let record = record.ok().flatten().unwrap_or_default();
        match bytemuck::try_cast_slice::<u8, Digest>(&record) {
            Ok([then, stamp]) if *then == fingerprint(stat) => Some(*stamp),
            _ => None,
        }
    }

    /// Notes that `file`, which had `stamp`, has only been appended to since.
    pub(super) fn carry_stamp(&self, name: &str, stamp: Digest, file: &Handle) {
        let path = self.dir.join(format!("{name}.stamp"));
        let open = || self.files.open(&path, Mode::Write);
        let record =
            open().or_else(|_| self.files.create_dir(parent_of(&path)).and_then(|()| open()));
        if let (Ok(record), Ok(stat)) = (record, file.stat()) {
            let _ = record.write_at(0, bytemuck::cast_slice(&[fingerprint(stat), stamp]));
        }
    }

    pub(super) fn open(&self, name: &str) -> Option<Handle> {
        self.files.open_if_present(&self.dir.join(name)).ok().flatten()
    }

    /// Replaces a file, if the store can be written at all. It is not synced.
    pub(super) fn save(&self, name: &str, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        let path = self.dir.join(name);
        let _ = self.files.create_dir(parent_of(&path)).and_then(|()| {
            self.files.replace(&path, |file| {
                let mut out = BufWriter::new(file.stream(0));
                fill(&mut out)
                    .and_then(|()| out.flush())
                    .map_err(|cause| Error::io("write", &path, cause))
            })
        });
    }

    /// Like [`Cache::save`], with a checksum for [`Cache::load_whole`].
    pub(super) fn save_whole(
        &self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) {
        self.save(name, |out| {
            let mut out = Summed { inner: out, sum: crc32fast::Hasher::new() };
            fill(&mut out)?;
            out.inner.write_all(&out.sum.finalize().to_le_bytes())
        });
    }

    /// What `parse` makes of the file, given its size, provided that the checksum then matches.
    pub(super) fn load_whole<T>(
        &self,
        name: &str,
        parse: impl FnOnce(&mut dyn Read, u64) -> Option<T>,
    ) -> Option<T> {
        let file = self.open(name)?;
        let mut input = Summed { inner: file.stream(0), sum: crc32fast::Hasher::new() };
        let value = parse(&mut input, file.len().ok()?)?;
        let mut stored = [0; 4];
        input.inner.read_exact(&mut stored).ok()?;
        (input.sum.finalize().to_le_bytes() == stored).then_some(value)
    }

    pub(super) fn remove(&self, name: &str) {
        let _ = self.files.remove(&self.dir.join(name));
    }
}

struct Summed<T> {
    inner: T,
    sum: crc32fast::Hasher,
}

impl<T: Read> Read for Summed<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Small reads are summed while they are still in the processor's cache.
        let wanted = buffer.len().min(256 << 10);
        let count = self.inner.read(&mut buffer[..wanted])?;
        self.sum.update(&buffer[..count]);
        Ok(count)
    }
}

impl<T: Write> Write for Summed<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.inner.write(bytes)?;
        self.sum.update(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
