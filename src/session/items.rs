//! The items of an event's content: finding one by name, and reading it as bytes or as data.

use std::collections::BTreeMap;

use super::open::OpenSession;
use crate::error::{Error, Result, excerpt};
use crate::event::{ContentRef, Event, FileAccess, FileState, file_accesses};
use crate::fold::Seq;
use crate::store::{Store, StoredItem};
use crate::value::Datum;

/// The hint for content that is not in the store.
pub(crate) const HOW_TO_KEEP: &str =
    "import the transcript again with --content, or restore an archive that has its content";

/// An item of an event's content, with what the event says that it is.
pub(crate) struct ContentItem {
    pub(crate) name: String,
    pub(crate) reference: ContentRef,
    /// The file that it is the bytes of.
    pub(crate) file: Option<FileAccess>,
    /// Whether it is a value in the scanner's stored form.
    pub(crate) is_value: bool,
}

impl ContentItem {
    /// Every item of `event`.
    pub(crate) fn all(event: Event<'_>) -> Vec<Self> {
        let is_scanned = ["run_id", "stack"].iter().all(|field| event.data().get(field).is_some());
        let files = file_accesses(event);
        let item = |(name, reference): (std::borrow::Cow<'_, str>, ContentRef)| {
            let is_value = is_scanned && (name == "result" || name.starts_with("value:"));
            let holds_it = |file: &&FileAccess| file.state == FileState::Recorded(reference);
            let file = files.iter().rfind(holds_it).filter(|_| !is_value).cloned();
            Self { name: name.into(), reference, file, is_value }
        };
        event.content().map(item).collect()
    }

    /// The item of the event at `seq` that has this name, or is this file. With no name, its only item.
    ///
    /// An amendment's item replaces the step's.
    pub(crate) fn named(session: &OpenSession, seq: Seq, name: Option<&str>) -> Result<Self> {
        let (events, short) = (session.with_amendments(seq)?, session.graph.hash(seq).short());
        let all = events.iter().flat_map(|event| Self::all(event.get()));
        let mut items = BTreeMap::new();
        items.extend(all.map(|item| (item.name.clone(), item)));
        let of_file = |path: &str| {
            // If the step both read and wrote the file, the bytes that it wrote are meant.
            let of_path = items.values().filter_map(|item| {
                item.file
                    .as_ref()
                    .filter(|file| file.path == path)
                    .map(|file| (file.is_write, item))
            });
            of_path.max_by_key(|(is_write, _)| *is_write).map(|(_, item)| item.name.clone())
        };
        let chosen = match name {
            Some(name) if items.contains_key(name) => Some(name.to_owned()),
            Some(path) => of_file(path),
            None => items.keys().next().filter(|_| items.len() == 1).cloned(),
        };
        let names = items.keys().map(|name| excerpt(name)).take(20).collect::<Vec<_>>().join(", ");
        chosen.and_then(|name| items.remove(&name)).ok_or_else(|| match name {
            _ if items.is_empty() => Error::not_found(format!("{short} has no content")),
            Some(name) => Error::not_found(format!("{short} has no content `{}`", excerpt(name)))
                .hint(format!("it has: {names}")),
            None => Error::refused(format!("{short} has several items of content"))
                .hint(format!("name one of: {names}")),
        })
    }

    /// Reads its bytes or those of its copy, or refuses and says why they are not there. `seq` is its event.
    pub(crate) fn bytes(&self, store: &Store, session: &OpenSession, seq: Seq) -> Result<Vec<u8>> {
        let item = format!("`{}` of {}", self.name, session.graph.hash(seq).short());
        match store.content().read(&self.reference)? {
            StoredItem::Present(bytes) => Ok(bytes),
            StoredItem::Erased => Err(Error::not_found(format!("{item} was erased"))
                .hint("`agentlog replay --type content_erased` says by whom, and why")),
            StoredItem::NotKept => {
                Err(Error::not_found(format!("{item} was not kept")).hint(HOW_TO_KEEP))
            }
            StoredItem::Missing => {
                Err(Error::damaged(format!("{item} is missing or corrupt")).hint(HOW_TO_KEEP))
            }
        }
    }

    /// Its `bytes` as a value, a table or text.
    pub(crate) fn datum(&self, bytes: &[u8]) -> Datum {
        match &self.file {
            _ if self.is_value => Datum::of_value(bytes),
            Some(file) => Datum::of_file(&file.path, bytes),
            None => Datum::of_file("", bytes),
        }
    }

    /// Like [`ContentItem::datum`], with a value [as a person needs it](Datum::of_value_for_reader).
    pub(crate) fn datum_for_reader(&self, bytes: &[u8]) -> Datum {
        if self.is_value { Datum::of_value_for_reader(bytes) } else { self.datum(bytes) }
    }
}
