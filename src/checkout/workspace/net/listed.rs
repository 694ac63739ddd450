//! The steps that list their files by plain paths, as those of a run do.

use foldhash::HashMap;

use super::answer::Reason;
use super::history::FileHistories;
use super::programs::UnnamedWrites;
use crate::checkout::workspace::files::{FileBody, NO_EARLIER_TEXT};
use crate::checkout::written::NOT_STORED;
use crate::error::Result;
use crate::event::{FileAccess, FileState, Kind, file_accesses};
use crate::fold::Seq;
use crate::session::{OpenSession, Run};
use crate::store::Content;
use crate::text::paths::joined;

/// A step with the files that it read and wrote.
pub(super) struct ListedStep {
    pub(super) step: Seq,
    /// With full paths, where the folder is known.
    pub(super) files: Vec<FileAccess>,
    /// Whether it started a process whose files were not seen.
    pub(super) has_unseen_process: bool,
}

/// The steps that list files or start processes, in log order. Dropped steps and runs in a copy are left out.
pub(super) fn listed_steps(
    session: &OpenSession,
    content: &mut Content,
    project: &str,
) -> Result<Vec<ListedStep>> {
    let (graph, runs) = (&session.graph, Run::all(session)?);
    let mut folder_of =
        |run: &Run| run.machine(content).map_or_else(|_| project.to_owned(), |it| it.root);
    let folders: HashMap<_, _> =
        runs.iter().map(|run| (&*run.id, (!run.in_copy).then(|| folder_of(run)))).collect();
    let mut steps = Vec::new();
    session.history.scan(|event| {
        let step = graph.amended_at(event.seq() as Seq).unwrap_or(event.seq() as Seq);
        if !graph.is_step(step) || graph.is_dropped(step) {
            return Ok(());
        }
        let folder = match event.data().get_str("run_id").and_then(|id| folders.get(&*id)) {
            Some(None) => return Ok(()),
            Some(Some(folder)) => folder,
            None => project,
        };
        let mut files = file_accesses(event);
        files.iter_mut().for_each(|file| file.path = joined(Some(folder), &file.path));
        let is_traced =
            event.data().get("is_process").is_some() && event.data().get("unseen").is_none();
        let has_unseen_process = graph.kind(step) != Kind::ToolCalled
            && !is_traced
            && (graph.effects(step).runs_commands() || event.data().get("unseen").is_some());
        if has_unseen_process || !files.is_empty() {
            steps.push(ListedStep { step, files, has_unseen_process });
        }
        Ok(())
    })?;
    Ok(steps)
}

impl ListedStep {
    pub(super) fn written_paths(&self) -> impl Iterator<Item = &str> {
        self.files.iter().filter(|file| file.is_write).map(|file| file.path.as_str())
    }

    pub(super) fn apply_to(&self, files: &mut FileHistories) {
        if self.has_unseen_process {
            files.note_unnamed_writes(UnnamedWrites::Program, self.step);
        }
        for FileAccess { path, state, is_write } in &self.files {
            let path = &files.workspace.name_of(path);
            let body = match *state {
                FileState::Recorded(item) => FileBody::Stored(item),
                FileState::Absent => FileBody::Absent,
                FileState::Unrecorded => {
                    FileBody::Unknown(if *is_write { NOT_STORED } else { NO_EARLIER_TEXT })
                }
            };
            let is_known = files.body(path).is_some();
            let tells_something = !is_known || *state != FileState::Unrecorded;
            if *is_write {
                let is_removal = *state == FileState::Absent;
                if !is_known && !is_removal {
                    files.of(path).doubt(Reason::AssumedNew, self.step);
                }
                let earlier =
                    if is_removal { FileBody::Unknown(NO_EARLIER_TEXT) } else { FileBody::Absent };
                files.begin_change(path, self.step, earlier);
                files.workspace.set(path, body);
                files.settle(path);
            // A step is logged when it ends, so what it read may be older than a write inside it.
            } else if !files.is_changed(path) && tells_something {
                files.observe(path, body, self.step);
            }
        }
    }
}
