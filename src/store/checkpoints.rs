//! Signs a history, and keeps its latest checkpoint beside its log.

use std::path::{Path, PathBuf};

use super::disk::parent_of;
use super::history::{Cursor, History, Segment};
use super::root::Store;
use super::scan;
use super::sessions::Residence;
use crate::error::{Error, Result};
use crate::event::merkle::{self, Tree};
use crate::event::{Checkpoint, PrivateKey};

pub(super) const CHECKPOINT: &str = "checkpoint";
const TREE: (&str, &str) = ("tree", "tree 1");

/// A small text file that a user named, as mail or an editor may have left it.
pub(crate) fn read_text(path: &Path, limit: usize) -> Result<String> {
    let bytes = super::disk::Files::os().read_small(path, limit + 1)?;
    let bytes =
        bytes.ok_or_else(|| Error::refused(format!("there is no file {}", path.display())))?;
    if bytes.len() > limit {
        return Err(Error::refused(format!(
            "{} is past the limit of {} KiB",
            path.display(),
            limit >> 10
        )));
    }
    Ok(crate::text::decode(&bytes).replace("\r\n", "\n").trim().to_owned() + "\n")
}

pub(crate) fn read_key(path: &Path) -> Result<PrivateKey> {
    PrivateKey::parse(read_text(path, 1 << 10)?.trim()).map_err(|error| error.at(path.display()))
}

impl History {
    fn checkpoint_path(&self) -> PathBuf {
        parent_of(&self.own.path).join(CHECKPOINT)
    }

    /// The one that lies beside the log, whoever signed it.
    pub(crate) fn checkpoint(&self) -> Result<Option<Checkpoint>> {
        let path = self.checkpoint_path();
        let text = self.files.read_small(&path, Checkpoint::MAX_BYTES)?;
        let parsed =
            text.map(|text| Checkpoint::parse(&String::from_utf8_lossy(&text))).transpose();
        parsed.map_err(|error| error.at(path.display()))
    }

    /// Needs no key, and so stops only someone who forgot to remove the checkpoint too.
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

    pub(crate) fn origin_of(&self, segment: &Segment) -> Result<String> {
        let file = self.open(segment)?;
        let first = scan::event_at(&file, 0)?
            .map_err(|cause| scan::damage(&file, &segment.session, 0, cause))?;
        Ok(Checkpoint::origin_of(&segment.session, first.get().hash()))
    }

    /// The tree as it was when last cached, if it has at most `limit` leaves.
    fn cached_tree(&self, limit: u64) -> (Tree, Cursor) {
        let cached = self.load_snapshot(TREE, |input, _| {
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
    /// The key in the settings.
    pub(crate) fn signing_key(&self) -> Result<Option<PrivateKey>> {
        let Some(path) = self.config()?.signing_key else { return Ok(None) };
        read_key(&self.project()?.join(path)).map(Some).map_err(|error| error.at("signing_key"))
    }

    /// Signs the acknowledged events, reading only those that are new. Refuses a history that does
    /// not extend its last checkpoint, since one origin must never sign two different trees.
    pub(crate) fn sign(&self, history: &History, key: &PrivateKey) -> Result<Checkpoint> {
        history.require_head()?;
        let (earlier, size) = (history.checkpoint()?, history.len() - history.leftovers.past_head);
        let (mut tree, mut cursor) =
            history.cached_tree(earlier.as_ref().map_or(size, |it| it.size.min(size)));
        let is_earlier = |tree: &Tree| {
            earlier.as_ref().is_some_and(|it| it.size == tree.size && it.root == tree.root())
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
            history.save_snapshot(TREE, cursor, |out| {
                out.write_all(&[&size.to_le_bytes(), tree.peaks.as_flattened()].concat())
            });
        }
        let signed = Checkpoint::sign(history.origin_of(history.own())?, size, tree.root(), key);
        let is_here = path.starts_with(self.session_dir(history.session()));
        if is_here
            && earlier.as_ref() != Some(&signed)
            && self.residence(history.session())? == Some(Residence::Live)
        {
            self.files.replace_durably(&path, signed.text.as_bytes())?;
        }
        Ok(signed)
    }
}
