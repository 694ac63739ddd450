//! A stored line: how it is checked, and how its fields are read.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use super::data::{SessionForked, Verdict};
use super::facts::Facts;
use super::ids::{ContentId, EventHash};
use super::json::{Json, check_string, check_value, is_small_integer, number_literal};
use super::kind::Kind;
use super::limits::MAX_EVENT_BYTES;
use super::timestamp::Timestamp;

/// The length of `{"hash":"<64 hex>",`.
pub(super) const HASH_PREFIX: usize = 75;
/// Where in a line the digits of its hash are.
pub(super) const HASH_DIGITS: Range<usize> = 9..73;

/// Finds the key `same_as`. Few steps have it, and a search costs less than a walk of their
/// members.
static SAME_AS: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("\"same_as\""));

/// An entry of an event's `content`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ContentRef {
    /// The salted id of the bytes.
    pub(crate) id: ContentId,
    /// Present, and true, if masking a secret changed the bytes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) masked: bool,
    /// The number of bytes.
    pub(crate) size: u64,
}

/// A byte range of a line; empty if the field is absent.
#[derive(Clone, Copy, Debug, Default)]
struct Span {
    start: u32,
    end: u32,
}

/// The parsed header fields of a stored line, and where its other fields are. Only a line that has
/// passed [`LineLayout::check`] has one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LineLayout {
    hash: EventHash,
    prev: Option<EventHash>,
    seq: u64,
    timestamp: Timestamp,
    kind: Kind,
    content: Span,
    data: Span,
    deps: Span,
    event: Span,
    parts: Span,
    session_id: Span,
    task_id: Span,
}

impl LineLayout {
    /// The hash that a line says it has.
    pub(crate) fn claimed_hash(line: &[u8]) -> Option<EventHash> {
        const_hex::decode_to_array(line.get(HASH_DIGITS)?).ok().map(EventHash)
    }

    /// Checks everything that one line can show: its hash, its form and its fields.
    ///
    /// The hash is BLAKE3 of `{` and the line from byte 75 on, which is the RFC 8785 form of the
    /// event without `hash`. `scratch` is only a buffer.
    pub(crate) fn check(line: &str, scratch: &mut Vec<u8>) -> Result<Self, &'static str> {
        if line.len() > MAX_EVENT_BYTES {
            return Err("the line is longer than 1 MiB");
        }
        if line.ends_with('\r') {
            return Err("the line ends in CRLF: Git's autocrlf or an editor rewrote the file");
        }
        let (claimed, body) = line
            .split_at_checked(HASH_PREFIX)
            .and_then(|(start, body)| {
                Some((start.strip_prefix("{\"hash\":\"")?.strip_suffix("\",")?, body))
            })
            .ok_or("the line is not an event")?;

        scratch.clear();
        scratch.push(b'{');
        scratch.extend_from_slice(body.as_bytes());
        let hash = EventHash(blake3::hash(scratch).into());
        if hash.hex().as_str() != claimed {
            return Err("the hash does not match the line, so the event was changed");
        }
        FieldParser { line, at: HASH_PREFIX }
            .layout(hash)
            .ok_or("the hash matches, but the line is not an event in canonical form")
    }
}

/// Walks the envelope's fields, which canonical form puts in one order.
struct FieldParser<'a> {
    line: &'a str,
    at: usize,
}

impl<'a> FieldParser<'a> {
    /// Parses the rest of the line. `None` if it is not an event in canonical form.
    fn layout(mut self, hash: EventHash) -> Option<LineLayout> {
        let content = self.optional("\"content\":", is_content)?;
        let data = self.optional("\"data\":", Json::is_object)?;
        let deps = self.optional("\"deps\":", is_hash_list)?;
        let event = self.string("\"event\":").filter(|span| span.start < span.end)?;
        let parts = self.optional("\"parts\":", is_hash_list)?;
        let prev = match self.eat("\"prev\":null,") {
            Some(()) => None,
            None => {
                self.eat("\"prev\":\"")?;
                let prev = EventHash::from_hex(self.line.get(self.at..self.at + 64)?)?;
                self.at += 64;
                self.eat("\",").map(|()| Some(prev))?
            }
        };
        self.eat("\"seq\":")?;
        let digits = number_literal(&self.line.as_bytes()[self.at..]);
        let seq = is_small_integer(digits)
            .then(|| digits.iter().fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0')))?;
        self.at += digits.len();
        let session_id = self.string(",\"session_id\":")?;
        let task_id = self.optional("\"task_id\":", |value| value.text().starts_with('"'))?;
        self.eat("\"timestamp\":\"")?;
        let timestamp = Timestamp::from_stored(self.line[self.at..].strip_suffix("\"}")?)?;
        let kind = Kind::of(self.text(event));
        Some(LineLayout {
            hash,
            prev,
            seq,
            timestamp,
            kind,
            content,
            data,
            deps,
            event,
            parts,
            session_id,
            task_id,
        })
    }

    /// Passes over `text` if it comes next.
    #[inline(always)]
    fn eat(&mut self, text: &str) -> Option<()> {
        let end = self.at + text.len();
        (self.line.as_bytes().get(self.at..end) == Some(text.as_bytes())).then(|| self.at = end)
    }

    fn text(&self, span: Span) -> &'a str {
        &self.line[span.start as usize..span.end as usize]
    }

