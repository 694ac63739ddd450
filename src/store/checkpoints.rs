//! Reads the checkpoint that lies beside a session's log.

use std::path::PathBuf;

use super::disk::parent_of;
use super::history::History;
use super::log::CHECKPOINT;
use super::scan;
use super::segment::Segment;
use crate::error::{Error, Result};
use crate::event::Checkpoint;

impl History {
    pub(super) fn checkpoint_path(&self) -> PathBuf {
        parent_of(&self.own.path).join(CHECKPOINT)
    }

    /// The checkpoint beside the log, whoever signed it. No signature is checked.
    pub(crate) fn checkpoint(&self) -> Result<Option<Checkpoint>> {
        let path = self.checkpoint_path();
        let text = self.files.read_small(&path, Checkpoint::MAX_BYTES)?;
        let parsed =
            text.map(|text| Checkpoint::parse(&String::from_utf8_lossy(&text))).transpose();
        parsed.map_err(|error| error.at(path.display()))
    }

    /// Refuses a history that is shorter than its checkpoint says. It needs no key, and so stops
    /// only someone who forgot to remove the checkpoint too.
    pub(crate) fn require_signed_length(&self) -> Result<()> {
        match self.checkpoint()?.filter(|signed| signed.size > self.len()) {
            Some(signed) => Err(Error::damaged(format!(
                "{} was cut short: {} events were signed, and it has {}",
                self.session(),
                signed.size,
                self.len()
            ))
            .hint("restore it from an archive")),
            None => Ok(()),
        }
    }

    /// The origin that a checkpoint of the session of `segment` has.
    pub(crate) fn origin_of(&self, segment: &Segment) -> Result<String> {
        let file = self.open(segment)?;
        let first = scan::require_event_at(&file, &segment.session, 0)?;
        Ok(Checkpoint::origin_of(&segment.session, first.get().hash()))
    }
}
