//! CSV, one row an event, in which no cell can run as a formula.

use std::io::{self, Write};

use serde_json::{Map, Value, json};

use super::ExportSource;
use super::record::Record;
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

pub(super) fn write(export: &ExportSource, out: &mut dyn Write) -> Result<()> {
    // Without this mark, Excel takes the file for the machine's old code page.
    write!(out, "\u{feff}").map_err(Error::output)?;
    let mut table = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(out);
    let unwrapped = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        other => io::Error::other(format!("{other:?}")),
    };
    table.write_record(COLUMNS).map_err(unwrapped).map_err(Error::output)?;
    export.each(|record| {
        let cells = cells(&record);
        table
            .write_record(COLUMNS.map(|column| inert(cells.get(column))))
            .map_err(unwrapped)
            .map_err(Error::output)
    })?;
    table.flush().map_err(Error::output)
}

fn cells(record: &Record) -> Map<String, Value> {
    let names = |are_outputs: bool| {
        let files = record
            .artifacts
            .iter()
            .filter(|it| it.kind != "content" && it.is_output == are_outputs);
        files.map(|it| it.name.as_str()).collect::<Vec<_>>().join("\n")
    };
    let links: Vec<_> =
        record.links.iter().map(|link| format!("{}:{}", link.relation, link.hash)).collect();
    let content: Map<_, _> = record
        .artifacts
        .iter()
        .filter_map(|it| Some((it.name.clone(), json!(it.content.as_ref()?))))
        .collect();
    let more = [
        ("timestamp", json!(record.timestamp)),
        ("name", json!(record.name)),
        ("duration_ms", json!(record.data.get("duration_ms").filter(|it| it.is_number()))),
        ("links", links.join(" ").into()),
        ("reads", names(false).into()),
        ("writes", names(true).into()),
        ("content", json!(Some(content).filter(|it| !it.is_empty()))),
    ];
    record.facts().into_iter().chain(more).map(|(name, value)| (name.to_owned(), value)).collect()
}

/// Where the list separator is a semicolon or a tab, a spreadsheet starts a cell after one too.
fn inert(value: Option<&Value>) -> String {
    let text = match value {
        None | Some(Value::Null) => return String::new(),
        Some(Value::Number(number)) => return number.to_string(),
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
    };
    let (mut cell, mut is_at_start) = (String::new(), true);
    for character in text.chars() {
        if is_at_start && "=+-@＝＋－＠".contains(character) {
            cell.push('\'');
        }
        is_at_start = ";\t\r\n".contains(character)
            || (is_at_start && (character.is_whitespace() || character == '"'));
        match character.is_control() && character != '\n' {
            true => cell.extend(character.escape_unicode()),
            false => cell.push(character),
        }
    }
    cell
}
