//! Finds the files that a trajectory refers to: its continuation, and its subagents'.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::import::file::TranscriptFile;
use crate::import::input::json::RawObject;

/// The files that `document`, which is at `path`, refers to and that exist.
pub(super) fn referenced_by(path: &Path, document: &RawObject<'_>) -> Vec<PathBuf> {
    let mut names: Vec<_> = document.string("continued_trajectory_ref").into_iter().collect();
    for list in ["steps", "subagent_trajectories"].iter().filter_map(|field| document.get(field)) {
        names.extend(trajectory_paths_in(list.json()));
    }
    names.iter().filter_map(|name| resolve(path, name)).collect()
}

/// The value of each `trajectory_path`, at any depth.
///
/// Inside a string the key's quotes would be escaped, so a plain search finds only real keys.
fn trajectory_paths_in(json: &str) -> impl Iterator<Item = String> {
    const KEY: &str = "\"trajectory_path\"";
    memchr::memmem::find_iter(json.as_bytes(), KEY).filter_map(|at| {
        let value = json[at + KEY.len()..].trim_start().strip_prefix(':')?;
        serde_json::Deserializer::from_str(value).into_iter().next()?.ok()
    })
}

/// The file that `name` means in `referrer`. It must lie in or under the referrer's own folder.
pub(super) fn resolve(referrer: &Path, name: &str) -> Option<PathBuf> {
    let folder = std::path::absolute(referrer).ok()?.parent()?.canonicalize().ok()?;
    // An absolute path is that of the machine that wrote the file.
    let beside = Path::new(name).file_name().filter(|_| Path::new(name).is_absolute());
    let candidates = [Some(folder.join(name)), beside.map(|name| folder.join(name))];
    let mut real = candidates.into_iter().flatten().filter_map(|path| path.canonicalize().ok());
    real.find(|path| path.starts_with(&folder) && path.is_file())
}

/// Removes each file that will be read with one that refers to it, so that it does not count twice.
pub(super) fn remove_referenced(files: &mut Vec<TranscriptFile>) {
    let referenced: HashSet<_> = files.iter().flat_map(|file| &file.refers_to).collect();
    if referenced.is_empty() {
        return;
    }
    let real_paths: Vec<_> =
        files.iter().map(|file| file.path.canonicalize().unwrap_or_default()).collect();
    let index_of: HashMap<_, _> = real_paths.iter().zip(0..).collect();
    // Files that refer to one another in a loop have no root, so the first of them becomes one.
    let mut unreferenced_first: Vec<usize> = (0..files.len()).collect();
    unreferenced_first.sort_by_key(|index| referenced.contains(&real_paths[*index]));
    let mut is_reached = vec![false; files.len()];
    let mut is_root = vec![false; files.len()];
    for start in unreferenced_first {
        is_root[start] = !is_reached[start];
        let mut stack = vec![start];
        while let Some(index) = stack.pop() {
            if !is_reached[index] {
                is_reached[index] = true;
                stack.extend(files[index].refers_to.iter().filter_map(|path| index_of.get(path)));
            }
        }
    }
    let mut is_root = is_root.into_iter();
    files.retain(|_| is_root.next().unwrap_or(true));
}
