//! Turns input into drafts. Every event passes through here: validated, then masked.

use std::borrow::Cow;
use std::sync::LazyLock;

use foldhash::HashSet;
use memchr::memmem::Finder;
use serde_json::Value;

use super::canonical::{Canonicalizer, duplicate_key};
use super::draft::{DataLink, Draft, Link, Links, Payload};
use super::ids::{EventHash, SessionId};
use super::json::Json;
use super::kind::Kind;
use super::limits::MAX_CONTENT_BYTES;
use super::own::OwnData;
use super::secret::{CREDENTIAL, Masker};
use super::timestamp::Timestamp;
use super::validate::validate;
use crate::error::{Error, Result, excerpt, nearest};

/// The fields that an input line may have, in the order of [`InputLine`]'s.
const FIELDS: [&str; 9] =
    ["event", "timestamp", "session_id", "task_id", "data", "deps", "parts", "content", "mark"];
const MAX_NAME_BYTES: usize = 256;

/// Finds the keys of `data` that can hold a reference, which most events lack.
static LINK_KEYS: LazyLock<[Finder<'_>; 3]> =
    LazyLock::new(|| ["\"same_as\"", "\"subject\"", "\"used_steps\""].map(Finder::new));

/// Validates and masks events, and so makes [`Draft`]s of them.
pub(crate) struct Drafter {
    masker: Masker,
    canonicalizer: Canonicalizer,
}

impl Drafter {
    pub(crate) fn new(masker: Masker) -> Self {
        Self { masker, canonicalizer: Canonicalizer::default() }
    }

    /// Drafts the first object in a user's `text`, and returns the text after it.
    pub(crate) fn input<'t>(&mut self, text: &'t str, now: Timestamp) -> Result<(Draft, &'t str)> {
        let (line, rest) = self.canonicalizer.members(text)?;
        let line = InputLine::of(line)?;
        let (name, kind) = line.event_type()?;
        if kind.is_reserved() {
            return Err(Error::refused(format!(
                "only agentlog itself writes {} events",
                excerpt(&name)
            ))
            .hint("choose another type; to make a fork, run `agentlog fork`"));
        }
        let draft = line.draft(kind, &self.masker, now)?;
        line.refuse_unnamed_content(draft.kind)?;
        Ok((draft, rest))
    }

    /// Drafts an event that agentlog made itself, in the shape of an input line.
    pub(crate) fn own(&mut self, line: &Value, now: Timestamp) -> Result<Draft> {
        let text = line.to_string();
        let line = InputLine::of(self.canonicalizer.members(&text)?.0)?;
        line.draft(line.event_type()?.1, &self.masker, now)
    }

    /// Drafts one of agentlog's own `agentlog.*` events. Content can then be added to its links.
    pub(crate) fn own_event<T: OwnData>(&mut self, data: &T, now: Timestamp) -> Result<Draft> {
        self.own(&serde_json::json!({ "event": T::TYPE, "data": data }), now)
    }

    pub(crate) fn masker(&self) -> &Masker {
        &self.masker
    }

    /// Masks `text` and makes it an item of content.
    pub(crate) fn payload(&self, name: &str, text: String, keep: bool) -> Result<Payload> {
        masked_payload(&self.masker, name, Cow::Owned(text), keep)
    }

    /// Like [`Drafter::payload`], for bytes that need not be text.
    pub(crate) fn binary(&self, name: &str, bytes: Vec<u8>, keep: bool) -> Result<Payload> {
        if self.masker.is_secret_name(name) {
            return payload(name, CREDENTIAL.to_owned(), true, keep);
        }
        match String::from_utf8(bytes) {
            Ok(text) => self.payload(name, text, keep),
            Err(binary) => match self.masker.mask_binary(binary.as_bytes()) {
                Some(masked) => payload(name, masked, true, keep),
                None => payload(name, binary.into_bytes(), false, keep),
            },
        }
    }

    pub(crate) fn masker_mut(&mut self) -> &mut Masker {
        &mut self.masker
    }
}

fn masked_payload(masker: &Masker, name: &str, text: Cow<'_, str>, keep: bool) -> Result<Payload> {
    let masked = masker.mask(&text);
    let was_masked = masked.is_some();
    payload(name, masked.unwrap_or_else(|| text.into()), was_masked, keep)
}

