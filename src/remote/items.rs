//! Content on a remote: an object for each item, so that an erasure is a deletion.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::layout::Remote;
use super::objects::{PARTIAL_MARK, in_parallel};
use crate::error::{Error, Result};
use crate::event::own::{ContentCopied, CopyLink};
use crate::event::{ContentId, ContentRef, Digest, Event, Kind, MAX_CONTENT_BYTES, Salt};
use crate::store::{Content, History, PortableItem};

/// The folder of empty objects, each of which marks the item that it is named after as erased.
const ERASED: &str = "erased";
/// Items travel in batches, of which one at a time is held in memory.
const MAX_BATCH_BYTES: u64 = 64 << 20;
const MAX_BATCH_ITEMS: usize = 512;
const ZSTD_LEVEL: i32 = 3;

/// The items of content that some events refer to.
#[derive(Default)]
pub(super) struct ReferencedItems {
    /// In the order of the events, since items that are stored in that order share their blocks.
    pub(super) items: IndexMap<ContentId, ContentRef>,
    /// Those of them that an event records as erased.
    pub(super) erased: BTreeSet<ContentId>,
    /// The copies that an event gives erased items.
    pub(super) links: Vec<CopyLink>,
}

impl ReferencedItems {
    /// The items of a session's own events. Reading those also checks them.
    pub(super) fn of_own_events(history: &History) -> Result<Self> {
        let mut referenced = Self::default();
        history.scan_from(&mut history.own_start(), |event| {
            referenced.add(event);
            Ok(())
        })?;
        Ok(referenced)
    }

    pub(super) fn add(&mut self, event: Event<'_>) {
        self.items.extend(event.content().map(|(_, item)| (item.id, item)));
        self.links.extend(ContentCopied::links(event));
        if event.kind() == Kind::ContentErased {
            self.erased.extend(event.content().map(|(_, item)| item.id));
        }
    }
}

/// Whether the events whose content is being received are in the store yet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EventsAre {
    New,
    AlreadyHere,
}

/// The two forms in which a remote holds an item. Each object starts with the item's salt.
#[derive(Clone, Copy)]
enum ObjectKind {
    /// Then come the item's bytes, as one zstd frame.
    Bytes,
    /// Then comes the item's digest. It is for an item whose bytes were not kept.
    Identity,
}

impl ObjectKind {
    fn folder(self) -> &'static str {
        match self {
            Self::Bytes => "content",
            Self::Identity => "identities",
        }
    }

    fn object_name(self, id: ContentId) -> String {
        format!("{}/{id}", self.folder())
    }
}

/// An item that is about to be sent.
struct Upload {
    id: ContentId,
    kind: ObjectKind,
    salt: Salt,
    /// The item's bytes or its digest.
    body: Vec<u8>,
}

/// The content of a remote, as it was listed at the start of a transfer and has been changed since.
pub(super) struct RemoteContent<'a> {
    remote: &'a Remote,
    /// The items whose bytes it has.
    with_bytes: BTreeSet<ContentId>,
    /// The items whose identity it has.
    with_identity: BTreeSet<ContentId>,
    /// The names of the partial copies of items, each with its item.
    partial_copies: Vec<(ContentId, String)>,
    /// The items that it marks as erased, or that an event received from it records as erased.
    pub(super) erased: BTreeSet<ContentId>,
}

impl<'a> RemoteContent<'a> {
    pub(super) fn list(remote: &'a Remote) -> Result<Self> {
        let mut partial_copies = Vec::new();
        let mut list = |kind: ObjectKind| {
            let names = remote.objects.list(kind.folder())?;
            partial_copies.extend(names.iter().filter_map(|name| {
                let id = ContentId::from_hex(name.split_once(PARTIAL_MARK)?.0)?;
                Some((id, format!("{}/{name}", kind.folder())))
            }));
            Ok::<_, Error>(ids_in(&names))
        };
        let (with_bytes, with_identity) = (list(ObjectKind::Bytes)?, list(ObjectKind::Identity)?);
        let erased = ids_in(&remote.objects.list(ERASED)?);
        Ok(Self { remote, with_bytes, with_identity, partial_copies, erased })
    }

