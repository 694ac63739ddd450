//! Finds the session of the store that last wrote a file.

use std::collections::BTreeSet;
use std::path::Path;

use super::sessions::SearchedSessions;
use crate::analysis::FileInRecord;
use crate::checkout::blame::{Attribution, FileRecord, Project, StepId};
use crate::error::{Error, Result, excerpt};
use crate::event::SessionId;
use crate::text::paths::last_part;

/// The last write of a file.
pub(in crate::ops) struct LastWrite {
    pub(in crate::ops) session: SessionId,
    /// When its step began, in Unix milliseconds.
    pub(in crate::ops) time: i64,
    /// The file's path in that session.
    pub(in crate::ops) path: String,
}

/// What the sessions wrote under one name.
#[derive(Default)]
pub(in crate::ops) struct FileWrites {
    pub(in crate::ops) last: Option<LastWrite>,
    /// Empty unless the name is that of a text file on disk here.
    pub(in crate::ops) file: FileInRecord,
    /// The path of the last file that was written with that name, in whatever folder.
    pub(in crate::ops) same_name: Option<String>,
}

impl SearchedSessions<'_> {
    /// The writes of the file that `typed` names: by its whole path, as that file in any copy of
    /// its project, or if there is no such file here, by the end of a path.
    pub(in crate::ops) fn writes_of(&self, typed: &str) -> Result<FileWrites> {
        let mut record = self.record()?;
        let whole = std::path::absolute(typed).unwrap_or_else(|_| typed.into());
        let whole_path = whole.to_string_lossy();
        let unkept = record.writers_of_unkept(&whole_path)?;
        let last = |writes: Vec<(&str, StepId)>| {
            let listed = writes.into_iter().map(|(path, id)| (path.to_owned(), id));
            let writes = listed.chain(unkept.iter().map(|id| (whole_path.to_string(), *id)));
            let (path, id) = writes.max_by_key(|(_, id)| (self.step(*id).started, *id))?;
            let (session, time) = (self.sessions[id.session].id().clone(), self.step(id).started);
            Some(LastWrite { session, time, path })
        };
        let same_name = |record: &FileRecord<'_>| {
            let writes = record.last_writes(|path| last_part(path) == last_part(typed));
            last(writes).map(|write| write.path)
        };
        let is_exact = |path: &str| path == typed || Path::new(path) == whole;
        if let Ok((project, file)) = Project::with_file(&whole, None, self.store.project().ok()) {
            let mut attribution = Attribution::new(record, project, false);
            attribution.read_commands(&[&file.path])?;
            let paths = attribution.recorded_paths(&file.path)?;
            let (record, mut unlisted_writers) = (attribution.record(), Vec::new());
            for path in &paths {
                let writers = record.unlisted_writers(path);
                unlisted_writers.extend(writers.map(|id| (self.step(id).hash, path.clone())));
            }
            let is_wanted = |path: &str| is_exact(path) || paths.iter().any(|it| it == path);
            return Ok(FileWrites {
                last: last(record.last_writes(is_wanted)),
                file: FileInRecord { paths, unlisted_writers },
                same_name: same_name(record),
            });
        }
        let ending = format!("/{}", typed.trim_start_matches("./"));
        let mut writes = record.last_writes(is_exact);
        if writes.is_empty() && unkept.is_empty() && !whole.exists() {
            writes = record.last_writes(|path| path.ends_with(&ending));
        }
        let paths: BTreeSet<_> = writes.iter().map(|(path, _)| *path).collect();
        if let [first, second, ..] = Vec::from_iter(paths)[..] {
            return Err(Error::refused(format!(
                "`{}` could be {first} or {second}",
                excerpt(typed)
            ))
            .hint("give more of the path, or ask in a checkout that has the file"));
        }
        Ok(FileWrites {
            last: last(writes),
            same_name: same_name(&record),
            ..FileWrites::default()
        })
    }
}
