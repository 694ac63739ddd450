//! A copy of a transcript that holds the steps which a fork keeps, and no others.
//!
//! The importer reads the transcript once more, writing nothing, and so tells which lines belong
//! to which steps.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

use foldhash::HashMap;
use serde_json::{Value, json};

use super::live::Client;
use super::raw::Object;
use super::survey::{self, Format, Survey};
use super::target::Importer;
use super::transcript::Transcript;
use super::{ImportReport, claude, codex};
use crate::error::{Error, Result};
use crate::event::{EventHash, Source};
use crate::store::{History, Store};

/// A step, or a change to one, that a line gave.
pub(super) struct Trace {
    pub(super) file: Rc<Path>,
    pub(super) line: u64,
    pub(super) key: String,
    /// `None` if the log does not hold the step.
    pub(super) step: Option<EventHash>,
}

#[derive(Default)]
struct Line {
    has_kept: bool,
    /// The keys of its other steps.
    dropped: Vec<String>,
}

pub(crate) struct Cut {
    pub(crate) client: Client,
    /// Where the agent was working.
    pub(crate) folder: Option<String>,
    /// The transcript's own id.
    source: Source,
    records: Vec<String>,
}

impl Cut {
    /// Refuses a file that holds none of the steps that are kept.
    pub(crate) fn of(
        store: &Store,
        history: &History,
        path: &Path,
        is_kept: impl Fn(EventHash) -> bool,
    ) -> Result<Self> {
        let survey = Survey::of(path)?.filter(|survey| survey.subagent.is_none());
        let client = Client::ALL
            .into_iter()
            .find(|it| Some(it.format()) == survey.as_ref().map(|it| it.format));
        let (Some(survey), Some(client)) = (survey, client) else {
            return Err(Error::refused(format!(
                "{} is no transcript of Claude Code or Codex",
                path.display()
            )));
        };
        let (source, mut unheard) = (survey.source(), ImportReport::default());
        let importer = Importer::new(store, store.config()?.masker, false);
        let mut lines = BTreeMap::<u64, Line>::new();
        for group in survey::grouped(vec![survey], &mut unheard) {
            let mut trial = importer.trial(history, group.first())?;
            trial.trail = Some(Vec::new());
            let read =
                if group.first().format == Format::Codex { codex::read } else { claude::read };
            read(&group, &mut trial, &mut unheard)?;
            for trace in trial.trail.into_iter().flatten().filter(|trace| *trace.file == *path) {
                let line = lines.entry(trace.line).or_default();
                match trace.step.is_some_and(&is_kept) {
                    true => line.has_kept = true,
                    false => line.dropped.push(trace.key),
                }
            }
        }
        let mut cut = Self { client, folder: None, source, records: Vec::new() };
        cut.take_records(path, &lines)?;
        match cut.records.is_empty() {
            true => Err(Error::refused(format!(
                "{} holds none of the steps that are kept",
                path.display()
            ))),
            false => Ok(cut),
        }
    }

    fn take_records(&mut self, path: &Path, lines: &BTreeMap<u64, Line>) -> Result<()> {
        let (mut transcript, mut is_usage_kept) = (Transcript::open(path)?, false);
        // For each record that is left out, the parent that its children take in its place.
        let mut bypassed = HashMap::<String, String>::default();
        let dropped: BTreeSet<_> = lines.values().flat_map(|line| &line.dropped).collect();
        let last = lines.iter().rfind(|(_, line)| line.has_kept).map_or(0, |(number, _)| *number);
        while let Some(entry) = transcript.next(&mut ImportReport::default())? {
            let (record, line) = (Object::parse(&entry.json), lines.get(&entry.line));
            let payload = record.object("payload");
            let is_usage = record.kind() == "token_usage_record" || payload.kind() == "token_count";
            let text = match line {
                Some(line) if !line.dropped.is_empty() => without_calls(&entry.json, line),
                // Codex goes on from the running total in the repeat of a usage row, which can come late.
                None if is_usage => is_usage_kept.then(|| entry.json.clone()),
                // Claude Code's other records are no part of the conversation, and can tell of later steps.
                None if self.client == Client::ClaudeCode && !record.has("uuid") => None,
                None if payload
                    .name("call_id")
                    .or(payload.object("item").name("id"))
                    .is_some_and(|id| dropped.contains(&id)) =>
                {
                    None
                }
                _ => (entry.line <= last).then(|| entry.json.clone()),
            };
            if is_usage && line.is_some() {
                is_usage_kept = text.is_some();
            }
            let stated = record.get("parentUuid").map_or("null", |parent| parent.json());
            let parent = bypassed.get(stated).map_or(stated, String::as_str).to_owned();
            let Some(text) = text else {
                bypassed.extend(record.get("uuid").map(|uuid| (uuid.json().to_owned(), parent)));
                continue;
            };
            self.folder =
                self.folder.take().or_else(|| record.string("cwd").or(payload.string("cwd")));
            self.records.push(with_field(&text, "parentUuid", stated, &parent));
        }
        self.drop_loose_ends();
        Ok(())
    }

