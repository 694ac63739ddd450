//! Looks for a text through a whole store: in its items, its logs and its other files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use foldhash::{HashMap, HashSet};
use schemars::JsonSchema;
use serde::Serialize;

use super::copy::{Examined, examine};
use super::spellings::ErasedText;
use crate::error::{ErrorKind, Result};
use crate::event::{ContentId, Digest, Event, EventHash, SessionId};
use crate::store::{SideFileKind, Store};

/// The items in which a scanned run keeps plain digests of its values and files.
const ITEMS_OF_DIGESTS: [&str; 2] = ["record", "identity"];

/// Where a store holds a text, and what an erasure of it can and cannot do.
#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct TextSearch {
    /// The items that get a copy, with `_ERASED_` in place of the text.
    pub(crate) copied: BTreeSet<ContentId>,
    /// The items that hold the text and get no copy: they are binary, a marker would break them, or no event names them.
    pub(crate) not_copied: BTreeSet<ContentId>,
    /// The items that go with no copy, since their digests would let a guess at the text be tested.
    pub(crate) digests: BTreeSet<ContentId>,
    /// The items that stay, or whose copies do, and of which part is binary or an encoded file. They could show the text in a form that is not searched.
    pub(crate) partly_searched: BTreeSet<ContentId>,
    /// How many items could not be searched, since their bytes were not kept or are missing.
    pub(crate) without_bytes: u64,
    /// The sessions whose logs are damaged, and were searched only up to the damage.
    pub(crate) damaged_sessions: Vec<SessionId>,
    /// The sessions whose own ids hold the text, which cannot change.
    pub(crate) remains_in_session_ids: Vec<SessionId>,
    /// The events that hold the text themselves, which cannot change.
    pub(crate) remains_in_events: Vec<EventWithText>,
    /// The store's files that hold the text and are left as they are, such as its settings or a damaged log.
    pub(crate) remains_in_files: Vec<String>,
    /// The store's reports and notes that lose the text.
    pub(crate) cleaned_files: Vec<String>,
    /// What takes the place of each of those. `None` if it is removed.
    #[serde(skip)]
    pub(in crate::governance::erasure) file_copies: BTreeMap<PathBuf, Option<Vec<u8>>>,
}

/// An event that holds the text outside its content.
#[derive(Serialize, JsonSchema)]
pub(crate) struct EventWithText {
    /// The session that wrote it.
    pub(crate) session_id: SessionId,
    pub(crate) hash: EventHash,
    /// Where in it: `event`, `task_id`, `content` for an item's name, or a field such as `data.name`.
    pub(crate) fields: Vec<String>,
}

/// What one scanned run stored.
#[derive(Default)]
struct ScannedRun {
    has_text: bool,
    items_of_digests: Vec<ContentId>,
}

impl TextSearch {
    /// Reads every item, log and other file of the store. It changes nothing.
    pub(crate) fn of(store: &Store, text: &ErasedText) -> Result<Self> {
        let mut search = Self::default();
        let searched = search.read_items(store, text)?;
        let named = search.read_logs(store, text)?;
        search.not_copied.extend(search.copied.extract_if(.., |id| !named.contains(id)));
        search.copied.retain(|id| !search.digests.contains(id));
        search.digests.retain(|id| !search.not_copied.contains(id));
        let mut content = store.content();
        for id in named.difference(&searched) {
            let is_erased = content.is_erased(*id)?;
            search.without_bytes += u64::from(!is_erased && !search.digests.contains(id));
            if is_erased {
                search.digests.remove(id);
            }
        }
        search.read_archives(store, text, &searched)?;
        search.read_side_files(store, text)?;
        Ok(search)
    }

    /// The items to erase.
    pub(crate) fn items(&self) -> BTreeSet<ContentId> {
        self.copied.iter().chain(&self.not_copied).chain(&self.digests).copied().collect()
    }

    /// Examines each item whose bytes the store has, and returns their ids.
    fn read_items(&mut self, store: &Store, text: &ErasedText) -> Result<HashSet<ContentId>> {
        let (mut content, mut searched) = (store.content(), HashSet::default());
        // While an erasure is unfinished, the packs still hold bytes that count as erased.
        let erased = content.tombstones()?;
        content.each_present(|id, bytes| {
            if erased.contains(&id) || !searched.insert(id) {
                return;
            }
            let examined = examine(text, bytes);
            if let Examined::PartlyReadable | Examined::Copy { is_partly_readable: true, .. } =
                examined
            {
                self.partly_searched.insert(id);
            }
            self.copied.extend(matches!(examined, Examined::Copy { .. }).then_some(id));
            self.not_copied.extend((examined == Examined::NotCopyable).then_some(id));
        })?;
        // Of an item that was not kept, it can only be told whether it was the very text.
        let same_bytes = content.ids_of(Digest::of(text.as_bytes()))?.into_iter();
        self.digests.extend(same_bytes.filter(|id| !searched.contains(id)));
        Ok(searched)
    }

