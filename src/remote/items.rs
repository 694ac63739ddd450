//! Content on a remote: an object for each item, so that an erasure is a deletion.

use std::collections::{BTreeMap, BTreeSet};

use super::{Remote, overlapped};
use crate::error::{Error, Result};
use crate::event::{ContentId, ContentRef, Digest, Event, Kind, MAX_CONTENT_BYTES, Salt};
use crate::store::{Content, History, Portable};

/// The salt, and then the bytes as one zstd frame.
const BYTES: &str = "content";
/// The salt and the digest, of an item whose bytes were not kept.
const IDENTITIES: &str = "identities";
/// Nothing: the name says it all.
const ERASED: &str = "erased";
const BATCH_BYTES: u64 = 64 << 20;
const BATCH_ITEMS: usize = 512;

/// The items that some events name.
#[derive(Default)]
pub(super) struct Named {
    pub(super) items: BTreeMap<ContentId, ContentRef>,
    /// Those of them that an event records as erased.
    pub(super) erased: BTreeSet<ContentId>,
}

impl Named {
    pub(super) fn add(&mut self, event: Event<'_>) {
        self.items.extend(event.content().map(|(_, item)| (item.id, item)));
        if event.kind() == Kind::ContentErased {
            self.erased.extend(event.content().map(|(_, item)| item.id));
        }
    }

    /// By the session's own events, each of which it checks.
    pub(super) fn by(history: &History) -> Result<Self> {
        let mut named = Self::default();
        history.scan_from(&mut history.own_start(), |event| {
            named.add(event);
            Ok(())
        })?;
        Ok(named)
    }
}

pub(super) struct Items<'a> {
    remote: &'a Remote,
    bytes: BTreeSet<ContentId>,
    identities: BTreeSet<ContentId>,
    pub(super) erased: BTreeSet<ContentId>,
}

fn ids_in(remote: &Remote, folder: &str) -> Result<BTreeSet<ContentId>> {
    Ok(remote.objects.list(folder)?.iter().filter_map(|name| ContentId::from_hex(name)).collect())
}

fn batches(items: &[ContentRef]) -> impl Iterator<Item = &[ContentRef]> {
    let (mut bytes, mut count) = (0_u64, 0);
    items.chunk_by(move |last, _| {
        (bytes, count) = (bytes.saturating_add(last.size), count + 1);
        let has_room = bytes < BATCH_BYTES && count < BATCH_ITEMS;
        if !has_room {
            (bytes, count) = (0, 0);
        }
        has_room
    })
}

impl<'a> Items<'a> {
    pub(super) fn list(remote: &'a Remote) -> Result<Self> {
        let (bytes, identities) = (ids_in(remote, BYTES)?, ids_in(remote, IDENTITIES)?);
        Ok(Self { remote, bytes, identities, erased: ids_in(remote, ERASED)? })
    }

    /// Sends those that the remote lacks, and tells `sent` how many at a time.
    pub(super) fn send(
        &mut self,
        content: &mut Content,
        items: &BTreeMap<ContentId, ContentRef>,
        mut sent: impl FnMut(u64),
    ) -> Result<()> {
        let is_wanted =
            |item: &&ContentRef| !self.bytes.contains(&item.id) && !self.erased.contains(&item.id);
        for batch in batches(&items.values().filter(is_wanted).copied().collect::<Vec<_>>()) {
            let mut objects = Vec::new();
            for item @ ContentRef { id, .. } in batch {
                match content.portable(item)? {
                    Some(Portable::Bytes(salt, bytes)) => objects.push((*id, BYTES, salt, bytes)),
                    Some(Portable::Identity(salt, digest)) if !self.identities.contains(id) => {
                        objects.push((*id, IDENTITIES, salt, digest.0.into()));
                    }
                    Some(_) => {}
                    None => {
                        return Err(Error::damaged(format!("content {id} is missing or corrupt"))
                            .hint("restore an archive that has it, or leave content out with --no-content"));
                    }
                }
            }
            overlapped(&objects, |(id, folder, salt, rest)| {
                let mut object = salt.0.to_vec();
                match *folder {
                    BYTES => zstd::stream::copy_encode(&rest[..], &mut object, 3)
                        .map_err(|cause| Error::io("compress", BYTES.as_ref(), cause))?,
                    _ => object.extend(rest),
                }
                self.remote.objects.create(&format!("{folder}/{id}"), object)
            })?;
            for (id, folder, ..) in &objects {
                if *folder == BYTES { &mut self.bytes } else { &mut self.identities }.insert(*id);
            }
            sent(objects.len() as u64);
        }
        Ok(())
    }

