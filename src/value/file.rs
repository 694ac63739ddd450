//! Reads a file as plain data, in the format that its name or its bytes tell.

use std::rc::Rc;

use super::datum::{Datum, Table};
use super::delimited::DelimitedTable;
#[cfg(feature = "parquet")]
use super::parquet::read as read_parquet;
use crate::text::decode_if_valid;

impl Datum {
    /// The kind of a file that is not text.
    pub(crate) const BYTES: &str = "bytes";
    /// How the kind of a Parquet file that could not be read begins. It goes on to say why.
    const PARQUET: &str = "a Parquet file";

    /// Parses a file, whose `name` tells its format. One that is in no known format, or is not what
    /// its name says, is text, unless its bytes spell none.
    pub(crate) fn of_file(name: &str, bytes: &[u8]) -> Self {
        if Self::is_parquet(name, bytes) {
            return match read_parquet(bytes) {
                Ok(table) => Self::Table(table.into()),
                Err(why) => Self::Unreadable(format!("{} {why}", Self::PARQUET).into()),
            };
        }
        let Some(text) = decode_if_valid(bytes) else {
            return Self::Unreadable(Self::BYTES.into());
        };
        Self::parse_file(name, &text).unwrap_or_else(|_| Self::Text(text.into()))
    }

    /// Whether a file's name, or the marks at both its ends, say that it is Parquet.
    fn is_parquet(name: &str, bytes: &[u8]) -> bool {
        extension(name) == "parquet"
            || (bytes.len() > 12 && bytes.starts_with(b"PAR1") && bytes.ends_with(b"PAR1"))
    }

    /// Whether it is a file whose bytes are known, and only have no plain form.
    pub(crate) fn is_binary_file(&self) -> bool {
        matches!(self, Self::Unreadable(kind) if **kind == *Self::BYTES || kind.starts_with(Self::PARQUET))
    }

    /// Whether the file `name` is of delimited text, which does not say which of its cells are text.
    pub(crate) fn is_delimited(name: &str) -> bool {
        ["csv", "tsv"].contains(&&*extension(name))
    }

    /// Parses the text of a file. The error says why it is not in the format that `name` tells.
    pub(crate) fn parse_file(name: &str, text: &str) -> Result<Self, String> {
        let not_json = |cause: serde_json::Error| format!("it is not JSON: {cause}");
        match &*extension(name) {
            "csv" => DelimitedTable::read(text, b',').map(|table| typed_table(&table)),
            "tsv" => DelimitedTable::read(text, b'\t').map(|table| typed_table(&table)),
            "jsonl" | "ndjson" => {
                let lines = serde_json::Deserializer::from_str(text).into_iter();
                lines.collect::<Result<_, _>>().map(Self::List).map_err(not_json)
            }
            "json" => serde_json::from_str(text).map_err(not_json),
            _ => Ok(match serde_json::from_str(text) {
                Ok(parsed @ (Self::List(_) | Self::Map(_))) => parsed,
                _ => Self::Text(text.into()),
            }),
        }
    }
}

/// The end of a file's name after its last dot, in lower case.
fn extension(name: &str) -> String {
    name.rsplit_once('.').map_or("", |(_, extension)| extension).to_ascii_lowercase()
}

#[cfg(not(feature = "parquet"))]
fn read_parquet(_: &[u8]) -> Result<Table, String> {
    Err("(this agentlog was built without the feature `parquet`)".into())
}

/// Gives the cells of `table` their types. A column is of numbers if every cell that is not empty is
/// one, and none has a leading zero.
fn typed_table(table: &DelimitedTable) -> Datum {
    let column = |(at, name): (usize, &str)| {
        let cells = || table.rows.iter().map(|row| row.get(at).filter(|cell| !cell.is_empty()));
        let has_decimal_commas = table.has_decimal_commas(at);
        let number = |cell: Option<&str>| match cell.map(str::trim) {
            None => Some(Datum::Null),
            Some(cell) if has_decimal_commas => {
                cell.replace(',', ".").parse().ok().map(Datum::Number)
            }
            Some(cell) => cell.parse().ok().map(Datum::Number),
        };
        let text = |cell: Option<&str>| cell.map_or(Datum::Null, |cell| Datum::Text(cell.into()));
        let numbers: Option<_> = cells().map(number).collect();
        (name.into(), numbers.unwrap_or_else(|| cells().map(text).collect()))
    };
    // A separator at the end of every line makes no column.
    let is_used = |(at, name): &(usize, &str)| {
        !name.is_empty() || table.rows.iter().any(|row| !row[*at].is_empty())
    };
    let columns = table.names.iter().enumerate().filter(is_used).map(column).collect();
    Datum::Table(Rc::new(Table { rows: table.rows.len(), columns }))
}
