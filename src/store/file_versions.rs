//! Tells, without reading them, whether the files of a session or of a store may have changed.

use std::fmt::Write;
use std::path::PathBuf;

use super::root::Store;
use super::sessions::SessionStorage;
use super::{log, root};
use crate::error::Result;
use crate::event::{Digest, SessionId};

impl Store {
    /// A digest that differs after any write to a file that `session` is read from, or with `None`,
    /// that any session is. It does not notice bytes that change with no write, as on a failing disk.
    pub(crate) fn files_version(&self, session: Option<&SessionId>) -> Result<Digest> {
        let sessions = match session.map(|session| self.history(session)) {
            Some(Ok(history)) => history.segments().map(|part| part.session.clone()).collect(),
            // The ancestors of a damaged session are not known, so any log may be one of theirs.
            Some(Err(_)) | None => self.sessions()?,
        };
        let packs = self.root.join("content");
        let mut paths: Vec<_> =
            self.files.list(&packs)?.iter().map(|name| packs.join(name)).collect();
        paths.extend(["format", root::CONFIG].map(|name| self.root.join(name)));
        for session in &sessions {
            paths.extend(self.files_of(session)?);
        }
        let mut versions = String::new();
        for path in paths {
            let stat = self.files.open_if_present(&path)?.map(|file| file.stat()).transpose()?;
            let _ = writeln!(versions, "{} {stat:?}", path.display());
        }
        Ok(Digest::of(versions.as_bytes()))
    }

    /// The files that may hold `session`, whether or not each is there.
    fn files_of(&self, session: &SessionId) -> Result<Vec<PathBuf>> {
        if let Some(SessionStorage::Archived(path)) = self.storage_of(session)? {
            return Ok(vec![path]);
        }
        let folder = self.session_dir(session);
        Ok([log::EVENTS, log::HEAD, log::CHECKPOINT].map(|name| folder.join(name)).into())
    }
}
