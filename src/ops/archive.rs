//! Writes a session to an archive file, or moves old sessions to the store's own archive.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Serialize, Serializer};

use super::context::Context;
use super::warnings;
use crate::error::{Error, Result};
use crate::event::{EventHash, SessionId};
use crate::governance::{RetentionOutcome, RetentionRule, archive_old_sessions};
use crate::session::{OpenSession, SessionChoice};
use crate::store::archive::Manifest;
use crate::store::{self, History, Store, read_start};

/// The first two bytes of a gzip file, and so of an archive.
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Which session to archive, and where.
#[derive(Default)]
pub(crate) struct ArchiveRequest {
    pub(crate) session: SessionChoice,
    /// The file to write. By default, `SESSION.tar.gz` in the current folder.
    pub(crate) path: Option<PathBuf>,
    /// Whether to leave out all content, and the salts that would let it be guessed.
    pub(crate) without_content: bool,
}

/// An archive that has been written, read back and verified.
#[derive(Debug, Serialize)]
pub(crate) struct Archived {
    #[serde(serialize_with = "serialize_lossy")]
    pub(crate) path: PathBuf,
    /// The last event of the archived history.
    pub(crate) head: EventHash,
    pub(crate) manifest: Manifest,
    /// The length of that history, inherited events included.
    #[serde(skip)]
    pub(crate) events: u64,
}

/// Which sessions count as old, and what to keep of them.
pub(crate) struct ArchiveOldRequest {
    /// How long ago a session's last event must be.
    pub(crate) older_than: Duration,
    /// Whether to move sessions that never recorded their end too.
    pub(crate) include_unended: bool,
    /// Whether to leave the content out of the archives. The store keeps it either way.
    pub(crate) without_content: bool,
}

/// Writes a session, its inherited history and their content to one file.
pub(crate) fn archive(context: &mut Context<'_>, request: &ArchiveRequest) -> Result<Archived> {
    let store = context.store_for_copying()?;
    let session_id = context.session_id(&request.session)?;
    let path = request.path.clone().unwrap_or_else(|| format!("{session_id}.tar.gz").into());
    check_destination(store, &path)?;
    let history = self_contained_history(context, store, &session_id)?;
    let with_content = !request.without_content;
    tracing::debug!(session = %session_id, file = %path.display(), with_content, "archiving");
    if with_content {
        store.note_copy(&session_id, &path);
    }
    let manifest =
        context.reading("archiving", None, || store.archive(&history, &path, with_content))?;
    Ok(Archived { path, head: history.head(), manifest, events: history.len() })
}

/// Moves each old session to the store's archive, unless a fork that stays needs it.
pub(crate) fn archive_old(
    context: &mut Context<'_>,
    request: &ArchiveOldRequest,
) -> Result<RetentionOutcome> {
    let store = context.store_for_copying()?;
    let rule = RetentionRule {
        now: store::now(),
        age_ms: i64::try_from(request.older_than.as_millis()).unwrap_or(i64::MAX),
        unended: request.include_unended,
        with_content: !request.without_content,
    };
    context.note_if_empty()?;
    let mut moved = 0;
    archive_old_sessions(store, &rule, &mut |session, copied| {
        warnings::of_copied(context.observer, session, copied);
        context.observer.progress("archiving sessions", moved, None);
        moved += 1;
    })
}

/// A session's history, once any pending policy and withdrawals are recorded in it.
///
/// The archive then gives the same trust in a store that has neither these settings nor the later
/// events of the ancestors.
fn self_contained_history(
    context: &mut Context<'_>,
    store: &Store,
    session_id: &SessionId,
) -> Result<History> {
    let history = store.history(session_id)?;
    if history.ancestors().is_empty() && store.config()?.policy.is_none() {
        // Nothing can be pending, so there is no need to read the graph.
        return Ok(history);
    }
    let mut session = OpenSession::open(store, session_id)?;
    let copied = session.record_pending(store)?;
    warnings::of_copied(context.observer, &session, &copied);
    Ok(session.history)
}

/// Refuses unless `path` is free, or is an empty file or an earlier archive outside the store.
fn check_destination(store: &Store, path: &Path) -> Result<()> {
    if path.as_os_str() == "-" || path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(Error::refused(format!("{} is not a regular file", path.display()))
            .hint("an archive is read back and verified, so give -o the name of a file"));
    }
    if let Some(folder) = path.parent().filter(|folder| *folder != "" && !folder.is_dir()) {
        return Err(Error::refused(format!("there is no folder {}", folder.display())));
    }
    let is_file_of_store = match (path.canonicalize(), store.root().canonicalize()) {
        (Ok(existing), Ok(root)) => existing.starts_with(root),
        _ => false,
    };
    // A file that cannot be opened leaves this empty, as one that is not there does.
    let start = read_start(path, 2).unwrap_or_default();
    if is_file_of_store || !(start.is_empty() || start == GZIP_MAGIC) {
        let message = format!("{} exists, and is not an archive to replace", path.display());
        return Err(Error::refused(message).hint("give -o another name"));
    }
    Ok(())
}

/// Serialises a path as it is displayed, where serde would refuse one that is not UTF-8.
pub(super) fn serialize_lossy<S: Serializer>(
    path: &Path,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
