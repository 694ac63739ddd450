//! The files and tables in a step's `reads` and `writes`.

use std::borrow::Cow;

use foldhash::HashMap;

use super::envelope::{ContentRef, Event};
use super::ids::ContentId;
use super::json::Json;

/// A file or table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Place<'a> {
    File(Cow<'a, str>),
    /// A file whose path is content, as a path from a transcript is.
    PrivateFile(ContentRef),
    Table(Cow<'a, str>),
}

impl Place<'_> {
    /// A fixed-size stand-in, equal for equal places.
    pub(crate) fn key(&self) -> [u8; 32] {
        let (tag, bytes): (&[u8], &[u8]) = match self {
            Self::File(path) => (b"f", path.as_bytes()),
            Self::PrivateFile(path) => (b"p", &path.id.0),
            Self::Table(name) => (b"t", name.as_bytes()),
        };
        blake3::Hasher::new().update(tag).update(bytes).finalize().into()
    }
}

/// One entry of `reads` or `writes`.
pub(crate) struct Access<'a> {
    pub(crate) place: Place<'a>,
    /// What was read or written, if the step says.
    pub(crate) content: Option<ContentId>,
}

impl<'a> Access<'a> {
    /// The entries of `list`, which belongs to `event`.
    pub(crate) fn list(event: Event<'a>, list: Option<Json<'a>>) -> impl Iterator<Item = Self> {
        let items = list.map(|_| event.content().collect::<HashMap<_, _>>());
        list.into_iter().flat_map(Json::items).filter_map(move |entry| {
            let item = |field| items.as_ref()?.get(&entry.get_str(field)?).copied();
            let place = (entry.as_str().or_else(|| entry.get_str("path")).map(Place::File))
                .or_else(|| item("path_in").map(Place::PrivateFile))
                .or_else(|| entry.get_str("table").map(Place::Table))?;
            Some(Self { place, content: item("content").map(|item| item.id) })
        })
    }
}
