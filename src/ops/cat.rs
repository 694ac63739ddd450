//! The bytes of one item of an event's content.

use serde::{Serialize, Serializer};

use super::context::Context;
use crate::error::Result;
use crate::event::{ContentId, ContentRef};
use crate::session::{ContentItem, RequestBody, SessionChoice};

/// What to ask of [`cat`].
pub(crate) struct CatRequest {
    pub(crate) session: SessionChoice,
    pub(crate) reference: String,
    /// The item's name, or a file that the step read or wrote. Not needed if there is only one item.
    pub(crate) name: Option<String>,
}

/// An item of content.
#[derive(Serialize)]
pub(crate) struct ItemBytes {
    pub(crate) name: String,
    pub(crate) id: ContentId,
    pub(crate) size: u64,
    /// Whether a secret in it was masked, so that these are not the exact bytes.
    pub(crate) masked: bool,
    /// Whether it was erased, and these are the bytes of its copy without the text. `id` and `size` are the original's.
    pub(crate) copy: bool,
    #[serde(rename = "text", serialize_with = "as_text")]
    pub(crate) bytes: Vec<u8>,
}

fn as_text<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&String::from_utf8_lossy(bytes))
}

/// Reads an item of content. Refuses, saying why, if it was erased with no copy, or not kept.
pub(crate) fn cat(context: &mut Context<'_>, request: &CatRequest) -> Result<ItemBytes> {
    let (item, bytes) = read_item(context, request)?;
    Ok(ItemBytes {
        copy: context.store().content().is_copy(&item.reference)?,
        name: item.name,
        id: item.reference.id,
        size: item.reference.size,
        masked: item.reference.masked,
        bytes,
    })
}

pub(super) fn read_item(
    context: &mut Context<'_>,
    request: &CatRequest,
) -> Result<(ContentItem, Vec<u8>)> {
    let (session, seq) = context.resolve(&request.session, &request.reference)?;
    let is_in_parts = session.event(seq)?.get().content_named(RequestBody::ADDED).is_some();
    if is_in_parts && request.name.as_deref() == Some("request") {
        let RequestBody { bytes, item } =
            RequestBody::of(&session, &mut context.store().content(), seq)?;
        let reference = ContentRef { size: bytes.len() as u64, ..item };
        return Ok((
            ContentItem { name: "request".into(), reference, file: None, is_value: false },
            bytes,
        ));
    }
    let item = ContentItem::named(&session, seq, request.name.as_deref())?;
    let bytes = item.bytes(context.store(), &session, seq)?;
    Ok((item, bytes))
}
