//! What the runs of a session have done to each file that they wrote.
//!
//! A write is *undone* if a fork dropped its step, along with work that has to be done again.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use foldhash::HashMap;

use crate::error::Result;
use crate::event::{FileAccess, FileState, file_accesses};
use crate::fold::Seq;
use crate::review::journal::Journal;
use crate::session::Run;

/// What a file holds in the repaired copy.
#[derive(Clone, Copy)]
pub(in crate::review) struct FileVersion {
    pub(in crate::review) content: FileState,
    /// The start of the run that wrote it, if that ran in the copy.
    pub(super) run_in_copy: Option<Seq>,
}

/// The reads and writes of one file.
#[derive(Default)]
pub(super) struct FileHistory {
    /// What was read there that no run has written.
    reads_of_other_content: Vec<FileState>,
    /// The first of those that an undone step read.
    before_undone_work: Option<FileState>,
    writes: Vec<FileState>,
    /// The writes that are not undone.
    kept_writes: Vec<FileState>,
    last_kept_write: Option<FileVersion>,
    is_last_write_undone: bool,
    /// Whether a run on the user's own files has written it.
    is_written_in_place: bool,
    /// What runs in the copy found there while the last write was an undone one.
    reads_after_undone_write: Vec<FileState>,
}

/// What has become of the step that read or wrote a file.
#[derive(Clone, Copy)]
struct StepStatus {
    is_undone: bool,
    /// The start of its run, if that was in a copy which has not been applied.
    run_in_copy: Option<Seq>,
}

/// The history of each file that `runs` wrote, by its name in the log.
pub(super) fn file_histories(
    journal: &Journal<'_>,
    runs: &[Run],
) -> Result<BTreeMap<String, FileHistory>> {
    let mut status_by_step = HashMap::default();
    for run in runs {
        let has_lost_steps = journal.has_lost_steps(run);
        let run_in_copy =
            (run.in_copy && run.started > journal.ledger.files_applied_at).then_some(run.started);
        for step in &run.steps {
            let is_undone = has_lost_steps && journal.graph().is_dropped(step.seq);
            status_by_step.insert(step.seq, StepStatus { is_undone, run_in_copy });
        }
    }
    let mut histories = BTreeMap::<_, FileHistory>::new();
    let mut reads = Vec::new();
    journal.session.history.scan(|event| {
        let Some(&status) = status_by_step.get(&(event.seq() as Seq)) else { return Ok(()) };
        for FileAccess { path, state: content, is_write } in file_accesses(event) {
            if is_write {
                histories.entry(path).or_default().add_write(content, status);
                continue;
            }
            if let Some(history) = histories.get_mut(&path)
                && history.is_last_write_undone
                && !status.is_undone
                && status.run_in_copy.is_some()
            {
                history.reads_after_undone_write.push(content);
            }
            reads.push((path, content, status));
        }
        Ok(())
    })?;
    // Only now is it known which content no run ever wrote.
    for (path, content, status) in reads {
        if let Some(history) =
            histories.get_mut(&path).filter(|history| !history.writes.contains(&content))
        {
            history.reads_of_other_content.push(content);
            if status.is_undone {
                history.before_undone_work.get_or_insert(content);
            }
        }
    }
    Ok(histories)
}

impl FileHistory {
    fn add_write(&mut self, content: FileState, StepStatus { is_undone, run_in_copy }: StepStatus) {
        self.writes.push(content);
        self.is_last_write_undone = is_undone;
        self.is_written_in_place |= run_in_copy.is_none();
        if !is_undone {
            self.kept_writes.push(content);
            self.last_kept_write = Some(FileVersion { content, run_in_copy });
        }
    }

    /// Whether a repaired run found something there that can only come from undone work.
    pub(super) fn is_contaminated(&self) -> bool {
        self.reads_after_undone_write.iter().any(|read| match read {
            FileState::Recorded(_) => {
                self.before_undone_work != Some(*read) && !self.kept_writes.contains(read)
            }
            FileState::Unrecorded => {
                self.writes.iter().all(|write| *write == FileState::Unrecorded)
            }
            FileState::Absent => false,
        })
    }

    /// What the copy holds, where that is not simply the user's file at `path`.
    ///
    /// What undone work left is taken back, or the repaired run would build on it: a cache, or a
    /// file that is appended to. That is done only if the log can give both sides exactly.
    pub(super) fn version_in_copy(
        &self,
        journal: &Journal<'_>,
        path: &Path,
    ) -> Result<Option<FileVersion>> {
        if !self.is_last_write_undone {
            return Ok(self.last_kept_write.filter(|write| write.run_in_copy.is_some()));
        }
        let on_disk = fs::read(path).ok();
        let mut is_as_a_run_left_it = on_disk.is_none();
        for write in &self.writes {
            is_as_a_run_left_it = is_as_a_run_left_it || journal.exact_bytes(write)? == on_disk;
        }
        let last_kept = self.last_kept_write.map(|write| write.content);
        let before = self.before_undone_work.or(last_kept).unwrap_or(FileState::Absent);
        let can_take_back = is_as_a_run_left_it
            && (before == FileState::Absent || journal.exact_bytes(&before)?.is_some());
        Ok(can_take_back.then_some(FileVersion { content: before, run_in_copy: None }))
    }

    /// What the user's file may hold, and still be replaced by the copy's.
    ///
    /// A file that the user's own runs only read is an input, whatever a repair does to it.
    pub(super) fn into_replaceable_contents(mut self) -> Vec<FileState> {
        if self.is_written_in_place {
            self.writes.append(&mut self.reads_of_other_content);
        }
        self.writes
    }
}
