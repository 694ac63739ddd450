//! The files and tables in a step's `reads` and `writes`.

use std::borrow::Cow;

use foldhash::HashMap;

use super::envelope::{ContentRef, Event};
use super::ids::ContentId;
use super::json::Json;

/// A file or table that a step read or wrote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Resource<'a> {
    /// A file whose path is in the log.
    File(Cow<'a, str>),
    /// A file whose path is an item of content, as a path from a transcript is.
    PrivateFile(ContentRef),
    /// A database table, by name.
    Table(Cow<'a, str>),
}

impl Resource<'_> {
    /// A fixed-size key that is equal for equal resources.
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
    pub(crate) place: Resource<'a>,
    /// The same file as an agent's calls name it, if the entry gives both `path` and `path_in`.
    pub(crate) private_name: Option<ContentRef>,
    /// What was read or written, if the step says.
    pub(crate) content: Option<ContentId>,
    /// Whether the file was not there: for a write, that the step removed it.
    pub(crate) is_absent: bool,
}

impl<'a> Access<'a> {
    /// The entries of `list`, which is the `reads` or `writes` of `event`. Malformed ones are skipped.
    pub(crate) fn list(event: Event<'a>, list: Option<Json<'a>>) -> impl Iterator<Item = Self> {
        let content = list.map(|_| event.content().collect::<HashMap<_, _>>());
        list.into_iter().flat_map(Json::items).filter_map(move |entry| {
            let item_named_in = |field| content.as_ref()?.get(&entry.get_str(field)?).copied();
            let path = entry.as_str().or_else(|| entry.get_str("path"));
            let place = path
                .map(Resource::File)
                .or_else(|| item_named_in("path_in").map(Resource::PrivateFile))
                .or_else(|| entry.get_str("table").map(Resource::Table))?;
            let is_absent = entry.get("absent").is_some_and(Json::is_true);
            let private_name =
                matches!(place, Resource::File(_)).then(|| item_named_in("path_in")).flatten();
            let content = item_named_in("content").map(|item| item.id);
            Some(Self { place, private_name, is_absent, content })
        })
    }

    /// The key of each name that its place has.
    pub(crate) fn keys(&self) -> impl Iterator<Item = [u8; 32]> + use<> {
        let private = self.private_name.map(|path| Resource::PrivateFile(path).key());
        [self.place.key()].into_iter().chain(private)
    }
}
