//! The JSON schemas of the types that are written as one string or number.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::field::{Amount, Reference, Text};
use super::ids::{ContentId, EventHash, SessionId};
use super::timestamp::Timestamp;

macro_rules! inline_schema {
    ($($type:ty => $schema:tt)*) => {$(
        impl JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

inline_schema! {
    Text => { "type": "string" }
    Amount => { "type": "number", "minimum": 0 }
    Reference => { "type": "string", "pattern": "^([0-9a-f]{64}|@.+)$" }
    EventHash => { "type": "string", "pattern": "^[0-9a-f]{64}$" }
    ContentId => { "type": "string", "pattern": "^[0-9a-f]{64}$" }
    SessionId => { "type": "string", "pattern": "^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$" }
    Timestamp => { "type": "string", "pattern": r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$" }
}
