//! A session's searchable text, in compressed blocks.
//!
//! An index is a row of blocks. Each is a [`BlockHeader`] and a zstd frame, which holds a
//! [`FieldHeader`] and the text of each field. An index grows by adding blocks.

use bytemuck::{Pod, Zeroable};
use foldhash::HashSet;
use schemars::JsonSchema;
use serde::Serialize;
use zstd::bulk::{Compressor, Decompressor};

use super::fields::{Part, is_searched, is_wrapped, paths_in_data, strings_in_data, text_of_item};
use crate::error::{Error, Result};
use crate::event::own::{Gap, GapFilled, OwnData, is_record_of_erasure};
use crate::event::{ContentId, ContentRef, Event, EventHash, Kind};
use crate::store::{Content, StoredItem};

/// Has to change whenever the layout does, or the text that is made of an event.
pub(super) const VERSION: &str = "2";

/// A block ends once it has this much text. A larger one compresses better, and needs more memory.
const BLOCK_BYTES: usize = if cfg!(test) { 256 } else { 2 << 20 };
/// A level of zstd that is quick to unpack, which is most of the time that a search takes.
const LEVEL: i32 = -1;

/// The items of content that a search could not look in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub(crate) struct NotSearched {
    /// They were recorded without their bytes.
    pub(crate) not_kept: u64,
    /// They were erased.
    pub(crate) erased: u64,
    /// Some text was erased from them, and the rest was searched.
    pub(crate) erased_in_part: u64,
    /// They are absent or corrupt.
    pub(crate) missing: u64,
    /// They are binary.
    pub(crate) not_text: u64,
}

impl NotSearched {
    /// Counts one more item.
    pub(super) fn count(&mut self, why: FieldKind) {
        match why {
            FieldKind::NotKept => self.not_kept += 1,
            FieldKind::Erased => self.erased += 1,
            FieldKind::ErasedInPart => self.erased_in_part += 1,
            FieldKind::Missing => self.missing += 1,
            FieldKind::NotText => self.not_text += 1,
            FieldKind::Text | FieldKind::Repeat => {}
        }
    }
}

/// What comes before a block's frame.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct BlockHeader {
    frame_bytes: u64,
    unpacked_bytes: u64,
    /// How many more gaps its events open than they fill.
    pub(super) open_gaps: i64,
}

/// What comes before the text of a field.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct FieldHeader {
    /// The hash of the event, or for an amendment, of its step.
    pub(super) hash: EventHash,
    /// The item that it is the text of, or zeros.
    pub(super) item: ContentId,
    /// The event's timestamp.
    pub(super) time: [u8; 24],
    pub(super) seq: u64,
    text_bytes: u32,
    /// The number of its [`Part`].
    pub(super) part: u16,
    /// The number of its [`FieldKind`].
    pub(super) kind: u16,
}

/// Why a field has text, or has none.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FieldKind {
    Text,
    /// An earlier field of the index has the same item.
    Repeat,
    NotKept,
    Erased,
    /// The item is erased, and the next field has the text of its copy.
    ErasedInPart,
    Missing,
    NotText,
}

impl FieldKind {
    pub(super) const ALL: [Self; 7] = [
        Self::Text,
        Self::Repeat,
        Self::NotKept,
        Self::Erased,
        Self::ErasedInPart,
        Self::Missing,
        Self::NotText,
    ];

    /// Whether the store could yet gain text for such a field.
    pub(super) fn may_change(self) -> bool {
        matches!(self, Self::NotKept | Self::Erased | Self::Missing)
    }
}

/// Adds blocks to an index, for one event after another.
pub(super) struct IndexWriter<'a> {
    index: &'a mut Vec<u8>,
    content: &'a mut Content,
    /// The fields of the next block.
    fields: Vec<u8>,
    open_gaps: i64,
    /// The items whose text it has written.
    written: HashSet<ContentId>,
}

impl<'a> IndexWriter<'a> {
    pub(super) fn new(index: &'a mut Vec<u8>, content: &'a mut Content) -> Self {
        Self { index, content, fields: Vec::new(), open_gaps: 0, written: HashSet::default() }
    }

    pub(super) fn add(&mut self, event: Event<'_>) -> Result<()> {
        self.open_gaps += i64::from(event.type_name() == Gap::TYPE);
        self.open_gaps -= i64::from(event.type_name() == GapFilled::TYPE);
        let amended = (event.kind() == Kind::StepAmended).then(|| event.facts().subject).flatten();
        let header = FieldHeader {
            hash: amended.unwrap_or(event.hash()),
            time: *event.timestamp().as_bytes(),
            seq: event.seq(),
            ..FieldHeader::zeroed()
        };
        let items = event.content().filter(|(name, _)| is_searched(event, name));
        for (name, item) in items.filter(|_| !is_record_of_erasure(event)) {
            let part = Part::of_item(event, &name) as u16;
            self.add_item(FieldHeader { item: item.id, part, ..header }, &name, &item)?;
        }
        let paths = paths_in_data(event);
        if !paths.is_empty() {
            self.add_field(
                FieldHeader { part: Part::Path as u16, ..header },
                FieldKind::Text,
                &paths,
            )?;
        }
        let header = FieldHeader { part: Part::Other as u16, ..header };
        self.add_field(header, FieldKind::Text, &strings_in_data(event))
    }

