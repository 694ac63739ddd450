//! Runs a fold over a history: from its start, or from the fold's cached snapshot.

use crate::error::Result;
use crate::fold::{Fold, ResumableFold, Seq};
use crate::store::{Cursor, History, SnapshotKind};

/// Folds the whole of `history`, reading and checking every byte of it.
///
/// Returns the state, and where in the history it ends.
pub(crate) fn fold_history<F: Fold + Default>(history: &History) -> Result<(F, Cursor)> {
    let (mut fold, mut cursor) = (F::default(), Cursor::default());
    fold_from(history, &mut cursor, &mut fold)?;
    Ok((fold, cursor))
}

/// Gives `fold` each event of `history` after `cursor`, and leaves `cursor` after the last.
pub(crate) fn fold_from(
    history: &History,
    cursor: &mut Cursor,
    fold: &mut impl Fold,
) -> Result<()> {
    history.scan_from(cursor, |event| fold.step(event))
}

/// Like [`fold_history`], but goes on from the cached snapshot if there is a sound one, and saves a
/// new snapshot if many events came after it.
pub(crate) fn fold_history_with_cache<F: ResumableFold>(history: &History) -> Result<(F, Cursor)> {
    fold_history_saving_after(history, F::SNAPSHOT_AFTER)
}

/// Like [`fold_history_with_cache`], and saves a snapshot once it has folded this many `new_events`.
pub(super) fn fold_history_saving_after<F: ResumableFold>(
    history: &History,
    new_events: Seq,
) -> Result<(F, Cursor)> {
    let mut resumed = ResumedFold::<F>::read(history);
    fold_from(history, &mut resumed.cursor, &mut resumed.fold)?;
    resumed.save_after(history, new_events);
    Ok((resumed.fold, resumed.cursor))
}

/// Like [`fold_history_with_cache`] for two folds, which share one pass over the events that both lack.
pub(crate) fn fold_pair_with_cache<A: ResumableFold, B: ResumableFold>(
    history: &History,
) -> Result<(A, B)> {
    let (mut first, mut second) =
        (ResumedFold::<A>::read(history), ResumedFold::<B>::read(history));
    if first.cursor == second.cursor {
        history.scan_from(&mut first.cursor, |event| {
            first.fold.step(event).and_then(|()| second.fold.step(event))
        })?;
        second.cursor = first.cursor;
    } else {
        fold_from(history, &mut first.cursor, &mut first.fold)?;
        fold_from(history, &mut second.cursor, &mut second.fold)?;
    }
    first.save_after(history, A::SNAPSHOT_AFTER);
    second.save_after(history, B::SNAPSHOT_AFTER);
    Ok((first.fold, second.fold))
}

/// A fold that started from its cached snapshot, if there was a sound one.
struct ResumedFold<F> {
    fold: F,
    cursor: Cursor,
    /// How many events the snapshot had.
    cached: Seq,
}

impl<F: ResumableFold> ResumedFold<F> {
    const KIND: SnapshotKind =
        SnapshotKind { name: F::SNAPSHOT_NAME, version: F::SNAPSHOT_VERSION };

    fn read(history: &History) -> Self {
        let (fold, cursor) =
            history.read_snapshot(Self::KIND, F::read_snapshot).unwrap_or_default();
        Self { cached: fold.events_folded(), fold, cursor }
    }

    /// Saves a snapshot, if it has folded this many `new_events`.
    fn save_after(&self, history: &History, new_events: Seq) {
        let (cached, folded) = (self.cached, self.fold.events_folded() - self.cached);
        tracing::debug!(session = %history.session(), fold = F::SNAPSHOT_NAME, cached, folded, "folded");
        if folded >= new_events {
            history.write_snapshot(Self::KIND, self.cursor, |out| self.fold.write_snapshot(out));
        }
    }
}
