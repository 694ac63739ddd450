//! What the folds have in common.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::seq::Seq;
use crate::error::Result;
use crate::event::Event;

/// State that is built from events, one at a time, and from nothing else.
pub(crate) trait Fold {
    /// Takes in the next event. After an error the state is incomplete, and must not be used.
    fn step(&mut self, event: Event<'_>) -> Result<()>;
}

/// A fold whose state can be saved as a snapshot, so that a later process can go on from there.
pub(crate) trait ResumableFold: Fold + Default {
    /// The name under which its snapshots are cached.
    const SNAPSHOT_NAME: &str;

    /// Has to change whenever the snapshot's layout, or what the fold makes of any event, changes.
    const SNAPSHOT_VERSION: &str;

    /// With fewer new events than this, folding them again costs less than saving a snapshot.
    const SNAPSHOT_AFTER: Seq = if cfg!(test) { 5 } else { 2000 };

    /// How many events it has taken in.
    fn events_folded(&self) -> Seq;

    /// Writes the whole state.
    fn write_snapshot(&self, out: &mut dyn Write) -> io::Result<()>;

    /// Reads a state back from at most `size` bytes. `None` if they are no snapshot.
    fn read_snapshot(input: &mut dyn Read, size: u64) -> Option<Self>;
}

/// Writes a small state as a snapshot: the length of its JSON, and then that.
pub(super) fn write_json(state: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    let json = serde_json::to_vec(state)?;
    out.write_all(&(json.len() as u64).to_le_bytes())?;
    out.write_all(&json)
}

/// Reads what [`write_json`] wrote, from at most `size` bytes.
pub(super) fn read_json<T: DeserializeOwned>(input: &mut dyn Read, size: u64) -> Option<T> {
    let mut length = [0; 8];
    input.read_exact(&mut length).ok()?;
    let mut json = vec![0; usize::try_from(u64::from_le_bytes(length).min(size)).ok()?];
    input.read_exact(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}
