//! What a run found on the disk without reading it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::tree::create;
use crate::fold::Trace;

/// Makes the folders that the run found, and `with_files`, empty stand-ins for the files that it
/// only looked at. Returns the order of each folder that it listed.
pub(crate) fn stage_props(
    recorded: &[Trace],
    with_files: bool,
    place: impl Fn(&str) -> PathBuf,
) -> BTreeMap<&str, Vec<&str>> {
    let (mut listings, mut settled) = (BTreeMap::new(), HashSet::default());
    let mut empty = HashSet::default();
    let resize = |path: &Path, size| fs::File::create(path)?.set_len(size);
    for record in recorded.iter().map(|trace| &trace.record) {
        for (kind, name, answer) in &record.inputs {
            let mut props = Vec::new();
            match kind.as_str() {
                "listing" | "entries" if answer != "absent" => {
                    let names: Vec<_> = answer.split('\0').skip(1).collect();
                    props.push((format!("{name}/"), 0));
                    props.extend(names.iter().map(|it| (format!("{name}/{it}"), 0)));
                    listings.entry(name.as_str()).or_insert(names);
                }
                "kind" | "size" | "status" if answer.starts_with(['-', 'd']) => {
                    let size = answer.split(['[', ',', ']']).nth(1).and_then(|it| it.parse().ok());
                    let end = if answer.starts_with('d') { "/" } else { "" };
                    props.push((format!("{name}{end}"), size.unwrap_or(0)));
                }
                "kind" | "size" | "status" | "file" | "ensured" => {
                    settled.insert(place(name));
                }
                _ => {}
            }
            // One that cannot be made shows as a difference, if it matters.
            for (name, size) in props.into_iter().filter(|it| with_files || it.0.ends_with('/')) {
                match place(&name) {
                    path if empty.contains(&path) && size > 0 => drop(resize(&path, size)),
                    path if path.exists() || path.ancestors().any(|it| settled.contains(it)) => {}
                    path if name.ends_with('/') => drop(fs::create_dir_all(path)),
                    path => {
                        if create(&path, b"").is_ok() && resize(&path, size).is_ok() {
                            empty.insert(path);
                        }
                    }
                }
            }
        }
        settled.extend(record.outputs.iter().filter(|it| it.0 == "file").map(|it| place(&it.1)));
    }
    listings
}
