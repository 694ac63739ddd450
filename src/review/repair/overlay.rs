//! How the repaired copy differs from the user's files. It comes from the log, so no copy is kept.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::path::Path;

use crate::error::{Error, Result};
use crate::event::{ContentRef, Known, Masker, files_of};
use crate::fold::Seq;
use crate::review::journal::Journal;
use crate::review::ledger::AttemptState;
use crate::review::plan::Plan;
use crate::session::Run;

const MASK: &str = "[masked:";

/// Files by their names in the log.
#[derive(Default)]
pub(in crate::review) struct Overlay {
    /// Each repaired source, exactly.
    pub(in crate::review) sources: BTreeMap<String, String>,
    /// What runs in the copy have written, each with the start of its run; and what is taken back.
    pub(super) outputs: BTreeMap<String, (Known, Option<Seq>)>,
    /// For each of those, what the user's file may hold and still be replaced.
    pub(super) seen: BTreeMap<String, Vec<Known>>,
    /// Files in which a repaired run found what a dropped step had left.
    pub(in crate::review) mixed: Vec<String>,
    /// Why repairs are left out, as when the user has edited the source since. The user's text wins.
    pub(in crate::review) left_out: Vec<String>,
}

/// Puts back the secrets that were masked in `text`, from the lines of `exact` that held them.
pub(super) fn unmask(text: &str, exact: &str, masker: &Masker) -> Option<String> {
    let mut originals = BTreeMap::<_, VecDeque<_>>::new();
    for line in exact.lines().filter(|_| text.contains(MASK)) {
        originals
            .entry(masker.mask(line).unwrap_or_else(|| line.into()))
            .or_default()
            .push_back(line);
    }
    let restore = |line: &str| {
        let bare = line.trim_end_matches(['\r', '\n']);
        let original =
            if bare.contains(MASK) { originals.get_mut(bare)?.pop_front()? } else { bare };
        Some([original, &line[bare.len()..]].concat())
    };
    text.split_inclusive('\n').map(restore).collect()
}

/// What the runs have done to one file.
#[derive(Default)]
struct Story {
    read: Vec<Known>,
    written: Vec<Known>,
    /// What a step that is now undone found there, which no run had written.
    found: Option<Known>,
    /// The last write that stands, and the start of its run if that was in the copy.
    standing: Option<(Known, Option<Seq>)>,
    is_undone: bool,
    /// Whether a run in place has written it.
    is_output: bool,
    /// What runs in the copy found there after an undone write, and all the writes that stand.
    met: Vec<Known>,
    kept: Vec<Known>,
}

/// A write is undone if a fork dropped it along with work that has to be done again.
fn stories(journal: &Journal<'_>, runs: &[Run]) -> Result<BTreeMap<String, Story>> {
    let (mut stories, mut reads) = (BTreeMap::<_, Story>::new(), Vec::new());
    let by_step = runs.iter().flat_map(|run| {
        let is_lost = run.steps.iter().any(|it| journal.is_lost(it.seq));
        let copy = (run.in_copy && run.started > journal.ledger.applied).then_some(run.started);
        run.steps
            .iter()
            .map(move |it| (it.seq, (is_lost && journal.graph().is_dropped(it.seq), copy)))
    });
    let by_step: foldhash::HashMap<_, _> = by_step.collect();
    journal.view.history.scan(|event| {
        let Some((is_undone, copy)) = by_step.get(&(event.seq() as Seq)).copied() else {
            return Ok(());
        };
        for (path, known, is_write) in files_of(event) {
            if is_write {
                let story = stories.entry(path).or_default();
                story.written.push(known);
                story.is_undone = is_undone;
                story.kept.extend((!is_undone).then_some(known));
                story.is_output |= copy.is_none();
                story.standing = if is_undone { story.standing } else { Some((known, copy)) };
            } else {
                let after_undoing = stories
                    .get_mut(&path)
                    .filter(|it| it.is_undone && !is_undone && copy.is_some());
                after_undoing.into_iter().for_each(|it| it.met.push(known));
                reads.push((path, known, is_undone));
            }
        }
        Ok(())
    })?;
    for (path, known, is_undone) in reads {
        if let Some(story) = stories.get_mut(&path).filter(|it| !it.written.contains(&known)) {
            story.found = story.found.or(is_undone.then_some(known));
            story.read.push(known);
        }
    }
    Ok(stories)
}

impl Story {
    /// Whether a repaired run found something there that can only come from dropped work.
    fn is_mixed(&self) -> bool {
        let is_clean = |known: &Known| match known {
            Known::As(_) => self.found == Some(*known) || self.kept.contains(known),
            Known::Unrecorded => self.written.iter().any(|it| *it != Known::Unrecorded),
            Known::Absent => true,
        };
        !self.met.iter().all(is_clean)
    }

    /// What the copy holds, where that is not simply the user's file.
    ///
    /// What dropped work left is taken back, or the repaired run would build on it: a cache, or a
    /// file that is appended to. That is done only if the log can give both sides exactly.
    fn in_copy(
        &self,
        journal: &Journal<'_>,
        own: impl Fn() -> Option<Vec<u8>>,
    ) -> Result<Option<(Known, Option<Seq>)>> {
        if !self.is_undone {
            return Ok(self.standing.filter(|it| it.1.is_some()));
        }
        let exact = |known: &Known| match known {
            Known::As(item) => Ok(journal.content.borrow_mut().exact(item)?.ok()),
            _ => Ok::<_, Error>(None),
        };
        let (before, own) =
            (self.found.or(self.standing.map(|it| it.0)).unwrap_or(Known::Absent), own());
        let mut is_ours = own.is_none();
        for written in &self.written {
            is_ours = is_ours || exact(written)? == own;
        }
        Ok((is_ours && (before == Known::Absent || exact(&before)?.is_some()))
            .then_some((before, None)))
    }
}

