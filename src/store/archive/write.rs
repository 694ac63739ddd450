//! Writes an archive. The same history and content always give the same bytes.

use std::io::{self, BufWriter, Write};

use flate2::write::GzEncoder;
use flate2::{Compression, GzBuilder};
use indexmap::IndexMap;

use super::manifest::{CONTENT_LIST, ContentListEntry, MANIFEST, Manifest};
use crate::error::{Error, Result};
use crate::event::{Checkpoint, ContentId, ContentRef};
use crate::store::content::{Content, StoredItem};
use crate::store::disk::{OpenFile, Stream};
use crate::store::history::History;
use crate::store::log::{self, CHECKPOINT};

/// Gzip's level. It is below the default, since compressing is much of the time of an archive.
const COMPRESSION_LEVEL: u32 = 3;

/// The items that a history refers to, in the order of its events, which is the quickest to read.
///
/// It keeps little of each, and looks the rest up again when it is written.
pub(in crate::store) struct ContentList {
    content: Content,
    with_content: bool,
    /// The size of each item.
    items: IndexMap<ContentId, u64>,
    /// How many of them have bytes to go in the archive.
    pub(in crate::store) present: u64,
    /// The length of `content.jsonl`.
    text_len: u64,
}

impl ContentList {
    /// Checks the whole history, and lists what it refers to.
    pub(in crate::store) fn of(
        history: &History,
        content: Content,
        with_content: bool,
    ) -> Result<Self> {
        let mut list =
            Self { content, with_content, items: IndexMap::new(), present: 0, text_len: 0 };
        history.scan(|event| {
            for (name, item) in event.content() {
                if list.items.insert(item.id, item.size).is_none() {
                    let entry = list.entry(item.id, item.size)?;
                    let entry = entry.ok_or_else(|| missing(&format!("`{name}`")))?;
                    list.present += u64::from(entry.present);
                    list.text_len += line_of(&entry)?.len() as u64;
                }
            }
            Ok(())
        })?;
        Ok(list)
    }

    pub(in crate::store) fn len(&self) -> u64 {
        self.items.len() as u64
    }

    /// What the list says of an item; `None` if the store has lost all record of it.
    fn entry(&mut self, id: ContentId, size: u64) -> Result<Option<ContentListEntry>> {
        let record = self.content.best_record(id, size)?;
        if self.with_content && record.is_none() {
            return Ok(None);
        }
        let erased = record.is_some_and(|record| record.is_tombstone());
        let record = record.filter(|record| self.with_content && record.has_salt());
        let (salt, digest) = record.map(|record| (record.salt, record.digest)).unzip();
        let present = record.is_some_and(|record| record.has_bytes());
        Ok(Some(ContentListEntry { id, size, present, erased, salt, digest }))
    }

    /// Adds `content.jsonl` to `tar`, and then the bytes of each item that it lists as present.
    fn write(mut self, tar: &mut TarWriter<'_>) -> Result<()> {
        let items = std::mem::take(&mut self.items);
        let mut are_present = Vec::with_capacity(items.len());
        tar.put(CONTENT_LIST, self.text_len, &mut |write| {
            for (&id, &size) in &items {
                let entry = self.entry(id, size)?.ok_or_else(|| missing(&id.to_string()))?;
                are_present.push(entry.present);
                write(&line_of(&entry)?)?;
            }
            Ok(())
        })?;
        for ((id, size), _) in
            items.into_iter().zip(are_present).filter(|(_, is_present)| *is_present)
        {
            match self.content.read_original(&ContentRef { id, size, masked: false })? {
                StoredItem::Present(bytes) => tar.put_bytes(&format!("content/{id}"), &bytes)?,
                _ => return Err(missing(&id.to_string())),
            }
        }
        Ok(())
    }
}

fn line_of(entry: &ContentListEntry) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(entry).map_err(Error::encoding)?;
    line.push(b'\n');
    Ok(line)
}

fn missing(what: &str) -> Error {
    Error::damaged(format!("content {what} is missing or corrupt"))
        .hint("restore an archive that has it, or leave content out with --no-content")
}

/// Writes the tar.gz to `file`: the manifest, each log and its head, any checkpoint, the list of
/// content, and then the items.
pub(in crate::store) fn write_entries(
    file: &OpenFile,
    history: &History,
    manifest: &Manifest,
    checkpoint: Option<&Checkpoint>,
    list: ContentList,
) -> Result<()> {
    let mut tar = TarWriter::new(file);
    let text = serde_json::to_string_pretty(manifest).map_err(Error::encoding)? + "\n";
    tar.put_bytes(MANIFEST, text.as_bytes())?;
    for (segment, summary) in history.segments().zip(&manifest.sessions) {
        let name = |file: &str| format!("sessions/{}/{file}", segment.session);
        let events = history.open(segment)?;
        tar.put(&name(log::EVENTS), segment.size, &mut |write| {
            events.blocks(0, segment.size, |_, block| write(block))
        })?;
        tar.put_bytes(&name(log::HEAD), log::head_text(summary.head).as_bytes())?;
    }
    if let Some(Checkpoint { text, .. }) = checkpoint {
        tar.put_bytes(&format!("sessions/{}/{CHECKPOINT}", history.session()), text.as_bytes())?;
    }
    list.write(&mut tar)?;
    tar.finish()
}

/// Gives the bytes of an entry, piece by piece, to the function that it is passed.
type Fill<'a> = &'a mut dyn FnMut(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;

/// A tar.gz whose entries are written as they are made.
struct TarWriter<'a> {
    file: &'a OpenFile,
    tar: tar::Builder<BufWriter<GzEncoder<Stream<'a>>>>,
}

impl<'a> TarWriter<'a> {
    fn new(file: &'a OpenFile) -> Self {
        let gzip = GzBuilder::new().write(file.stream(0), Compression::new(COMPRESSION_LEVEL));
        Self { file, tar: tar::Builder::new(BufWriter::with_capacity(256 << 10, gzip)) }
    }

    fn put_bytes(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.put(name, bytes.len() as u64, &mut |write| write(bytes))
    }

    /// Adds a file of `size` bytes, with no owner or time.
    fn put(&mut self, name: &str, size: u64, fill: Fill<'_>) -> Result<()> {
        const BLOCK: [u8; 512] = [0; _];
        let failed = |cause| Error::io("write", &self.file.path, cause);
        let mut header = tar::Header::new_ustar();
        header.set_size(size);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        header.set_entry_type(tar::EntryType::Regular);
        // The builder can only pull an entry's bytes, so it is given the header alone.
        self.tar.append_data(&mut header, name, io::empty()).map_err(failed)?;
        let (out, mut written) = (self.tar.get_mut(), 0);
        fill(&mut |bytes| {
            written += bytes.len() as u64;
            out.write_all(bytes).map_err(failed)
        })?;
        if written != size {
            return Err(
                Error::refused("the content changed while it was being archived").hint("try again")
            );
        }
        let padding = size.next_multiple_of(BLOCK.len() as u64) - size;
        out.write_all(&BLOCK[..padding as usize]).map_err(failed)
    }

    fn finish(self) -> Result<()> {
        let finished = self.tar.into_inner().and_then(|out| out.into_inner()?.finish());
        finished.map(drop).map_err(|cause| Error::io("write", &self.file.path, cause))
    }
}
