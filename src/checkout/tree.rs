//! The files that scanned runs read and wrote, as they were at one moment.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::written::{NOT_STORED, WrittenFiles, stored_bytes};
use crate::error::Result;
use crate::event::{Event, FileAccess, FileState, file_accesses};
use crate::fold::Seq;
use crate::session::{OpenSession, Run};
use crate::store::Content;

/// What each file held at one moment, by its name in the log.
#[derive(Default)]
pub(crate) struct FileTree(BTreeMap<String, FileState>);

impl FileTree {
    /// The sources of `run`, and the files as it found them.
    pub(crate) fn before(session: &OpenSession, run: &Run) -> Result<Self> {
        let mut tree = Self::default();
        session.history.scan(|event| {
            if run.has(event.seq() as Seq) {
                tree.add_later_step(event);
            }
            Ok(())
        })?;
        tree.add_sources(run);
        Ok(tree)
    }

    /// The files once the steps that are `kept` had run, with the inputs of the runs to `redo`.
    pub(super) fn after(
        session: &OpenSession,
        runs: &[Run],
        kept: &[Seq],
        redo: &[&Run],
    ) -> Result<Self> {
        let (mut of_kept, mut of_redo) = (Self::default(), Self::default());
        let mut kept_runs = runs.iter().filter(|run| run.has_any_step(kept)).peekable();
        session.history.scan(|event| {
            let seq = event.seq() as Seq;
            let step = session.graph.amended_at(seq).unwrap_or(seq);
            if let Some(run) = kept_runs.next_if(|run| run.started == seq) {
                of_kept.add_sources(run);
            } else if kept.binary_search(&step).is_ok() {
                of_kept.add_earlier_step(event);
            } else if redo.iter().any(|run| run.has(seq)) {
                of_redo.add_later_step(event);
            }
            Ok(())
        })?;
        for run in redo {
            of_redo.add_sources(run);
        }
        // Where both know a file, what the kept steps saw or left counts.
        of_redo.0.extend(of_kept.0);
        Ok(of_redo)
    }

    /// Takes in a step that had run by the tree's moment.
    fn add_earlier_step(&mut self, event: Event<'_>) {
        for FileAccess { path, state, is_write } in file_accesses(event) {
            // A read that says nothing of the bytes does not make them unknown.
            if is_write || state != FileState::Unrecorded || !self.0.contains_key(&path) {
                self.0.insert(path, state);
            }
        }
    }

    /// Takes in a step that ran after the tree's moment.
    ///
    /// A file that it is the first to read was there already, and one that it is the first to write
    /// was not.
    fn add_later_step(&mut self, event: Event<'_>) {
        for FileAccess { path, state, is_write } in file_accesses(event) {
            self.0.entry(path).or_insert(if is_write { FileState::Absent } else { state });
        }
    }

    fn add_sources(&mut self, run: &Run) {
        self.0.extend(
            run.sources
                .iter()
                .map(|source| (source.path.clone(), FileState::Recorded(source.text))),
        );
    }

    /// The names of its files, including those that were absent.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Writes each file to `path_for(name, is_masked)`.
    pub(crate) fn write(
        &self,
        content: &mut Content,
        path_for: &dyn Fn(&str, bool) -> PathBuf,
    ) -> Result<WrittenFiles> {
        let mut written = WrittenFiles::default();
        for (name, state) in &self.0 {
            let (bytes, is_masked) = match *state {
                FileState::Absent => continue,
                FileState::Unrecorded => (Err(NOT_STORED), false),
                FileState::Recorded(item) => (stored_bytes(content, item)?, item.masked),
            };
            written.write(&path_for(name, is_masked), name, bytes, is_masked)?;
        }
        Ok(written)
    }
}
