//! The files that were written by work which a continue served.
//!
//! A served step does not append to a file or write a database again, so it lists no such file. The
//! step that it stands for does.

use std::collections::BTreeMap;

use super::evidence::{Artifact, Evidence};
use super::files::Overlay;
use super::plan::Plan;
use crate::error::Result;
use crate::event::FileState;
use crate::fold::{Seq, State};
use crate::session::Run;

/// A file that served work was the last to write.
pub(super) struct ServedFile {
    /// Its `step` is the served one.
    pub(super) artifact: Artifact,
    /// Whether it is no longer as that work left it, as when a dropped step went on to append to it.
    pub(super) has_changed: bool,
}

/// Such files of the current runs, by name. One whose writer is distrusted is left out.
pub(super) fn served_files(
    evidence: &Evidence<'_>,
    plan: &Plan,
    overlay: &Overlay,
) -> Result<Vec<ServedFile>> {
    let (journal, survey) = (evidence.journal, evidence.survey);
    let current = (0..survey.pipelines.len()).filter_map(|index| survey.current_run(index));
    let mut files = BTreeMap::new();
    for run in current.filter(|run| run.continues.is_some()) {
        let is_local = run.is_local(journal.store, &journal.session)?;
        for served in run.steps.iter().filter(|step| step.reused) {
            for file in evidence.files_written(&steps_behind(evidence, served.seq))? {
                files.insert(file.name.clone(), (served.seq, file, is_local));
            }
        }
    }
    let mut found = Vec::new();
    for (name, (served, file, is_local)) in files {
        let is_distrusted = matches!(
            journal.trust.state(file.step),
            State::Tainted | State::Failed | State::Suspect | State::Superseded
        );
        if is_distrusted || is_written_since(&survey.runs, &name, served) {
            continue;
        }
        let left = file.item.map_or(FileState::Unrecorded, FileState::Recorded);
        // A run from another store was not made on these files.
        let has_changed = is_local && !overlay.would_find(journal, plan, &name, left)?;
        found.push(ServedFile { artifact: Artifact { step: served, ..file }, has_changed });
    }
    Ok(found)
}

/// The step that really ran for `served`, and all that ran inside it, in log order.
fn steps_behind(evidence: &Evidence<'_>, served: Seq) -> Vec<Seq> {
    let (graph, survey) = (evidence.journal.graph(), evidence.survey);
    let (mut steps, mut to_visit) = (Vec::new(), vec![survey.original(served)]);
    while let Some(step) = to_visit.pop() {
        steps.push(step);
        to_visit.extend(survey.parts(graph, step));
    }
    steps.sort_unstable();
    steps
}

/// Whether `step`, or a later step of any run, itself wrote or removed the file `name`.
fn is_written_since(runs: &[Run], name: &str, step: Seq) -> bool {
    runs.iter().flat_map(|run| &run.writes).any(|write| write.step >= step && write.path == name)
}
