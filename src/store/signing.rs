//! Signs a history, and keeps its latest checkpoint beside its log.

use super::history::{Cursor, History};
use super::root::Store;
use super::sessions::SessionStorage;
use super::snapshot::SnapshotKind;
use super::user_files::read_key;
use crate::error::{Error, Result};
use crate::event::merkle::{self, Tree};
use crate::event::{Checkpoint, PrivateKey};

/// The cached Merkle tree: its size in eight bytes, and then its peaks.
const TREE: SnapshotKind = SnapshotKind { name: "tree", version: "tree 1" };

impl History {
    /// The tree as it was when last cached, if it has at most `limit` leaves.
    fn cached_tree(&self, limit: u64) -> (Tree, Cursor) {
        let cached = self.read_snapshot(TREE, |input, _| {
            let mut size = [0; 8];
            input.read_exact(&mut size).ok()?;
            let size = Some(u64::from_le_bytes(size)).filter(|size| *size <= limit)?;
            let mut peaks = vec![[0; 32]; size.count_ones() as usize];
            input.read_exact(peaks.as_flattened_mut()).ok().map(|()| Tree { size, peaks })
        });
        cached.unwrap_or_default()
    }
}

impl Store {
    /// Reads the key that the settings name, if they name one.
    pub(crate) fn signing_key(&self) -> Result<Option<PrivateKey>> {
        let Some(path) = self.config()?.signing_key else { return Ok(None) };
        read_key(&self.project()?.join(path)).map(Some).map_err(|error| error.at("signing_key"))
    }

    /// Signs the acknowledged events, reading only those that are new. Refuses a history that does
    /// not extend its last checkpoint, since one origin must never sign two different trees.
    pub(crate) fn sign(&self, history: &History, key: &PrivateKey) -> Result<Checkpoint> {
        history.require_head()?;
        let earlier = history.checkpoint()?;
        let size = history.len() - history.tail.past_head;
        let (mut tree, mut cursor) =
            history.cached_tree(earlier.as_ref().map_or(size, |earlier| earlier.size.min(size)));
        let is_earlier = |tree: &Tree| {
            earlier
                .as_ref()
                .is_some_and(|earlier| earlier.size == tree.size && earlier.root == tree.root())
        };
        let mut extends = is_earlier(&tree);
        history.scan_from(&mut cursor, |event| {
            if event.seq() < size {
                tree.push(merkle::leaf(event.hash()));
                extends |= is_earlier(&tree);
            }
            Ok(())
        })?;
        let path = history.checkpoint_path();
        if earlier.is_some() && !extends {
            return Err(Error::damaged(format!(
                "{} was cut short or rewritten after its last checkpoint",
                history.session()
            ))
            .hint(format!(
                "{} is the evidence; restore the session from an archive, or go on in a fork",
                path.display()
            )));
        }
        if size == history.len() {
            history.write_snapshot(TREE, cursor, |out| {
                out.write_all(&[&size.to_le_bytes(), tree.peaks.as_flattened()].concat())
            });
        }
        let signed = Checkpoint::sign(history.origin_of(history.own())?, size, tree.root(), key);
        tracing::debug!(session = %history.session(), events = size, "signed a checkpoint");
        let is_here = path.starts_with(self.session_dir(history.session()));
        if is_here
            && earlier.as_ref() != Some(&signed)
            && self.storage_of(history.session())? == Some(SessionStorage::Live)
        {
            self.files.replace_durably(&path, signed.text.as_bytes())?;
        }
        Ok(signed)
    }
}
