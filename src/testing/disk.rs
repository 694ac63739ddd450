//! A disk that fails on demand, and remembers which writes a power cut could undo.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use crate::store::disk::{Disk, DiskFile, Files, Lock, Mode, OsDisk, Stat};

/// The real disk without its syncs, which no test can observe and which would only slow them down.
pub(crate) fn unsynced() -> Files {
    FaultyDisk::new(Fault::None).files()
}

/// Which changes to the disk fail. They are numbered from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    None,
    /// The change with this number fails, a write after half its bytes. The rest work.
    Once(usize),
    /// This change and all after it fail, as when the machine dies.
    From(usize),
}

/// What becomes of the bytes that were never synced.
#[derive(Clone, Copy, Debug)]
pub(crate) enum UnsyncedFate {
    Landed,
    Vanished,
    Garbage,
}

/// The real disk with a [`Fault`], and without its syncs. Clones share its state.
#[derive(Clone)]
pub(crate) struct FaultyDisk(Arc<Mutex<DiskState>>);

/// What a [`FaultyDisk`] has been asked to do so far.
struct DiskState {
    fault: Fault,
    changes: Vec<String>,
    opened: usize,
    /// For each file with unsynced changes, its bytes at its last sync.
    synced: Vec<(PathBuf, Vec<u8>)>,
}

impl FaultyDisk {
    pub(crate) fn new(fault: Fault) -> Self {
        Self(Arc::new(Mutex::new(DiskState {
            fault,
            changes: Vec::new(),
            opened: 0,
            synced: Vec::new(),
        })))
    }

    pub(crate) fn files(&self) -> Files {
        Files(Arc::new(self.clone()))
    }

    /// Each change that was tried, as in `sync events.jsonl`.
    pub(crate) fn changes(&self) -> Vec<String> {
        self.0.lock().unwrap().changes.clone()
    }

    /// How many times a file was opened.
    pub(crate) fn opened(&self) -> usize {
        self.0.lock().unwrap().opened
    }

    pub(crate) fn has_failed(&self) -> bool {
        let state = self.0.lock().unwrap();
        matches!(state.fault, Fault::Once(at) | Fault::From(at) if at < state.changes.len())
    }

    /// Gives every write that was not synced the same `fate`.
    pub(crate) fn cut_power(&self, fate: UnsyncedFate) {
        for (path, synced) in self.0.lock().unwrap().synced.drain(..) {
            let Ok(now) = fs::read(&path) else { continue };
            let garble = |(at, byte): (usize, &u8)| match synced.get(at) == Some(byte) {
                true => *byte,
                false => b"\0{\n\xff"[at % 7 % 4],
            };
            match fate {
                UnsyncedFate::Landed => {}
                UnsyncedFate::Vanished => fs::write(&path, &synced).unwrap(),
                UnsyncedFate::Garbage => {
                    fs::write(&path, now.iter().enumerate().map(garble).collect::<Vec<_>>())
                        .unwrap()
                }
            }
        }
    }

    /// Records a change, and fails it if the fault is due.
    fn attempt(&self, what: &str, path: &Path) -> io::Result<()> {
        let mut state = self.0.lock().unwrap();
        let number = state.changes.len();
        state.changes.push(format!("{what} {}", path.file_name().unwrap().display()));
        match state.fault {
            Fault::Once(at) if number == at => Err(io::ErrorKind::StorageFull.into()),
            Fault::From(at) if number >= at => Err(io::Error::other("the machine is down")),
            _ => Ok(()),
        }
    }

    /// Saves the synced bytes of a file, if a power cut may have to bring them back.
    fn before_change(&self, path: &Path) {
        let mut state = self.0.lock().unwrap();
        if matches!(state.fault, Fault::From(_))
            && !state.synced.iter().any(|(known, _)| known == path)
        {
            state.synced.push((path.to_owned(), fs::read(path).unwrap_or_default()));
        }
    }
}

impl Disk for FaultyDisk {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn DiskFile>> {
        self.0.lock().unwrap().opened += 1;
        if mode == Mode::Write {
            self.attempt("open", path)?;
        }
        Ok(Box::new(FaultyFile {
            file: OsDisk.open(path, mode)?,
            path: path.to_owned(),
            disk: self.clone(),
        }))
    }

    fn lock(&self, path: &Path, mode: Mode) -> io::Result<Lock> {
        OsDisk.lock(path, mode)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        OsDisk.list(dir)
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.attempt("create", dir).and_then(|()| OsDisk.create_dir(dir))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.attempt("sync", dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.attempt("rename", to).and_then(|()| OsDisk.rename(from, to))?;
        for (path, _) in &mut self.0.lock().unwrap().synced {
            if let Ok(rest) = path.strip_prefix(from) {
                *path = to.components().chain(rest.components()).collect();
            }
        }
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.attempt("remove", path).and_then(|()| OsDisk.remove(path))
    }
}

/// A file that was opened through a [`FaultyDisk`].
struct FaultyFile {
    file: Box<dyn DiskFile>,
    path: PathBuf,
    disk: FaultyDisk,
}

impl DiskFile for FaultyFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(offset, buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let was_down = self.disk.has_failed();
        self.disk.before_change(&self.path);
        let attempt = self.disk.attempt("write", &self.path);
        // A head is smaller than a sector, which a disk writes whole or not at all.
        let partly = if was_down || bytes.len() <= 65 { 0 } else { bytes.len() / 2 };
        self.file
            .write_at(offset, if attempt.is_ok() { bytes } else { &bytes[..partly] })
            .and(attempt)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.disk.attempt("truncate", &self.path)?;
        self.disk.before_change(&self.path);
        self.file.set_len(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.attempt("sync", &self.path)?;
        self.disk.0.lock().unwrap().synced.retain(|(path, _)| *path != self.path);
        Ok(())
    }

    fn stat(&self) -> io::Result<Stat> {
        self.file.stat()
    }
}
