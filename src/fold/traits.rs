//! What the folds have in common.

use std::io::{self, Read, Write};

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

    /// How many events it has taken in.
    fn events_folded(&self) -> Seq;

    /// Writes the whole state.
    fn write_snapshot(&self, out: &mut dyn Write) -> io::Result<()>;

    /// Reads a state back from at most `size` bytes. `None` if they are no snapshot.
    fn read_snapshot(input: &mut dyn Read, size: u64) -> Option<Self>;
}
