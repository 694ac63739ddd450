//! A store, and what is asked of it as a whole.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::session::Session;
use super::store::SharedStore;
use super::transfer::{ImportOptions, Imported, ImportedSession, RestoreOptions, Restored};
use crate::error::Result;
use crate::ops::context::StoreHandle;
use crate::ops::import::{ImportRequest, ImportSource, import};
use crate::ops::restore::{RestoreRequest, restore};
use crate::ops::sessions;

/// A store. Any number of threads and processes may use one at once.
#[derive(Clone, Debug)]
pub struct Log(SharedStore);

impl Log {
    /// Opens the store in `folder`, which the first write creates.
    pub fn open(folder: impl Into<PathBuf>) -> Result<Self> {
        StoreHandle::open(folder.into()).map(|store| Self(SharedStore(Arc::new(store))))
    }

    /// The session called `id`, which its first event creates.
    pub fn session(&self, id: &str) -> Result<Session> {
        Ok(Session::new(self.0.clone(), id.parse()?))
    }

    /// Every session of the store.
    pub fn sessions(&self) -> Result<Vec<Session>> {
        let ids = self.0.call_logging(sessions::ids)?;
        Ok(ids.into_iter().map(|id| Session::new(self.0.clone(), id)).collect())
    }

    /// Imports a transcript, or every transcript in a folder, in any format that `agentlog import` reads.
    ///
    /// Importing again adds only what is new. A bad line is skipped, with a warning. If a whole file
    /// fails, the others are still imported, and that failure is returned.
    ///
    /// ```no_run
    /// use agentlog::{ImportOptions, Log};
    ///
    /// let log = Log::open(".agentlog")?;
    /// for imported in log.import("transcript.jsonl", &ImportOptions::new().content(true))?.sessions {
    ///     println!("{} steps", log.session(&imported.session_id)?.status()?.steps.len());
    /// }
    /// # Ok::<_, agentlog::Error>(())
    /// ```
    pub fn import(&self, path: impl AsRef<Path>, options: &ImportOptions) -> Result<Imported> {
        let request = ImportRequest {
            source: ImportSource::Paths(vec![path.as_ref().into()]),
            keep_content: options.content,
        };
        let (report, mut warnings) = self.0.call(|context| import(context, &request))?;
        if let Some(failure) = report.failures.into_iter().next() {
            return Err(failure);
        }
        warnings.extend(report.warnings.iter().map(|warning| {
            let line = warning.line.map_or(String::new(), |line| format!(":{line}"));
            format!("{}{line}: {}", warning.file.display(), warning.message)
        }));
        let skipped = report.skipped_files.iter();
        warnings.extend(skipped.map(|file| format!("{} is in no known format", file.display())));
        for listed in &report.unsupported {
            let what = format!("is {}, which is not supported", listed.format.name);
            warnings.extend(listed.files.iter().map(|file| format!("{} {what}", file.display())));
        }
        let sessions = report.sessions.into_iter().map(|session| ImportedSession {
            session_id: session.session_id.to_string(),
            format: session.format.to_owned(),
            created: session.created,
            new_steps: session.new_steps,
        });
        Ok(Imported { sessions: sessions.collect(), warnings })
    }

    /// Verifies an archive that [`Session::archive`] wrote, and brings all of it into the store.
    ///
    /// It extends a shorter copy of the same history, and never overwrites a different one. Content
    /// that the archive records as erased is erased here too, unless a hold forbids it.
    pub fn restore(&self, archive: impl AsRef<Path>, options: &RestoreOptions) -> Result<Restored> {
        let request = RestoreRequest {
            archive: archive.as_ref().into(),
            expect: options.expect.map(|hash| hash.0),
            max_bytes: options.max_bytes,
        };
        let (restored, warnings) = self.0.call(|context| restore(context, &request))?;
        Ok(Restored { session_id: restored.session_id.to_string(), warnings })
    }
}
