//! Names the formats that are known, and that no importer reads.

use std::path::Path;

use super::common::sqlite::is_database;
use crate::import::input::json::RawObject;
use crate::import::input::transcript::{JsonRecord, TranscriptReader};
use crate::import::report::{ImportReport, UnsupportedFormat};
use crate::store::read_start;

/// How a format is told.
enum Sign {
    /// One of the file's first records passes this test.
    Record(fn(&RawObject<'_>) -> bool),
    /// Likewise, for a format that an importer would otherwise take for its own.
    Lookalike(fn(&RawObject<'_>) -> bool),
    /// All of the file's first records pass this test.
    Only(fn(&RawObject<'_>) -> bool),
    /// It is an SQLite database whose schema has all these words.
    Schema(&'static [&'static str]),
}

use Sign::{Lookalike, Only, Record, Schema};

/// Each format, as its sign and what a file in it is. The first that fits counts.
#[rustfmt::skip]
const FORMATS: &[(Sign, UnsupportedFormat)] = &[
    (Lookalike(is_qwen_transcript), named("a transcript of Qwen Code")),
    (Lookalike(|it| it.has("qwen_code_version")), named("the stream-json output of Qwen Code")),
    (Lookalike(is_amp_thread), named("a transcript of Amp")),
    (Lookalike(|it| is_init(it) && is_amp_id(it, "session_id")), named("the stream-json output of Amp")),
    (Record(is_start_of_gemini_stream),
        named("the stream-json output of Gemini CLI").hint("import the session that it saved under ~/.gemini/tmp")),
    (Record(is_start_of_cursor_stream),
        named("the stream-json output of Cursor").hint("import the transcript that it saved under ~/.cursor/projects")),
    (Only(|it| it.kind() == "result" && has_all(it, &["session_id", "num_turns", "total_cost_usd"])),
        named("the bare result of `claude -p`").hint("it has no steps; add --verbose, or import the transcript under ~/.claude/projects")),
    (Record(|it| has_all(it, &["display", "pastedContents", "project"])),
        named("Claude Code's history of prompts").hint("the transcripts are under ~/.claude/projects")),
    (Record(|it| has_all(it, &["step_index", "source", "type", "created_at"])), named("a transcript of Antigravity")),
    (Record(is_kiro_transcript), named("a transcript of Kiro CLI")),
    (Record(|it| it.kind() == "session_start" && has_all(it, &["id", "title", "owner"])), named("a transcript of Factory Droid")),
    (Record(|it| it.kind() == "metadata" && has_all(it, &["protocol_version", "created_at"])), named("a transcript of Kimi Code")),
    (Record(|it| has_all(it, &["sessionId", "workspaceDirectory", "history"])), named("a transcript of Continue")),
    (Record(|it| it.kind() == "user_input" && it.object("user_input").has("user_response")), named("a transcript of Windsurf")),
    (Lookalike(is_roo_request), named("a task of Roo Code or Kilo Code")),
    (Record(is_copilot_chat), named("a transcript of Copilot Chat in VS Code")),
    (Record(|it| has_all(it, &["sessionId", "chatMessages", "timeline"])), named("a transcript in Copilot CLI's first format")),
    (Record(is_chatgpt_export), named("an export of ChatGPT")),
    (Record(|it| has_all(it, &["uuid", "chat_messages"])), named("an export of Claude.ai")),
    (Schema(&["TABLE cursorDiskKV"]),
        named("Cursor's state database").hint("import the transcripts under ~/.cursor/projects")),
    (Schema(&["TABLE blobs (id TEXT PRIMARY KEY, data BLOB)", "TABLE meta"]),
        named("a database of Cursor's CLI").hint("import the transcripts under ~/.cursor/projects")),
    (Schema(&["TABLE ItemTable"]), named("the state database of VS Code or an editor built on it")),
    (Schema(&["TABLE `trajectory_meta`"]), named("a database of Antigravity")),
    (Schema(&["TABLE conversations_v2"]), named("a database of Kiro CLI")),
    (Schema(&["TABLE sessions", "working_dir TEXT", "content_json TEXT"]), named("a database of Goose")),
    (Schema(&["TABLE sessions", "model_config TEXT", "end_reason TEXT"]),
        named("a database of Hermes").hint("import what `hermes sessions export` writes")),
    (Schema(&["TABLE sessions", "parent_session_id TEXT", "completion_tokens"]), named("a database of Crush, or of OpenCode's first client")),
    (Schema(&[]), named("an SQLite database of an unknown program")),
];

const fn named(name: &'static str) -> UnsupportedFormat {
    UnsupportedFormat { name, hint: None }
}

impl UnsupportedFormat {
    const fn hint(self, hint: &'static str) -> Self {
        Self { hint: Some(hint), ..self }
    }
}

/// The format of the file at `path`, which no importer reads, if it is a known one.
pub(in crate::import) fn unsupported_format(path: &Path) -> Option<UnsupportedFormat> {
    const MAX_LINES: usize = 20;
    // Opening a pipe would block.
    if !path.is_file() {
        return None;
    }
    if let Some(start) = start_of_database(path) {
        let has = |word: &&str| memchr::memmem::find(&start, word.as_bytes()).is_some();
        return first_format(|sign| matches!(sign, Schema(words) if words.iter().all(has)));
    }
    let mut reader = TranscriptReader::open_start(path).ok()?;
    for _ in 0..MAX_LINES {
        reader.read_line(&mut ImportReport::default()).ok()?;
    }
    let records: Vec<_> = reader.take_ready().collect();
    let records: Vec<_> = records.iter().map(JsonRecord::fields).collect();
    first_format(|sign| match sign {
        Record(test) | Lookalike(test) => records.iter().any(test),
        Only(test) => !records.is_empty() && records.iter().all(test),
        Schema(_) => false,
    })
}

/// Whether `record` shows that its file only resembles a format that is supported.
pub(super) fn is_lookalike(record: &RawObject<'_>) -> bool {
    first_format(|sign| matches!(sign, Lookalike(test) if test(record))).is_some()
}

fn first_format(fits: impl Fn(&Sign) -> bool) -> Option<UnsupportedFormat> {
    FORMATS.iter().find(|(sign, _)| fits(sign)).map(|(_, format)| *format)
}

/// The first pages of an SQLite database, where the tables that it began with are defined.
///
/// They are read as bytes, since to open the database could disturb the program that owns it.
fn start_of_database(path: &Path) -> Option<Vec<u8>> {
    read_start(path, 256 << 10).ok().filter(|start| is_database(start))
}

fn has_all(record: &RawObject<'_>, fields: &[&str]) -> bool {
    fields.iter().all(|field| record.has(field))
}

fn is_init(record: &RawObject<'_>) -> bool {
    record.name("subtype").is_some_and(|subtype| subtype == "init") && record.has("session_id")
}

/// The clients that were built from it print the same record, with their own models.
fn is_start_of_gemini_stream(record: &RawObject<'_>) -> bool {
    let is_its_model = |model: String| model == "auto" || model.contains("gemini");
    record.kind() == "init"
        && has_all(record, &["session_id", "timestamp"])
        && record.name("model").is_some_and(is_its_model)
}

/// Claude Code prints the same record, with its tools and other names for the source of a key.
fn is_start_of_cursor_stream(record: &RawObject<'_>) -> bool {
    is_init(record)
        && !record.has("tools")
        && matches!(record.name("apiKeySource").as_deref(), Some("env" | "flag" | "login"))
}

/// Its records are linked as Claude Code's are, but hold messages in Gemini's form.
fn is_qwen_transcript(record: &RawObject<'_>) -> bool {
    has_all(record, &["parentUuid", "sessionId"])
        && (record.has("systemPayload") || record.object("message").has("parts"))
}

/// Whether `record` is a request to the model, in either file of a task. These are as Cline's, but
/// give their mode as XML, and in later versions their protocol.
pub(super) fn is_roo_request(record: &RawObject<'_>) -> bool {
    let shown = record.get("say").and_then(|_| record.string("text")).unwrap_or_default();
    let shown = RawObject::in_text(&shown);
    let sent = || record.get("role").and_then(|_| record.text("content"));
    let request = shown.string("request").or_else(sent).unwrap_or_default();
    let details = request.rsplit_once("<environment_details>").map_or("", |(_, details)| details);
    shown.has("apiProtocol") || details.contains("\n# Current Mode\n<slug>")
}

fn is_amp_id(record: &RawObject<'_>, field: &str) -> bool {
    record.name(field).is_some_and(|id| id.starts_with("T-"))
}

fn is_amp_thread(record: &RawObject<'_>) -> bool {
    has_all(record, &["v", "messages"]) && is_amp_id(record, "id")
}

fn is_kiro_transcript(record: &RawObject<'_>) -> bool {
    has_all(record, &["version", "kind"])
        && has_all(&record.object("data"), &["message_id", "content"])
}

/// The whole chat, the first line of a log of changes to it, or the start of a log of its events.
fn is_copilot_chat(record: &RawObject<'_>) -> bool {
    has_all(record, &["requests", "responderUsername"])
        || (record.has("kind") && has_all(&record.object("v"), &["version", "requests"]))
        || (record.kind() == "session.start" && record.object("data").has("vscodeVersion"))
}

fn is_chatgpt_export(record: &RawObject<'_>) -> bool {
    let first_node = || record.object("mapping").first_value();
    record.has("title") && first_node().is_some_and(|node| node.object().has("parent"))
}
