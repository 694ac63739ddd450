//! Writes an archive. The same history and content always give the same bytes.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Read, Write};

use flate2::{Compression, GzBuilder};

use super::manifest::{CONTENT_LIST, ContentListEntry, MANIFEST, Manifest};
use crate::error::{Error, Result};
use crate::event::{Checkpoint, ContentRef};
use crate::store::content::{Content, PackRecord, StoredItem};
use crate::store::disk::OpenFile;
use crate::store::history::History;
use crate::store::log::{self, CHECKPOINT};

/// Checks the whole history, and lists what it refers to in the order of the ids.
pub(in crate::store) fn list_content(
    history: &History,
    content: &mut Content,
    with_content: bool,
) -> Result<Vec<ContentListEntry>> {
    let mut listed = BTreeMap::new();
    history.scan(|event| {
        for (name, item) in event.content() {
            if listed.contains_key(&item.id) {
                continue;
            }
            let (stored, record) = if with_content {
                content.read_with_record(&item)?
            } else if content.is_erased(item.id)? {
                (StoredItem::Erased, None)
            } else {
                (StoredItem::NotKept, None)
            };
            if stored == StoredItem::Missing {
                return Err(missing(&format!("`{name}`")));
            }
            let record = record.filter(PackRecord::has_salt);
            let (salt, digest) = record.map(|record| (record.salt, record.digest)).unzip();
            let present = matches!(stored, StoredItem::Present(_));
            let erased = stored == StoredItem::Erased;
            listed.insert(
                item.id,
                ContentListEntry { id: item.id, size: item.size, present, erased, salt, digest },
            );
        }
        Ok(())
    })?;
    Ok(listed.into_values().collect())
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
    listed: &[ContentListEntry],
    content: &mut Content,
) -> Result<()> {
    let failed = |cause: io::Error| Error::io("write", &file.path, cause);
    let gzip = GzBuilder::new().write(BufWriter::new(file.stream(0)), Compression::default());
    let mut tar = tar::Builder::new(gzip);
    let mut put = |name: &str, size: u64, bytes: &mut dyn Read| {
        let mut header = tar::Header::new_ustar();
        header.set_size(size);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        header.set_entry_type(tar::EntryType::Regular);
        tar.append_data(&mut header, name, bytes.take(size)).map_err(failed)
    };
    let text = serde_json::to_string_pretty(manifest).map_err(Error::encoding)? + "\n";
    put(MANIFEST, text.len() as u64, &mut text.as_bytes())?;
    for (segment, summary) in history.segments().zip(&manifest.sessions) {
        let name = |file: &str| format!("sessions/{}/{file}", segment.session);
        put(&name(log::EVENTS), segment.size, &mut history.open(segment)?.stream(0))?;
        let head = log::head_text(summary.head);
        put(&name(log::HEAD), head.len() as u64, &mut head.as_bytes())?;
    }
    if let Some(Checkpoint { text, .. }) = checkpoint {
        put(
            &format!("sessions/{}/{CHECKPOINT}", history.session()),
            text.len() as u64,
            &mut text.as_bytes(),
        )?;
    }
    let mut list = Vec::new();
    for item in listed {
        serde_json::to_writer(&mut list, item).map_err(Error::encoding)?;
        list.push(b'\n');
    }
    put(CONTENT_LIST, list.len() as u64, &mut list.as_slice())?;
    for &ContentListEntry { id, size, .. } in listed.iter().filter(|item| item.present) {
        let StoredItem::Present(bytes) =
            content.read_original(&ContentRef { id, size, masked: false })?
        else {
            return Err(missing(&id.to_string()));
        };
        put(&format!("content/{id}"), size, &mut bytes.as_slice())?;
    }
    tar.into_inner().and_then(|gzip| gzip.finish()?.flush()).map_err(failed)
}
