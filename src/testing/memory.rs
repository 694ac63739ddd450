//! A disk in memory that keeps no more of its promises than POSIX makes it.
//!
//! In a crash, each write that was not synced lands, vanishes or turns to garbage, and each change to
//! a folder that was not synced lands or vanishes. A sync that fails leaves its writes readable, and
//! no later sync makes them durable.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use super::random::SeededRng;
use crate::store::disk::{Disk, DiskFile, Files, Lock, Mode, Stat};

/// The number of a file or folder.
type Inode = usize;
/// A folder, and a name in it.
type DirEntry = (Inode, String);

/// A change to a file's bytes.
#[derive(Clone)]
enum Write {
    At(usize, Vec<u8>),
    Length(usize),
}

/// A file as it reads `now`, and as it would be after a crash that lost every pending write.
#[derive(Default)]
struct MemoryFile {
    now: Vec<u8>,
    durable: Vec<u8>,
    /// The writes since the last sync, each with whether a sync has failed on it.
    pending: Vec<(Write, bool)>,
    version: u64,
}

/// The creation, removal or renaming of a file or folder.
struct DirChange {
    inode: Inode,
    from: Option<DirEntry>,
    to: Option<DirEntry>,
}

/// Every file and folder of a [`MemoryDisk`], both as it reads and as it is durable.
#[derive(Default)]
struct DiskState {
    /// `None` for a folder. The first is the root.
    inodes: Vec<Option<MemoryFile>>,
    names: BTreeMap<DirEntry, Inode>,
    durable_names: BTreeMap<DirEntry, Inode>,
    /// The changes to folders that are not durable yet.
    dir_changes: Vec<DirChange>,
    calls: u64,
    /// The call that fails, and whether all after it do too.
    fault: Option<(u64, bool)>,
    has_failed: bool,
}

/// A [`Disk`] in memory, which can be made to fail or crash. Clones share its state.
#[derive(Clone)]
pub(crate) struct MemoryDisk(Arc<Mutex<DiskState>>);

impl Write {
    fn apply(&self, bytes: &mut Vec<u8>) {
        match self {
            Self::Length(length) => bytes.resize(*length, 0),
            Self::At(at, new) => {
                bytes.resize(bytes.len().max(at + new.len()), 0);
                bytes[*at..][..new.len()].copy_from_slice(new);
            }
        }
    }
}

impl DirChange {
    fn apply(&self, names: &mut BTreeMap<DirEntry, Inode>) {
        if let Some(from) = self.from.as_ref().filter(|from| names.get(from) == Some(&self.inode)) {
            names.remove(from);
        }
        names.extend(self.to.clone().map(|to| (to, self.inode)));
    }

    fn entries(&self) -> impl Iterator<Item = &DirEntry> {
        self.from.iter().chain(&self.to)
    }
}

impl DiskState {
    /// Counts a call, and fails it if a fault is due.
    fn call(&mut self) -> io::Result<()> {
        self.calls += 1;
        let fails = |(at, lasts)| self.calls == at || (lasts && self.calls > at);
        let fails = self.fault.is_some_and(fails);
        self.has_failed |= fails;
        if fails { Err(io::Error::other("the disk failed")) } else { Ok(()) }
    }

    fn find(&self, path: &Path) -> io::Result<Inode> {
        let mut names = path.iter().skip(1).map(|name| name.display().to_string());
        names
            .try_fold(0, |dir, name| self.names.get(&(dir, name)).copied())
            .ok_or(ErrorKind::NotFound.into())
    }

    fn entry(&self, path: &Path) -> io::Result<DirEntry> {
        Ok((self.find(path.parent().unwrap())?, path.file_name().unwrap().display().to_string()))
    }

    fn children(&self, dir: Inode) -> impl Iterator<Item = (&DirEntry, &Inode)> {
        self.names.range((dir, String::new())..(dir + 1, String::new()))
    }

    fn change_dir(&mut self, change: DirChange) {
        change.apply(&mut self.names);
        self.dir_changes.push(change);
    }

    fn create(&mut self, path: &Path, file: Option<MemoryFile>) -> io::Result<Inode> {
        let (inode, to) = (self.inodes.len(), Some(self.entry(path)?));
        self.inodes.push(file);
        self.change_dir(DirChange { inode, from: None, to });
        Ok(inode)
    }

    fn file(&mut self, inode: Inode) -> io::Result<&mut MemoryFile> {
        self.inodes[inode].as_mut().ok_or(ErrorKind::IsADirectory.into())
    }

    fn write(&mut self, inode: Inode, write: Write) {
        let (version, file) = (self.calls, self.file(inode).unwrap());
        write.apply(&mut file.now);
        file.pending.push((write, false));
        file.version = version;
    }

    /// Makes the `chosen` changes durable, and so each earlier change of the same name or file.
    fn make_durable(&mut self, mut chosen: impl FnMut(&DirChange) -> bool) {
        let (mut landing, mut waiting) = (Vec::<DirChange>::new(), Vec::new());
        for change in std::mem::take(&mut self.dir_changes).into_iter().rev() {
            let needs = |later: &DirChange| {
                later.inode == change.inode
                    || later.entries().any(|entry| change.entries().any(|own| own == entry))
            };
            if chosen(&change) || landing.iter().any(needs) {
                landing.push(change);
            } else {
                waiting.push(change);
            }
        }
        landing.iter().rev().for_each(|change| change.apply(&mut self.durable_names));
        self.dir_changes = waiting.into_iter().rev().collect();
    }
}

