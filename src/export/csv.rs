//! CSV, one row an event, in which no cell can run as a formula.

use std::io;

use foldhash::HashMap;
use serde_json::{Map, Value, json};

use super::exporter::{ExportWriter, Exporter};
use super::reader::for_each_record;
use super::record::{Artifact, EventRecord};
use super::source::ExportSource;
use crate::error::{Error, Result};

const COLUMNS: [&str; 19] = [
    "seq",
    "hash",
    "session_id",
    "timestamp",
    "event",
    "name",
    "agent",
    "outcome",
    "duration_ms",
    "state",
    "live",
    "verdict",
    "admitted",
    "signer",
    "links",
    "reads",
    "writes",
    "data",
    "content",
];
/// A further column, which is there only if the log tells what steps used from what they only saw.
const REACH_COLUMN: &str = "reach";
/// A last column, which is there only if an ancestor has withdrawn trust outside the exported log.
const WITHDRAWN_COLUMN: &str = "withdrawn";

/// A spreadsheet takes a cell that starts with one of these for a formula.
const FORMULA_STARTS: &str = "=+-@＝＋－＠";
/// A spreadsheet may start a new cell after one of these, depending on its list separator.
const CELL_BREAKS: &str = ";\t\r\n";

/// The `csv` format.
pub(super) struct Csv;

impl Exporter for Csv {
    fn name(&self) -> &'static str {
        "csv"
    }

    fn write(&self, source: &ExportSource, out: &mut ExportWriter<'_>) -> Result<()> {
        let mut columns = COLUMNS.to_vec();
        if source.graph().has_evidence_of_use() {
            columns.push(REACH_COLUMN);
        }
        if !source.session().pending().inheritance.withdrawn.is_empty() {
            columns.push(WITHDRAWN_COLUMN);
        }
        // Without a byte order mark, Excel reads the file in the machine's legacy code page.
        write!(out, "\u{feff}")?;
        let mut table =
            csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(out.stream());
        table.write_record(&columns).map_err(cannot_write)?;
        for_each_record(source, |record| {
            let cells = cells(&record);
            let row = columns.iter().map(|column| cells.get(column).map(cell_text));
            table.write_record(row.map(Option::unwrap_or_default)).map_err(cannot_write)
        })?;
        table.flush().map_err(Error::output)
    }
}

/// Unwraps the system's own error, whose kind tells a closed pipe from a failure.
fn cannot_write(error: csv::Error) -> Error {
    Error::output(match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        other => io::Error::other(format!("{other:?}")),
    })
}

/// The values of a record's row, by column.
fn cells(record: &EventRecord) -> HashMap<&'static str, Value> {
    let links: Vec<_> =
        record.links.iter().map(|link| format!("{}:{}", link.relation.name(), link.hash)).collect();
    let content: Map<_, _> = (record.artifacts.iter())
        .filter_map(|artifact| Some((artifact.name.clone(), json!(artifact.content.as_ref()?))))
        .collect();
    let duration_ms = record.data.get("duration_ms").filter(|value| value.is_number());
    let more = [
        ("timestamp", json!(record.timestamp)),
        ("name", json!(record.name)),
        ("duration_ms", json!(duration_ms)),
        ("links", links.join(" ").into()),
        ("reads", names(record.reads())),
        ("writes", names(record.writes())),
        ("content", if content.is_empty() { Value::Null } else { content.into() }),
    ];
    record.flat_fields().chain(more).collect()
}

/// The names of `artifacts`, one a line.
fn names<'a>(artifacts: impl Iterator<Item = &'a Artifact>) -> Value {
    artifacts.map(|artifact| artifact.name.as_str()).collect::<Vec<_>>().join("\n").into()
}

fn cell_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => escape_for_spreadsheet(text),
        other => escape_for_spreadsheet(&other.to_string()),
    }
}

/// Puts an apostrophe before whatever could start a formula, and spells out control characters.
fn escape_for_spreadsheet(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    let mut could_start_cell = true;
    for character in text.chars() {
        if could_start_cell && FORMULA_STARTS.contains(character) {
            escaped.push('\'');
        }
        let is_skipped_at_start = || character.is_whitespace() || character == '"';
        could_start_cell =
            CELL_BREAKS.contains(character) || (could_start_cell && is_skipped_at_start());
        if character.is_control() && character != '\n' {
            escaped.extend(character.escape_unicode());
        } else {
            escaped.push(character);
        }
    }
    escaped
}
