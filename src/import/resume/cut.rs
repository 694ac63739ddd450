//! Copies a transcript with the steps that a fork keeps, and no others.
//!
//! A dry run of the import tells which lines belong to which steps.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

use foldhash::{HashMap, HashSet};
use serde_json::json;

use super::rewrite::{with_field, with_folder_moved, without_calls};
use super::spool::RecordSpool;
use crate::error::{Error, Result};
use crate::event::{EventHash, Source};
use crate::fold::Seq;
use crate::import::client::Client;
use crate::import::file::TranscriptFile;
use crate::import::formats;
use crate::import::input::json::RawObject;
use crate::import::input::transcript::TranscriptReader;
use crate::import::output::destination::Destination;
use crate::import::output::step_lines::{LineSteps, StepsByLine};
use crate::import::plan::jobs_for;
use crate::import::report::ImportReport;
use crate::session::OpenSession;
use crate::store::{History, Store};

/// A transcript that holds only the steps which a fork keeps.
pub(crate) struct CutTranscript {
    pub(crate) client: Client,
    /// The folder in which the agent was working.
    pub(crate) folder: Option<String>,
    /// Where the original transcript is from.
    source: Source,
    spool: RecordSpool<RecordRole>,
    /// The working folders that Codex's records state, as JSON strings.
    stated_folders: BTreeSet<String>,
}

/// How a record bears on where a client can resume from.
#[derive(Clone, Copy)]
enum RecordRole {
    Reasoning,
    Compaction,
    Turn,
    Other,
}

impl RecordRole {
    fn of(record: &RawObject<'_>) -> Self {
        let is_compaction = || record.name("subtype").is_some_and(|it| it == "compact_boundary");
        match record.kind().as_str() {
            "response_item" if record.object("payload").kind() == "reasoning" => Self::Reasoning,
            "system" if is_compaction() => Self::Compaction,
            "response_item" | "user" | "assistant" => Self::Turn,
            _ => Self::Other,
        }
    }
}

/// Cuts the transcript of `parent` down to the steps in `kept`, which are in log order.
///
/// With no `transcript`, it takes the one that gave the last of them. It refuses a file that holds
/// none of them.
pub(crate) fn cut_transcript(
    store: &Store,
    parent: &OpenSession,
    kept: &[Seq],
    transcript: Option<&Path>,
) -> Result<CutTranscript> {
    let last_kept = u64::from(kept.last().copied().unwrap_or_default());
    let remembered = parent
        .history
        .segments()
        .filter(|segment| segment.end.next_seq > last_kept)
        .filter_map(|segment| store.transcript_of(&segment.session))
        .find(|path| path.is_file());
    let path = transcript.or(remembered.as_deref()).ok_or_else(|| {
        Error::refused("the session's transcript is gone, or was not recorded with content")
            .hint("name it with --transcript FILE, or import it with --content")
    })?;
    let file = formats::identify(path)?.filter(|file| file.subagent.is_none());
    let client = file.as_ref().and_then(|file| Client::named(file.format.name));
    let Some((file, client)) = file.zip(client) else {
        return Err(Error::refused(format!(
            "{} is no transcript of Claude Code or Codex",
            path.display()
        )));
    };
    let spool = RecordSpool::new().map_err(cannot_spool)?;
    let (source, stated_folders) = (file.source(), BTreeSet::new());
    let mut cut = CutTranscript { client, folder: None, source, spool, stated_folders };
    let kept = kept.iter().map(|step| parent.graph.hash(*step)).collect();
    cut.copy_records(path, &steps_by_line(store, &parent.history, client, file, &kept)?)?;
    cut.drop_unfinished_end();
    if cut.spool.records.is_empty() {
        return Err(Error::refused(format!(
            "{} holds none of the steps that are kept",
            path.display()
        )));
    }
    tracing::debug!(file = %path.display(), records = cut.spool.records.len(), "cut the transcript");
    Ok(cut)
}

fn cannot_spool(cause: io::Error) -> Error {
    Error::io("write in", &std::env::temp_dir(), cause)
}

/// For each line of `file` that gives steps of `history`, which of them are among the `kept`.
fn steps_by_line(
    store: &Store,
    history: &History,
    client: Client,
    file: TranscriptFile,
    kept: &HashSet<EventHash>,
) -> Result<BTreeMap<u64, LineSteps>> {
    let path = file.path.clone();
    let destination = Destination::new(store, store.config()?.masker, false);
    let mut ignored = ImportReport::default();
    let mut lines = Some(StepsByLine { file: &path, kept, by_number: BTreeMap::new() });
    for job in jobs_for(vec![file], &mut ignored) {
        let mut sink = destination.dry_run(history)?;
        sink.step_lines = lines;
        client.reader()(&job.files, &mut sink, &mut ignored)?;
        lines = sink.step_lines;
    }
    Ok(lines.map(|lines| lines.by_number).unwrap_or_default())
}

