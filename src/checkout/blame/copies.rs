//! Decides whether a folder in the record, perhaps on another machine, held a copy of the project.
//!
//! A transcript names no repository. So the files that sessions saw in that folder are compared with
//! the project's own.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::lines::LineTable;
use super::paths::{folder_above, folder_in_words};
use super::project::Project;
use super::record::{FileRecord, Mention};
use super::replay::{Replay, UnclearWrites};
use super::versions::Origin;
use crate::error::Result;
use crate::text::paths::{last_part, relative_to};

/// How many of a folder's files are compared at most.
const MAX_COMPARED: usize = 8;
/// A folder of another name must share this many lines that its sessions found there, or else
/// [`MIN_SHARED_LINES`] of any origin.
const MIN_FOUND_LINES: usize = 3;
const MIN_SHARED_LINES: usize = 8;
/// Unrelated projects have equal files whose names hold one of these.
const COMMON_FILES: [&str; 5] = ["code_of_conduct", "copying", "licence", "license", "lock"];

/// The folders that have been considered, and which of them held the project.
pub(super) struct Copies {
    own_folders: Vec<PathBuf>,
    names: Vec<String>,
    /// Whether the user has said that the sessions in question worked on this project.
    is_vouched_for: bool,
    /// Only what sessions saw by this time is compared.
    until: i64,
    decided: BTreeMap<String, bool>,
}

/// How a folder's files compare with the project's.
#[derive(Default)]
struct Likeness {
    alike: usize,
    unlike: usize,
    /// The files that the project lacks.
    absent: usize,
    /// The telling lines that the files which are alike share.
    shared_lines: usize,
    /// Those of them that the session did not write.
    found_lines: usize,
}

impl Likeness {
    fn shows_copy(&self, has_same_name: bool) -> bool {
        let has_enough_lines =
            self.found_lines >= MIN_FOUND_LINES || self.shared_lines >= MIN_SHARED_LINES;
        self.alike > self.unlike
            && (has_same_name || (has_enough_lines && self.absent <= 2 * self.alike))
    }
}

impl Copies {
    pub(super) fn new(project: &Project, is_vouched_for: bool, until: i64) -> Self {
        let (own_folders, names) = (project.own_folders(), project.names());
        Self { own_folders, names, is_vouched_for, until, decided: BTreeMap::new() }
    }

    /// The paths in the record at which a step wrote the project's file `name`.
    ///
    /// Each folder that had such a file, and is not shown to be a copy, is added to `others`.
    pub(super) fn paths_of(
        &mut self,
        name: &str,
        record: &mut FileRecord<'_>,
        project: &mut Project,
        others: &mut BTreeSet<String>,
    ) -> Result<Vec<String>> {
        let is_in_time = |it: &Mention| record.step(it.step).started <= self.until;
        let candidates: Vec<_> = (record.mentions.iter())
            .filter_map(|(path, mentions)| Some((folder_above(path, name)?, mentions)))
            .filter(|(_, all)| all.iter().any(|it| record.is_write(*it) && is_in_time(it)))
            .map(|(folder, mentions)| (folder.to_owned(), mentions[0].step.session))
            .collect();
        let mut paths = Vec::new();
        for (folder, session) in candidates {
            let here = Path::new(&folder).canonicalize().unwrap_or_else(|_| folder.clone().into());
            if !self.own_folders.contains(&here) {
                let is_subfolder = here.starts_with(project.root()) && here.is_dir();
                let began_there = || record.places.project_of(session).as_ref() == Some(&folder);
                if (is_subfolder && !here.join(".git").exists())
                    || (names_deeper_file(&folder, name, project) && !began_there())
                {
                    continue;
                }
                if !self.is_copy(&folder, name, record, project)? {
                    others.insert(folder_in_words(&folder).to_owned());
                    continue;
                }
            }
            paths.push(format!("{folder}/{name}"));
        }
        Ok(paths)
    }

