//! The body of a request to a model, put together from what each call added to the one before.
//!
//! Every call sends the whole conversation. So a long request is stored as the item
//! `request_added`, with `data.request_parts` to say how that and the earlier request make it up.

use serde::{Deserialize, Serialize};

use super::open::OpenSession;
use crate::error::{Error, Result};
use crate::event::{ContentRef, Event, Json};
use crate::fold::Seq;
use crate::store::{Content, StoredItem};

/// A stretch of a request's body.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum RequestPart {
    /// The next so many bytes of `request_added`.
    Added(usize),
    /// An offset and a length in the body of the call before.
    Earlier(usize, usize),
}

/// The whole body of a request.
pub(crate) struct RequestBody {
    pub(crate) bytes: Vec<u8>,
    /// The step's own item. It is flagged as masked if any part of the body is.
    pub(crate) item: ContentRef,
}

impl RequestBody {
    /// The name of the item that holds what a request added.
    pub(crate) const ADDED: &str = "request_added";
    /// The `via` of the edge to the call whose reply a request holds.
    pub(crate) const EDGE: &str = "conversation";

    /// Reads the request of `step`. Refuses if a part of it is not in the store.
    pub(crate) fn of(session: &OpenSession, content: &mut Content, step: Seq) -> Result<Self> {
        let lacking = |step: Seq| {
            let short = session.graph.hash(step).short();
            Error::not_found(format!("the request of {short} was erased, or is not stored"))
        };
        let (mut at, mut later_calls) = (step, Vec::new());
        let mut body = loop {
            let event = session.event(at)?;
            let event = event.get();
            let item = event.content_named(Self::ADDED).or(event.content_named("request"));
            let item = item.ok_or_else(|| lacking(at))?;
            let StoredItem::Present(bytes) = content.read_original(&item)? else {
                return Err(lacking(at));
            };
            let Some(parts) = event.data().get("request_parts") else { break Self { bytes, item } };
            let parts: Vec<RequestPart> =
                serde_json::from_str(parts.text()).map_err(|_| lacking(at))?;
            later_calls.push((parts, Self { bytes, item }));
            at = call_before(session, event).ok_or_else(|| lacking(at))?;
        };
        for (parts, added) in later_calls.into_iter().rev() {
            let bytes = joined(&parts, &body.bytes, &added.bytes).ok_or_else(|| lacking(step))?;
            body = Self { bytes, item: added.item };
        }
        Ok(body)
    }
}

fn call_before(session: &OpenSession, event: Event<'_>) -> Option<Seq> {
    let vias = event.data().get("via")?.items().filter_map(Json::as_str);
    let (hash, _) = event.deps().zip(vias).find(|(_, via)| via == RequestBody::EDGE)?;
    let mut upstream = session.graph.upstream(event.seq() as Seq).map(|(step, _)| step);
    upstream.find(|step| session.graph.hash(*step) == hash)
}

/// `None` if a part lies outside its source, or the body would be larger than any that is stored.
fn joined(parts: &[RequestPart], earlier: &[u8], mut added: &[u8]) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    for part in parts {
        body.extend_from_slice(match *part {
            RequestPart::Added(length) => added.split_off(..length)?,
            RequestPart::Earlier(offset, length) => earlier.get(offset..)?.get(..length)?,
        });
        if body.len() > crate::event::MAX_CONTENT_BYTES {
            return None;
        }
    }
    Some(body)
}
