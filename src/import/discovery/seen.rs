//! What earlier searches have seen of each file, so that an unchanged one need not be opened.
//!
//! It is kept in the store's cache, and to lose it costs only time. A path can name a person or a
//! project, so it holds only digests of paths.

use std::path::{Path, PathBuf};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::search::FoundFile;
use crate::event::{Digest, SessionId};
use crate::import::file::TranscriptFile;
use crate::import::input::stamp::Stamp;
use crate::import::plan::{Identified, ImportJob};
use crate::store::Store;

/// How far the time of a file can lag behind the clock.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// The files that a search has seen.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct SeenFiles {
    /// That of agentlog's own binary. Another version may find more in the same files.
    program: Option<Stamp>,
    by_path: HashMap<u64, SeenFile>,
    #[serde(skip)]
    cache_name: String,
    #[serde(skip)]
    has_changed: bool,
}

/// One file, as it was when it was last opened.
#[derive(Serialize, Deserialize)]
pub(super) struct SeenFile {
    stamp: Stamp,
    /// The files that are read with it, by their paths from its folder. `None` if they cannot
    /// be told to be unchanged.
    side_files: Option<Vec<(PathBuf, Option<Stamp>)>>,
    pub(super) is_unreadable: bool,
    /// Empty if it is in no known format.
    pub(super) sessions: Vec<SeenSession>,
}

/// A session of which a file holds all or part.
#[derive(Serialize, Deserialize)]
pub(super) struct SeenSession {
    pub(super) format: String,
    /// The digests of the source's ids for the session and, in a subagent's file, for the subagent.
    pub(super) id: u64,
    pub(super) subagent: Option<u64>,
    /// In a file that holds several sessions, the digest of this one's id and revision.
    pub(super) revision: Option<u64>,
    pub(super) standing: Standing,
}

/// What became of a session that was found.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Standing {
    /// All of it is in these sessions of the store.
    Imported(Vec<SessionId>),
    /// Its agent was at work, so a part may have been kept back. It has to be read again from this
    /// time on, in milliseconds since 1970, even if it does not change.
    AtWork {
        until: i64,
    },
    /// It has to be read again, even if it does not change.
    Unfinished,
    Failed,
    OfOtherProject,
    OfUnknownProject,
    /// Someone removed it from the store, so it is not brought back.
    Removed,
}

fn digest(parts: &[&[u8]]) -> u64 {
    Digest::of(&parts.join(&0)).key()
}

fn digest_of_path(path: &Path) -> u64 {
    digest(&[path.as_os_str().as_encoded_bytes()])
}

impl SeenFiles {
    /// What was saved under `cache_name`, of the `files` that are still there.
    pub(super) fn load(store: &Store, cache_name: String, files: &[FoundFile]) -> Self {
        let program = std::env::current_exe().ok().and_then(|path| Stamp::of(&path));
        let saved =
            store.load_seen_files::<Self>(&cache_name).filter(|saved| saved.program == program);
        let mut by_path = saved.unwrap_or_default().by_path;
        let present: HashSet<_> = files.iter().map(|file| digest_of_path(&file.path)).collect();
        by_path.retain(|path, _| present.contains(path));
        Self { program, by_path, cache_name, has_changed: false }
    }

    pub(super) fn save(&self, store: &Store) {
        if self.has_changed {
            store.save_seen_files(&self.cache_name, self);
        }
    }

    pub(super) fn get(&self, path: &Path) -> Option<&SeenFile> {
        self.by_path.get(&digest_of_path(path))
    }

    pub(super) fn remove(&mut self, path: &Path) -> Option<SeenFile> {
        self.by_path.remove(&digest_of_path(path))
    }

    pub(super) fn insert(&mut self, path: &Path, file: SeenFile) {
        self.has_changed = true;
        self.by_path.insert(digest_of_path(path), file);
    }

    /// Notes what became of the session in `transcript`, if its file is one of those listed.
    pub(super) fn set_standing(&mut self, transcript: &TranscriptFile, standing: &Standing) {
        let revision = SeenSession::of(transcript).revision;
        let file = self.by_path.get_mut(&digest_of_path(&transcript.path));
        let sessions = file.into_iter().flat_map(|file| &mut file.sessions);
        for session in sessions.filter(|session| session.revision == revision) {
            session.standing = standing.clone();
        }
    }

    pub(super) fn set_standing_of_job(&mut self, job: &ImportJob, standing: &Standing) {
        job.files.all().for_each(|file| self.set_standing(file, standing));
    }
}

impl SeenFile {
    /// `file`, as it was `identified`. Its sessions are still to be added.
    pub(super) fn new(file: &FoundFile, identified: &Identified) -> Self {
        let folder = file.path.parent().unwrap_or(&file.path);
        let sides: Option<HashSet<_>> = match identified {
            // No session names the files that go with it, to which the first may be written.
            Identified::Sessions(sessions) if sessions.is_empty() => None,
            Identified::Sessions(all) => Some(all.iter().flat_map(|it| &it.refers_to).collect()),
            Identified::UnknownFormat | Identified::Unreadable => Some(HashSet::default()),
        };
        let describe = |side: &PathBuf| {
            let stamp = Stamp::of(side);
            let name = side.strip_prefix(folder).ok().filter(|name| name.to_str().is_some())?;
            // If it has changed since the listing, it may have changed since it was read too.
            let is_known = stamp.is_none_or(|it| it.age_at(file.listed_at) > Some(CLOCK_TICK));
            is_known.then(|| (name.to_owned(), stamp))
        };
        Self {
            stamp: file.stamp,
            side_files: sides.and_then(|sides| sides.into_iter().map(describe).collect()),
            is_unreadable: matches!(identified, Identified::Unreadable),
            sessions: Vec::new(),
        }
    }

    /// Whether neither `file` nor any that is read with it has changed.
    pub(super) fn is_as_it_was(&self, file: &FoundFile) -> bool {
        let is_same = |(name, stamp): &(PathBuf, Option<Stamp>)| {
            Stamp::of(&file.path.with_file_name(name)) == *stamp
        };
        self.stamp == file.stamp
            && self.side_files.as_ref().is_some_and(|files| files.iter().all(is_same))
    }

    /// The ids by which other files can be found that have to be imported together with this one.
    pub(super) fn agent_ids(&self) -> impl Iterator<Item = u64> {
        let whole_files = self.sessions.iter().filter(|session| session.revision.is_none());
        whole_files.flat_map(|session| session.subagent.into_iter().chain([session.id]))
    }
}

impl SeenSession {
    pub(super) fn of(transcript: &TranscriptFile) -> Self {
        let format = transcript.format.name;
        let id_of = |id: &str| digest(&[format.as_bytes(), id.as_bytes()]);
        let revision = transcript.revision.as_ref();
        Self {
            format: format.to_owned(),
            id: id_of(&transcript.session),
            subagent: transcript.subagent.as_ref().map(|subagent| id_of(&subagent.id)),
            revision: revision.map(|it| digest(&[transcript.session.as_bytes(), it.as_bytes()])),
            standing: Standing::Unfinished,
        }
    }
}
