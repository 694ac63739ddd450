//! What is known of the edits of Aider's replies, and of the files and commits that they made.

use foldhash::{HashMap, HashSet};

use super::edits::{Change, Edit, EditedFile, edits_in, with_slashes};
use crate::import::formats::conversation::Decider;
use crate::text::paths::last_part;

/// The edits of the last reply, and what is known of those before.
#[derive(Default)]
pub(super) struct Workspace {
    /// Those that no notice has mentioned yet.
    pub(super) edits: Vec<Edit>,
    /// The files that Aider has made, and that are still empty.
    pub(super) empty_files: HashSet<String>,
    /// Who answered the question about each file of the last reply, where that is known.
    pub(super) deciders: HashMap<String, Option<Decider>>,
    /// Set while the shell commands that were last asked about may run.
    pub(super) shell_consent: Option<Option<Decider>>,
    /// The files that were edited since the last reply or commit.
    pub(super) uncommitted: Vec<EditedFile>,
    /// The files of each commit, by its short hash.
    pub(super) commits: HashMap<String, Vec<EditedFile>>,
}

impl Workspace {
    pub(super) fn start_reply(&mut self, reply: &str, format: &str) {
        (self.edits, self.shell_consent) = (edits_in(reply, format), None);
        // The bound keeps the notices about them from taking quadratic time. Past it, each file is
        // only known to have changed.
        const MAX_EDITS: usize = 2000;
        if self.edits.len() > MAX_EDITS {
            self.edits.clear();
        }
        self.deciders.clear();
        self.uncommitted.clear();
    }

    /// Takes the edits of the file that was left alone, whose name is as the model wrote it.
    pub(super) fn take_skipped(&mut self, path: &str) -> EditedFile {
        let edits = self.edits.extract_if(.., |edit| edit.name == path);
        let changes = edits.map(|edit| edit.change).collect();
        EditedFile { path: path.to_owned(), changes, is_certain: true }
    }

    /// Takes all the edits, and shares them among the files that they were applied to.
    pub(super) fn take_applied(&mut self, paths: &[&str]) -> Vec<EditedFile> {
        let file = |path: &&str| EditedFile {
            path: (*path).to_owned(),
            changes: Vec::new(),
            is_certain: true,
        };
        let mut files: Vec<_> = paths.iter().map(file).collect();
        let by_path: HashMap<_, _> = paths.iter().map(|it| with_slashes(it)).zip(0..).collect();
        let (is_lone, mut has_strays) = (self.edits.len() == 1, false);
        for Edit { name, change } in self.edits.drain(..) {
            let name = with_slashes(&name);
            let is_listing = !matches!(change, Change::Replace { .. });
            // Aider tries a block on every file in the chat, whatever name it has.
            let only_file = (files.len() == 1 && (is_lone || !is_listing)).then_some(0);
            let named = by_path.get(&name).or_else(|| by_path.get(last_part(&name)));
            match named.copied().or(only_file) {
                Some(index) => files[index].changes.push(change),
                None => has_strays |= !is_listing,
            }
        }
        files.into_iter().map(|file| EditedFile { is_certain: !has_strays, ..file }).collect()
    }
}
