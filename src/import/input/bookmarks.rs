//! Remembers how far each of a session's files has been read, so that a hook reads only what is new.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::records::open_input;
use super::transcript::{TranscriptReader, as_refusal};
use crate::error::{Error, Result};
use crate::event::Digest;

/// How many bytes before a bookmark must be as they were, for its file to count as only grown.
const CHECKED_BYTES: u64 = 4 << 10;

/// Where the reading of each file stopped.
#[derive(Default, Serialize, Deserialize)]
pub(in crate::import) struct Bookmarks {
    by_file: BTreeMap<PathBuf, Bookmark>,
    /// Set once a file has been opened that cannot be read on from where this reading ends.
    #[serde(skip)]
    is_unusable: bool,
}

/// The end of a whole line of a file.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Bookmark {
    offset: u64,
    /// How many lines come before it.
    lines: u64,
    /// The digest of the bytes just before it.
    digest: Digest,
}

impl Bookmarks {
    /// Whether each file is still there, and has at most grown.
    pub(in crate::import) fn are_valid(&self) -> bool {
        self.by_file.iter().all(|(path, mark)| {
            let before = File::open(path).and_then(|file| bytes_before(&file, mark.offset));
            before.is_ok_and(|before| Digest::of(&before) == mark.digest)
        })
    }

    /// Whether a later reading can go on from these.
    pub(in crate::import) fn are_usable(&self) -> bool {
        !self.is_unusable
    }

    pub(in crate::import) fn has(&self, path: &Path) -> bool {
        self.by_file.contains_key(path)
    }

    /// Opens the part of a file after its bookmark, which moves to the end of that part.
    pub(in crate::import) fn open(&mut self, path: &Path) -> Result<TranscriptReader> {
        let mut file = open_input(path).map_err(as_refusal)?;
        let cannot_read = |cause| as_refusal(Error::io("read", path, cause));
        let (start, lines) =
            self.by_file.get(path).map_or((0, 0), |mark| (mark.offset, mark.lines));
        let (end, is_usable) = Bookmark::at_end(&file, start, lines).map_err(cannot_read)?;
        self.is_unusable |= !is_usable;
        self.by_file.insert(path.to_owned(), end);
        file.seek(SeekFrom::Start(start)).map_err(cannot_read)?;
        TranscriptReader::of_part(path, file.take(end.offset - start), lines + 1)
    }
}

impl Bookmark {
    /// The bookmark at the end of `file`, which has `lines` lines before the byte `offset`.
    ///
    /// Also says whether reading can go on from it: the file must be plain JSON lines, and end in one.
    fn at_end(mut file: &File, mut offset: u64, mut lines: u64) -> io::Result<(Self, bool)> {
        let mut opening = Vec::new();
        file.take(2).read_to_end(&mut opening)?;
        file.seek(SeekFrom::Start(offset))?;
        let mut rest = BufReader::new(file);
        while let block @ [_, ..] = rest.fill_buf()? {
            let length = block.len();
            lines += memchr::memchr_iter(b'\n', block).count() as u64;
            offset += length as u64;
            rest.consume(length);
        }
        let before = bytes_before(file, offset)?;
        let is_usable = opening == b"{\"" && before.ends_with(b"\n");
        Ok((Self { offset, lines, digest: Digest::of(&before) }, is_usable))
    }
}

/// The last bytes before `offset`. It fails if the file is shorter.
fn bytes_before(mut file: &File, offset: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; offset.min(CHECKED_BYTES) as usize];
    file.seek(SeekFrom::Start(offset - bytes.len() as u64))?;
    file.read_exact(&mut bytes).map(|()| bytes)
}
