//! The items of an event's content: finding one by name, and reading it as bytes or as data.

use std::collections::BTreeMap;

use super::open::OpenSession;
use crate::error::{Error, Result, excerpt};
use crate::event::{ContentRef, Event, Known, files_of};
use crate::fold::Seq;
use crate::store::{Store, Stored};
use crate::value::Datum;

pub(crate) const HOW_TO_KEEP: &str =
    "import the transcript again with --content, or restore an archive that has its content";

pub(crate) struct Item {
    pub(crate) name: String,
    pub(crate) reference: ContentRef,
    /// The file that it is the bytes of, and whether the step wrote it.
    pub(crate) file: Option<(String, bool)>,
    /// Whether it is a value in the scanner's stored form.
    pub(crate) is_value: bool,
}

impl Item {
    pub(crate) fn all(event: Event<'_>) -> Vec<Self> {
        let is_scanned = ["run_id", "stack"].iter().all(|field| event.data().get(field).is_some());
        let files = files_of(event);
        let item = |(name, reference): (std::borrow::Cow<'_, str>, ContentRef)| {
            let is_value = is_scanned && (name == "result" || name.starts_with("value:"));
            let holds = |known: &Known| matches!(known, Known::As(its) if *its == reference);
            let file = files.iter().rfind(|(_, known, _)| !is_value && holds(known));
            let file = file.map(|(path, _, is_write)| (path.clone(), *is_write));
            Self { name: name.into(), reference, file, is_value }
        };
        event.content().map(item).collect()
    }

    /// By its name or its file's. With no name, the only one. An amendment's replaces the step's.
    pub(crate) fn named(session: &OpenSession, seq: Seq, name: Option<&str>) -> Result<Self> {
        let (events, short) = (session.with_amendments(seq)?, session.graph.hash(seq).short());
        let all = events.iter().flat_map(|event| Self::all(event.get()));
        let mut items = BTreeMap::new();
        items.extend(all.map(|item| (item.name.clone(), item)));
        let of_file = |path: &str| {
            let is_it = |item: &&Self| item.file.as_ref().is_some_and(|(its, _)| its == path);
            items.values().filter(is_it).max_by_key(|item| &item.file).map(|item| item.name.clone())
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

    /// Refuses, saying why, unless the bytes are there. `seq` is its event.
    pub(crate) fn bytes(&self, store: &Store, session: &OpenSession, seq: Seq) -> Result<Vec<u8>> {
        let item = format!("`{}` of {}", self.name, session.graph.hash(seq).short());
        match store.content().read(&self.reference)? {
            Stored::Present(bytes) => Ok(bytes),
            Stored::Erased => Err(Error::not_found(format!("{item} was erased"))
                .hint("`agentlog replay --type content_erased` says by whom, and why")),
            Stored::NotKept => {
                Err(Error::not_found(format!("{item} was not kept")).hint(HOW_TO_KEEP))
            }
            Stored::Missing => {
                Err(Error::damaged(format!("{item} is missing or corrupt")).hint(HOW_TO_KEEP))
            }
        }
    }

    pub(crate) fn datum(&self, bytes: &[u8]) -> Datum {
        match &self.file {
            _ if self.is_value => Datum::of_value(bytes),
            Some((path, _)) => Datum::of_file(path, bytes),
            None => Datum::of_file("", bytes),
        }
    }
}
