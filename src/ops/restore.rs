//! Brings an archive into the store.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;

use super::context::Context;
use crate::error::Result;
use crate::event::{EventHash, SessionId};
use crate::governance::{DEFAULT_MAX_ARCHIVE_BYTES, follow_erasure, open_archive};
pub(crate) use crate::store::RestoreChange;
use crate::store::Store;
use crate::store::archive::UnpackedArchive;
use crate::text::counted;

/// Which archive to restore, and what to require of it.
#[derive(Default)]
pub(crate) struct RestoreRequest {
    pub(crate) archive: PathBuf,
    /// A hash that its history must hold.
    pub(crate) expect: Option<EventHash>,
    /// The most bytes that it may unpack to. By default, 8 GiB.
    pub(crate) max_bytes: Option<u64>,
}

/// What a restore did.
#[derive(Debug, Serialize)]
pub(crate) struct Restored {
    /// The session that was archived.
    pub(crate) session_id: SessionId,
    /// Its ancestors from the root on, and then that session.
    pub(crate) sessions: Vec<RestoredSession>,
    #[serde(skip)]
    pub(crate) content: RestoredContent,
}

/// What a restore did to one session.
#[derive(Debug, Serialize)]
pub(crate) struct RestoredSession {
    pub(crate) session_id: SessionId,
    pub(crate) change: RestoreChange,
    /// How many of its own events the archive holds.
    #[serde(skip)]
    pub(crate) events: u64,
}

/// How much of the content that the history refers to came with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RestoredContent {
    /// All of it is in the store. There may be none.
    Complete { items: u64 },
    /// The archive has all of it, but some was erased in this store, and stays erased.
    PartlyErasedHere,
    /// The archive lacks this many items.
    LeftOut { items: u64 },
}

/// Verifies an archive, and adds its sessions and content to the store.
///
/// A damaged log is mended first, if the archive proves what it held. Content that the archive records as erased is erased here too, unless it has to be kept.
pub(crate) fn restore(context: &mut Context<'_>, request: &RestoreRequest) -> Result<Restored> {
    let store = context.store_for_copying()?;
    let max_bytes = request.max_bytes.unwrap_or(DEFAULT_MAX_ARCHIVE_BYTES);
    let (archive, verification) = context
        .reading("verifying", None, || open_archive(&request.archive, max_bytes, request.expect))?;
    verification.require_intact()?;
    for warning in &verification.warnings {
        context.observer.warn(warning);
    }
    let manifest = &archive.manifest;
    tracing::debug!(session = %manifest.session_id, file = %request.archive.display(), "restoring");
    for warning in &context.reading("checking", None, || store.mend_from(&archive))? {
        context.observer.warn(warning);
    }
    let changes = context.reading("restoring", None, || store.restore(&archive))?;
    if manifest.content_present > 0 {
        store.note_copy(&manifest.session_id, &request.archive);
    }
    apply_erasures(context, store, &archive)?;
    let sessions = manifest.sessions.iter().zip(changes).map(|(archived, change)| {
        RestoredSession { session_id: archived.session_id.clone(), change, events: archived.events }
    });
    Ok(Restored {
        session_id: manifest.session_id.clone(),
        sessions: sessions.collect(),
        content: restored_content(store, &archive),
    })
}

/// Erases from the store what `archive` records as erased.
fn apply_erasures(
    context: &mut Context<'_>,
    store: &Store,
    archive: &UnpackedArchive,
) -> Result<()> {
    let source = format!("the archive of {}", archive.manifest.session_id);
    let followed = follow_erasure(store, archive.erased(), "restore", &source, BTreeSet::new())?;
    for warning in &followed.warnings {
        context.observer.warn(warning);
    }
    if followed.items_erased > 0 {
        let items = counted(followed.items_erased, "item");
        context.observer.note(&format_args!("erased {items} here too, as the archive has"));
    }
    Ok(())
}

fn restored_content(store: &Store, archive: &UnpackedArchive) -> RestoredContent {
    let (manifest, mut content) = (&archive.manifest, store.content());
    if manifest.content_present < manifest.content_items {
        RestoredContent::LeftOut { items: manifest.content_items - manifest.content_present }
    } else if archive.items().any(|id| content.is_erased(id).unwrap_or(false)) {
        RestoredContent::PartlyErasedHere
    } else {
        RestoredContent::Complete { items: manifest.content_items }
    }
}
