//! A session, its history and their content in one tar.gz. `docs/format.md` gives the layout.

mod restore;
mod shelf;
#[cfg(test)]
mod tests;
mod unpack;
mod write;

use serde::{Deserialize, Serialize};

pub(crate) use self::restore::Change;
pub(crate) use self::unpack::Unpacked;
use super::sessions::Summary;
use crate::event::{ContentId, Digest, Salt, SessionId};

const FORMAT: u32 = 1;
const MANIFEST: &str = "manifest.json";
const CONTENT_LIST: &str = "content.jsonl";

// A reader recomputes all of this and requires it to be equal. So a field that is added here, or
// to `Summary`, must be left out of that comparison when an older archive lacks it.
/// The first entry of an archive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Manifest {
    /// The version of the archive format.
    pub(crate) format: u32,
    /// The session that was archived.
    pub(crate) session_id: SessionId,
    /// Its history: the inherited start of each ancestor from the root on, then the session.
    pub(crate) sessions: Vec<Summary>,
    /// The number of distinct items of content that the history refers to.
    pub(crate) content_items: u64,
    /// How many of those have their bytes in the archive.
    pub(crate) content_present: u64,
}

/// A line of `content.jsonl`. An archive without content has neither salts nor digests.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Listed {
    id: ContentId,
    size: u64,
    present: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    erased: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    salt: Option<Salt>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    digest: Option<Digest>,
}
