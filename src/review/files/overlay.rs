//! How the repaired copy differs from the user's files. It comes from the log, so no copy is kept.

use std::collections::BTreeMap;
use std::fs;
use std::mem::discriminant;

use super::history::{FileVersion, file_histories};
use super::secrets::unmask;
use crate::error::Result;
use crate::event::{ContentRef, FileState};
use crate::review::journal::Journal;
use crate::review::ledger::AttemptState;
use crate::review::patch::Sources;
use crate::review::plan::Plan;
use crate::session::Run;

/// The files that the unapplied repairs, and the runs with them, have changed. Each is under its
/// name in the log. With no such repair, it is empty.
#[derive(Default)]
pub(in crate::review) struct Overlay {
    /// Each repaired source, with its secrets.
    pub(in crate::review) sources: Sources,
    /// What runs in the copy have written, and what is taken back of undone work.
    pub(in crate::review) outputs: BTreeMap<String, FileVersion>,
    /// For each output, what the user's file may hold and still be replaced.
    replaceable_contents: BTreeMap<String, Vec<FileState>>,
    /// Files in which a repaired run found what a dropped step had left.
    pub(in crate::review) contaminated_files: Vec<String>,
    /// Why repairs are left out, as when the user has edited the source since. The user's text wins.
    pub(in crate::review) unusable_repairs: Vec<String>,
}

impl Overlay {
    pub(in crate::review) fn of(journal: &Journal<'_>, plan: &Plan, runs: &[Run]) -> Result<Self> {
        let mut overlay = Self::default();
        for (path, versions) in repaired_sources(journal, runs) {
            match repaired_text(journal, plan, path, &versions)? {
                Ok(text) => {
                    overlay.sources.insert(path.into(), text);
                }
                Err(problem) => overlay.unusable_repairs.push(problem),
            }
        }
        if overlay.sources.is_empty() {
            return Ok(overlay);
        }
        for (name, history) in file_histories(journal, runs)? {
            if let Some(version) = history.version_in_copy(journal, &plan.path_on_disk(&name))? {
                overlay.outputs.insert(name.clone(), version);
            }
            if history.is_contaminated() {
                overlay.contaminated_files.push(name.clone());
            }
            overlay.replaceable_contents.insert(name, history.into_replaceable_contents());
        }
        Ok(overlay)
    }

    /// The source `name` as the next run would load it, if that is the text in `item`.
    pub(in crate::review) fn source_if_unchanged(
        &self,
        journal: &Journal<'_>,
        plan: &Plan,
        name: &str,
        item: &ContentRef,
    ) -> Result<Option<String>> {
        let text = self
            .sources
            .get(name)
            .cloned()
            .or_else(|| fs::read_to_string(plan.path_on_disk(name)).ok());
        let Some(text) = text else { return Ok(None) };
        Ok(journal.is_stored_as(item, text.as_bytes())?.then_some(text))
    }

    /// Whether the next run would find `expected` in the file `name`.
    pub(in crate::review) fn would_find(
        &self,
        journal: &Journal<'_>,
        plan: &Plan,
        name: &str,
        expected: FileState,
    ) -> Result<bool> {
        let path = plan.path_on_disk(name);
        match (expected, self.outputs.get(name).map(|version| version.content)) {
            (FileState::Recorded(item), Some(FileState::Recorded(in_copy))) => Ok(item == in_copy),
            (_, Some(in_copy)) => Ok(discriminant(&expected) == discriminant(&in_copy)),
            (FileState::Recorded(item), None) => match self.sources.get(name) {
                Some(text) => journal.is_stored_as(&item, text.as_bytes()),
                None => {
                    fs::read(path).map_or(Ok(false), |bytes| journal.is_stored_as(&item, &bytes))
                }
            },
            (FileState::Absent, None) => Ok(!path.exists()),
            (FileState::Unrecorded, None) => Ok(path.exists()),
        }
    }

    /// Whether the user's output `name`, which holds `bytes`, may be replaced: the log has those too.
    pub(in crate::review) fn may_replace(
        &self,
        journal: &Journal<'_>,
        name: &str,
        bytes: &[u8],
    ) -> Result<bool> {
        for content in self.replaceable_contents.get(name).into_iter().flatten() {
            if let FileState::Recorded(item) = content
                && journal.is_stored_as(item, bytes)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// For each source with repairs that the user's file lacks, its text before and after each, in order.
fn repaired_sources<'j>(
    journal: &'j Journal<'_>,
    runs: &[Run],
) -> BTreeMap<&'j str, Vec<ContentRef>> {
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    for attempt in journal
        .ledger
        .unapplied_attempts()
        .filter(|attempt| attempt.state != AttemptState::Abandoned)
    {
        for change in &attempt.changes {
            // Once the user has run their own text again, that is what the session stands on.
            let later_runs_in_place =
                runs.iter().filter(|run| !run.in_copy && run.started > attempt.planned_at);
            if later_runs_in_place
                .flat_map(|run| &run.sources)
                .all(|module| module.path != change.path)
            {
                versions
                    .entry(change.path.as_str())
                    .or_default()
                    .extend([change.before, change.after]);
            }
        }
    }
    versions
}

/// The last of the `versions` of a source, with its secrets; or why it cannot be used.
///
/// The user's file must be one of the versions, and the secrets come from there.
fn repaired_text(
    journal: &Journal<'_>,
    plan: &Plan,
    name: &str,
    versions: &[ContentRef],
) -> Result<Result<String, String>> {
    let Some(repaired) = versions.last().map(|latest| journal.bytes(latest)).transpose()?.flatten()
    else {
        return Ok(Err(format!(
            "the repair of {name} was erased or not kept; run the file as it is now"
        )));
    };
    let on_disk = fs::read_to_string(plan.path_on_disk(name)).unwrap_or_default();
    for version in versions {
        if journal.is_stored_as(version, on_disk.as_bytes())?
            && let Ok(masked) = str::from_utf8(&repaired)
            && let Some(text) = unmask(masked, &on_disk, journal.masker())
        {
            return Ok(Ok(text));
        }
    }
    Ok(Err(format!(
        "{name} has changed since it was repaired, so the repair no longer fits; run it as it is now"
    )))
}
