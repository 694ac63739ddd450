//! Reads foreign JSON one level at a time. A field of an unexpected type counts as absent.

use std::fmt;

use serde::de::{Deserializer, IgnoredAny, Visitor};

use super::skim::inner_values;
use crate::event::Timestamp;

/// A valid JSON value, as the text that the source wrote.
#[derive(Clone, Copy)]
pub(in crate::import) struct RawJson<'a>(&'a str);

impl<'a> RawJson<'a> {
    /// Its JSON text.
    pub(in crate::import) fn json(self) -> &'a str {
        self.0
    }

    /// The string, with any lone surrogate replaced by U+FFFD.
    pub(in crate::import) fn as_string(self) -> Option<String> {
        let inner = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if memchr::memchr(b'\\', inner.as_bytes()).is_none() {
            return Some(inner.to_owned());
        }
        serde_json::Deserializer::from_str(self.0).deserialize_bytes(LossyString).ok()
    }

    /// A number that a float holds exactly if it is whole, whether or not it is in quotes.
    fn number(self) -> Option<f64> {
        self.json().trim_matches('"').parse().ok().filter(|number: &f64| number.abs() < 1e15)
    }

    /// A whole number that a log can hold, whether written as `7`, `7.0` or `"7"`.
    pub(in crate::import) fn integer(self) -> Option<i64> {
        self.number().filter(|number| number.fract() == 0.0).map(|number| number as i64)
    }

    pub(in crate::import) fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    /// The items of an array. Empty for any other value.
    pub(in crate::import) fn items(self) -> Vec<RawJson<'a>> {
        if self.is_array() { inner_values(self.0).map(RawJson).collect() } else { Vec::new() }
    }

    /// The members of an object. Empty for any other value.
    pub(in crate::import) fn object(self) -> RawObject<'a> {
        RawObject::parse(self.json())
    }

    /// The text of a string or a list of parts. Whatever is not text stays, as its JSON.
    pub(in crate::import) fn text(self) -> String {
        let part = |part: Self| {
            (part.as_string().or_else(|| part.object().string("text")))
                .unwrap_or_else(|| part.json().to_owned())
        };
        if self.is_array() {
            self.items().into_iter().map(part).collect::<Vec<_>>().join("\n")
        } else {
            self.as_string().unwrap_or_else(|| self.json().to_owned())
        }
    }
}

/// The members of a JSON object, whose values are not parsed until they are asked for.
#[derive(Clone, Default)]
pub(in crate::import) struct RawObject<'a>(Vec<Member<'a>>);

/// One member of a JSON object.
#[derive(Clone, Copy)]
struct Member<'a> {
    /// With its quotes, and any escapes.
    key: RawJson<'a>,
    value: RawJson<'a>,
}

impl<'a> RawObject<'a> {
    /// Finds the members of `json`, which must be known to be valid. Empty if it is not an object.
    pub(in crate::import) fn parse(json: &'a str) -> Self {
        if !json.starts_with('{') {
            return Self::default();
        }
        let mut parts = inner_values(json).map(RawJson);
        let mut members = Vec::with_capacity(8);
        while let Some((key, value)) = parts.next().zip(parts.next()) {
            members.push(Member { key, value });
        }
        Self(members)
    }

    /// The object that `text` starts with, which need not be JSON at all. Empty if there is none.
    pub(in crate::import) fn in_text(text: &'a str) -> Self {
        let text = text.trim_start();
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
        if matches!(values.next(), Some(Ok(_))) { Self::parse(text) } else { Self::default() }
    }

    /// The last value for `key`, even a null.
    fn find(&self, key: &str) -> Option<RawJson<'a>> {
        let is_key =
            |quoted: &str| quoted.len() == key.len() + 2 && quoted.get(1..=key.len()) == Some(key);
        self.0.iter().rfind(|member| is_key(member.key.json())).map(|member| member.value)
    }

    /// Each key with its value, in order.
    pub(in crate::import) fn members(
        &self,
    ) -> impl Iterator<Item = (String, RawJson<'a>)> + use<'a> {
        self.0
            .clone()
            .into_iter()
            .filter_map(|member| Some((member.key.as_string()?, member.value)))
    }

    /// Whether the key is there, even with a null.
    pub(in crate::import) fn has(&self, key: &str) -> bool {
        self.find(key).is_some()
    }

    /// The value for `key`, unless it is null.
    pub(in crate::import) fn get(&self, key: &str) -> Option<RawJson<'a>> {
        self.find(key).filter(|value| value.json() != "null")
    }

    /// A string that is not empty.
    pub(in crate::import) fn string(&self, key: &str) -> Option<String> {
        self.get(key)?.as_string().filter(|text| !text.is_empty())
    }

    /// Like [`RawObject::string`], cut to 200 bytes, for a name that goes into the log itself.
    pub(in crate::import) fn name(&self, key: &str) -> Option<String> {
        let mut name = self.string(key)?;
        name.truncate(name.floor_char_boundary(200));
        Some(name)
    }

    /// The record's `type`; empty if it has none.
    pub(in crate::import) fn kind(&self) -> String {
        self.name("type").unwrap_or_default()
    }

    /// The [text](RawJson::text) of any value, unless that is empty.
    pub(in crate::import) fn text(&self, key: &str) -> Option<String> {
        self.get(key).map(RawJson::text).filter(|text| !text.is_empty())
    }

    pub(in crate::import) fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.json() == "true")
    }

    /// A boolean, for a field whose absence does not mean false.
    pub(in crate::import) fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.json().parse().ok()
    }

    /// A number below 10^12, whether or not it is in quotes.
    pub(in crate::import) fn number(&self, key: &str) -> Option<f64> {
        self.get(key)?.number().filter(|number| number.abs() < 1e12)
    }

    pub(in crate::import) fn integer(&self, key: &str) -> Option<i64> {
        self.get(key)?.integer()
    }

    /// The first value that is not null, for an object that stands for one of several types.
    pub(in crate::import) fn first_value(&self) -> Option<RawJson<'a>> {
        self.0.iter().map(|member| member.value).find(|value| value.json() != "null")
    }

    /// An integer that is not negative.
    pub(in crate::import) fn count(&self, key: &str) -> Option<u64> {
        self.integer(key)?.try_into().ok()
    }

    pub(in crate::import) fn object(&self, key: &str) -> RawObject<'a> {
        self.get(key).map(RawJson::object).unwrap_or_default()
    }

    pub(in crate::import) fn items(&self, key: &str) -> Vec<RawJson<'a>> {
        self.get(key).map(RawJson::items).unwrap_or_default()
    }

    /// Like [`RawObject::items`], where a value that is no array counts as the only item.
    pub(in crate::import) fn one_or_many(&self, key: &str) -> Vec<RawJson<'a>> {
        self.get(key).map_or_else(Vec::new, |it| if it.is_array() { it.items() } else { vec![it] })
    }

    /// The record's `timestamp`.
    pub(in crate::import) fn time(&self) -> Option<Timestamp> {
        Timestamp::parse(self.get("timestamp")?.json().trim_matches('"'))
    }
}

/// Reads a JSON string that may hold a lone surrogate.
///
/// Asked for bytes, serde_json lets one through, as the three bytes of WTF-8.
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
