//! What a history says of an agent's files: its calls, and what the hooks saw after them.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::event::{ContentRef, Effects, Event, EventHash, FILES_SEEN, Json, Kind, Outcome};
use crate::fold::Seq;
use crate::session::OpenSession;

#[derive(Clone, Copy)]
pub(super) enum Seen {
    As { bytes: ContentRef, executable: bool },
    Absent,
    Skipped,
    Unsettled,
}

#[derive(Default)]
pub(super) struct Snapshot {
    /// Set if it lists the whole of this folder, and not only what changed.
    pub(super) folder: Option<ContentRef>,
    /// Each path, and what was there.
    pub(super) files: Vec<(ContentRef, Seen)>,
}

#[derive(Default)]
pub(super) struct Call {
    pub(super) tool: String,
    pub(super) input: Option<ContentRef>,
    /// The file's text before the call, if the transcript gave it.
    pub(super) before: Option<ContentRef>,
    pub(super) paths: Vec<ContentRef>,
    pub(super) worked: bool,
    /// Whether it could change files that it does not name.
    pub(super) is_command: bool,
}

/// A call, a snapshot, or a call with the snapshot taken after it.
#[derive(Default)]
pub(super) struct Change {
    /// The step that it stands or falls with. `None` if it came before any.
    pub(super) step: Option<Seq>,
    pub(super) millis: i64,
    pub(super) call: Option<Call>,
    pub(super) snapshot: Option<Snapshot>,
}

/// In the order in which they ended.
pub(super) fn changes(view: &OpenSession) -> Result<Vec<Change>> {
    let (mut calls, mut loose) = (BTreeMap::<Seq, Change>::new(), Vec::<Change>::new());
    let (mut prompts, mut seqs) = (Vec::new(), foldhash::HashMap::default());
    view.history.scan(|event| {
        let (seq, millis) = (event.seq() as Seq, event.timestamp().millis());
        let step = view.graph.amended_at(seq).unwrap_or(seq);
        if event.kind() == Kind::TaskAssigned && view.graph.agent(seq).is_empty() {
            prompts.push((millis, seq));
        } else if event.kind() == Kind::ToolCalled {
            seqs.insert(event.hash(), seq);
            let tool = view.graph.name(seq).to_owned();
            let is_command = Effects::of_tool(&tool).may_change_unnamed_files();
            let worked = view.graph.outcome(seq) == Some(Outcome::Succeeded);
            let call = Some(Call { tool, worked, is_command, ..Call::default() });
            calls.insert(seq, Change { step: Some(seq), millis, call, snapshot: None });
        } else if event.type_name() == FILES_SEEN {
            let after = event.data().get_str("after").and_then(|hash| EventHash::from_hex(&hash));
            let change = match after.and_then(|hash| calls.get_mut(seqs.get(&hash)?)) {
                Some(call) => call,
                None => match loose.last_mut().filter(|last| last.millis == millis) {
                    Some(same) => same,
                    None => loose.push_mut(Change::default()),
                },
            };
            change.add_snapshot(event, "files");
        }
        if let Some(change) = calls.get_mut(&step) {
            match event.data().get("files_seen") {
                Some(_) => change.add_snapshot(event, "writes"),
                None => change.add_call(event),
            }
        }
        Ok(())
    })?;
    let first_call = calls.values().map(|call| call.millis).min();
    for change in &mut loose {
        let nearest = prompts.iter().min_by_key(|(time, _)| time.abs_diff(change.millis));
        let is_start =
            nearest == prompts.first() && first_call.is_none_or(|it| it >= change.millis);
        change.step = nearest.filter(|_| !is_start).map(|it| it.1);
    }
    let mut changes: Vec<_> = loose.into_iter().chain(calls.into_values()).collect();
    // A transcript's own order is surer than its times.
    if changes.iter().any(|change| change.snapshot.is_some()) {
        changes.sort_by_key(|change| change.millis);
    }
    Ok(changes)
}

impl Change {
    fn add_call(&mut self, event: Event<'_>) {
        let Some(call) = &mut self.call else { return };
        call.input = event.content_named("input").or(call.input);
        call.before = event.content_named("before").or(call.before);
        for (_, path) in event.content().filter(|(name, _)| name.starts_with("path")) {
            if !call.paths.contains(&path) {
                call.paths.push(path);
            }
        }
    }

    fn add_snapshot(&mut self, event: Event<'_>, field: &str) {
        let content: foldhash::HashMap<_, _> = event.content().collect();
        self.millis = event.timestamp().millis();
        let snapshot = self.snapshot.get_or_insert_default();
        snapshot.folder = content.get("folder").copied().or(snapshot.folder);
        for list in [field, "unsettled"] {
            for entry in event.data().get(list).into_iter().flat_map(Json::items) {
                let item = |name| content.get(&entry.get_str(name)?).copied();
                let seen = match item("content") {
                    Some(bytes) => {
                        Seen::As { bytes, executable: entry.get("executable").is_some() }
                    }
                    None if list == "unsettled" => Seen::Unsettled,
                    None if entry.get("absent").is_some() => Seen::Absent,
                    None => Seen::Skipped,
                };
                snapshot.files.extend(item("path_in").map(|path| (path, seen)));
            }
        }
    }
}
