//! The viewer as one HTML file, with a session's data inside it.

use std::io::Write;

use serde::Serialize;

use super::page::document;
use crate::error::{Error, Result};
use crate::ops::viewer::FilePart;

/// Writes the next part of the file.
pub(crate) fn write_part(out: &mut dyn Write, part: FilePart<'_>) -> Result<()> {
    let html = match part {
        FilePart::Bundle(bundle) => document(&data_element("bundle", bundle)?, "'none'"),
        FilePart::Cards { block, cards } => data_element(&format!("cards-{block}"), &cards)?,
        FilePart::Appendix(appendix) => data_element("appendix", appendix)?,
    };
    out.write_all(html.as_bytes()).map_err(Error::output)
}

/// An element that holds `data` as JSON. With no `<` in it, nothing in the data can end the element.
fn data_element(id: &str, data: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(data).map_err(Error::encoding)?.replace('<', "\\u003c");
    Ok(format!("<script type=\"application/json\" id=\"{id}\">{json}</script>\n"))
}
