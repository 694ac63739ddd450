//! Checks the `data` of a new event against its type.

use super::data::check_type;
use super::json::Json;
use super::kind::Kind;
use crate::error::{Error, Result, excerpt};

/// Refuses `data` that does not fit a known `kind`, naming the field.
pub(super) fn validate(kind: Kind, data: Json<'_>) -> Result<()> {
    let (Some(name), Err(error)) = (kind.name(), check_type(kind, data)) else {
        return Ok(());
    };
    let cause = reworded(&error);
    // Canonical JSON is one line, so the column is an offset into it.
    let field = key_at(data, error.column()).filter(|_| !cause.starts_with("missing field"));
    let path = field.map_or("data".to_owned(), |key| format!("data.{}", excerpt(key)));
    Err(Error::refused(format!("{path} of {name}: {cause}"))
        .hint(format!("schemas/data/{name}.json lists the fields; fields of your own are kept"))
        .caused_by(error))
}

/// The message of `error` for a user: without its position, Rust's type names or a long value.
fn reworded(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    let cause = cause.replace("u64", "a whole number").replace("i64", "a whole number");
    match cause.replace("f64", "a number").split_once(", expected ") {
        Some((found, wanted)) => format!("{}, expected {wanted}", excerpt(found)),
        None => cause,
    }
}

/// The key of the member of `object` that holds the byte in `column`, counted from 1.
fn key_at(object: Json<'_>, column: usize) -> Option<&str> {
    let mut members = object.member_spans();
    members.find(|(_, _, span)| column <= span.end + 1).map(|(key, ..)| key)
}
