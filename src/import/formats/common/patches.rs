//! Finds the files that a patch in the form of `apply_patch` names.

use crate::import::input::json::RawObject;
use crate::text::paths::in_folder;

/// The files that a patch in a call's input names.
#[derive(Default)]
pub(in crate::import::formats) struct PatchedFiles {
    pub(in crate::import::formats) all: Vec<String>,
    /// Those that it updates or deletes, and so reads.
    pub(in crate::import::formats) existing: Vec<String>,
    /// Those that it deletes, or moves to another name.
    pub(in crate::import::formats) removed: Vec<String>,
}

impl PatchedFiles {
    /// Finds the patch in `input`, if it has one. Relative paths are taken to lie in `folder`.
    pub(in crate::import::formats) fn of(input: &str, folder: Option<&str>) -> Self {
        const MAX_FILES: usize = 1000;
        let mut files = Self::default();
        if !input.contains("*** Begin Patch") {
            return files;
        }
        let arguments = RawObject::in_text(input);
        let workdir = arguments.string("workdir").map(|workdir| in_folder(folder, &workdir));
        let patch = ["command", "cmd", "input"].iter().find_map(|field| arguments.text(field));
        // In a script, the patch is a string with its newlines escaped.
        let lines = patch.as_deref().unwrap_or(input).lines().flat_map(|line| {
            line.split_terminator(if line.contains("*** Begin Patch\\n") { "\\n" } else { "\n" })
        });
        for (action, path) in lines.filter_map(|line| line.strip_prefix("*** ")?.split_once(": ")) {
            let must_exist = match action {
                "Update File" | "Delete File" => true,
                "Add File" | "Move to" => false,
                _ => continue,
            };
            let path = in_folder(workdir.as_deref().or(folder), path.trim());
            files.removed.retain(|removed| *removed != path);
            if files.all.len() < MAX_FILES && !files.all.contains(&path) {
                match action {
                    "Delete File" => files.removed.push(path.clone()),
                    "Move to" => files.removed.extend(files.all.last().cloned()),
                    _ => {}
                }
                if must_exist {
                    files.existing.push(path.clone());
                }
                files.all.push(path);
            }
        }
        files
    }
}