/// Makes an item of content from bytes that are masked already, unless they are too many.
fn payload(name: &str, bytes: impl Into<Vec<u8>>, masked: bool, keep: bool) -> Result<Payload> {
    let bytes = bytes.into();
    if bytes.len() > MAX_CONTENT_BYTES {
        return Err(Error::refused(format!("content `{name}` is past the limit of 128 MiB")));
    }
    Ok(Payload::new(name, bytes, masked, keep))
}

/// A draft's `data`, `event` and `task_id` end to end, and where the first two end.
struct DraftText {
    text: String,
    data_end: usize,
    event_end: usize,
}

impl DraftText {
    fn join([data, event, task]: [&str; 3]) -> Self {
        let text = [data, event, task].concat();
        Self { text, data_end: data.len(), event_end: data.len() + event.len() }
    }
}

/// The fields of an input line. A null counts as absent.
struct InputLine<'a> {
    event: Option<Json<'a>>,
    timestamp: Option<Json<'a>>,
    session_id: Option<Json<'a>>,
    task_id: Option<Json<'a>>,
    data: Option<Json<'a>>,
    deps: Option<Json<'a>>,
    parts: Option<Json<'a>>,
    content: Option<Json<'a>>,
    mark: Option<Json<'a>>,
}

impl<'a> InputLine<'a> {
    /// Sorts the members of a line into its fields. Refuses an unknown or repeated one.
    fn of(members: impl Iterator<Item = (&'a str, Json<'a>)>) -> Result<Self> {
        let mut fields = [None; FIELDS.len()];
        for (key, value) in members {
            let at =
                FIELDS.iter().position(|field| *field == key).ok_or_else(|| unknown_field(key))?;
            if fields[at].replace(value).is_some() {
                return Err(duplicate_key(key));
            }
        }
        let [event, timestamp, session_id, task_id, data, deps, parts, content, mark] =
            fields.map(|field| field.filter(|value| !value.is_null()));
        Ok(Self { event, timestamp, session_id, task_id, data, deps, parts, content, mark })
    }

