//! Lets a cached file that was made from content tell whether that content still stands.

use bytemuck::{Pod, Zeroable};

use super::catalog::Content;
use super::pack::Location;
use crate::error::Result;
use crate::event::Digest;

/// The packs as they were at some moment.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(in crate::store) struct PacksVersion {
    generation: Digest,
    /// The location after the last record.
    end: u64,
}

impl Content {
    /// The packs as they are now.
    pub(in crate::store) fn version(&mut self) -> Result<PacksVersion> {
        self.refresh()?;
        let end = self.end.at;
        Ok(PacksVersion { generation: self.generation_through(end.pack())?, end: end.0 })
    }

    /// Whether the packs have only been appended to since they had `version`.
    pub(in crate::store) fn extends(&mut self, version: PacksVersion) -> bool {
        let generation = self.generation_through(Location(version.end).pack());
        generation.is_ok_and(|generation| generation == version.generation)
    }

    /// Runs `save`, unless the packs have lost anything since `version`. No purge can begin meanwhile.
    pub(in crate::store) fn save_unless_purged(
        &mut self,
        version: PacksVersion,
        save: impl FnOnce(),
    ) {
        if let Ok(_lock) = self.files.lock_shared(&self.lock)
            && self.extends(version)
        {
            save();
        }
    }
}
