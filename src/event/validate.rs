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
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    let cause = cause.replace("u64", "a whole number").replace("i64", "a whole number");
    let cause = match cause.replace("f64", "a number").split_once(", expected ") {
        Some((found, wanted)) => format!("{}, expected {wanted}", excerpt(found)),
        None => cause,
    };
    // Canonical JSON is one line, so the column is an offset into it.
    let mut end = 0;
    let field = data.members().find(|(key, value)| {
        end += key.len() + value.text().len() + 4;
        error.column() <= end + 1 && !cause.starts_with("missing field")
    });
    let place = field.map_or("data".to_owned(), |(key, _)| format!("data.{}", excerpt(key)));
    Err(Error::refused(format!("{place} of {name}: {cause}"))
        .hint(format!("schemas/data/{name}.json lists the fields; fields of your own are kept")))
}
