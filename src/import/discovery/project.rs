//! Tells whether a session began in a project, where what its transcript says is not enough by itself.
//!
//! A path can lead through a link. A digest of a path, or a path with dashes, can be that of a folder
//! below the project, and the second can fit several folders.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use super::search::folders_below;
use crate::import::location::{ProjectHint, sha256_of_path, words_of};

/// A function that says whether a session began in `project` or below it, or `None` if that is in doubt.
pub(super) fn test_of_project(project: &Path) -> impl FnMut(&ProjectHint) -> Option<bool> {
    let digests = LazyCell::new(|| {
        folders_below(project).map(|folder| sha256_of_path(&folder)).collect::<HashSet<_>>()
    });
    let mut dashed_names = HashMap::default();
    move |hint| match hint {
        ProjectHint::Folder(folder) => Some(hint.is_in(project) || leads_into(folder, project)),
        ProjectHint::Sha256(hex) => Some(hint.is_in(project) || digests.contains(hex)),
        ProjectHint::Dashed(name) => {
            *dashed_names.entry(name.clone()).or_insert_with(|| is_dashed_name_in(name, project))
        }
    }
}

/// Whether `folder` lies in `project` once its links are followed. An editor records the path by
/// which a folder was opened.
fn leads_into(folder: &str, project: &Path) -> bool {
    // On Windows, to look at a path can connect to another machine.
    cfg!(unix)
        && folder.starts_with('/')
        && Path::new(folder).canonicalize().is_ok_and(|real| real.starts_with(project))
}

/// Whether `name` fits a folder in `project`. `None` if it also fits one outside.
fn is_dashed_name_in(name: &str, project: &Path) -> Option<bool> {
    let words = words_of(name);
    let fitting_from = |start: &Path| {
        let rest = words.strip_prefix(&words_of(&start.to_string_lossy())[..]);
        rest.map_or_else(Vec::new, |rest| folders_that_fit(start, rest))
    };
    if fitting_from(project).is_empty() {
        return Some(false);
    }
    let everywhere = fitting_from(project.ancestors().last()?);
    everywhere.iter().all(|folder| folder.starts_with(project)).then_some(true)
}

/// The folders whose paths from `start` have these `words`. Links and hidden folders are left out.
fn folders_that_fit(start: &Path, words: &[String]) -> Vec<PathBuf> {
    let mut folders = Vec::from_iter(words.is_empty().then(|| start.to_owned()));
    for entry in start.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().display().to_string();
        if let Some(rest) = words.strip_prefix(&words_of(&name)[..])
            && !name.starts_with('.')
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
        {
            folders.extend(folders_that_fit(&entry.path(), rest));
        }
    }
    folders
}
