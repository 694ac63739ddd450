//! The store's side of removing a session: its files, and the records that it was done.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::log;
use super::root::Store;
use super::scan;
use super::segment::Segment;
use super::sessions::SessionStorage;
use crate::error::{Error, Result};
use crate::event::{ContentId, Event, EventHash, SessionId, Timestamp};

/// What stays of a session that was removed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct RemovalRecord {
    pub(crate) session_id: SessionId,
    /// Its last valid event, by which a copy elsewhere can be checked.
    pub(crate) head: Option<EventHash>,
    /// How many valid events its own log had.
    pub(crate) events: u64,
    pub(crate) removed_at: Timestamp,
    /// Who removed it.
    pub(crate) by: String,
    pub(crate) reason: String,
}

/// A removal that has begun, with all that is needed to finish it after a crash.
#[derive(Serialize, Deserialize)]
pub(crate) struct PendingRemoval {
    /// Each fork comes before its parent.
    pub(crate) sessions: Vec<RemovalRecord>,
    /// The items that those sessions name, each with its size.
    pub(crate) items: BTreeMap<ContentId, u64>,
}

impl Store {
    fn pending_removal_path(&self) -> PathBuf {
        self.root.join("removing.json")
    }

    fn removed_dir(&self) -> PathBuf {
        self.root.join("removed")
    }

    /// Whether a removal has begun and not ended.
    pub(crate) fn is_removing(&self) -> bool {
        self.files.exists(&self.pending_removal_path()).unwrap_or(false)
    }

    /// The removal that has begun and not ended, if there is one.
    pub(crate) fn unfinished_removal(&self) -> Result<Option<PendingRemoval>> {
        self.read_json(self.pending_removal_path())
    }

    /// Durably records `removal`, before anything is removed.
    pub(crate) fn begin_removal(&self, removal: &PendingRemoval) -> Result<()> {
        let json = serde_json::to_vec(removal).map_err(Error::encoding)?;
        self.files.replace_durably(&self.pending_removal_path(), &json)
    }

    /// Keeps `records` for good, and ends the removal that [`Store::begin_removal`] began.
    pub(crate) fn end_removal(&self, records: &[RemovalRecord]) -> Result<()> {
        self.files.create_dir_durably(&self.removed_dir())?;
        for record in records {
            let name = format!("{}+{}.json", record.session_id, record.removed_at.millis());
            let json = serde_json::to_string_pretty(record).map_err(Error::encoding)? + "\n";
            self.files.replace_durably(&self.removed_dir().join(name), json.as_bytes())?;
        }
        self.files.remove(&self.pending_removal_path())?;
        self.files.sync_dir(&self.root)
    }

    /// The record of every removal, the earliest first.
    pub(crate) fn removals(&self) -> Result<Vec<RemovalRecord>> {
        let names = self.files.list(&self.removed_dir())?;
        let mut records = Vec::<RemovalRecord>::new();
        for name in names.iter().filter(|name| name.ends_with(".json")) {
            records.extend(self.read_json::<RemovalRecord>(self.removed_dir().join(name))?);
        }
        records.sort_by_key(|record| record.removed_at);
        Ok(records)
    }

    /// The value in one of the store's JSON files. `None` if there is no such file.
    pub(super) fn read_json<T: DeserializeOwned>(&self, path: PathBuf) -> Result<Option<T>> {
        let Some(file) = self.files.open_if_present(&path)? else { return Ok(None) };
        serde_json::from_slice(&file.read(0, file.len()? as usize)?).map(Some).map_err(|cause| {
            Error::damaged(format!("{}: {cause}", path.display()))
                .hint("move that file out of the store, and give the command again")
                .caused_by(cause)
        })
    }

    /// Passes on each event of the session's own log that is valid by itself, and says whether the
    /// log is whole. For an archived session, it passes on the inherited events first.
    pub(crate) fn read_despite_damage(
        &self,
        session: &SessionId,
        mut each: impl FnMut(Event<'_>),
    ) -> Result<bool> {
        if let SessionStorage::Archived(_) = self.require(session)? {
            let each = |event: Event<'_>| {
                each(event);
                Ok(())
            };
            return self.history(session)?.scan(each).map(|()| true);
        }
        let dir = self.session_dir(session);
        if let Some(file) = self.files.open_if_present(&dir.join(log::EVENTS))? {
            scan::scan_leniently(&file, 0..file.len()?, each)?;
        }
        Ok(self.sound_log(&dir, session)?.is_some_and(|log| !log.tail.head_lost))
    }

    /// Removes every file that the store has of a session, but for content. It can be done twice.
    ///
    /// Needs [`Store::lock_for_removal`].
    pub(crate) fn remove_session_files(&self, session: &SessionId) -> Result<()> {
        // An archive goes before the folder, or a crash between could leave only an older copy.
        for dir in self.archive_dirs()?.into_iter().rev() {
            let is_its = |name: &str| {
                name.strip_prefix(session.as_str())
                    .is_some_and(|rest| rest.starts_with('+') || is_archive_ending(rest))
            };
            self.remove_matching(dir, is_its)?;
        }
        self.forget_unpacked();
        self.remove_matching(self.root.join("moved"), |name| {
            name.rsplit_once('-').is_some_and(|(moved, _head)| moved == session.as_str())
        })?;
        if self.storage_of(session)?.is_some() {
            self.remove_session(session)?;
        }
        self.staging_dir(session)?;
        self.cache().remove(&Segment::cache_name(session, ""));
        self.forget_listing(session);
        self.forget_hook_progress(session);
        self.forget_local_paths(session)
    }

    /// Durably removes the entries of `dir` whose names are wanted.
    fn remove_matching(&self, dir: PathBuf, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        let mut names = self.files.list(&dir)?;
        names.retain(|name| is_wanted(name));
        names.iter().try_for_each(|name| self.files.remove(&dir.join(name)))?;
        if names.is_empty() { Ok(()) } else { self.files.sync_dir(&dir) }
    }
}

/// Whether a file's name, after a session's id, is that of its archive, whole or half written.
fn is_archive_ending(ending: &str) -> bool {
    ending.strip_prefix(".tar.gz").is_some_and(|rest| rest.is_empty() || rest.ends_with(".tmp"))
}
