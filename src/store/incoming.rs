//! Spans that were acknowledged and wait for the rest of their trace. Writers hold the import lock.
//!
//! `incoming/held/<trace>/` has a file for each batch. `incoming/filed/<date>/<trace>` says what
//! became of a trace, and lasts until the end of the next day.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::disk::Files;
use super::root::Store;
use super::system::now;
use crate::error::Result;
use crate::event::{Digest, Timestamp};

/// Ends the name of a batch that has its trace's root span. Each name starts with the time in 15
/// digits.
const ROOT_SUFFIX: &str = "-root.json";

/// The store's `incoming` folder. A trace is named by a digest of its id.
pub(crate) struct PendingSpans<'a> {
    files: &'a Files,
    dir: PathBuf,
}

impl Store {
    pub(crate) fn incoming(&self) -> PendingSpans<'_> {
        PendingSpans { files: &self.files, dir: self.root.join("incoming") }
    }
}

impl PendingSpans<'_> {
    fn held_dir(&self, trace: Digest) -> PathBuf {
        self.dir.join("held").join(trace.to_string())
    }

    /// The names of a trace's batches, the earliest first.
    fn batches(&self, trace: Digest) -> Result<Vec<String>> {
        let mut names = self.files.list(&self.held_dir(trace))?;
        names.retain(|name| name.ends_with(".json"));
        Ok(names)
    }

    /// Makes `below` and the two folders above it survive a crash.
    fn create(&self, below: &Path) -> Result<()> {
        let folders: Vec<_> = below.ancestors().take(3).collect();
        folders.into_iter().rev().try_for_each(|dir| self.files.create_dir_durably(dir))
    }

    /// Stores a batch durably, and says whether it or an earlier one has the trace's root.
    pub(crate) fn hold(&self, trace: Digest, json: &[u8], has_root: bool) -> Result<bool> {
        let dir = self.held_dir(trace);
        let earlier = self.batches(trace)?;
        if earlier.is_empty() {
            self.create(&dir)?;
        }
        let ending = if has_root { ROOT_SUFFIX } else { ".json" };
        let name = format!("{:015}-{}{ending}", now().millis(), earlier.len());
        self.files.replace_durably(&dir.join(name), json)?;
        Ok(has_root || earlier.iter().any(|name| name.ends_with(ROOT_SUFFIX)))
    }

    /// The path and the bytes of each of a trace's batches, the earliest first.
    pub(crate) fn read(&self, trace: Digest) -> Result<Vec<(PathBuf, Vec<u8>)>> {
        let read = |name| {
            let path = self.held_dir(trace).join(name);
            Ok((path.clone(), self.read_whole(path)?.unwrap_or_default()))
        };
        self.batches(trace)?.into_iter().map(read).collect()
    }

    fn read_whole(&self, path: PathBuf) -> Result<Option<Vec<u8>>> {
        let file = self.files.open_if_present(&path)?;
        file.map(|file| file.read(0, file.len()? as usize)).transpose()
    }

    /// The traces whose last batch came at least `idle` ago.
    pub(crate) fn waiting(&self, idle: Duration) -> Result<Vec<Digest>> {
        let mut due = Vec::new();
        for name in self.files.list(&self.dir.join("held"))? {
            let Some(trace) = Digest::from_hex(&name) else { continue };
            let last =
                self.batches(trace)?.pop().and_then(|name| name.get(..15)?.parse::<i64>().ok());
            if u128::from(now().millis().abs_diff(last.unwrap_or(0))) >= idle.as_millis() {
                due.push(trace);
            }
        }
        Ok(due)
    }

    /// Removes a trace's batches, once they have been imported.
    pub(crate) fn release(&self, trace: Digest) -> Result<()> {
        self.files.remove(&self.held_dir(trace))?;
        self.files.sync_dir(&self.dir.join("held"))
    }

    /// Today's folder, then yesterday's.
    fn filed_dirs(&self) -> [PathBuf; 2] {
        [0, 86_400_000].map(|ago| {
            let day = Timestamp::from_millis(now().millis() - ago).unwrap_or(Timestamp::EPOCH);
            self.dir.join("filed").join(day.date())
        })
    }

    /// The note of what became of a trace, if it was imported today or yesterday.
    pub(crate) fn filed(&self, trace: Digest) -> Result<Option<Vec<u8>>> {
        let notes = self.filed_dirs().map(|dir| self.read_whole(dir.join(trace.to_string())));
        notes.into_iter().find_map(Result::transpose).transpose()
    }

    /// Stores the note of what became of a trace, and removes the notes of days before yesterday.
    pub(crate) fn note_filed(&self, trace: Digest, note: &[u8]) -> Result<()> {
        let kept = self.filed_dirs();
        let all = self.dir.join("filed");
        let days: Vec<_> = self.files.list(&all)?.into_iter().map(|day| all.join(day)).collect();
        if !days.contains(&kept[0]) {
            self.create(&kept[0])?;
            days.iter()
                .filter(|day| !kept.contains(day))
                .try_for_each(|day| self.files.remove(day))?;
        }
        self.files.replace_durably(&kept[0].join(trace.to_string()), note)
    }
}