    /// From here on, acts as if the remote had no content. Its erasures still count.
    pub(super) fn ignore_items(&mut self) {
        self.with_bytes.clear();
        self.with_identity.clear();
    }

    fn holds(&self, id: &ContentId) -> bool {
        self.with_bytes.contains(id) || self.with_identity.contains(id)
    }

    /// Sends those of `items` that the remote lacks. `on_sent` hears how many each batch had.
    pub(super) fn send(
        &mut self,
        content: &mut Content,
        items: &IndexMap<ContentId, ContentRef>,
        mut on_sent: impl FnMut(u64),
    ) -> Result<()> {
        let is_lacking = |id| !self.with_bytes.contains(&id) && !self.erased.contains(&id);
        let lacking: Vec<_> = items.values().filter(|item| is_lacking(item.id)).copied().collect();
        for batch in batches(&lacking) {
            let mut uploads = Vec::new();
            for item in batch {
                uploads.extend(self.upload_for(content, item)?);
            }
            in_parallel(&uploads, |upload| {
                self.remote.objects.create(&upload.kind.object_name(upload.id), upload.encode()?)
            })?;
            for upload in &uploads {
                match upload.kind {
                    ObjectKind::Bytes => self.with_bytes.insert(upload.id),
                    ObjectKind::Identity => self.with_identity.insert(upload.id),
                };
            }
            on_sent(uploads.len() as u64);
        }
        Ok(())
    }

    /// What to send of an item whose bytes the remote lacks, if this store knows more of it.
    fn upload_for(&self, content: &mut Content, item: &ContentRef) -> Result<Option<Upload>> {
        let id = item.id;
        match content.portable(item)? {
            Some(PortableItem::Bytes(salt, body)) => {
                Ok(Some(Upload { id, kind: ObjectKind::Bytes, salt, body }))
            }
            Some(PortableItem::Identity(salt, digest)) if !self.with_identity.contains(&id) => {
                Ok(Some(Upload { id, kind: ObjectKind::Identity, salt, body: digest.0.into() }))
            }
            Some(_) => Ok(None),
            None => Err(Error::damaged(format!("content {id} is missing or corrupt"))
                .hint("restore an archive that has it, or leave content out with --no-content")),
        }
    }

    /// Marks `ids` as erased, and deletes every item that is so marked. Returns how many marks are new.
    ///
    /// A machine that sends an item looks for marks afterwards, and one that marks an item deletes it
    /// afterwards. So however the two overlap, one of them deletes it. Partial copies go too, if
    /// their items are erased or have since arrived whole.
    pub(super) fn erase(&mut self, ids: impl IntoIterator<Item = ContentId>) -> Result<u64> {
        let objects = &self.remote.objects;
        let newly_marked: Vec<_> = ids.into_iter().filter(|id| !self.erased.contains(id)).collect();
        in_parallel(&newly_marked, |id| objects.create(&format!("{ERASED}/{id}"), Vec::new()))?;
        self.erased = ids_in(&objects.list(ERASED)?);
        let is_of_no_use =
            |(id, _): &mut (ContentId, _)| self.erased.contains(id) || self.with_bytes.contains(id);
        let useless: Vec<_> = self.partial_copies.extract_if(.., is_of_no_use).collect();
        in_parallel(&useless, |(_, name)| objects.delete(name))?;
        let still_held = self.erased.iter().filter(|id| self.holds(id));
        let to_delete: Vec<_> = still_held.chain(&newly_marked).copied().collect();
        in_parallel(&to_delete, |id| {
            objects.delete(&ObjectKind::Bytes.object_name(*id))?;
            objects.delete(&ObjectKind::Identity.object_name(*id))
        })?;
        for id in &to_delete {
            self.with_bytes.remove(id);
            self.with_identity.remove(id);
        }
        Ok(newly_marked.len() as u64)
    }