    /// Whether `folder` held the project, going by its file `name` and those it was last seen to have.
    fn is_copy(
        &mut self,
        folder: &str,
        name: &str,
        record: &mut FileRecord<'_>,
        project: &mut Project,
    ) -> Result<bool> {
        if let Some(is_copy) =
            self.is_vouched_for.then_some(true).or(self.decided.get(folder).copied())
        {
            return Ok(is_copy);
        }
        let has_same_name = self.names.iter().any(|name| name == last_part(folder));
        let mut likeness = Likeness::default();
        for (path, session) in self.files_to_compare(folder, name, record) {
            self.compare(&mut likeness, folder, &path, session, record, project)?;
            if likeness.alike >= likeness.unlike + 2 && likeness.shows_copy(has_same_name) {
                break;
            }
        }
        let is_copy = likeness.shows_copy(has_same_name);
        self.decided.insert(folder.to_owned(), is_copy);
        Ok(is_copy)
    }

    /// Some files of `folder`, each with the last session that saw its text: `name`, then the latest.
    fn files_to_compare(
        &self,
        folder: &str,
        name: &str,
        record: &FileRecord<'_>,
    ) -> Vec<(String, usize)> {
        let mut files = Vec::new();
        let inside = record.mentions.range(format!("{folder}/")..);
        for (path, mentions) in
            inside.map_while(|(path, all)| Some((relative_to(folder, path)?, all)))
        {
            let last = mentions.iter().rfind(|it| {
                let step = record.step(it.step);
                step.started <= self.until && (step.before.is_some() || record.is_write(**it))
            });
            files.extend(last.map(|last| (path, last.step)));
        }
        // Alone in a folder of the project's name, even a common file has to speak for it.
        let is_common = |path: &str| {
            let file = last_part(path).to_lowercase();
            path.starts_with('.')
                || COMMON_FILES.iter().any(|it| file.split(['.', '-']).any(|part| part == *it))
        };
        if files.iter().any(|(path, _)| !is_common(path))
            || !self.names.iter().any(|it| it == last_part(folder))
        {
            files.retain(|(path, _)| !is_common(path));
        }
        files.sort_by_key(|(path, step)| (*path != name, Reverse(record.step(*step).started)));
        files
            .iter()
            .take(MAX_COMPARED)
            .map(|(path, step)| ((*path).to_owned(), step.session))
            .collect()
    }

    /// Adds to `likeness` how the file `name` of `folder`, as `session` left it, compares with ours.
    fn compare(
        &self,
        likeness: &mut Likeness,
        folder: &str,
        name: &str,
        session: usize,
        record: &mut FileRecord<'_>,
        project: &mut Project,
    ) -> Result<()> {
        let Some(text) = project.text_of(name).ok().flatten() else {
            likeness.absent += 1;
            return Ok(());
        };
        let table = &mut LineTable::default();
        let mut replay = Replay { record, table, unclear: &mut UnclearWrites::default() };
        let views = replay.session_files(&format!("{folder}/{name}"), self.until, Some(session))?;
        let Some(theirs) = views.first().and_then(|view| view.versions.all.last()) else {
            return Ok(());
        };
        let ours = table.ids(&text);
        let telling = |lines: &[_]| -> HashSet<_> {
            table.forms(lines).into_iter().filter(|line| table.is_telling(*line)).collect()
        };
        let found = theirs.lines.iter().zip(&theirs.origins);
        let found = found.filter(|(_, origin)| !matches!(origin, Origin::Written { .. }));
        let found = telling(&found.map(|(line, _)| *line).collect::<Vec<_>>());
        let (ours, theirs) = (telling(&ours), telling(&theirs.lines));
        let shared = ours.intersection(&theirs).count();
        if shared > 0 && 2 * shared >= ours.len().min(theirs.len()) {
            likeness.alike += 1;
            likeness.shared_lines += shared;
            likeness.found_lines += ours.intersection(&found).count();
        } else if !theirs.is_empty() {
            likeness.unlike += 1;
        }
        Ok(())
    }
}

/// Whether `folder/name` ends in a longer path of the project, as `…/docs/README.md` may.
fn names_deeper_file(folder: &str, name: &str, project: &mut Project) -> bool {
    folder.rmatch_indices('/').any(|(slash, _)| {
        matches!(project.text_of(&format!("{}/{name}", &folder[slash + 1..])), Ok(Some(_)))
    })
}