impl CutTranscript {
    /// Copies the records at `path` up to the last that has a kept step, without dropped steps.
    fn copy_records(&mut self, path: &Path, lines: &BTreeMap<u64, LineSteps>) -> Result<()> {
        let dropped_keys: BTreeSet<_> = lines.values().flat_map(|line| &line.dropped).collect();
        let last_kept_line =
            lines.iter().rfind(|(_, steps)| steps.has_kept_step).map_or(0, |(line, _)| *line);
        let mut is_last_usage_kept = false;
        // For each record that is left out, the parent that its children take in its place.
        let mut substitute_parents = HashMap::<String, String>::default();
        let mut reader = TranscriptReader::open(path)?;
        while let Some(record) = reader.next(&mut ImportReport::default())? {
            let fields = record.fields();
            let payload = fields.object("payload");
            let steps = lines.get(&record.line);
            let is_usage = fields.kind() == "token_usage_record" || payload.kind() == "token_count";
            let copy = match steps {
                Some(steps) if !steps.dropped.is_empty() => steps
                    .has_kept_step
                    .then(|| without_calls(&record.json, &steps.dropped))
                    .flatten(),
                // Codex goes on from the running total in the repeat of a row, which can come late.
                None if is_usage => is_last_usage_kept.then(|| record.json.clone()),
                // Claude Code's other records are outside the conversation, and can tell of later steps.
                None if self.client == Client::ClaudeCode && !fields.has("uuid") => None,
                None if call_id(&payload).is_some_and(|id| dropped_keys.contains(&id)) => None,
                _ => (record.line <= last_kept_line).then(|| record.json.clone()),
            };
            if is_usage && steps.is_some() {
                is_last_usage_kept = copy.is_some();
            }
            let old_parent = fields.get("parentUuid").map_or("null", |parent| parent.json());
            let parent =
                substitute_parents.get(old_parent).map_or(old_parent, String::as_str).to_owned();
            if let Some(copy) = copy {
                if self.folder.is_none() {
                    self.folder = fields.string("cwd").or(payload.string("cwd"));
                }
                self.stated_folders.extend(stated_folder(&payload).map(Into::into));
                let copy = with_field(&copy, "parentUuid", old_parent, &parent);
                self.spool.push(&copy, RecordRole::of(&fields)).map_err(cannot_spool)?;
            } else if let Some(uuid) = fields.get("uuid") {
                substitute_parents.insert(uuid.json().to_owned(), parent);
            }
        }
        self.spool.finish().map_err(cannot_spool)
    }

    /// Drops the records at the end that a client cannot resume from.
    ///
    /// The API refuses reasoning that leads to nothing, and a compaction without its summary hides
    /// all that came before it.
    fn drop_unfinished_end(&mut self) {
        let records = &mut self.spool.records;
        for index in (0..records.len()).rev() {
            match records[index].note {
                RecordRole::Reasoning => drop(records.remove(index)),
                RecordRole::Compaction => records.truncate(index),
                RecordRole::Turn => break,
                RecordRole::Other => {}
            }
        }
    }

    /// Where a session is from that the client resumes from this transcript under the id `id`.
    pub(super) fn source_as(&self, id: &str) -> Source {
        Source { session_id: id.to_owned(), ..self.source.clone() }
    }

    /// Writes the transcript to `out`, as that of the client's session `id`, working in `folder`.
    pub(super) fn write_as(&self, id: &str, folder: &Path, out: &mut dyn Write) -> io::Result<()> {
        let folder = json!(folder.to_string_lossy()).to_string();
        let mut next_ordinal = None;
        self.spool.for_each(|original| {
            let record = RawObject::parse(original);
            let mut line = match (self.client, record.get("sessionId")) {
                (Client::Codex, _) => original.replace(&self.source.session_id, id),
                (Client::ClaudeCode, Some(old)) => {
                    with_field(original, "sessionId", old.json(), &json!(id).to_string())
                }
                (Client::ClaudeCode, None) => original.to_owned(),
            };
            if let Some(old) = record.get("cwd") {
                line = with_field(&line, "cwd", old.json(), &folder);
            }
            // Codex takes its folder and its sandbox's roots from these, wherever it is started.
            if ["session_meta", "turn_context", "event_msg"].contains(&record.kind().as_str()) {
                line = self
                    .stated_folders
                    .iter()
                    .fold(line, |line, old| with_folder_moved(&line, old, &folder));
            }
            if let Some(old) = record.count("ordinal") {
                let ordinal = next_ordinal.unwrap_or(old);
                line = with_field(&line, "ordinal", &old.to_string(), &ordinal.to_string());
                next_ordinal = Some(ordinal + 1);
            }
            writeln!(out, "{line}")
        })
    }
}

/// The id of the tool call that the payload of one of Codex's records is about.
fn call_id(payload: &RawObject<'_>) -> Option<String> {
    payload.name("call_id").or_else(|| payload.object("item").name("id"))
}

/// The working folder that the payload of one of Codex's records states, as a JSON string.
fn stated_folder<'a>(payload: &RawObject<'a>) -> Option<&'a str> {
    Some(payload.get("cwd").or_else(|| payload.object("thread_settings").get("cwd"))?.json())
}
