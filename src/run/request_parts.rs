//! Stores a long request as what it adds to the one before. `RequestBody` puts it together again.

use foldhash::HashMap;

use super::models::Request;
use crate::event::{Digest, Masker, Payload};
use crate::session::{RequestBody, RequestPart};

/// A request that repeats less than this of the one before is stored whole.
const MIN_REPEATED_BYTES: usize = 2000;
/// A request in more parts than this is stored whole.
const MAX_PARTS: usize = 200;

/// Where each piece of a request lies in its body once that is masked, by its digest before that.
#[derive(Default)]
pub(super) struct RequestLayout(HashMap<Digest, Piece>);

#[derive(Clone, Copy)]
struct Piece {
    offset: usize,
    length: usize,
    is_masked: bool,
}

/// A request as it goes into the log.
pub(super) struct StoredRequest {
    pub(super) item: Payload,
    /// Empty if `item` is the whole body.
    pub(super) parts: Vec<RequestPart>,
    pub(super) layout: RequestLayout,
}

impl StoredRequest {
    /// Masks `request`, and leaves out what `earlier` has if that is worth it.
    pub(super) fn new(
        request: &Request<'_>,
        earlier: Option<&RequestLayout>,
        masker: &Masker,
        keep: bool,
    ) -> Self {
        let (mut layout, mut parts, mut added) = (RequestLayout::default(), Vec::new(), Vec::new());
        let (mut offset, mut is_masked) = (0, false);
        for text in request.pieces() {
            let digest = Digest::of(text.as_bytes());
            let (part, piece) = match earlier.and_then(|earlier| earlier.0.get(&digest)) {
                Some(old) => {
                    (RequestPart::Earlier(old.offset, old.length), Piece { offset, ..*old })
                }
                None => {
                    let masked = masker.mask(text);
                    let text = masked.as_deref().unwrap_or(text);
                    added.extend_from_slice(text.as_bytes());
                    let piece = Piece { offset, length: text.len(), is_masked: masked.is_some() };
                    (RequestPart::Added(text.len()), piece)
                }
            };
            push_merged(&mut parts, part);
            layout.0.insert(digest, piece);
            offset += piece.length;
            is_masked |= piece.is_masked;
        }
        let is_worth_it = offset - added.len() >= MIN_REPEATED_BYTES && parts.len() <= MAX_PARTS;
        if is_worth_it {
            Self { item: Payload::new(RequestBody::ADDED, added, is_masked, keep), parts, layout }
        } else if earlier.is_some() {
            Self::new(request, None, masker, keep)
        } else {
            Self {
                item: Payload::new("request", added, is_masked, keep),
                parts: Vec::new(),
                layout,
            }
        }
    }
}

/// Adds `part`, or makes the last part longer if `part` goes on from it.
fn push_merged(parts: &mut Vec<RequestPart>, part: RequestPart) {
    match (parts.last_mut(), part) {
        (Some(RequestPart::Added(length)), RequestPart::Added(more)) => *length += more,
        (Some(RequestPart::Earlier(offset, length)), RequestPart::Earlier(next, more))
            if *offset + *length == next =>
        {
            *length += more;
        }
        _ => parts.push(part),
    }
}