    fn holds(&self, id: &ContentId) -> bool {
        self.bytes.contains(id) || self.identities.contains(id)
    }

    /// Marks `ids` as erased, and deletes all that is so marked. Returns how many marks are new.
    ///
    /// A machine that sends an item looks for marks afterwards, and one that marks it deletes it
    /// afterwards. So however the two overlap, one of them deletes it.
    pub(super) fn erase(&mut self, ids: impl IntoIterator<Item = ContentId>) -> Result<u64> {
        let new: Vec<_> = ids.into_iter().filter(|id| !self.erased.contains(id)).collect();
        overlapped(&new, |id| self.remote.objects.create(&format!("{ERASED}/{id}"), Vec::new()))?;
        self.erased = ids_in(self.remote, ERASED)?;
        let doomed: Vec<_> =
            self.erased.iter().filter(|id| self.holds(id)).chain(&new).copied().collect();
        overlapped(&doomed, |id| {
            [BYTES, IDENTITIES]
                .iter()
                .try_for_each(|folder| self.remote.objects.delete(&format!("{folder}/{id}")))
        })?;
        doomed.iter().for_each(|id| _ = (self.bytes.remove(id), self.identities.remove(id)));
        Ok(new.len() as u64)
    }

    /// The item, checked against its id. One that has just been erased is unknown.
    fn fetch(&self, item: &ContentRef) -> Result<Portable> {
        let folder = if self.bytes.contains(&item.id) { BYTES } else { IDENTITIES };
        let (name, size) =
            (format!("{folder}/{}", item.id), (item.size as usize).min(MAX_CONTENT_BYTES));
        let Some(object) = self.remote.objects.get(&name, size + size / 64 + 1024)? else {
            return Ok(Portable::Unknown);
        };
        let read = || {
            let (salt, rest) =
                object.split_first_chunk().map(|(salt, rest)| (Salt(*salt), rest))?;
            let (digest, portable) = match folder {
                BYTES => {
                    let bytes = zstd::bulk::decompress(rest, size)
                        .ok()
                        .filter(|it| it.len() as u64 == item.size)?;
                    (Digest::of(&bytes), Portable::Bytes(salt, bytes))
                }
                _ => rest
                    .try_into()
                    .ok()
                    .map(Digest)
                    .map(|digest| (digest, Portable::Identity(salt, digest)))?,
            };
            (ContentId::of(&salt, &digest) == item.id).then_some(portable)
        };
        read().ok_or_else(|| self.remote.damage(&name, "it is not the item that its name says"))
    }

    /// Takes what the remote knows of the items beyond what is known here, and tells `got` how many.
    /// Returns how many of them neither side knows anything of.
    ///
    /// If they are those of `new` events, the rest are noted as not kept. For an event that is here
    /// already, such a note could hide a loss.
    pub(super) fn receive(
        &mut self,
        content: &mut Content,
        Named { items, erased }: Named,
        are_new: bool,
        mut got: impl FnMut(u64),
    ) -> Result<usize> {
        self.erased.extend(erased);
        let (mut wanted, mut noted) = (Vec::new(), Vec::new());
        for item @ ContentRef { id, .. } in items.values() {
            let is_known = content.describe(*id)?.is_some();
            match content.portable(item)? {
                // Taking away what is here is an erasure, which a hold can forbid.
                _ if self.erased.contains(id) => {
                    noted.extend((!is_known).then_some((*item, Portable::Erased)))
                }
                Some(Portable::Bytes(..) | Portable::Erased) => {}
                Some(Portable::Identity(..)) if !self.bytes.contains(id) => {}
                None if !are_new && !self.bytes.contains(id) => {}
                _ if self.holds(id) => wanted.push(*item),
                _ => noted.push((*item, Portable::Unknown)),
            }
        }
        content.receive(&noted)?;
        for batch in batches(&wanted) {
            content.receive(&overlapped(batch, |item| Ok((*item, self.fetch(item)?)))?)?;
            got(batch.len() as u64);
        }
        Ok(noted.iter().filter(|(_, it)| matches!(it, Portable::Unknown)).count())
    }

    /// From here on, it is as if the remote had no content. Its erasures still count.
    pub(super) fn overlook(&mut self) {
        (self.bytes, self.identities) = Default::default();
    }
}
