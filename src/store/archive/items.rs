//! The items of an archive that is being unpacked: what its list says of each, and where its bytes went.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};

use super::entries::{repeated_entry, unreadable};
use super::manifest::{CONTENT_LIST, ContentListEntry};
use crate::error::{Error, Result};
use crate::event::{ContentId, ContentRef, Digest, MAX_CONTENT_BYTES, Salt};
use crate::store::content::PackRecord;

/// Every item that the list or an entry names. The two may come in either order.
#[derive(Default)]
pub(super) struct ArchivedItems(pub(super) BTreeMap<ContentId, ArchivedItem>);

/// One item. An archive can have millions, so it is kept small.
#[derive(Clone, Copy)]
pub(in crate::store) struct ArchivedItem {
    /// Zeros unless `has_salt`.
    salt: Salt,
    digest: Digest,
    /// Where in the spool its bytes are, if it `has_bytes`.
    offset: u64,
    size: u32,
    is_listed: bool,
    is_listed_as_present: bool,
    has_bytes: bool,
    pub(in crate::store) has_salt: bool,
    pub(in crate::store) is_erased: bool,
    /// Whether an event of the history refers to it.
    is_used: bool,
}

impl ArchivedItem {
    fn unlisted(size: u32, digest: Digest) -> Self {
        Self {
            salt: Salt([0; 32]),
            digest,
            offset: 0,
            size,
            is_listed: false,
            is_listed_as_present: false,
            has_bytes: false,
            has_salt: false,
            is_erased: false,
            is_used: false,
        }
    }

    /// What a store is to record of it, given its `id`.
    pub(in crate::store) fn to_record(self, id: ContentId) -> PackRecord {
        match self {
            Self { is_erased: true, size, .. } => PackRecord::tombstone(id, size.into()),
            Self { has_salt: true, salt, digest, size, .. } => {
                PackRecord::of(salt, digest, size.into())
            }
            Self { size, .. } => PackRecord::id_only(id, size.into()),
        }
    }

    /// The offset and the length of its bytes in the spool, if the archive has them.
    pub(super) fn place_in_spool(&self) -> Option<(u64, usize)> {
        self.has_bytes.then_some((self.offset, self.size as usize))
    }
}

fn unsound(id: ContentId) -> Error {
    Error::damaged(format!("content/{id} is missing, changed or unlisted"))
}

impl ArchivedItems {
    /// Takes in `content.jsonl`.
    pub(super) fn add_list(&mut self, entry: &mut dyn Read) -> Result<()> {
        let (mut lines, mut line, mut number) = (BufReader::new(entry), Vec::new(), 0_u64);
        while lines.by_ref().take(1024).read_until(b'\n', &mut line).map_err(unreadable)? > 0 {
            number += 1;
            let is_new = |listed: &ContentListEntry| {
                self.0.get(&listed.id).is_none_or(|item| !item.is_listed)
            };
            let listed = serde_json::from_slice(&line).ok().filter(is_new).ok_or_else(|| {
                Error::damaged(format!("{CONTENT_LIST}: line {number} is invalid or repeated"))
            })?;
            self.add_listed(&listed)?;
            line.clear();
        }
        Ok(())
    }

    fn add_listed(&mut self, listed: &ContentListEntry) -> Result<()> {
        let identity = listed.salt.zip(listed.digest);
        let is_sound = listed.size <= MAX_CONTENT_BYTES as u64
            && identity.map_or(!listed.present, |(salt, digest)| {
                !listed.erased && ContentId::of(&salt, &digest) == listed.id
            });
        if !is_sound {
            return Err(unsound(listed.id));
        }
        let (salt, digest) = identity.unwrap_or((Salt([0; 32]), Digest([0; 32])));
        let item = self.agreeing(listed.id, listed.size as u32, digest)?;
        *item = ArchivedItem {
            salt,
            is_listed: true,
            is_listed_as_present: listed.present,
            has_salt: identity.is_some(),
            is_erased: listed.erased,
            ..*item
        };
        Ok(())
    }

    /// Takes in the entry of an item, whose `bytes` go to `offset` in the spool.
    pub(super) fn add_bytes(&mut self, id: ContentId, bytes: &[u8], offset: u64) -> Result<()> {
        if self.0.get(&id).is_some_and(|item| item.has_bytes) {
            return Err(repeated_entry(&format!("content/{id}")));
        }
        let item = self.agreeing(id, bytes.len() as u32, Digest::of(bytes))?;
        (item.has_bytes, item.offset) = (true, offset);
        Ok(())
    }

    /// The item `id`, which is added if it is new. Refuses if it has another size or digest.
    fn agreeing(&mut self, id: ContentId, size: u32, digest: Digest) -> Result<&mut ArchivedItem> {
        let item = self.0.entry(id).or_insert(ArchivedItem::unlisted(size, digest));
        if (item.size, item.digest) == (size, digest) { Ok(item) } else { Err(unsound(id)) }
    }

    /// Checks that the items with bytes are exactly those listed as present.
    pub(super) fn require_complete(&self) -> Result<()> {
        let odd = self.0.iter().find(|(_, item)| item.has_bytes != item.is_listed_as_present);
        odd.map_or(Ok(()), |(id, _)| Err(unsound(*id)))
    }

    /// Notes that an event refers to `item`. False if it is not listed so.
    pub(super) fn mark_used(&mut self, item: ContentRef) -> bool {
        let listed = self.0.get_mut(&item.id).filter(|it| u64::from(it.size) == item.size);
        listed.map(|listed| listed.is_used = true).is_some()
    }

    pub(super) fn are_all_used(&self) -> bool {
        self.0.values().all(|item| item.is_used)
    }

    /// How many have their bytes in the archive.
    pub(super) fn count_present(&self) -> u64 {
        self.0.values().filter(|item| item.has_bytes).count() as u64
    }
}
