//! Walks the entries of a tar.gz from anywhere, and refuses any that an archive should not have.
//!
//! No name from the archive is used as a path until it has parsed as one of the expected entries.

use std::cell::Cell;
use std::io::{self, BufReader, Read};

use flate2::read::MultiGzDecoder;
use foldhash::HashSet;

use super::manifest::{CONTENT_LIST, MANIFEST};
use crate::error::{Error, Result, excerpt};
use crate::event::{Checkpoint, ContentId, MAX_CONTENT_BYTES, SessionId};
use crate::store::disk::OpenFile;
use crate::store::log::{self, CHECKPOINT};

const MAX_MANIFEST_BYTES: u64 = 16 << 20;

/// What tar may read between two entries: padding, a header, and any long name.
const MAX_HEADER_BYTES: u64 = 64 << 10;

/// The path of an entry that an archive may have.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum EntryName {
    Manifest,
    ContentList,
    SessionFile(SessionId, &'static str),
    Content(ContentId),
}

impl EntryName {
    fn parse(path: &str) -> Option<Self> {
        let parts: Vec<_> = path.strip_prefix("./").unwrap_or(path).split('/').collect();
        Some(match parts[..] {
            [MANIFEST] => Self::Manifest,
            [CONTENT_LIST] => Self::ContentList,
            ["sessions", session, log::EVENTS] => {
                Self::SessionFile(session.parse().ok()?, log::EVENTS)
            }
            ["sessions", session, log::HEAD] => Self::SessionFile(session.parse().ok()?, log::HEAD),
            ["sessions", session, CHECKPOINT] => {
                Self::SessionFile(session.parse().ok()?, CHECKPOINT)
            }
            ["content", id] => Self::Content(ContentId::from_hex(id)?),
            _ => return None,
        })
    }

    /// The largest size that such an entry may have.
    fn max_bytes(&self) -> u64 {
        match self {
            Self::Manifest => MAX_MANIFEST_BYTES,
            Self::SessionFile(_, log::HEAD) => 65,
            Self::SessionFile(_, CHECKPOINT) => Checkpoint::MAX_BYTES as u64,
            Self::Content(_) => MAX_CONTENT_BYTES as u64,
            Self::SessionFile(..) | Self::ContentList => u64::MAX,
        }
    }
}

/// Whether `path` is one of the folders that plain `tar` lists when it packs an unpacked archive
/// again.
fn is_expected_folder(path: &str) -> bool {
    match path.strip_prefix("./").unwrap_or(path).trim_end_matches('/') {
        "" | "." | "sessions" | "content" => true,
        path => path.strip_prefix("sessions/").is_some_and(|id| id.parse::<SessionId>().is_ok()),
    }
}

/// The error for an archive that cannot be read to its end.
pub(super) fn unreadable(cause: io::Error) -> Error {
    Error::damaged(format!("not a whole tar.gz file: {}", excerpt(&cause.to_string())))
        .caused_by(cause)
}

pub(super) fn repeated_entry(path: &str) -> Error {
    Error::refused(format!("entry `{}` is repeated", excerpt(path)))
}

/// A reader that fails once its allowance is spent. It stops tar from reading a header of any size
/// into memory.
struct BoundedReader<'a, R> {
    inner: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for BoundedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance
            .set(left.ok_or_else(|| io::Error::other("a header or the padding is too long"))?);
        Ok(count)
    }
}

/// Passes each file of the archive to `each`, until that returns false. Refuses an archive that
/// unpacks to more than `max_bytes`.
pub(super) fn for_each_entry(
    file: &OpenFile,
    max_bytes: u64,
    mut each: impl FnMut(EntryName, &mut dyn Read) -> Result<bool>,
) -> Result<()> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut tar = tar::Archive::new(BoundedReader {
        inner: BufReader::with_capacity(256 << 10, MultiGzDecoder::new(file.stream(0))),
        allowance: &allowance,
    });
    let mut seen = HashSet::default();
    let mut total = 0_u64;
    for entry in tar.entries().map_err(unreadable)? {
        let mut entry = entry.map_err(unreadable)?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let refuse = |why: &str| Err(Error::refused(format!("entry `{}` {why}", excerpt(&path))));
        let kind = entry.header().entry_type();
        total = total.saturating_add(entry.size()).saturating_add(512);
        if total > max_bytes {
            return Err(Error::refused(format!(
                "it unpacks to more than the limit of {max_bytes} bytes"
            ))
            .hint("if you expect that size, raise the limit with --max-size"));
        }
        if kind.is_dir() && entry.size() == 0 && is_expected_folder(&path) {
            allowance.set(MAX_HEADER_BYTES);
            continue;
        }
        let name = match EntryName::parse(&path) {
            _ if !kind.is_file() && !kind.is_dir() => return refuse("is a link or a special file"),
            None => return refuse("is outside the paths of an agentlog archive"),
            Some(_) if kind.is_dir() => return refuse("is a folder"),
            Some(name) if entry.size() > name.max_bytes() => {
                return refuse("is past its size limit");
            }
            // The caller has a table of the items anyway, and finds their repeats.
            Some(name @ EntryName::Content(_)) => name,
            Some(name) if !seen.insert(name.clone()) => return Err(repeated_entry(&path)),
            Some(name) => name,
        };
        allowance.set(entry.size().saturating_add(MAX_HEADER_BYTES));
        if !each(name, &mut entry)? {
            return Ok(());
        }
    }
    // Reading to the end checks gzip's checksum, and that nothing hides behind the last entry.
    let mut rest = Vec::new();
    tar.into_inner().read_to_end(&mut rest).map_err(unreadable)?;
    match rest.iter().all(|byte| *byte == 0) {
        true => Ok(()),
        false => Err(Error::refused("there is data after its last entry")),
    }
}