impl MemoryDisk {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(DiskState { inodes: vec![None], ..DiskState::default() })))
    }

    pub(crate) fn files(&self) -> Files {
        Files(Arc::new(self.clone()))
    }

    fn state(&self) -> MutexGuard<'_, DiskState> {
        self.0.lock().unwrap()
    }

    /// The call that is this many from now will fail; if it `lasts`, so will all after it.
    pub(crate) fn fail_in(&self, calls: u64, lasts: bool) {
        let mut state = self.state();
        state.fault = Some((state.calls + calls, lasts));
    }

    /// Stops failing, and says whether any call had failed.
    pub(crate) fn clear_fault(&self) -> bool {
        self.state().fault = None;
        std::mem::take(&mut self.state().has_failed)
    }

    /// Cuts the power: `rng` decides the fate of each change that was not synced.
    pub(crate) fn crash(&self, rng: &mut SeededRng) {
        let mut state = self.state();
        state.make_durable(|_| rng.below(2) == 0);
        (state.names, state.dir_changes) = (state.durable_names.clone(), Vec::new());
        let version = state.calls;
        for file in state.inodes.iter_mut().flatten().filter(|file| !file.pending.is_empty()) {
            for (write, _) in file.pending.drain(..) {
                match (rng.below(3), write) {
                    (0, _) => {}
                    (1, Write::At(at, mut bytes)) => {
                        let intact = rng.below(bytes.len() + 1) * rng.below(2);
                        bytes[intact..].fill_with(|| *rng.pick(b"\0\0{\n\xffa"));
                        Write::At(at, bytes).apply(&mut file.durable);
                    }
                    (_, write) => write.apply(&mut file.durable),
                }
            }
            (file.now, file.version) = (file.durable.clone(), version + 1);
        }
    }

    pub(crate) fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let mut state = self.state();
        let inode = state.find(path).ok()?;
        Some(state.file(inode).ok()?.now.clone())
    }

    /// The bytes of every file under a folder.
    pub(crate) fn everything_in(&self, dir: &Path) -> Vec<u8> {
        let state = self.state();
        let (mut bytes, mut pending) = (Vec::new(), Vec::from_iter(state.find(dir).ok()));
        while let Some(inode) = pending.pop() {
            bytes.extend(state.inodes[inode].iter().flat_map(|file| &file.now));
            pending.extend(state.children(inode).map(|(_, inode)| inode));
        }
        bytes
    }
}

impl Disk for MemoryDisk {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn DiskFile>> {
        let mut state = self.state();
        state.call()?;
        let inode = match state.find(path) {
            Err(_) if mode == Mode::Write => state.create(path, Some(MemoryFile::default())),
            found => found,
        };
        Ok(Box::new((self.clone(), inode?)))
    }

    fn lock(&self, path: &Path, mode: Mode) -> io::Result<Lock> {
        self.open(path, mode).map(|_| Box::new(()) as Lock)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let mut state = self.state();
        state.call()?;
        Ok(state.children(state.find(dir)?).map(|((_, name), _)| name.clone()).collect())
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        let mut state = self.state();
        state.call()?;
        let absent: Vec<_> = dir.ancestors().filter(|dir| state.find(dir).is_err()).collect();
        absent.into_iter().rev().try_for_each(|dir| state.create(dir, None).map(drop))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let mut state = self.state();
        state.call()?;
        let dir = state.find(dir)?;
        state.make_durable(|change| change.entries().any(|entry| entry.0 == dir));
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.state();
        state.call()?;
        if state.find(to).is_ok_and(|old| state.children(old).next().is_some()) {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        let change = DirChange {
            inode: state.find(from)?,
            from: Some(state.entry(from)?),
            to: Some(state.entry(to)?),
        };
        state.change_dir(change);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.state();
        state.call()?;
        let change =
            DirChange { inode: state.find(path)?, from: Some(state.entry(path)?), to: None };
        state.change_dir(change);
        Ok(())
    }
}

impl DiskFile for (MemoryDisk, Inode) {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let mut state = self.0.state();
        state.call()?;
        io::Read::read(
            &mut state.file(self.1)?.now.get(offset as usize..).unwrap_or_default(),
            buffer,
        )
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.0.state();
        let (was_down, outcome) = (state.has_failed, state.call());
        let written =
            if outcome.is_ok() { bytes.len() } else { bytes.len() / 2 * usize::from(!was_down) };
        if written > 0 {
            state.write(self.1, Write::At(offset as usize, bytes[..written].into()));
        }
        outcome
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        let mut state = self.0.state();
        state.call().map(|()| state.write(self.1, Write::Length(len as usize)))
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.0.state();
        let (outcome, file) = (state.call(), state.file(self.1)?);
        if outcome.is_err() {
            file.pending
                .iter_mut()
                .for_each(|(write, is_lost)| *is_lost |= matches!(write, Write::At(..)));
            return outcome;
        }
        for (write, is_lost) in std::mem::take(&mut file.pending) {
            let landed = match write {
                Write::At(at, bytes) if is_lost => Write::At(at, vec![0; bytes.len()]),
                write => write,
            };
            landed.apply(&mut file.durable);
        }
        if file.durable != file.now {
            file.pending.push((Write::At(0, Vec::new()), false));
        }
        Ok(())
    }

    fn stat(&self) -> io::Result<Stat> {
        let mut state = self.0.state();
        state.call()?;
        let file = state.file(self.1)?;
        Ok(Stat { len: file.now.len() as u64, version: [self.1 as u64, file.version, 0] })
    }
}