    /// The name of its type, and that type's kind.
    fn event_type(&self) -> Result<(Cow<'a, str>, Kind)> {
        let event = self.event.ok_or_else(|| {
            Error::refused("the line has no `event`")
                .hint(r#"name its type, as in {"event":"tool_called"}"#)
        })?;
        let name = name("event", event)?;
        let kind = Kind::of(&name);
        Ok((name, kind))
    }

    fn draft(&self, kind: Kind, masker: &Masker, now: Timestamp) -> Result<Draft> {
        if self.data.is_some_and(|data| !data.is_object()) {
            return Err(wrong_type("data", "an object"));
        }
        self.task_id.map(|task| string("task_id", task)).transpose()?;
        let DraftText { text, data_end, event_end } = self.masked_text(masker)?;
        let data = Json(if data_end == 0 { "{}" } else { &text[..data_end] });
        validate(kind, data)?;
        let links = self.links(kind, data, masker)?;
        let session_id = self.session_id.map(session_id).transpose()?;
        let timestamp = self.timestamp.map_or(Ok(now), timestamp)?;
        Ok(Draft { text, data_end, event_end, kind, timestamp, session_id, links })
    }

    /// The fields that are stored as text, with their secrets masked.
    fn masked_text(&self, masker: &Masker) -> Result<DraftText> {
        let fields =
            [self.data, self.event, self.task_id].map(|field| field.map_or("", Json::text));
        let unmasked = DraftText::join(fields);
        if !masker.may_hold_secret(&unmasked.text) {
            return Ok(unmasked);
        }
        let [data, event, task] = fields.map(|field| mask_json(masker, field));
        Ok(DraftText::join([&data?, &event?, &task?]))
    }

    /// Refuses an entry of `reads` or `writes` that names content which the event lacks. It would
    /// silently lose its edge.
    fn refuse_unnamed_content(&self, kind: Kind) -> Result<()> {
        let Some(data) = self.data.filter(|data| kind != Kind::Custom && data.0.contains('['))
        else {
            return Ok(());
        };
        let accesses = ["reads", "writes"].into_iter().filter_map(|key| data.get(key));
        let fields = accesses.flat_map(Json::items).flat_map(Json::members);
        let entries = self.content.into_iter().flat_map(Json::entries);
        let names: HashSet<_> = entries.map(|(key, _)| key.text()).collect();
        for (_, name) in fields.filter(|(key, _)| matches!(*key, "path_in" | "content")) {
            if !name.is_null() && !names.contains(name.text()) {
                let name = excerpt(name.text());
                return Err(Error::refused(format!(
                    "{name} is not a name in this event's `content`"
                ))
                .hint("in `reads` and `writes`, `content` and `path_in` name its entries"));
            }
        }
        Ok(())
    }

    /// The line's references, content and mark; `None` if it has none.
    fn links(&self, kind: Kind, data: Json<'_>, masker: &Masker) -> Result<Option<Box<Links>>> {
        let in_data = data_links(kind, data)?;
        let stated = [self.deps, self.parts, self.content, self.mark];
        if in_data.is_empty() && stated.iter().all(Option::is_none) {
            return Ok(None);
        }
        let links = Links {
            deps: self.deps.map(|list| link_list("deps", list)).transpose()?,
            parts: self.parts.map(|list| link_list("parts", list)).transpose()?,
            content: self.content.map_or(Ok(Vec::new()), |map| payloads(masker, map))?,
            marks: match self.mark {
                Some(mark) => vec![name("mark", mark)?.into()],
                None => Vec::new(),
            },
            in_data,
        };
        refuse_stray_edges(kind, data, &links)?;
        Ok(Some(Box::new(links)))
    }
}

fn unknown_field(key: &str) -> Error {
    let hint = match (key, nearest(key, FIELDS)) {
        ("hash" | "prev" | "seq", _) => {
            "this is a stored event; move sessions with `agentlog archive` and `restore`".to_owned()
        }
        (_, Some(field)) => format!("did you mean `{field}`? Fields of your own go inside `data`"),
        _ => "fields of your own go inside `data`; for a transcript, use `agentlog import`".into(),
    };
    Error::refused(format!("unknown field `{}`", excerpt(key))).hint(hint)
}

fn wrong_type(field: &str, wanted: &str) -> Error {
    Error::refused(format!("`{field}` must be {wanted}"))
        .hint("schemas/input.json describes an input line")
}

fn string<'a>(field: &str, value: Json<'a>) -> Result<Cow<'a, str>> {
    value.as_str().ok_or_else(|| wrong_type(field, "a string"))
}

/// A string that is short enough to be a name, and not empty.
fn name<'a>(field: &str, value: Json<'a>) -> Result<Cow<'a, str>> {
    let name = value.as_str().filter(|name| (1..=MAX_NAME_BYTES).contains(&name.len()));
    name.ok_or_else(|| wrong_type(field, "a string of 1 to 256 bytes"))
}

fn session_id(value: Json<'_>) -> Result<SessionId> {
    let id = string("session_id", value)?;
    if Masker::holds_known_secret(&id) {
        return Err(Error::refused("`session_id` looks like a secret")
            .hint("it becomes the name of a folder, so choose another"));
    }
    id.parse()
}

fn timestamp(value: Json<'_>) -> Result<Timestamp> {
    let text = value.as_str().unwrap_or(Cow::Borrowed(value.text()));
    Timestamp::parse(&text).ok_or_else(|| {
        Error::refused(format!("`{}` is not a timestamp", excerpt(&text)))
            .hint("write the year first, as in 2026-01-04T12:00:00Z, or give Unix time")
    })
}

/// Canonical JSON with its secrets masked, again in canonical form.
fn mask_json<'a>(masker: &Masker, json: &'a str) -> Result<Cow<'a, str>> {
    if json.is_empty() || !masker.may_hold_secret(json) {
        return Ok(Cow::Borrowed(json));
    }
    let mut value = Json(json).to_value();
    if !masker.mask_value(&mut value) {
        return Ok(Cow::Borrowed(json));
    }
    Ok(Cow::Owned(Canonicalizer::default().first(&value.to_string())?.0.text().to_owned()))
}