    fn add_item(&mut self, header: FieldHeader, name: &str, item: &ContentRef) -> Result<()> {
        if !is_wrapped(name) && self.written.contains(&item.id) {
            return self.add_field(header, FieldKind::Repeat, "");
        }
        let mut stored = self.content.read_original(item)?;
        if stored == StoredItem::Erased && self.content.is_copy(item)? {
            self.add_field(header, FieldKind::ErasedInPart, "")?;
            stored = self.content.read(item)?;
        }
        let why_no_text = match stored {
            StoredItem::Present(bytes) => match text_of_item(name, &bytes) {
                // Under another name the same item has other text, so this text is not repeated.
                Some(text) if is_wrapped(name) => {
                    let header = FieldHeader { item: ContentId::zeroed(), ..header };
                    return self.add_field(header, FieldKind::Text, &text);
                }
                Some(text) => {
                    self.written.insert(item.id);
                    return self.add_field(header, FieldKind::Text, &text);
                }
                None => FieldKind::NotText,
            },
            StoredItem::NotKept => FieldKind::NotKept,
            StoredItem::Erased => FieldKind::Erased,
            StoredItem::Missing => FieldKind::Missing,
        };
        self.add_field(header, why_no_text, "")
    }

    fn add_field(&mut self, header: FieldHeader, kind: FieldKind, text: &str) -> Result<()> {
        // An item has at most 128 MiB, and its text only a few times that.
        let header = FieldHeader { kind: kind as u16, text_bytes: text.len() as u32, ..header };
        self.fields.extend_from_slice(bytemuck::bytes_of(&header));
        self.fields.extend_from_slice(text.as_bytes());
        if self.fields.len() >= BLOCK_BYTES { self.end_block() } else { Ok(()) }
    }

    /// Writes the fields so far as a block. Call it after the last event.
    pub(super) fn end_block(&mut self) -> Result<()> {
        if self.fields.is_empty() {
            return Ok(());
        }
        let frame = Compressor::new(LEVEL).and_then(|mut packer| packer.compress(&self.fields));
        let frame = frame.map_err(unusable)?;
        let header = BlockHeader {
            frame_bytes: frame.len() as u64,
            unpacked_bytes: self.fields.len() as u64,
            open_gaps: std::mem::take(&mut self.open_gaps),
        };
        self.index.extend_from_slice(bytemuck::bytes_of(&header));
        self.index.extend_from_slice(&frame);
        self.fields.clear();
        Ok(())
    }
}

/// Unpacks indexes, with one buffer for all their blocks.
#[derive(Default)]
pub(super) struct IndexReader {
    unpacker: Decompressor<'static>,
    fields: Vec<u8>,
}

impl IndexReader {
    /// Passes on each field of `index` with its text, and returns how many gaps are open at its end.
    pub(super) fn read(
        &mut self,
        mut index: &[u8],
        mut each: impl FnMut(&FieldHeader, &[u8]),
    ) -> Result<i64> {
        let mut open_gaps = 0;
        while let Some((block, frame)) = take(&mut index, |block: &BlockHeader| block.frame_bytes) {
            self.fields.clear();
            self.fields.try_reserve(block.unpacked_bytes as usize).map_err(unusable)?;
            self.unpacker.decompress_to_buffer(frame, &mut self.fields).map_err(unusable)?;
            let mut fields = self.fields.as_slice();
            while let Some((field, text)) =
                take(&mut fields, |field: &FieldHeader| field.text_bytes.into())
            {
                each(&field, text);
            }
            open_gaps += block.open_gaps;
        }
        Ok(open_gaps)
    }
}

/// Takes a header off the start of `bytes`, and the `length` bytes that follow it.
fn take<'a, H: Pod>(bytes: &mut &'a [u8], length: fn(&H) -> u64) -> Option<(H, &'a [u8])> {
    let header: H = bytemuck::pod_read_unaligned(bytes.split_off(..size_of::<H>())?);
    Some((header, bytes.split_off(..usize::try_from(length(&header)).ok()?)?))
}

fn unusable(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::refused(format!("the search index cannot be used: {cause}"))
        .hint("the store's `cache` folder is safe to delete")
        .caused_by(cause)
}