impl Overlay {
    pub(in crate::review) fn of(journal: &Journal<'_>, plan: &Plan, runs: &[Run]) -> Result<Self> {
        let (ledger, mut overlay) = (&journal.ledger, Self::default());
        let mut repaired = BTreeMap::<_, (Vec<ContentRef>, ContentRef)>::new();
        for attempt in ledger.attempts.iter().filter(|it| {
            it.is_applied && it.fate != AttemptState::Abandoned && it.planned > ledger.applied
        }) {
            // Once the user has run their own text again, that is what the session stands on.
            let in_place = || {
                runs.iter()
                    .filter(|run| !run.in_copy && run.started > attempt.planned)
                    .flat_map(|run| &run.sources)
            };
            for change in
                attempt.changes.iter().filter(|it| in_place().all(|(path, _)| *path != it.path))
            {
                let versions = repaired.entry(&change.path).or_insert((Vec::new(), change.after));
                versions.0.extend([change.before, change.after]);
                versions.1 = change.after;
            }
        }
        for (path, (versions, latest)) in repaired {
            let own = fs::read_to_string(plan.root.join(path)).unwrap_or_default();
            let mut is_known = false;
            for version in &versions {
                is_known |= journal.is_item(version, own.as_bytes())?;
            }
            let Some(repaired) = journal.bytes(&latest)? else {
                overlay.left_out.push(format!(
                    "the repair of {path} was erased or not kept; run the file as it is now"
                ));
                continue;
            };
            match String::from_utf8(repaired).ok()
                .and_then(|it| unmask(&it, &own, journal.drafter.masker()))
                .filter(|_| is_known)
            {
                Some(text) => drop(overlay.sources.insert(path.clone(), text)),
                None => overlay.left_out.push(format!("{path} has changed since it was repaired, so the repair no longer fits; run it as it is now")),
            }
        }
        if !overlay.sources.is_empty() {
            for (path, story) in stories(journal, runs)? {
                let own = || fs::read(plan.root.join(&path)).ok();
                overlay.outputs.extend(story.in_copy(journal, own)?.map(|it| (path.clone(), it)));
                overlay.mixed.extend(story.is_mixed().then(|| path.clone()));
                // A file that the user's own runs only read is an input, whatever a repair does to it.
                let read = if story.is_output { story.read } else { Vec::new() };
                overlay.seen.insert(path, [read, story.written].concat());
            }
        }
        Ok(overlay)
    }

    pub(in crate::review) fn output_names(&self) -> impl Iterator<Item = &String> {
        self.outputs.keys()
    }

    pub(in crate::review) fn has_output(&self, path: &str) -> bool {
        self.outputs.contains_key(path)
    }

    /// The source as the next run would load it, if that is the text in `item`.
    pub(in crate::review) fn source(
        &self,
        journal: &Journal<'_>,
        plan: &Plan,
        path: &str,
        item: &ContentRef,
    ) -> Result<Option<String>> {
        let text = self
            .sources
            .get(path)
            .cloned()
            .or_else(|| fs::read_to_string(plan.root.join(path)).ok());
        let Some(text) = text else { return Ok(None) };
        Ok(journal.is_item(item, text.as_bytes())?.then_some(text))
    }

    /// Whether a run would find `known` at `path`.
    pub(in crate::review) fn holds(
        &self,
        journal: &Journal<'_>,
        plan: &Plan,
        path: &str,
        known: Known,
    ) -> Result<bool> {
        let place = plan.root.join(path);
        match (known, self.outputs.get(path).map(|it| it.0)) {
            (Known::As(item), Some(Known::As(written))) => Ok(item == written),
            (Known::As(item), None) => match self.sources.get(path) {
                Some(text) => journal.is_item(&item, text.as_bytes()),
                None => fs::read(place).map_or(Ok(false), |bytes| journal.is_item(&item, &bytes)),
            },
            (Known::Absent, None) => Ok(!place.exists()),
            (Known::Unrecorded, None) => Ok(place.exists()),
            (_, Some(written)) => {
                Ok(std::mem::discriminant(&known) == std::mem::discriminant(&written))
            }
        }
    }
}

/// Writes a file whole or not at all, with the permissions that it had. `None` removes it.
pub(super) fn replace(path: &Path, bytes: Option<&[u8]>) -> Result<()> {
    let write = |bytes| {
        let Some(folder) = path.parent().filter(|_| path.exists()) else {
            return path
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(path, bytes));
        };
        let mut staged = tempfile::NamedTempFile::new_in(folder)?;
        std::io::Write::write_all(&mut staged, bytes)?;
        staged.as_file().set_permissions(path.metadata()?.permissions())?;
        staged.as_file().sync_all()?;
        staged.persist(path).map(drop).map_err(|it| it.error)
    };
    let remove = || if path.is_file() { fs::remove_file(path) } else { Ok(()) };
    bytes.map_or_else(remove, write).map_err(|cause| Error::io("write", path, cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_comes_back_only_in_a_line_that_is_as_it_was() {
        let (masker, exact) = (
            Masker::default(),
            "password = 'hunter2-one'\r\npassword = 'hunter2-two'\r\nn = 1\r\n",
        );
        let masked = masker.mask(exact).unwrap();
        assert_eq!(
            unmask(&masked.replace("n = 1", "n = 2"), exact, &masker).unwrap(),
            exact.replace("n = 1", "n = 2")
        );
        assert_eq!(unmask(&masked.replace("password", "print"), exact, &masker), None);
    }
}
