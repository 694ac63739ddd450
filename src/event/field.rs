//! The types of single fields of `data`.

use std::fmt;

use serde::de::{IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// A string, a number or a boolean.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(inline)]
#[serde(untagged, expecting = "expected a string, a number or a boolean")]
pub(super) enum Scalar {
    Text(Text),
    Number(f64),
    Flag(bool),
}

/// The hash of an earlier step. In input, `@name` stands for the event marked `name`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Reference(Text);

/// An enum written as a string, or a struct written as an object.
///
/// Left alone, serde also takes `{"trusted":null}` for a variant and an array for a struct, and no
/// other reader would.
#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
#[schemars(inline)]
#[serde(transparent)]
pub(super) struct Strict<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Strict<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(StrictDeserializer(deserializer)).map(Self)
    }
}

/// Reads an enum only from a string, and anything else only from an object.
struct StrictDeserializer<D>(D);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for StrictDeserializer<D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        visitor.visit_enum(String::deserialize(self.0)?.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

/// A number that is not negative.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Amount(f64);

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        if value >= 0.0 { Ok(Self(value)) } else { Err("expected a number that is not negative") }
    }
}

/// Any string. It is checked and dropped, which spares an allocation for each field.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Text;

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Text)
    }
}

impl Visitor<'_> for Text {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }
}
