//! Recreates the files and folders that a run found on the disk without reading them.
//!
//! A placeholder that cannot be made is passed over. If it matters, the script will show that.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::paths::write_new_file;
use crate::event::Observation;
use crate::fold::ComparableStep;

/// The names in each folder that a run listed, in the order that they had.
pub(crate) type Listings<'a> = BTreeMap<&'a str, Vec<&'a str>>;

/// Creates the folders that the `recorded` steps found, and a file of zeros for each file that they
/// only looked at. `path_of` gives the place of a name as the script used it.
pub(crate) fn create_placeholder_files<'a>(
    recorded: &'a [ComparableStep],
    path_of: &dyn Fn(&str) -> PathBuf,
) -> Listings<'a> {
    Placeholders::new(path_of, true).create_for(recorded)
}

/// Like [`create_placeholder_files`], for the folders alone.
pub(super) fn create_placeholder_folders(
    recorded: &[ComparableStep],
    path_of: &dyn Fn(&str) -> PathBuf,
) {
    Placeholders::new(path_of, false).create_for(recorded);
}

/// Goes through the records of a run in order, and creates what they found.
struct Placeholders<'a> {
    path_of: &'a dyn Fn(&str) -> PathBuf,
    with_files: bool,
    /// The paths that the run has read, made or found absent. What it later finds at or under one
    /// of them was not there at its start, or has been written already.
    accounted_for: HashSet<PathBuf>,
    /// The placeholder files so far, whose size a later step may tell.
    created_files: HashSet<PathBuf>,
}

impl<'a> Placeholders<'a> {
    fn new(path_of: &'a dyn Fn(&str) -> PathBuf, with_files: bool) -> Self {
        Self {
            path_of,
            with_files,
            accounted_for: HashSet::default(),
            created_files: HashSet::default(),
        }
    }

    fn create_for(mut self, recorded: &[ComparableStep]) -> Listings<'_> {
        let mut listings = Listings::new();
        for record in recorded.iter().map(|step| &step.record) {
            for Observation { kind, name, digest } in &record.inputs {
                match kind.as_str() {
                    // The digest of a listing is followed by its names, each after a NUL.
                    "listing" | "entries" if digest != "absent" => {
                        let entries: Vec<_> = digest.split('\0').skip(1).collect();
                        self.create_listed(name, &entries);
                        listings.entry(name).or_insert(entries);
                    }
                    // For these it starts as a line of `ls -l` does, and may go on with `[SIZE, ...]`.
                    "kind" | "size" | "status" if digest.starts_with('d') => {
                        self.create_folder(name)
                    }
                    "kind" | "size" | "status" if digest.starts_with('-') => {
                        let size = digest.split(['[', ',', ']']).nth(1);
                        self.create_file(
                            name,
                            size.and_then(|size| size.parse().ok()).unwrap_or(0),
                        );
                    }
                    "kind" | "size" | "status" | "file" | "ensured" => self.account_for(name),
                    _ => {}
                }
            }
            for file in record.outputs.iter().filter(|output| output.kind == "file") {
                self.account_for(&file.name);
            }
        }
        listings
    }

    fn account_for(&mut self, name: &str) {
        self.accounted_for.insert((self.path_of)(name));
    }

    /// Creates a folder with its `entries`, of which those that are folders end in a slash.
    fn create_listed(&mut self, folder: &str, entries: &[&str]) {
        self.create_folder(folder);
        for entry in entries {
            let name = format!("{folder}/{entry}");
            if name.ends_with('/') {
                self.create_folder(&name);
            } else {
                self.create_file(&name, 0);
            }
        }
    }

    fn create_folder(&self, name: &str) {
        let path = (self.path_of)(name);
        if self.needs_placeholder(&path) {
            let _ = fs::create_dir_all(path);
        }
    }

    fn create_file(&mut self, name: &str, size: u64) {
        if !self.with_files {
            return;
        }
        let path = (self.path_of)(name);
        let resize = |path: &Path| fs::File::create(path)?.set_len(size);
        if self.created_files.contains(&path) && size > 0 {
            let _ = resize(&path);
        } else if self.needs_placeholder(&path)
            && write_new_file(&path, b"").is_ok()
            && resize(&path).is_ok()
        {
            self.created_files.insert(path);
        }
    }

    fn needs_placeholder(&self, path: &Path) -> bool {
        !path.exists() && !path.ancestors().any(|ancestor| self.accounted_for.contains(ancestor))
    }
}
