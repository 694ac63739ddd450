//! The two entries that describe an archive: its manifest and its list of content.

use serde::{Deserialize, Serialize};

use crate::event::{ContentId, Digest, Salt, SessionId};
use crate::store::summary::SessionSummary;

pub(super) const MANIFEST: &str = "manifest.json";
pub(super) const CONTENT_LIST: &str = "content.jsonl";

// A reader recomputes all of this and requires it to be equal. So a field that is added here, or
// to `SessionSummary`, must be left out of that comparison when an older archive lacks it.
/// The first entry of an archive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Manifest {
    /// The version of the archive format.
    pub(crate) format: u32,
    /// The session that was archived.
    pub(crate) session_id: SessionId,
    /// Its history: the inherited start of each ancestor from the root on, then the session.
    pub(crate) sessions: Vec<SessionSummary>,
    /// The number of distinct items of content that the history refers to.
    pub(crate) content_items: u64,
    /// How many of those have their bytes in the archive.
    pub(crate) content_present: u64,
}

/// A line of `content.jsonl`. An archive without content has neither salts nor digests.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct ContentListEntry {
    pub(super) id: ContentId,
    pub(super) size: u64,
    /// Whether the archive has its bytes.
    pub(super) present: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) erased: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) salt: Option<Salt>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) digest: Option<Digest>,
}

impl Manifest {
    /// The version of the archive format that is written, and the only one that is read.
    pub(in crate::store) const FORMAT: u32 = 1;
}
