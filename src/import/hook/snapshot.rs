//! Records how a [`Listing`] of a project's files differs from the one before.
//!
//! Changes that a tool call made amend that call. Those found at a prompt, and a first listing, are
//! events of their own.

use serde::Serialize;
use serde_json::json;

use super::listing::{FileState, ListedFile, Listing, ProjectFiles};
use crate::error::Result;
use crate::event::own::{FilesSeen, SeenFile};
use crate::event::{Drafter, EventHash, Json, Kind, Masker, Payload, SessionId};
use crate::session::SessionWriter;
use crate::store::{History, HookJob, Store};

/// A snapshot is split into events of this many files, so that each stays well under its limit.
const FILES_PER_EVENT: usize = 1000;
/// How many of a session's last events are searched for a call at first.
const FIRST_REACH: u64 = 256;

/// Why a snapshot is taken.
#[derive(Clone, Copy)]
pub(super) enum SnapshotTrigger<'a> {
    /// The user has sent a prompt, and may have edited files before it.
    Prompt,
    /// The tool call that has this id in the client has finished.
    ToolCall(&'a str),
}

/// Where in the store a snapshot goes.
pub(super) struct SnapshotTarget {
    session_id: SessionId,
    /// The tool call after which it was taken.
    call: Option<EventHash>,
}

impl SnapshotTarget {
    /// Finds the target for `trigger` in a session. `None` if the session lacks the tool call.
    pub(super) fn find(
        store: &Store,
        session_id: SessionId,
        trigger: SnapshotTrigger<'_>,
        job: &HookJob,
    ) -> Result<Option<Self>> {
        let SnapshotTrigger::ToolCall(call_id) = trigger else {
            return Ok(Some(Self { session_id, call: None }));
        };
        // The call is nearly always among the last events, so the search widens only as needed.
        let history = store.history(&session_id)?;
        let mut reach = FIRST_REACH;
        loop {
            let call = Self::call_among_last(&history, reach, call_id, job)?;
            if call.is_some() || reach >= history.len() {
                return Ok(call.map(|call| Self { session_id, call: Some(call) }));
            }
            reach = reach.saturating_mul(16);
        }
    }

    /// The step for the call `call_id`, if it is among the last `count` events.
    fn call_among_last(
        history: &History,
        count: u64,
        call_id: &str,
        job: &HookJob,
    ) -> Result<Option<EventHash>> {
        let mut with_id = None;
        // A call that Codex makes from a script has an id of its own, and belongs to the script's step.
        let mut last_script = None;
        history.scan_range(history.len().saturating_sub(count)..history.len(), |event| {
            if event.kind() == Kind::ToolCalled {
                let facts = event.facts();
                let mut ids =
                    facts.source_ids.into_iter().flat_map(Json::items).filter_map(Json::as_str);
                if ids.any(|id| id == call_id) {
                    with_id = Some(event.hash());
                } else if event.timestamp() <= job.time()
                    && facts.tool_name.is_some_and(|tool| tool == "exec")
                {
                    last_script = Some(event.hash());
                }
            }
            Ok(())
        })?;
        Ok(with_id.or(last_script))
    }
}

/// A file that differs from the last listing.
struct FileChange {
    path: String,
    /// `None` if it is gone.
    state: Option<FileState>,
}

/// The data of the `step_amended` that gives a tool call the changes that it made.
#[derive(Serialize)]
struct CallChanges {
    subject: EventHash,
    /// Always true. It tells a snapshot from what the call itself said that it wrote.
    files_seen: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    writes: Vec<SeenFile>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unsettled: Vec<SeenFile>,
}

