//! Knows a folder again after a name was erased from its path.
//!
//! The older steps of a session then have the folder's copy, and any later ones have its true path.

use crate::error::Result;
use crate::event::Event;
use crate::event::own::{ContentCopied, OwnData};
use crate::store::Content;
use crate::text::paths::plain;

/// No folder has a longer path.
const MAX_PATH_BYTES: u64 = 4096;

/// A folder of a session, from whose path a name was erased.
#[derive(Clone)]
pub(crate) struct ErasedFolder {
    /// Its path with the marker, in the plain form.
    copy: String,
    /// How long its true path is, if that was an item of its own.
    true_length: Option<usize>,
    /// `None` until an erasure has been taken in.
    erasure: Option<Moment>,
}

/// When an event was recorded.
#[derive(Clone, Copy)]
struct Moment {
    seq: u64,
    millis: i64,
}

impl ErasedFolder {
    /// `None` if nothing was erased from `folder`.
    pub(crate) fn new(folder: &str) -> Option<Self> {
        let is_copy = folder.contains(ContentCopied::MARKER);
        is_copy.then(|| Self { copy: plain(folder), true_length: None, erasure: None })
    }

    /// Takes in the next event of the session, to find the erasure that made the copy.
    pub(crate) fn take_in(&mut self, event: Event<'_>, content: &mut Content) -> Result<()> {
        if event.type_name() != ContentCopied::TYPE || self.true_length.is_some() {
            return Ok(());
        }
        let moment = Moment { seq: event.seq(), millis: event.timestamp().millis() };
        self.erasure.get_or_insert(moment);
        let links = ContentCopied::links(event);
        for link in links.iter().filter(|link| link.original.size <= MAX_PATH_BYTES) {
            let text = content.text(&link.original)?;
            if let Some(text) = text.filter(|text| plain(text) == self.copy) {
                let not_plain = text.len().saturating_sub(self.copy.len());
                self.true_length = (link.original.size as usize).checked_sub(not_plain);
                self.erasure = Some(moment);
                break;
            }
        }
        Ok(())
    }

    /// Whether the event at `seq` came after the erasure. Only such an event can have the true path.
    pub(crate) fn was_erased_before(&self, seq: u64) -> bool {
        self.erasure.is_some_and(|erasure| erasure.seq < seq)
    }

    /// Whether the erasure had been made by this time.
    pub(crate) fn was_erased_by(&self, millis: i64) -> bool {
        self.erasure.is_some_and(|erasure| erasure.millis <= millis)
    }

    /// The plain `path` as the copies have it, if it is this folder or lies in it.
    pub(crate) fn copy_of_inner(&self, path: &str) -> Option<String> {
        let folder = first_parts(path, self.copy.split('/').count())?;
        let fits = self.true_length.is_none_or(|length| length == folder.len())
            && ContentCopied::could_stand_for(&self.copy, folder);
        fits.then(|| format!("{}{}", self.copy, &path[folder.len()..]))
    }

    /// The plain `folder` as the copies have it, if this folder lies in it.
    pub(crate) fn copy_of_outer(&self, folder: &str) -> Option<String> {
        let copy = first_parts(&self.copy, folder.split('/').count())?;
        ContentCopied::could_stand_for(copy, folder).then(|| copy.to_owned())
    }
}

/// The first `count` parts of `path`, if it has as many.
fn first_parts(path: &str, count: usize) -> Option<&str> {
    let mut ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
    ends.nth(count.checked_sub(1)?).map(|end| &path[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_folder_of_the_same_shape_and_length_is_the_erased_one() {
        let folder = ErasedFolder {
            true_length: Some(11),
            ..ErasedFolder::new("/home/_ERASED_/p").unwrap()
        };
        assert_eq!(folder.copy_of_inner("/home/ann/p/a").unwrap(), "/home/_ERASED_/p/a");
        for other in ["/home/anna/p/a", "/home/ann/q/a", "/home/a/b/p/a", "/home/ann"] {
            assert_eq!(folder.copy_of_inner(other), None, "{other}");
        }
        assert_eq!(folder.copy_of_outer("/home/ann").unwrap(), "/home/_ERASED_");
        assert_eq!(folder.copy_of_outer("/srv/ann"), None);
    }
}
