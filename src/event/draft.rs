//! An event that is valid but not yet part of a chain.

use std::ops::Range;

use super::canonical::{Canonicalizer, push_string};
use super::chain::Chain;
use super::data::SessionForked;
use super::envelope::{ContentRef, HASH_DIGITS, HASH_PREFIX};
use super::ids::{ContentId, Digest, EventHash, SessionId};
use super::json::compare_keys;
use super::kind::Kind;
use super::limits::MAX_EVENT_BYTES;
use super::timestamp::Timestamp;
use crate::error::{Error, Result};

/// A reference to an earlier step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    Hash(EventHash),
    /// The event that was given this `mark` earlier in the same input.
    Mark(String),
}

/// A named item of content, already masked.
#[derive(Clone, Debug)]
pub(crate) struct Payload {
    pub(crate) name: String,
    /// Its bytes; empty if the store has been given them already.
    pub(crate) bytes: Vec<u8>,
    pub(crate) size: u64,
    pub(crate) digest: Digest,
    /// Whether masking a secret changed the bytes.
    pub(crate) masked: bool,
    /// Whether to store the bytes, or only what identifies them.
    pub(crate) keep: bool,
    /// Set if this only refers to an existing item, whose bytes and digest are not known.
    pub(crate) id: Option<ContentId>,
}

impl Payload {
    pub(crate) fn new(name: &str, bytes: Vec<u8>, masked: bool, keep: bool) -> Self {
        let (size, digest) = (bytes.len() as u64, Digest::of(&bytes));
        Self { name: name.to_owned(), bytes, size, digest, masked, keep, id: None }
    }

    /// A payload that refers to an existing `item`, and stores nothing.
    pub(crate) fn naming(name: &str, item: ContentRef) -> Self {
        Self {
            id: Some(item.id),
            size: item.size,
            ..Self::new(name, Vec::new(), item.masked, false)
        }
    }

    /// A payload for the same item under another name, for use once the store has it.
    pub(crate) fn again(&self, name: &str) -> Self {
        Self { name: name.to_owned(), bytes: Vec::new(), keep: false, ..*self }
    }
}

/// A reference inside `data`.
#[derive(Clone, Debug)]
pub(crate) struct DataLink {
    /// The field's path, for messages.
    pub(crate) field: &'static str,
    pub(crate) link: Link,
    /// Whether it must name a step. If not, as in a user's own field, `@bob` is plain text unless a
    /// mark has that name.
    pub(crate) required: bool,
    /// Where its string lies in `data`.
    pub(super) span: Range<usize>,
}

/// A draft's references, content and marks. They are boxed apart because most events of a bulk
/// append have none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Links {
    pub(crate) deps: Option<Vec<Link>>,
    pub(crate) parts: Option<Vec<Link>>,
    /// The references inside `data`, in the order that they stand there.
    pub(crate) in_data: Vec<DataLink>,
    pub(crate) content: Vec<Payload>,
    /// The names by which later drafts can refer to this one.
    pub(crate) marks: Vec<String>,
}

/// The hashes and ids that a draft's [`Links`] stand for, list for list.
#[derive(Debug, Default)]
pub(crate) struct ResolvedLinks {
    pub(crate) deps: Vec<EventHash>,
    pub(crate) parts: Vec<EventHash>,
    /// `None` for what turned out to be plain text.
    pub(crate) in_data: Vec<Option<EventHash>>,
    pub(crate) content: Vec<ContentId>,
}

/// An event that is validated and masked, but has no `seq`, `prev` or `hash` yet.
#[derive(Clone, Debug)]
pub(crate) struct Draft {
    /// The canonical `data`, `event` and `task_id`, end to end: one allocation for all three.
    pub(super) text: String,
    pub(super) data_end: usize,
    pub(super) event_end: usize,
    pub(crate) kind: Kind,
    pub(crate) timestamp: Timestamp,
    /// The session that the input line asked for.
    pub(crate) session_id: Option<SessionId>,
    pub(crate) links: Option<Box<Links>>,
}

impl Draft {
    /// Drafts a `session_forked`. It is not masked, since a pattern that matched the parent's id
    /// would cut the fork off from it.
    pub(crate) fn fork(data: &SessionForked, timestamp: Timestamp) -> Result<Self> {
        let kind = Kind::SessionForked;
        let data = serde_json::to_string(data).map_err(Error::encoding)?;
        let mut text = Canonicalizer::default().first(&data)?.0.text().to_owned();
        let data_end = text.len();
        push_string(&mut text, kind.name().unwrap_or_default());
        Ok(Self {
            event_end: text.len(),
            text,
            data_end,
            kind,
            timestamp,
            session_id: None,
            links: None,
        })
    }

    pub(crate) fn links_mut(&mut self) -> &mut Links {
        self.links.get_or_insert_default()
    }

    /// Refuses a draft that could be too long once sealed, wherever in a chain it stands.
    pub(crate) fn check_size(&self, session: &SessionId) -> Result<()> {
        let any = EventHash([0; 32]);
        let hashes = |list: &Option<Vec<Link>>| vec![any; list.as_ref().map_or(0, Vec::len)];
        let resolved =
            self.links.as_ref().map_or_else(ResolvedLinks::default, |links| ResolvedLinks {
                deps: hashes(&links.deps),
                parts: hashes(&links.parts),
                in_data: vec![Some(any); links.in_data.len()],
                content: vec![ContentId(any.0); links.content.len()],
            });
        let chain = Chain { next_seq: u32::MAX.into(), head: Some(any) };
        let mut fields = Vec::with_capacity(self.text.len() + 1024);
        self.write_fields(session, &resolved, chain, &mut fields);
        check_length(HASH_PREFIX + fields.len())
    }

