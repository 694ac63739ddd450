//! The attributes of a span, an event or a resource, and which of them have been put to use.

use std::cell::Cell;

use crate::import::input::json::{RawJson, RawObject};

/// A list of attributes. It notes each that is looked up, so that the rest can be kept too.
pub(super) struct Attributes<'a>(Vec<Attribute<'a>>);

struct Attribute<'a> {
    key: &'a str,
    /// The value inside its `AnyValue`.
    value: RawJson<'a>,
    is_used: Cell<bool>,
}

impl<'a> Attributes<'a> {
    pub(super) fn of(holder: &RawObject<'a>) -> Self {
        let attribute = |pair: RawJson<'a>| {
            let pair = pair.object();
            let value = pair.get("value")?;
            Some(Attribute {
                key: pair.get("key")?.json().trim_matches('"'),
                value: value.object().first_value().unwrap_or(value),
                is_used: Cell::new(false),
            })
        };
        Self(holder.items("attributes").into_iter().filter_map(attribute).collect())
    }

    /// Adds `others`, which count only where there is no attribute with their key.
    pub(super) fn extend(&mut self, others: Self) {
        self.0.extend(others.0);
    }

    pub(super) fn get(&self, key: &str) -> Option<RawJson<'a>> {
        let attribute = self.0.iter().find(|attribute| attribute.key == key)?;
        attribute.is_used.set(true);
        Some(attribute.value)
    }

    /// The text of an attribute that is only partly of use, and so still counts as unused.
    pub(super) fn peek(&self, key: &str) -> Option<String> {
        self.0.iter().find(|attribute| attribute.key == key).map(|attribute| attribute.value.text())
    }

    /// The text of the first of `keys` that has any.
    pub(super) fn text(&self, keys: &[&str]) -> Option<String> {
        keys.iter().filter_map(|key| self.get(key)).map(RawJson::text).find(|text| !text.is_empty())
    }

    /// Like [`Attributes::text`], cut to 200 bytes, for a name that goes into the log itself.
    pub(super) fn name(&self, keys: &[&str]) -> Option<String> {
        let mut name = self.text(keys).filter(|text| !text.starts_with('{'))?;
        name.truncate(name.floor_char_boundary(200));
        Some(name)
    }

    pub(super) fn count(&self, keys: &[&str]) -> Option<u64> {
        keys.iter().find_map(|key| self.get(key)?.integer()?.try_into().ok())
    }

    /// The attributes that spell out a list, such as `gen_ai.prompt.0.role`, one a line.
    pub(super) fn flattened(&self, prefixes: &[&str]) -> Option<String> {
        self.lines(|attribute| {
            prefixes.iter().find_map(|prefix| attribute.key.strip_prefix(prefix))
        })
    }

    /// The attributes that nothing has looked up, one a line.
    pub(super) fn unused(&self) -> Option<String> {
        self.lines(|attribute| (!attribute.is_used.get()).then_some(attribute.key))
    }

    /// A line for each attribute to which `label` gives a name. Those then count as used.
    fn lines(&self, label: impl Fn(&Attribute<'a>) -> Option<&'a str>) -> Option<String> {
        let line = |attribute: &Attribute<'a>| {
            let label = label(attribute)?;
            attribute.is_used.set(true);
            Some(format!("{label}: {}\n", attribute.value.text()))
        };
        Some(self.0.iter().filter_map(line).collect::<String>()).filter(|text| !text.is_empty())
    }
}
