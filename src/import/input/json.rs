//! Reads foreign JSON one level at a time. A field of an unexpected type counts as absent.

use std::fmt;

use serde::de::{Deserializer, IgnoredAny, Visitor};

use super::skim::inner_values;
use crate::event::Timestamp;

/// A JSON value as the source wrote it.
#[derive(Clone, Copy)]
pub(super) struct Raw<'a>(&'a str);

impl<'a> Raw<'a> {
    pub(super) fn json(self) -> &'a str {
        self.0
    }

    /// The string, with any lone surrogate replaced by U+FFFD.
    pub(super) fn as_string(self) -> Option<String> {
        let inner = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if memchr::memchr(b'\\', inner.as_bytes()).is_none() {
            return Some(inner.to_owned());
        }
        serde_json::Deserializer::from_str(self.0).deserialize_bytes(LossyString).ok()
    }

    fn number(self) -> Option<f64> {
        self.json().trim_matches('"').parse().ok().filter(|number: &f64| number.abs() < 1e15)
    }

    /// A whole number that a log can hold, whether written as `7`, `7.0` or `"7"`.
    pub(super) fn integer(self) -> Option<i64> {
        self.number().filter(|number| number.fract() == 0.0).map(|number| number as i64)
    }

    pub(super) fn items(self) -> Vec<Raw<'a>> {
        if self.0.starts_with('[') { inner_values(self.0).map(Raw).collect() } else { Vec::new() }
    }

    pub(super) fn object(self) -> Object<'a> {
        Object::parse(self.json())
    }

    /// The text of a string or a list of parts. Whatever is not text stays, as its JSON.
    pub(super) fn text(self) -> String {
        let part = |part: Self| {
            (part.as_string().or_else(|| part.object().string("text")))
                .unwrap_or_else(|| part.json().to_owned())
        };
        match self.json().starts_with('[') {
            true => self.items().into_iter().map(part).collect::<Vec<_>>().join("\n"),
            false => self.as_string().unwrap_or_else(|| self.json().to_owned()),
        }
    }
}

#[derive(Default)]
pub(super) struct Object<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Object<'a> {
    /// `json` must be known to be valid, as an entry's is. Empty if it is not an object.
    pub(super) fn parse(json: &'a str) -> Self {
        if !json.starts_with('{') {
            return Self::default();
        }
        let (mut values, mut members) = (inner_values(json), Vec::with_capacity(8));
        while let Some(member) = values.next().zip(values.next()) {
            members.push(member);
        }
        Self(members)
    }

    /// Empty unless `text` starts with a JSON object.
    pub(super) fn in_text(text: &'a str) -> Self {
        let text = text.trim_start();
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
        if matches!(values.next(), Some(Ok(_))) { Self::parse(text) } else { Self::default() }
    }

    fn find(&self, key: &str) -> Option<Raw<'a>> {
        let is_key =
            |name: &str| name.len() == key.len() + 2 && name.get(1..=key.len()) == Some(key);
        self.0.iter().rfind(|(name, _)| is_key(name)).map(|(_, value)| Raw(value))
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = (String, Raw<'a>)> + use<'a> {
        let fields = self.0.clone().into_iter();
        fields.filter_map(|(name, value)| Some((Raw(name).as_string()?, Raw(value))))
    }

    /// Whether the key is there, even with a null.
    pub(super) fn has(&self, key: &str) -> bool {
        self.find(key).is_some()
    }

    pub(super) fn get(&self, key: &str) -> Option<Raw<'a>> {
        self.find(key).filter(|value| value.json() != "null")
    }

    pub(super) fn string(&self, key: &str) -> Option<String> {
        self.get(key)?.as_string().filter(|text| !text.is_empty())
    }

    /// A string that goes into the log as a name, and so must stay short.
    pub(super) fn name(&self, key: &str) -> Option<String> {
        let mut name = self.string(key)?;
        name.truncate(name.floor_char_boundary(200));
        Some(name)
    }

    /// The record's `type`; empty if it has none.
    pub(super) fn kind(&self) -> String {
        self.name("type").unwrap_or_default()
    }

    pub(super) fn text(&self, key: &str) -> Option<String> {
        self.get(key).map(Raw::text).filter(|text| !text.is_empty())
    }

    pub(super) fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.json() == "true")
    }

    pub(super) fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.json().parse().ok()
    }

    pub(super) fn number(&self, key: &str) -> Option<f64> {
        self.get(key)?.number().filter(|number| number.abs() < 1e12)
    }

    pub(super) fn integer(&self, key: &str) -> Option<i64> {
        self.get(key)?.integer()
    }

    /// The first value that is not null, for an object that stands for one of several types.
    pub(super) fn only(&self) -> Option<Raw<'a>> {
        self.0.iter().map(|(_, value)| Raw(value)).find(|value| value.json() != "null")
    }

    pub(super) fn count(&self, key: &str) -> Option<u64> {
        self.integer(key)?.try_into().ok()
    }

    pub(super) fn object(&self, key: &str) -> Object<'a> {
        self.get(key).map(Raw::object).unwrap_or_default()
    }

    pub(super) fn items(&self, key: &str) -> Vec<Raw<'a>> {
        self.get(key).map(Raw::items).unwrap_or_default()
    }

    pub(super) fn time(&self) -> Option<Timestamp> {
        Timestamp::parse(self.get("timestamp")?.json().trim_matches('"'))
    }
}

/// As bytes, serde_json lets a lone surrogate through, in the three bytes of WTF-8.
struct LossyString;

impl Visitor<'_> for LossyString {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        if let Ok(text) = str::from_utf8(bytes) {
            return Ok(text.to_owned());
        }
        let mut text = String::new();
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            text.extend(
                chunk.invalid().starts_with(&[0xed]).then_some(char::REPLACEMENT_CHARACTER),
            );
        }
        Ok(text)
    }
}
