//! Finds the files and folders that are no longer as a run found or left them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::overlay::Overlay;
use crate::error::Result;
use crate::event::{FileAccess, FileState, Observation, Record, file_accesses};
use crate::review::journal::Journal;
use crate::review::plan::Plan;
use crate::review::survey::Survey;
use crate::session::Run;

/// The record of a listing names the folder's entries only up to this many.
const MAX_RECORDED_ENTRIES: usize = 5000;

/// What has changed since a run. What a later run wrote does not count.
#[derive(Default)]
pub(in crate::review) struct ChangedFiles {
    /// Sources, files that it read, and folders that it listed.
    pub(in crate::review) inputs: Vec<String>,
    /// Files that it wrote.
    pub(in crate::review) outputs: Vec<String>,
}

/// What a run last knew a file to hold.
struct LastSeen {
    content: FileState,
    is_written: bool,
}

impl ChangedFiles {
    /// What has changed since `run`, which is one of `runs`, as the next run would find things.
    pub(in crate::review) fn since(
        journal: &Journal<'_>,
        plan: &Plan,
        overlay: &Overlay,
        runs: &[Run],
        run: &Run,
    ) -> Result<Self> {
        let writes_from = |first_start| {
            runs.iter()
                .filter(move |other| other.started >= first_start)
                .flat_map(|other| &other.writes)
                .map(|write| &write.path)
        };
        let mut files = files_last_seen(journal, run)?;
        for name in writes_from(run.started + 1) {
            files.remove(name);
        }
        let mut changed = Self::default();
        for (name, LastSeen { content, is_written }) in files {
            if !overlay.would_find(journal, plan, &name, content)? {
                let list = if is_written { &mut changed.outputs } else { &mut changed.inputs };
                list.push(name);
            }
        }
        if let Ok(command) = journal.command_of(run) {
            let outputs: Vec<_> = writes_from(run.started)
                .chain(overlay.outputs.keys())
                .map(|name| plan.path_on_disk(name))
                .collect();
            let is_made_by_runs = |path: &Path| {
                outputs.iter().any(|output| output.starts_with(path))
                    || path.ends_with("__pycache__")
                    || path.ends_with(".agentlog")
            };
            changed.inputs.extend(changed_lookups(
                journal,
                run,
                &plan.path_on_disk(&command.folder),
                &is_made_by_runs,
            )?);
        }
        Ok(changed)
    }

    /// What has changed for each pipeline. Nothing has for a run from another store, which was not
    /// made on these files.
    pub(in crate::review) fn by_pipeline(
        journal: &Journal<'_>,
        survey: &Survey<'_>,
        plan: &Plan,
        overlay: &Overlay,
    ) -> Result<Vec<Self>> {
        let changed = |pipeline| match survey.current_run(pipeline) {
            Some(run) if run.is_local(journal.store, &journal.session)? => {
                Self::since(journal, plan, overlay, &survey.runs, run)
            }
            _ => Ok(Self::default()),
        };
        (0..survey.pipelines.len()).map(changed).collect()
    }

    pub(in crate::review) fn is_empty(&self) -> bool {
        self.inputs.is_empty() && self.outputs.is_empty()
    }

    /// A sentence for the user about the pipeline called `label`, unless nothing has changed.
    pub(in crate::review) fn describe(&self, label: &str) -> Option<String> {
        let mut names = self.inputs.iter().chain(&self.outputs);
        let first = names.next()?;
        let more = match names.count() {
            0 => String::new(),
            more => format!(", and {more} more"),
        };
        Some(format!("the review is of `{label}` as it ran, and {first} has changed since{more}"))
    }
}

/// Each source that `run` loaded and each file that it touched, by its name in the log.
fn files_last_seen(journal: &Journal<'_>, run: &Run) -> Result<BTreeMap<String, LastSeen>> {
    let mut files = BTreeMap::new();
    for module in &run.sources {
        files.insert(
            module.path.clone(),
            LastSeen { content: FileState::Recorded(module.text), is_written: false },
        );
    }
    for step in &run.steps {
        for FileAccess { path: name, state: content, is_write: is_written } in
            file_accesses(journal.session.event(step.seq)?.get())
        {
            // A read after the write may have seen what a child process made of it.
            if is_written || !files.get(&name).is_some_and(|seen| seen.is_written) {
                files.insert(name, LastSeen { content, is_written });
            }
        }
    }
    Ok(files)
}

/// The paths that `run`, in `folder`, found absent and are now there, and the folders that it listed
/// and now have other entries. What the runs themselves make does not count.
fn changed_lookups(
    journal: &Journal<'_>,
    run: &Run,
    folder: &Path,
    is_made_by_runs: &dyn Fn(&Path) -> bool,
) -> Result<Vec<String>> {
    let mut lookups = BTreeSet::new();
    for item in run.steps.iter().filter_map(|step| step.record) {
        let record =
            journal.bytes(&item)?.and_then(|json| serde_json::from_slice::<Record>(&json).ok());
        let inputs = record.into_iter().flat_map(|record| record.inputs);
        lookups.extend(
            inputs.filter(|input| {
                ["listing", "entries", "kind", "file"].contains(&input.kind.as_str())
            }),
        );
    }
    let mut changed = Vec::new();
    for Observation { kind, name, digest: answer } in lookups {
        let path = folder.join(&name);
        let path = path.canonicalize().unwrap_or(path);
        let has_changed = match kind.as_str() {
            _ if answer == "absent" => path.exists() && !is_made_by_runs(&path),
            "listing" | "entries" => has_other_entries(&path, &answer, is_made_by_runs),
            _ => false,
        };
        if has_changed {
            changed.push(name);
        }
    }
    Ok(changed)
}

/// Whether `folder` differs from `listing`, which has a NUL before the name of each entry.
///
/// A listing with no names is of a folder that was empty, or was too large for them to be recorded.
fn has_other_entries(
    folder: &Path,
    listing: &str,
    is_made_by_runs: &dyn Fn(&Path) -> bool,
) -> bool {
    let before: BTreeSet<_> = listing.split('\0').skip(1).map(|name| folder.join(name)).collect();
    let now: BTreeSet<_> =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    let is_comparable = !before.is_empty() || now.len() <= MAX_RECORDED_ENTRIES;
    is_comparable && before.symmetric_difference(&now).any(|entry| !is_made_by_runs(entry))
}