    /// Takes the value that ends at `end`, and its comma.
    #[inline(always)]
    fn take(&mut self, end: usize) -> Option<Span> {
        let span = Span { start: u32::try_from(self.at).ok()?, end: u32::try_from(end).ok()? };
        self.at = end;
        self.eat(",").map(|()| span)
    }

    /// A required string, without its quotes.
    #[inline(always)]
    fn string(&mut self, key: &str) -> Option<Span> {
        self.eat(key)?;
        let span = self.take(check_string(self.line.as_bytes(), self.at)?)?;
        Some(Span { start: span.start + 1, end: span.end - 1 })
    }

    /// A field that may be absent, which gives an empty span. `None` if it is there and not
    /// `valid`.
    #[inline(always)]
    fn optional(&mut self, key: &str, valid: impl Fn(Json<'a>) -> bool) -> Option<Span> {
        if self.eat(key).is_none() {
            return Some(Span::default());
        }
        let span = self.take(check_value(self.line.as_bytes(), self.at, 1)?)?;
        valid(Json(self.text(span))).then_some(span)
    }
}

fn hash_of(item: Json<'_>) -> Option<EventHash> {
    EventHash::from_hex(item.text().strip_prefix('"')?.strip_suffix('"')?)
}

fn is_hash_list(list: Json<'_>) -> bool {
    list.is_array() && list.items().all(|item| hash_of(item).is_some())
}

/// Parses an entry of `content`, which has only one canonical spelling.
fn content_ref(entry: Json<'_>) -> Option<ContentRef> {
    let (id, rest) = entry.text().strip_prefix("{\"id\":\"")?.split_at_checked(64)?;
    let masked = rest.strip_prefix("\",\"masked\":true,");
    let size = masked.or_else(|| rest.strip_prefix("\","))?.strip_prefix("\"size\":")?;
    Some(ContentRef {
        id: ContentId::from_hex(id)?,
        masked: masked.is_some(),
        size: size.strip_suffix('}')?.parse().ok()?,
    })
}

fn is_content(map: Json<'_>) -> bool {
    map.is_object() && map.members().all(|(_, entry)| content_ref(entry).is_some())
}

/// A stored event, borrowed from a line that has been checked. Its fields are read in place.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Event<'a> {
    line: &'a str,
    layout: &'a LineLayout,
}

impl<'a> Event<'a> {
    /// Pairs `line` with the `layout` that checking it gave.
    pub(crate) fn new(line: &'a str, layout: &'a LineLayout) -> Self {
        Self { line, layout }
    }

