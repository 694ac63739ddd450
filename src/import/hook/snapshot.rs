//! Records how a [`Listing`] differs from the one before: on the call that made the changes, or at
//! a prompt, on its own.

use serde_json::{Value, json};

use super::listing::{Files, Held, Listing};
use crate::error::Result;
use crate::event::{Draft, Drafter, EventHash, FILES_SEEN, Json, Kind, Masker, Payload, SessionId};
use crate::session::SessionWriter;
use crate::store::{Store, Ticket};

/// So that an event stays well under its limit.
const FILES_AN_EVENT: usize = 1000;

#[derive(Clone, Copy)]
pub(super) enum Occasion<'a> {
    Prompt,
    /// With the client's id for the call.
    Call(&'a str),
}

/// Where in the store a snapshot goes.
pub(super) struct Place {
    session: SessionId,
    call: Option<EventHash>,
}

impl Place {
    /// A call that Codex makes from a script has an id of its own, and belongs to the script's step.
    pub(super) fn find(
        store: &Store,
        session: SessionId,
        occasion: Occasion<'_>,
        ticket: &Ticket,
    ) -> Result<Option<Self>> {
        let Occasion::Call(id) = occasion else {
            return Ok(Some(Self { session, call: None }));
        };
        let (mut by_id, mut by_time) = (None, None);
        store.history(&session)?.scan(|event| {
            if event.kind() == Kind::ToolCalled {
                let facts = event.facts();
                let mut ids = facts.source_ids.into_iter().flat_map(Json::items);
                if ids.any(|known| known.as_str().is_some_and(|known| known == id)) {
                    by_id = Some(event.hash());
                } else if event.timestamp() <= ticket.time()
                    && facts.tool_name.is_some_and(|it| it == "exec")
                {
                    by_time = Some(event.hash());
                }
            }
            Ok(())
        })?;
        Ok(by_id.or(by_time).map(|call| Self { session, call: Some(call) }))
    }
}

pub(super) fn record(
    store: &Store,
    &Place { ref session, call }: &Place,
    ticket: &Ticket,
    mut listing: Listing,
    masker: Masker,
) -> Result<()> {
    let before = Files::last_recorded(store, ticket, &listing.files.root);
    let is_whole = before.is_none();
    let changes = changes(before.unwrap_or_default(), &mut listing);
    let mut chunks: Vec<_> = changes.chunks(FILES_AN_EVENT).collect();
    // That a call changed nothing is worth knowing too.
    chunks.extend((chunks.is_empty() && (is_whole || call.is_some())).then_some(&[][..]));
    let mut drafter = Drafter::new(masker);
    let mut drafts = Vec::<Draft>::new();
    for chunk in chunks {
        let (mut lists, mut content) = (describe(chunk), payloads(chunk, &mut listing, &drafter)?);
        if is_whole && drafts.is_empty() {
            let root = listing.files.root.to_string_lossy().into_owned();
            content.push(drafter.payload("folder", root, true)?);
        }
        let event = match call.filter(|_| !is_whole) {
            Some(call) => {
                (lists["subject"], lists["files_seen"]) = (json!(call), true.into());
                Kind::StepAmended.name().unwrap_or_default()
            }
            None => {
                let files = lists.as_object_mut().and_then(|lists| lists.remove("writes"));
                lists["files"] = files.unwrap_or(json!([]));
                call.into_iter().for_each(|call| lists["after"] = json!(call));
                FILES_SEEN
            }
        };
        let mut draft = drafter.own(&json!({ "event": event, "data": lists }), ticket.time())?;
        draft.links_mut().content = content;
        drafts.push(draft);
    }
    // Should this stop halfway, the next listing must not be taken against an outdated one.
    store.forget_listing(&ticket.session);
    SessionWriter::new(store, session).append(&drafts)?.all()?;
    store.save_listing(&ticket.session, &listing.files);
    Ok(())
}

/// Each file that differs; `None` for one that is gone. A file that is now ignored has not gone.
fn changes(before: Files, listing: &mut Listing) -> Vec<(String, Option<Held>)> {
    let mut changes = Vec::new();
    for (name, (stamp, held)) in &listing.files.by_path {
        let is_same = |old: &(_, Held)| {
            old.1 == *held && (old.0 == *stamp || matches!(held, Held::Bytes { .. }))
        };
        if *held == Held::Unsettled || !before.by_path.get(name).is_some_and(is_same) {
            changes.push((name.clone(), Some(*held)));
        }
    }
    for (name, (stamp, _)) in before.by_path {
        if listing.files.by_path.contains_key(&name) {
            continue;
        }
        let held = match std::fs::symlink_metadata(&name) {
            _ if listing.may_have_gone_later(&name) => Some(Held::Unsettled),
            Ok(file) if !file.is_dir() => Some(Held::Skipped),
            _ => None,
        };
        if held == Some(Held::Unsettled) {
            listing.files.by_path.insert(name.clone(), (stamp, Held::Unsettled));
        }
        changes.push((name, held));
    }
    changes
}

fn describe(changes: &[(String, Option<Held>)]) -> Value {
    let mut lists = json!({});
    for (number, (_, held)) in (1..).zip(changes) {
        let mut entry = json!({ "path_in": format!("file_{number}_path") });
        match held {
            Some(Held::Bytes { executable, .. }) => {
                entry["content"] = format!("file_{number}").into();
                if *executable {
                    entry["executable"] = true.into();
                }
            }
            None => entry["absent"] = true.into(),
            Some(Held::Skipped | Held::Unsettled) => {}
        }
        match &mut lists[if *held == Some(Held::Unsettled) { "unsettled" } else { "writes" }] {
            Value::Array(list) => list.push(entry),
            unset => *unset = json!([entry]),
        }
    }
    lists
}

fn payloads(
    changes: &[(String, Option<Held>)],
    listing: &mut Listing,
    drafter: &Drafter,
) -> Result<Vec<Payload>> {
    let mut payloads = Vec::new();
    for (number, (name, held)) in (1..).zip(changes) {
        payloads.push(drafter.payload(&format!("file_{number}_path"), name.clone(), true)?);
        if let Some(Held::Bytes { digest, size, masked, .. }) = *held {
            // A file that was not read again is in the store already.
            let bytes = listing.read.remove(name);
            let (name, keep) = (format!("file_{number}"), bytes.is_some());
            payloads.push(Payload {
                name,
                bytes: bytes.unwrap_or_default(),
                size,
                digest,
                masked,
                keep,
                id: None,
            });
        }
    }
    Ok(payloads)
}