    /// Reads each event once, and returns the items that they name.
    fn read_logs(&mut self, store: &Store, text: &ErasedText) -> Result<HashSet<ContentId>> {
        let (mut named, mut runs) = (HashSet::default(), HashMap::<String, ScannedRun>::default());
        let mut histories = store.histories();
        for session in store.sessions()? {
            if text.is_in(session.as_str()) {
                self.remains_in_session_ids.push(session.clone());
            }
            let read = histories.open(&session).and_then(|history| {
                history.scan_from(&mut history.own_start(), |event| {
                    named.extend(event.content().map(|(_, item)| item.id));
                    let fields = fields_with(text, event);
                    if let Some(run_id) = event.data().get_str("run_id") {
                        self.add_to_run(runs.entry(run_id.into()).or_default(), event);
                    }
                    if !fields.is_empty() {
                        let (session_id, hash) = (session.clone(), event.hash());
                        self.remains_in_events.push(EventWithText { session_id, hash, fields });
                    }
                    Ok(())
                })
            });
            match read {
                Err(error) if error.kind() == ErrorKind::Io => return Err(error),
                Err(_) => self.damaged_sessions.push(session),
                Ok(()) => {}
            }
        }
        let runs_with_text = runs.into_values().filter(|run| run.has_text);
        self.digests.extend(runs_with_text.flat_map(|run| run.items_of_digests));
        Ok(named)
    }

    fn add_to_run(&self, run: &mut ScannedRun, event: Event<'_>) {
        for (name, item) in event.content() {
            run.has_text |= self.copied.contains(&item.id) || self.not_copied.contains(&item.id);
            run.items_of_digests.extend(ITEMS_OF_DIGESTS.contains(&&*name).then_some(item.id));
        }
    }

    /// Names the store's archives that hold the text in an item which the packs have lost.
    fn read_archives(
        &mut self,
        store: &Store,
        text: &ErasedText,
        searched: &HashSet<ContentId>,
    ) -> Result<()> {
        for path in store.archive_files()? {
            let mut holds_text = false;
            let read = store.each_archived_item(
                &path,
                |id| !searched.contains(&id),
                |bytes| {
                    holds_text |= holds(&examine(text, bytes));
                },
            );
            // The plan lists an archive that cannot be read.
            if read.is_ok() && holds_text {
                self.remains_in_files.push(path.display().to_string());
            }
        }
        Ok(())
    }

    fn read_side_files(&mut self, store: &Store, text: &ErasedText) -> Result<()> {
        store.each_side_file(|file, bytes| {
            let copy = match (examine(text, bytes), file.kind) {
                (examined, _) if !holds(&examined) => return,
                (_, SideFileKind::Kept) => {
                    return self.remains_in_files.push(file.path.display().to_string());
                }
                (Examined::Copy { bytes, .. }, SideFileKind::Rewritable) => Some(bytes),
                _ => None,
            };
            self.file_copies.insert(file.path, copy);
        })?;
        self.remains_in_files.sort();
        self.cleaned_files = self.file_copies.keys().map(|it| it.display().to_string()).collect();
        Ok(())
    }
}

fn holds(examined: &Examined) -> bool {
    matches!(examined, Examined::Copy { .. } | Examined::NotCopyable)
}

/// The fields of `event` that hold the text, other than its session's id.
fn fields_with(text: &ErasedText, event: Event<'_>) -> Vec<String> {
    if !text.is_in(event.line()) {
        return Vec::new();
    }
    let envelope = [
        ("event", text.is_in(event.type_name())),
        ("task_id", event.task_id().is_some_and(|task| text.is_in(&task))),
        ("content", event.content().any(|(name, _)| text.is_in(&name))),
    ];
    let in_envelope = envelope.into_iter().filter(|(_, holds)| *holds).map(|(name, _)| name.into());
    let in_data = (event.data().members())
        .filter(|(name, value)| text.is_in(name) || text.is_in(value.text()))
        .map(|(name, _)| format!("data.{name}"));
    in_envelope.chain(in_data).collect()
}
