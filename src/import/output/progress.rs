//! What one hook leaves for the next, so that a call costs the same however long its session is.
//!
//! That is a bookmark in each file, the recent part of the reader's state, and the part of the ledger
//! to go with it. If a new record refers to anything older, the whole transcript is read again. It
//! also has the fingerprints by which later steps are linked to those that they used. It is kept in
//! the cache until the session ends, and holds no text of the conversation.

use std::path::PathBuf;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::ledger::{GAP_PREFIX, Ledger};
use crate::analysis::actions::ProjectFolder;
use crate::error::Result;
use crate::event::{Digest, SessionId};
use crate::import::evidence::SavedUses;
use crate::import::input::bookmarks::Bookmarks;
use crate::store::Store;

/// Changes whenever a reader's state or its meaning does.
const VERSION: &str = concat!("4, ", env!("CARGO_PKG_VERSION"));
/// Keys that start so are looked up at any time, and there are few of them.
const KEPT_PREFIXES: [&str; 4] = ["session:started", "agent:", GAP_PREFIX, "filled:"];

/// What a series of hooks reads. Progress in one is of no use for another.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(in crate::import) struct HookSource {
    /// The client's id for the session.
    pub(in crate::import) session: SessionId,
    /// `None` for the hooks' own input.
    pub(in crate::import) transcript: Option<PathBuf>,
    pub(in crate::import) keeps_content: bool,
}

impl HookSource {
    fn cache_name(&self) -> &'static str {
        if self.transcript.is_some() { "transcript" } else { "input" }
    }

    /// How a path in the transcript's folder starts in JSON, and what is saved in its place. The
    /// folder is named after the project, which is content.
    fn folder_and_stand_in(&self) -> Option<[String; 2]> {
        let folder = self.transcript.as_ref()?.parent()?.to_str().filter(|it| !it.is_empty())?;
        let quoted = serde_json::Value::from(folder).to_string();
        let stand_in = format!("\"<{}>", Digest::of(folder.as_bytes()));
        Some([quoted.strip_suffix('"')?.to_owned(), stand_in])
    }
}

/// How far a hook's import has come.
#[derive(Serialize, Deserialize)]
pub(in crate::import) struct Progress {
    version: String,
    source: HookSource,
    /// The session that it writes to.
    pub(in crate::import) session_id: SessionId,
    /// The ledger before this import. `None` if this import reads all from the start.
    pub(super) ledger: Option<Ledger>,
    pub(super) bookmarks: Bookmarks,
    /// The folder in which the session began, once that is known.
    pub(super) project: Option<ProjectFolder>,
    /// The reader's state. `None` from when a reader takes it until one leaves its own.
    pub(super) reader: Option<Box<RawValue>>,
    #[serde(skip)]
    pub(super) remembered: Remembered,
    /// With `use_numbers`, the saved tracker of what steps used.
    pub(super) uses: SavedUses,
    #[serde(skip)]
    pub(super) use_numbers: Vec<u64>,
    /// How many of the saved numbers are `use_numbers`. The others are the ledger's.
    use_number_count: usize,
}

/// What a reader's state still refers to, and what it has let go.
#[derive(Default)]
pub(in crate::import) struct Remembered {
    /// The keys of the steps that a new record is likely to need.
    pub(in crate::import) keys: HashSet<String>,
    /// The ids of the records that it has forgotten, and that are no keys.
    pub(in crate::import) forgotten_ids: Vec<String>,
}

impl Progress {
    /// The progress of an import that is about to read `source` from its start.
    pub(super) fn at_start(source: HookSource, session_id: SessionId) -> Self {
        Self {
            version: VERSION.to_owned(),
            source,
            session_id,
            ledger: None,
            bookmarks: Bookmarks::default(),
            project: None,
            reader: None,
            remembered: Remembered::default(),
            uses: SavedUses::default(),
            use_numbers: Vec::new(),
            use_number_count: 0,
        }
    }

    /// What the last hook left, brought up to date with the log. `None` if it will not do.
    pub(in crate::import) fn load(store: &Store, source: &HookSource) -> Option<Self> {
        let (json, mut numbers) = store.load_hook_progress(&source.session, source.cache_name())?;
        let mut json = String::from_utf8(json).ok()?;
        if let Some([folder, stand_in]) = source.folder_and_stand_in() {
            json = json.replace(&stand_in, &folder);
        }
        let mut saved: Self = serde_json::from_str(&json).ok()?;
        if saved.version != VERSION || saved.source != *source || !saved.bookmarks.are_valid() {
            return None;
        }
        let history = store.history(&saved.session_id).ok()?;
        history.require_head().ok()?;
        let ledger = saved.ledger.as_mut()?;
        ledger.forgotten = numbers.get(saved.use_number_count..)?.to_vec();
        numbers.truncate(saved.use_number_count);
        saved.use_numbers = numbers;
        ledger.catch_up(&history).ok()?.then_some(saved)
    }

    /// Saves it for the next hook, once the import's events are in the log.
    ///
    /// If the reader left no state, the earlier progress stays, and the next hook reads on from that.
    pub(super) fn save(mut self, store: &Store) -> Result<()> {
        if self.reader.is_none()
            || !self.bookmarks.are_usable()
            || store.storage_of(&self.session_id)?.is_none()
        {
            return Ok(());
        }
        let history = store.history(&self.session_id)?;
        let mut ledger = self.ledger.take().unwrap_or_default();
        if !ledger.catch_up(&history)? {
            ledger = Ledger::of(&history)?;
        }
        let Remembered { keys, forgotten_ids } = &self.remembered;
        let is_needed = |key: &str| {
            keys.contains(key) || KEPT_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
        };
        ledger.forget_all_but(is_needed, forgotten_ids);
        let mut numbers = std::mem::take(&mut self.use_numbers);
        self.use_number_count = numbers.len();
        numbers.append(&mut ledger.forgotten);
        self.ledger = Some(ledger);
        // A path that is not UTF-8 cannot be saved, and its transcript is then read whole each time.
        if let Ok(mut json) = serde_json::to_string(&self) {
            if let Some([folder, stand_in]) = self.source.folder_and_stand_in() {
                json = json.replace(&folder, &stand_in);
            }
            store.save_hook_progress(
                &self.source.session,
                self.source.cache_name(),
                json.as_bytes(),
                &numbers,
            );
        }
        Ok(())
    }
}
