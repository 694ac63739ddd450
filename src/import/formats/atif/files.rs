//! Recognises ATIF, and finds the files that a trajectory refers to.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::import::raw::Object;
use crate::import::survey::{Format, Survey};

pub(in crate::import) fn detect(path: &Path, record: &Object<'_>) -> Option<Survey> {
    record.name("schema_version").filter(|it| it.starts_with("ATIF") && record.has("steps"))?;
    let id = record.name("session_id").or_else(|| record.name("trajectory_id"));
    let mut survey = Survey::new(path, Format::Atif, id, record);
    survey.client_version = record.object("agent").name("version");
    let mut named: Vec<_> = record.string("continued_trajectory_ref").into_iter().collect();
    for field in ["steps", "subagent_trajectories"].iter().filter_map(|it| record.get(it)) {
        named.extend(paths_named_in(field.json()));
    }
    survey.refers_to = named.iter().filter_map(|name| resolve(path, name)).collect();
    Some(survey)
}

/// Inside a string the key's quotes would be escaped, so a plain search finds only real keys.
fn paths_named_in(json: &str) -> impl Iterator<Item = String> {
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

/// A continuation or a subagent is read with the file that refers to it, and must not count twice.
pub(in crate::import) fn drop_referenced(found: &mut Vec<Survey>) {
    let referenced: HashSet<_> = found.iter().flat_map(|file| &file.refers_to).collect();
    if referenced.is_empty() {
        return;
    }
    let real: Vec<_> =
        found.iter().map(|file| file.path.canonicalize().unwrap_or_default()).collect();
    let by_path: HashMap<_, _> = real.iter().zip(0..).collect();
    // Files that refer to one another in a loop have no root, so the first of them becomes one.
    let mut order: Vec<usize> = (0..found.len()).collect();
    order.sort_by_key(|at| referenced.contains(&real[*at]));
    let (mut seen, mut is_root) = (vec![false; found.len()], vec![false; found.len()]);
    for root in order {
        is_root[root] = !seen[root];
        let mut stack = vec![root];
        while let Some(at) = stack.pop() {
            if !std::mem::replace(&mut seen[at], true) {
                stack.extend(found[at].refers_to.iter().filter_map(|path| by_path.get(path)));
            }
        }
    }
    let mut is_root = is_root.into_iter();
    found.retain(|_| is_root.next().unwrap_or(true));
}