/// Appends the changes in `listing` to `target`, and saves the listing for the next snapshot.
pub(super) fn record_snapshot(
    store: &Store,
    target: &SnapshotTarget,
    job: &HookJob,
    mut listing: Listing,
    masker: Masker,
) -> Result<()> {
    let previous = ProjectFiles::last_recorded(store, job, &listing.files.root);
    let is_first = previous.is_none();
    let changes = changes_since(previous.unwrap_or_default(), &mut listing);
    tracing::debug!(session = %target.session_id, changes = changes.len(), is_first, "took a snapshot");
    let mut chunks: Vec<_> = changes.chunks(FILES_PER_EVENT).collect();
    // That a project is empty, or that a call changed nothing, is worth knowing too.
    if chunks.is_empty() && (is_first || target.call.is_some()) {
        chunks.push(&[]);
    }
    let mut drafter = Drafter::new(masker);
    let mut drafts = Vec::new();
    for chunk in chunks {
        let mut seen = FilesSeen { after: target.call, ..FilesSeen::default() };
        let mut content = Vec::new();
        for (number, change) in (1..).zip(chunk) {
            let entry = describe(change, number, &mut listing, &drafter, &mut content)?;
            let is_unsettled = change.state == Some(FileState::Unsettled);
            if is_unsettled { &mut seen.unsettled } else { &mut seen.files }.push(entry);
        }
        if is_first && drafts.is_empty() {
            let root = listing.files.root.to_string_lossy().into_owned();
            content.push(drafter.payload("folder", root, true)?);
        }
        let mut draft = match target.call {
            Some(subject) if !is_first => {
                let FilesSeen { files: writes, unsettled, .. } = seen;
                let data = CallChanges { subject, files_seen: true, writes, unsettled };
                drafter
                    .own(&json!({ "event": Kind::StepAmended.name(), "data": data }), job.time())?
            }
            _ => drafter.own_event(&seen, job.time())?,
        };
        draft.links_mut().content = content;
        drafts.push(draft);
    }
    // Should this stop halfway, the next listing must not be compared with an outdated one.
    store.forget_listing(&job.session);
    SessionWriter::new(store, &target.session_id).append(&drafts)?.all()?;
    store.save_listing(&job.session, &listing.files);
    Ok(())
}

/// The files of `listing` that differ from `previous`. A file that is now ignored has not gone.
///
/// A file that may have gone only after the hook was called is put back in `listing`, as unsettled.
fn changes_since(previous: ProjectFiles, listing: &mut Listing) -> Vec<FileChange> {
    let mut changes = Vec::new();
    for (path, file) in &listing.files.by_path {
        if !previous.by_path.get(path).is_some_and(|old| file.is_surely_same_as(old)) {
            changes.push(FileChange { path: path.clone(), state: Some(file.state) });
        }
    }
    for (path, old) in previous.by_path {
        if listing.files.by_path.contains_key(&path) {
            continue;
        }
        let state = if listing.may_have_gone_later(&path) {
            listing
                .files
                .by_path
                .insert(path.clone(), ListedFile { state: FileState::Unsettled, ..old });
            Some(FileState::Unsettled)
        } else {
            let is_still_there = std::fs::symlink_metadata(&path).is_ok_and(|file| !file.is_dir());
            is_still_there.then_some(FileState::Skipped)
        };
        changes.push(FileChange { path, state });
    }
    changes
}

/// The entry for the `number`th change of an event. Its path and bytes are added to `content`.
fn describe(
    change: &FileChange,
    number: usize,
    listing: &mut Listing,
    drafter: &Drafter,
    content: &mut Vec<Payload>,
) -> Result<SeenFile> {
    let path_in = format!("file_{number}_path");
    content.push(drafter.payload(&path_in, change.path.clone(), true)?);
    let mut entry = SeenFile { path_in, absent: change.state.is_none(), ..SeenFile::default() };
    if let Some(FileState::Bytes { digest, size, masked, executable }) = change.state {
        let name = format!("file_{number}");
        entry.content = Some(name.clone());
        entry.executable = executable;
        // A file that was not read again is in the store already.
        let bytes = listing.new_bytes.remove(&change.path);
        let keep = bytes.is_some();
        content.push(Payload {
            name,
            bytes: bytes.unwrap_or_default(),
            size,
            digest,
            masked,
            keep,
            id: None,
        });
    }
    Ok(entry)
}
