//! Finds the folder from which the paths of a patch start.

use std::path::Path;

use super::answer::RootSource;
use crate::text::paths::{is_absolute, parent, plain, relative_to};

/// Where clients keep their plans and scratch files, which say nothing of where the project is.
const SCRATCH_FOLDERS: [&str; 4] = ["/.claude/", "/.codex/", "/tmp/", "/var/folders/"];

/// The folder from which the paths of a patch start.
pub(super) struct Root {
    pub(super) folder: Option<String>,
    pub(super) source: RootSource,
}

impl Root {
    /// The root for a session that began in `project`.
    ///
    /// Git takes the paths of a patch from the top of the repository, and in a subfolder it silently
    /// skips the files outside. So if the project is on this machine, that top is looked for.
    pub(super) fn of_project(project: &str) -> Self {
        let project = plain(project);
        let is_here = Path::new(&project).is_absolute() && Path::new(&project).is_dir();
        let mut folders = Path::new(&project).ancestors().filter(|_| is_here);
        match folders.find(|folder| folder.join(".git").exists()).and_then(Path::to_str) {
            Some(top) if top != project => {
                Self { folder: Some(top.into()), source: RootSource::Repository }
            }
            _ => Self { folder: Some(project), source: RootSource::Project },
        }
    }

    /// The root for a session that read and wrote `paths`, and whose record names no project.
    pub(super) fn guessed(paths: &[String], project_of_store: Option<&str>) -> Self {
        let holds_any =
            |folder: &&str| paths.iter().any(|path| relative_to(folder, path).is_some());
        if let Some(project) = project_of_store.filter(holds_any) {
            return Self { source: RootSource::Guessed, ..Self::of_project(project) };
        }
        let is_scratch =
            |path: &&String| SCRATCH_FOLDERS.iter().any(|folder| path.contains(folder));
        let absolute = || paths.iter().filter(|path| is_absolute(path));
        let folder = common_folder(absolute().filter(|path| !is_scratch(path)))
            .or_else(|| common_folder(absolute()));
        Self { folder, source: RootSource::Guessed }
    }

    /// The path of a file in the patch. `None` if Git would not apply a change to it.
    pub(super) fn path_in_patch<'a>(&self, path: &'a str) -> Option<&'a str> {
        let relative =
            if is_absolute(path) { relative_to(self.folder.as_ref()?, path)? } else { path };
        let is_refused =
            |part: &str| ["", ".."].contains(&part) || part.eq_ignore_ascii_case(".git");
        (!relative.split('/').any(is_refused)).then_some(relative)
    }
}

/// The deepest folder that holds all of `paths`.
fn common_folder<'a>(mut paths: impl Iterator<Item = &'a String>) -> Option<String> {
    let mut common = parent(paths.next()?);
    for path in paths {
        while !common.is_empty() && relative_to(common, path).is_none() {
            common = parent(common);
        }
    }
    Some(if common.is_empty() { "/" } else { common }.to_owned())
}
