//! For an agent that looks into a step: what ran inside it, and a slice of its data.

use serde::Serialize;
use serde_json::Value;

use super::cat::{CatRequest, read_item};
use super::context::Context;
use super::steps::{Step, StepSource};
use super::warnings;
use crate::error::{Error, Result};
pub(crate) use crate::review::SliceRequest;
use crate::review::{RowSlice, ShownTable, slice_rows, summary};
use crate::session::SessionChoice;

/// Some rows of an item of content.
#[derive(Serialize)]
pub(crate) struct ItemSlice {
    #[serde(flatten)]
    pub(crate) table: ShownTable,
    /// How many rows match the search, in all.
    pub(crate) matching: usize,
    /// The `start` of the next slice, if any rows are left.
    pub(crate) next_start: Option<usize>,
    /// Whether a secret in the item was masked.
    pub(crate) masked: bool,
    /// Whether the item was erased, and these rows are of its copy without the text.
    pub(crate) copy: bool,
    /// If the item is a table, figures for each of its columns.
    pub(crate) summary: Option<Value>,
}

/// Finds the step that a REF names, from which a caller can go to its parts.
pub(crate) fn find_step(
    context: &mut Context<'_>,
    session: &SessionChoice,
    reference: &str,
) -> Result<Step> {
    let (session, seq) = context.resolve(session, reference)?;
    warnings::of_trust(context.observer, &session);
    Ok(StepSource::new(context.store(), session)?.step(seq))
}

/// Reads an item of content as rows, and gives those that `wanted` asks for.
pub(crate) fn slice(
    context: &mut Context<'_>,
    item: &CatRequest,
    wanted: &SliceRequest,
) -> Result<ItemSlice> {
    let (item, bytes) = read_item(context, item)?;
    let data = item.datum(&bytes);
    let RowSlice { table, matching } = slice_rows(&data, wanted).map_err(Error::refused)?;
    let rows = &table.rows;
    // A last row that was cut short to fit is given again, at the start of the next slice.
    let is_cut = |cell: &Value| cell.as_str().is_some_and(|text| text.ends_with('…'));
    let last_row = rows.last().filter(|_| rows.len() > 1);
    let whole_rows = rows.len() - usize::from(last_row.is_some_and(|row| row.iter().any(is_cut)));
    let next_start = Some(wanted.start.saturating_add(whole_rows)).filter(|next| *next < matching);
    Ok(ItemSlice {
        table,
        matching,
        next_start,
        masked: item.reference.masked,
        copy: context.store().content().is_copy(&item.reference)?,
        summary: summary(&data),
    })
}
