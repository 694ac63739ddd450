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
    let kind = SnapshotKind { name: F::SNAPSHOT_NAME, version: F::SNAPSHOT_VERSION };
    let (mut fold, mut cursor) = history.read_snapshot(kind, F::read_snapshot).unwrap_or_default();
    let cached = fold.events_folded();
    fold_from(history, &mut cursor, &mut fold)?;
    let folded = fold.events_folded() - cached;
    tracing::debug!(session = %history.session(), fold = F::SNAPSHOT_NAME, cached, folded, "folded");
    if folded >= new_events {
        history.write_snapshot(kind, cursor, |out| fold.write_snapshot(out));
    }
    Ok((fold, cursor))
}