    /// A digest that is equal for drafts with the same type, task, data and time, after masking.
    pub(crate) fn fingerprint(&self) -> Digest {
        Digest::of([&self.text, self.timestamp.as_str()].concat().as_bytes())
    }

    /// Appends the stored line, newline included, as the next event of `chain`.
    ///
    /// If the line would be too long, `out` and `chain` are left as they were.
    pub(crate) fn seal(
        &self,
        session: &SessionId,
        resolved: &ResolvedLinks,
        chain: &mut Chain,
        out: &mut Vec<u8>,
    ) -> Result<EventHash> {
        let start = out.len();
        // The last byte of the prefix holds `{` while the event is hashed in place.
        out.extend_from_slice(&[b'{'; HASH_PREFIX]);
        self.write_fields(session, resolved, *chain, out);
        check_length(out.len() - start).inspect_err(|_| out.truncate(start))?;
        let line = &mut out[start..];
        let hash = EventHash(blake3::hash(&line[HASH_PREFIX - 1..]).into());
        line[..HASH_DIGITS.start].copy_from_slice(b"{\"hash\":\"");
        line[HASH_DIGITS].copy_from_slice(hash.hex().as_bytes());
        line[HASH_DIGITS.end..HASH_PREFIX].copy_from_slice(b"\",");
        out.push(b'\n');
        *chain = Chain { next_seq: chain.next_seq + 1, head: Some(hash) };
        Ok(hash)
    }

    /// Appends every field after `hash`, in canonical order, and the closing brace.
    fn write_fields(
        &self,
        session: &SessionId,
        resolved: &ResolvedLinks,
        at: Chain,
        out: &mut Vec<u8>,
    ) {
        let links = self.links.as_deref();
        let mut put = |text: &str| out.extend_from_slice(text.as_bytes());
        if let Some(links) = links.filter(|links| !links.content.is_empty()) {
            put_content(&links.content, &resolved.content, &mut put);
        }
        if self.data_end > 0 {
            put("\"data\":");
            let mut copied = 0;
            for (link, hash) in links.iter().flat_map(|links| &links.in_data).zip(&resolved.in_data)
            {
                if let Some(hash) = hash {
                    put(&self.text[copied..=link.span.start]);
                    put(hash.hex().as_str());
                    copied = link.span.end - 1;
                }
            }
            put(&self.text[copied..self.data_end]);
            put(",");
        }
        if links.is_some_and(|links| links.deps.is_some()) {
            put_hashes("\"deps\":[", &resolved.deps, &mut put);
        }
        put("\"event\":");
        put(&self.text[self.data_end..self.event_end]);
        put(",");
        if links.is_some_and(|links| links.parts.is_some()) {
            put_hashes("\"parts\":[", &resolved.parts, &mut put);
        }
        match at.head {
            Some(prev) => {
                put("\"prev\":\"");
                put(prev.hex().as_str());
                put("\",\"seq\":");
            }
            None => put("\"prev\":null,\"seq\":"),
        }
        put(itoa::Buffer::new().format(at.next_seq));
        put(",\"session_id\":\"");
        put(session.as_str());
        put("\",");
        if self.event_end < self.text.len() {
            put("\"task_id\":");
            put(&self.text[self.event_end..]);
            put(",");
        }
        put("\"timestamp\":\"");
        out.extend_from_slice(self.timestamp.as_bytes());
        out.extend_from_slice(b"\"}");
    }
}

/// Refuses a line of this `length` if it is too long.
fn check_length(length: usize) -> Result<()> {
    if length <= MAX_EVENT_BYTES {
        return Ok(());
    }
    Err(Error::refused(format!("the event would take {length} bytes, past the limit of 1 MiB"))
        .hint("move large values from `data` to `content`"))
}

/// Writes `opening`, the `hashes` as strings, and `],`.
fn put_hashes(opening: &str, hashes: &[EventHash], put: &mut impl FnMut(&str)) {
    put(opening);
    for (index, hash) in hashes.iter().enumerate() {
        put(if index == 0 { "\"" } else { ",\"" });
        put(hash.hex().as_str());
        put("\"");
    }
    put("],");
}

/// Writes the `content` field and its comma, with the entries in canonical order.
fn put_content(payloads: &[Payload], ids: &[ContentId], put: &mut impl FnMut(&str)) {
    let mut entries = Vec::with_capacity(payloads.len());
    for (payload, id) in payloads.iter().zip(ids) {
        let mut key = String::with_capacity(payload.name.len() + 2);
        push_string(&mut key, &payload.name);
        entries.push((key, payload, id));
    }
    entries.sort_by(|(left, ..), (right, ..)| compare_keys(left.as_bytes(), right.as_bytes()));
    for (index, (key, payload, id)) in entries.into_iter().enumerate() {
        put(if index == 0 { "\"content\":{" } else { "," });
        put(&key);
        put(":{\"id\":\"");
        put(id.hex().as_str());
        put(if payload.masked { "\",\"masked\":true,\"size\":" } else { "\",\"size\":" });
        put(itoa::Buffer::new().format(payload.size));
        put("}");
    }
    put("},");
}