    fn text(self, span: Span) -> &'a str {
        self.line.get(span.start as usize..span.end as usize).unwrap_or_default()
    }

    /// The stored bytes, without the newline.
    pub(crate) fn line(self) -> &'a str {
        self.line
    }

    pub(crate) fn hash(self) -> EventHash {
        self.layout.hash
    }

    pub(crate) fn prev(self) -> Option<EventHash> {
        self.layout.prev
    }

    pub(crate) fn seq(self) -> u64 {
        self.layout.seq
    }

    pub(crate) fn timestamp(self) -> Timestamp {
        self.layout.timestamp
    }

    pub(crate) fn kind(self) -> Kind {
        self.layout.kind
    }

    /// The type, with any JSON escapes left in.
    pub(crate) fn type_name(self) -> &'a str {
        self.text(self.layout.event)
    }

    pub(crate) fn session_id(self) -> &'a str {
        self.text(self.layout.session_id)
    }

    pub(crate) fn task_id(self) -> Option<Cow<'a, str>> {
        Json(self.text(self.layout.task_id)).as_str()
    }

    /// The data; an empty object if there is none.
    pub(crate) fn data(self) -> Json<'a> {
        Json(Some(self.text(self.layout.data)).filter(|text| !text.is_empty()).unwrap_or("{}"))
    }

    pub(crate) fn facts(self) -> Facts<'a> {
        Facts::of(self.data())
    }

    /// Whether it is a statement between stages, or a statement or a cell that is itself a stage.
    pub(crate) fn is_statement_or_cell(self) -> bool {
        let data = self.data();
        let stage = data.get("run_id").and_then(|_| data.get_str("stage"));
        data.get("glue").is_some_and(Json::is_true)
            || stage.is_some_and(|stage| ["statement", "cell"].contains(&&*stage))
    }

    /// Whether `deps` is stated; `[]` counts.
    pub(crate) fn has_deps(self) -> bool {
        self.layout.deps.end > 0
    }

    pub(crate) fn deps(self) -> impl Iterator<Item = EventHash> + 'a {
        Json(self.text(self.layout.deps)).items().filter_map(hash_of)
    }

    pub(crate) fn parts(self) -> impl Iterator<Item = EventHash> + 'a {
        Json(self.text(self.layout.parts)).items().filter_map(hash_of)
    }

    /// Every hash that must name an earlier step.
    pub(crate) fn references(self) -> impl Iterator<Item = EventHash> + 'a {
        let in_data = match self.kind() {
            Kind::SessionForked => Some("boundary"),
            kind if kind.has_subject() => Some("subject"),
            kind => (kind.is_step() && SAME_AS.find(self.data().text().as_bytes()).is_some())
                .then_some("same_as"),
        };
        let in_data = in_data.and_then(|field| self.data().get(field)).and_then(hash_of);
        self.deps().chain(self.parts()).chain(in_data)
    }

    /// The items of content that it refers to, each with its name.
    pub(crate) fn content(self) -> impl Iterator<Item = (Cow<'a, str>, ContentRef)> + 'a {
        let entries = Json(self.text(self.layout.content)).entries();
        entries.filter_map(|(name, entry)| Some((name.as_str()?, content_ref(entry)?)))
    }

    pub(crate) fn content_named(self, wanted: &str) -> Option<ContentRef> {
        let mut entries = Json(self.text(self.layout.content)).entries();
        let (_, entry) =
            entries.find(|(name, _)| name.as_str().is_some_and(|name| name == wanted))?;
        content_ref(entry)
    }

    /// Whether it is a verdict or an amendment without a field that a fold needs.
    pub(super) fn lacks_subject_or_verdict(self) -> bool {
        match self.kind() {
            Kind::VerdictRecorded if self.verdict().is_none() => true,
            Kind::VerdictRecorded | Kind::StepAmended => self.facts().subject.is_none(),
            _ => false,
        }
    }

    /// The verdict of a `verdict_recorded`.
    pub(crate) fn verdict(self) -> Option<Verdict> {
        if self.kind() != Kind::VerdictRecorded {
            return None;
        }
        Verdict::parse(&self.data().get_str("verdict")?)
    }

    pub(crate) fn to_value(self) -> serde_json::Value {
        Json(self.line).to_value()
    }

    /// The data of a well-formed `session_forked`.
    pub(crate) fn fork(self) -> Option<SessionForked> {
        if self.kind() != Kind::SessionForked {
            return None;
        }
        serde_json::from_str(self.data().text()).ok()
    }

    pub(crate) fn to_owned(self) -> OwnedEvent {
        OwnedEvent { line: self.line.to_owned(), layout: *self.layout }
    }
}

/// An [`Event`] that holds its own line.
#[derive(Clone, Debug)]
pub(crate) struct OwnedEvent {
    line: String,
    layout: LineLayout,
}

impl OwnedEvent {
    /// Checks a stored line, as [`LineLayout::check`] does.
    pub(crate) fn check(line: Vec<u8>) -> Result<Self, &'static str> {
        let line = String::from_utf8(line).map_err(|_| "the line is not UTF-8")?;
        let layout = LineLayout::check(&line, &mut Vec::new())?;
        Ok(Self { line, layout })
    }

    pub(crate) fn get(&self) -> Event<'_> {
        Event::new(&self.line, &self.layout)
    }
}