/// The items in a line's `content`, masked.
fn payloads(masker: &Masker, map: Json<'_>) -> Result<Vec<Payload>> {
    if !map.is_object() {
        return Err(wrong_type("content", "an object of names and values"));
    }
    let entry = |(key, value): (Json<'_>, Json<'_>)| {
        let name = name("a name in content", key)?;
        if masker.mask(&name).is_some() {
            return Err(Error::refused("a name in `content` looks like a secret")
                .hint("names are stored in the log as they are, so choose another"));
        }
        let Some(text) = value.as_str() else {
            let json = mask_json(masker, value.text())?;
            let masked = matches!(json, Cow::Owned(_));
            return payload(&name, json.into_owned(), masked, true);
        };
        match masker.mask_field(&name, &text) {
            Some(mask) => payload(&name, mask.to_owned(), true, true),
            None => masked_payload(masker, &name, text, true),
        }
    };
    map.entries().map(entry).collect()
}

fn parse_link(text: &str) -> Option<Link> {
    match text.strip_prefix('@') {
        Some(mark) => Some(Link::Mark(mark.to_owned())),
        None => EventHash::from_hex(text).map(Link::Hash),
    }
}

fn bad_link(field: &str, value: Json<'_>) -> Error {
    Error::refused(format!("{} in `{field}` does not name a step", excerpt(value.text()))).hint(
        "give its whole hash (64 lower-case hex digits), or \"@name\" after \"mark\":\"name\"",
    )
}

fn link_list(field: &str, list: Json<'_>) -> Result<Vec<Link>> {
    if !list.is_array() {
        return Err(wrong_type(field, "an array of hashes"));
    }
    let link = |item: Json<'_>| item.as_str().and_then(|text| parse_link(&text));
    list.items().map(|item| link(item).ok_or_else(|| bad_link(field, item))).collect()
}

/// The references in `same_as`, `subject` and `used_steps`.
fn data_links(kind: Kind, data: Json<'_>) -> Result<Vec<DataLink>> {
    let mut links = Vec::new();
    if !LINK_KEYS.iter().any(|key| key.find(data.text().as_bytes()).is_some()) {
        return Ok(links);
    }
    for (key, value, span) in data.member_spans() {
        let (field, required) = match key {
            "same_as" if kind.is_step() => ("data.same_as", kind != Kind::Custom),
            "subject" => ("data.subject", kind.has_subject()),
            "used_steps" => {
                links.extend(links_of_used_steps(value, span.start, kind != Kind::Custom));
                continue;
            }
            _ => continue,
        };
        match value.as_str().and_then(|text| parse_link(&text)) {
            // Elsewhere a subject is the user's own field, and may be the hash of anything.
            Some(Link::Hash(_)) if key == "subject" && !required => {}
            Some(link) => {
                let required = required || matches!(link, Link::Hash(_));
                links.push(DataLink { field, link, required, span });
            }
            None if required && !value.is_null() => return Err(bad_link(field, value)),
            None => {}
        }
    }
    Ok(links)
}

/// The references in the entries of `list`, which starts at `start` in its event's `data`.
fn links_of_used_steps(
    list: Json<'_>,
    mut start: usize,
    required: bool,
) -> impl Iterator<Item = DataLink> {
    list.items().filter_map(move |entry| {
        // A bracket or a comma stands before each entry.
        let at = start + 1;
        start = at + entry.text().len();
        let (_, step, span) = entry.member_spans().find(|(key, ..)| *key == "step")?;
        let (link, span) = (parse_link(&step.as_str()?)?, at + span.start..at + span.end);
        let required = required || matches!(link, Link::Hash(_));
        Some(DataLink { field: "data.used_steps", link, required, span })
    })
}

/// Refuses edges that the fold would ignore, since a writer would rely on them.
fn refuse_stray_edges(kind: Kind, data: Json<'_>, links: &Links) -> Result<()> {
    let stated = |list: &Option<Vec<Link>>| list.as_ref().is_some_and(|list| !list.is_empty());
    if !kind.is_step() && stated(&links.parts) {
        return Err(
            Error::refused("only a step can have `parts`").hint("to cite steps, use `deps`")
        );
    }
    let in_data = || ["reads", "same_as", "dependencies"].iter().any(|key| data.get(key).is_some());
    if kind == Kind::StepAmended && (stated(&links.deps) || in_data()) {
        return Err(Error::refused("step_amended adds an outcome, usage or content, never edges")
            .hint("record a new step that depends on both"));
    }
    Ok(())
}
