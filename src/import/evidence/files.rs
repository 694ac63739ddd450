//! Remembers which call last wrote or showed each file.
//!
//! Where the log states a write, the graph has an edge from each step that names the file. This adds
//! what it has none for: the files that commands write, those that they read without naming them,
//! and that a change to a file rests on what the model was shown of it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::pieces::{TextNumber, fingerprint};
use super::shell::{CommandFacts, folder_and_extension};
use crate::event::Payload;

/// The files of one session, by the fingerprints of their paths.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct FileHistory {
    files: BTreeMap<u64, KnownFile>,
    /// The last call that ran a program which may read the whole project.
    last_build: Option<TextNumber>,
    last_commit: Option<TextNumber>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct KnownFile {
    written_by: Option<TextNumber>,
    /// The last call that read it, since it was written.
    shown_by: Option<TextNumber>,
    /// The fingerprints of its folder and its extension, which a glob goes by.
    place: (u64, Option<u64>),
    /// Whether a build could read it. A note for people is no part of one.
    is_source: bool,
}

fn place(folder: &str, extension: Option<&str>) -> (u64, Option<u64>) {
    (fingerprint(folder.as_bytes()), extension.map(|it| fingerprint(it.as_bytes())))
}

impl FileHistory {
    /// Takes in the call `this`, which has this masked `content`, and which may write the `changed` files.
    ///
    /// Returns the calls whose files it used, each with the item of its content that names the file.
    pub(super) fn read_call<'a>(
        &mut self,
        this: TextNumber,
        changed: &[String],
        content: &'a [Payload],
        commands: &CommandFacts,
    ) -> BTreeMap<TextNumber, Option<&'a str>> {
        let mut used: BTreeMap<_, _> =
            self.read_unnamed(this, commands).map(|call| (call, None)).collect();
        let is_path =
            |item: &&Payload| ["path", "named"].iter().any(|it| item.name.starts_with(it));
        for path in content.iter().filter(is_path) {
            let file = self.files.entry(fingerprint(&path.bytes)).or_default();
            let is_changed = changed.iter().any(|changed| changed.as_bytes() == path.bytes);
            let shown_by = file.shown_by.replace(this).filter(|_| is_changed);
            used.extend(
                [file.written_by, shown_by]
                    .into_iter()
                    .flatten()
                    .map(|call| (call, Some(&*path.name))),
            );
        }
        let written =
            commands.files.iter().filter(|file| file.may_be_written).map(|file| &file.path);
        for path in changed.iter().chain(written) {
            let (folder, extension) = folder_and_extension(path);
            let is_source = !matches!(extension, Some("md" | "rst" | "log"));
            let file = KnownFile {
                written_by: Some(this),
                shown_by: None,
                place: place(folder, extension),
                is_source,
            };
            self.files.insert(fingerprint(path.as_bytes()), file);
        }
        used
    }

    /// The calls that wrote the files which `commands` read without naming them.
    ///
    /// For a build, the one before stands for all that was written before that.
    fn read_unnamed(
        &mut self,
        this: TextNumber,
        commands: &CommandFacts,
    ) -> impl Iterator<Item = TextNumber> {
        let globs: Vec<_> =
            commands.globs.iter().map(|(folder, it)| place(folder, it.as_deref())).collect();
        let last_build = commands.reads_project.then(|| self.last_build.replace(this));
        let last_commit = self.last_commit;
        self.last_commit = commands.commits.then_some(this).or(last_commit);
        let reads_any = commands.reads_project || commands.reads_changes || !globs.is_empty();
        let is_read = move |file: &&KnownFile| {
            let is_matched =
                |glob: &(u64, Option<u64>)| *glob == file.place || *glob == (file.place.0, None);
            globs.iter().any(is_matched)
                || last_build.is_some_and(|last| file.is_source && file.written_by >= last)
                || (commands.reads_changes && file.written_by >= last_commit)
        };
        let files = reads_any.then(|| self.files.values());
        let writers =
            files.into_iter().flatten().filter(is_read).filter_map(|file| file.written_by);
        writers.chain(last_build.flatten()).chain(last_commit.filter(|_| commands.reads_commit))
    }
}
