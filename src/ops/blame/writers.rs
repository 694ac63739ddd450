//! Finds the session of the store that last wrote a file.

use std::collections::BTreeSet;
use std::path::Path;

use super::sessions::SearchedSessions;
use crate::checkout::blame::{Attribution, Project, StepId};
use crate::error::{Error, Result, excerpt};
use crate::event::SessionId;

/// The last write of a file.
pub(in crate::ops) struct LastWrite {
    pub(in crate::ops) session: SessionId,
    /// When its step began, in Unix milliseconds.
    pub(in crate::ops) time: i64,
    /// The file's path in that session.
    pub(in crate::ops) path: String,
}

impl SearchedSessions<'_> {
    /// The last write of the file that `typed` names: by its whole path, as that file in any copy of
    /// its project, or if there is no such file here, by the end of a path.
    pub(in crate::ops) fn last_write(&self, typed: &str) -> Result<Option<LastWrite>> {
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
        let is_exact = |path: &str| path == typed || Path::new(path) == whole;
        if let Ok((project, file)) = Project::with_file(&whole, None, self.store.project().ok()) {
            let mut attribution = Attribution::new(record, project, false);
            let paths = attribution.recorded_paths(&file.path)?;
            let is_wanted = |path: &str| is_exact(path) || paths.iter().any(|it| it == path);
            return Ok(last(attribution.record().last_writes(is_wanted)));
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
        Ok(last(writes))
    }
}