    /// The API refuses reasoning that leads to nothing, and a compaction without its summary hides all.
    fn drop_loose_ends(&mut self) {
        for at in (0..self.records.len()).rev() {
            let record = Object::parse(&self.records[at]);
            match (record.kind().as_str(), record.object("payload").kind().as_str()) {
                ("response_item", "reasoning") => drop(self.records.remove(at)),
                ("system", _)
                    if record.name("subtype").is_some_and(|it| it == "compact_boundary") =>
                {
                    self.records.truncate(at)
                }
                ("response_item" | "user" | "assistant", _) => break,
                _ => {}
            }
        }
    }

    /// The transcript as that of session `id`, working in `folder`; and where that session is from.
    pub(crate) fn renamed(&self, id: &str, folder: &Path) -> (String, Source) {
        let (mut text, folder) = (String::new(), json!(folder.to_string_lossy()).to_string());
        let mut next_ordinal = None;
        let stated = |record: &String| {
            let payload = Object::parse(record).object("payload");
            Some(
                payload
                    .get("cwd")
                    .or(payload.object("thread_settings").get("cwd"))?
                    .json()
                    .to_owned(),
            )
        };
        let old_folders: BTreeSet<_> = self.records.iter().filter_map(stated).collect();
        for original in &self.records {
            let record = Object::parse(original);
            let mut line = match (self.client, record.get("sessionId")) {
                (Client::Codex, _) => original.replace(&self.source.session_id, id),
                (_, Some(old)) => {
                    with_field(original, "sessionId", old.json(), &json!(id).to_string())
                }
                _ => original.clone(),
            };
            if let Some(old) = record.get("cwd") {
                line = with_field(&line, "cwd", old.json(), &folder);
            }
            // Codex takes its folder and its sandbox's roots from these, wherever it is started.
            if ["session_meta", "turn_context", "event_msg"].contains(&record.kind().as_str()) {
                line = old_folders.iter().fold(line, |line, old| moved(&line, old, &folder));
            }
            if let Some(old) = record.count("ordinal") {
                let ordinal = next_ordinal.unwrap_or(old);
                line = with_field(&line, "ordinal", &old.to_string(), &ordinal.to_string());
                next_ordinal = Some(ordinal + 1);
            }
            text.extend([&line, "\n"]);
        }
        (text, Source { session_id: id.to_owned(), ..self.source.clone() })
    }
}

/// Changes the text itself, since a model checks the signature on what it wrote.
fn with_field(record: &str, field: &str, old: &str, new: &str) -> String {
    let forms = [":", ": "].map(|colon| format!("\"{field}\"{colon}"));
    let found = forms.iter().find(|key| record.contains(&format!("{key}{old}")));
    found.map_or(record.to_owned(), |key| {
        record.replacen(&format!("{key}{old}"), &format!("{key}{new}"), 1)
    })
}

/// Both folders are JSON strings. Paths under the old one move with it.
fn moved(record: &str, old: &str, new: &str) -> String {
    let [open_old, open_new] =
        [old, new].map(|folder| format!("{}/", folder.trim_end_matches('"')));
    let pieces = record.split(old).map(|piece| piece.replace(&open_old, &open_new));
    pieces.collect::<Vec<_>>().join(new)
}

/// A record of several calls or results, with only those that are kept. `None` if that cannot be.
fn without_calls(json: &str, line: &Line) -> Option<String> {
    let mut record: Value = serde_json::from_str(json).ok().filter(|_| line.has_kept)?;
    let blocks = record.get_mut("message")?.get_mut("content")?.as_array_mut()?;
    let is_of = |block: &Value, key: &String| block["id"] == **key || block["tool_use_id"] == **key;
    if !line.dropped.iter().all(|key| blocks.iter().any(|block| is_of(block, key))) {
        return None;
    }
    blocks.retain(|block| !line.dropped.iter().any(|key| is_of(block, key)));
    let has_more = !blocks.is_empty();
    record.as_object_mut()?.remove("toolUseResult");
    has_more.then(|| record.to_string())
}