    /// Stores what the remote knows of the items beyond what `content` does. `on_received` hears how
    /// many each batch had.
    ///
    /// An item that neither side knows anything of is noted as not kept. Returns how many those are.
    pub(super) fn receive(
        &mut self,
        content: &mut Content,
        referenced: ReferencedItems,
        events: EventsAre,
        mut on_received: impl FnMut(u64),
    ) -> Result<usize> {
        self.erased.extend(referenced.erased);
        let (mut to_fetch, mut to_note) = (Vec::new(), Vec::new());
        for item in referenced.items.into_values() {
            if self.erased.contains(&item.id) {
                // To take away an item that is here is an erasure, which a hold can forbid. That is
                // left to the caller.
                if content.metadata(item.id)?.is_none() {
                    to_note.push((item, PortableItem::Erased));
                }
                continue;
            }
            let remote_has_bytes = self.with_bytes.contains(&item.id);
            match content.portable(&item)? {
                Some(PortableItem::Bytes(..) | PortableItem::Erased) => {}
                Some(PortableItem::Identity(..)) if !remote_has_bytes => {}
                // The store has lost this item, and a note that it was left out would hide that.
                None if events == EventsAre::AlreadyHere && !self.holds(&item.id) => {}
                _ if self.holds(&item.id) => to_fetch.push(item),
                _ => to_note.push((item, PortableItem::Unknown)),
            }
        }
        content.receive(&to_note)?;
        for batch in batches(&to_fetch) {
            content.receive(&in_parallel(batch, |item| Ok((*item, self.fetch(item)?)))?)?;
            on_received(batch.len() as u64);
        }
        Ok(to_note.iter().filter(|(_, note)| matches!(note, PortableItem::Unknown)).count())
    }

    /// Downloads an item, and checks it against its id. One that has just been deleted is unknown.
    fn fetch(&self, item: &ContentRef) -> Result<PortableItem> {
        let has_bytes = self.with_bytes.contains(&item.id);
        let kind = if has_bytes { ObjectKind::Bytes } else { ObjectKind::Identity };
        let name = kind.object_name(item.id);
        let size = (item.size as usize).min(MAX_CONTENT_BYTES);
        // Bytes that do not compress grow a little.
        let max_object_bytes = size + size / 64 + 1024;
        let Some(object) = self.remote.objects.get(&name, max_object_bytes)? else {
            return Ok(PortableItem::Unknown);
        };
        decode(&object, kind, item, size).ok_or_else(|| {
            self.remote.damaged_object(&name, "it is not the item that its name says")
        })
    }
}

impl Upload {
    /// The bytes of its object.
    fn encode(&self) -> Result<Vec<u8>> {
        let mut object = self.salt.0.to_vec();
        match self.kind {
            ObjectKind::Bytes => object.extend(
                zstd::bulk::compress(&self.body, ZSTD_LEVEL)
                    .map_err(|cause| Error::io("compress", "content".as_ref(), cause))?,
            ),
            ObjectKind::Identity => object.extend(&self.body),
        }
        Ok(object)
    }
}

/// Reads an object, unpacking at most `max_bytes`. `None` unless it is exactly `item`.
fn decode(
    object: &[u8],
    kind: ObjectKind,
    item: &ContentRef,
    max_bytes: usize,
) -> Option<PortableItem> {
    let (salt, body) = object.split_first_chunk()?;
    let salt = Salt(*salt);
    let is_the_item = |digest: &Digest| ContentId::of(&salt, digest) == item.id;
    match kind {
        ObjectKind::Bytes => {
            let bytes = zstd::bulk::decompress(body, max_bytes).ok()?;
            (bytes.len() as u64 == item.size && is_the_item(&Digest::of(&bytes)))
                .then_some(PortableItem::Bytes(salt, bytes))
        }
        ObjectKind::Identity => {
            let digest = Digest(body.try_into().ok()?);
            is_the_item(&digest).then_some(PortableItem::Identity(salt, digest))
        }
    }
}

/// The ids that these objects are named after.
fn ids_in(names: &[String]) -> BTreeSet<ContentId> {
    names.iter().filter_map(|name| ContentId::from_hex(name)).collect()
}

/// Splits `items` into batches. A batch ends with the item that reaches either limit.
fn batches(items: &[ContentRef]) -> impl Iterator<Item = &[ContentRef]> {
    let (mut bytes, mut count) = (0_u64, 0);
    items.split_inclusive(move |item| {
        bytes = bytes.saturating_add(item.size);
        count += 1;
        let is_full = bytes >= MAX_BATCH_BYTES || count >= MAX_BATCH_ITEMS;
        if is_full {
            (bytes, count) = (0, 0);
        }
        is_full
    })
}
