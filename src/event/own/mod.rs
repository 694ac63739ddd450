//! The `data` of each `agentlog.*` event: the bookkeeping that only agentlog itself writes.
//!
//! Each type has a schema in `schemas/data/`. A type must go on reading what every release wrote, so
//! a field that is added later is optional.

mod governance;
mod import;
mod review;
mod run;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::governance::*;
pub(crate) use self::import::*;
pub(crate) use self::review::*;
pub(crate) use self::run::*;
use super::envelope::Event;

/// The `data` of one type of agentlog's own events.
pub(crate) trait OwnData: Serialize + DeserializeOwned + JsonSchema {
    /// The event's type, which starts with `agentlog.`.
    const TYPE: &'static str;

    /// The data of `event`, if it is of this type and has this shape.
    fn of(event: Event<'_>) -> Option<Self> {
        let data = (event.type_name() == Self::TYPE).then(|| event.data())?;
        serde_json::from_str(data.text()).ok()
    }
}

/// An event's type, and the schema of its data.
#[cfg(test)]
pub(super) type TypeAndSchema = (&'static str, schemars::Schema);

/// The schema of every type.
#[cfg(test)]
pub(super) fn schemas() -> Vec<TypeAndSchema> {
    [governance::schemas(), import::schemas(), review::schemas(), run::schemas()].concat()
}

/// Implements [`OwnData`] for each struct of a file, and lists their schemas for the tests.
macro_rules! own_events {
    ($($data:ty = $name:literal;)*) => {
        $(impl super::OwnData for $data {
            const TYPE: &'static str = $name;
        })*

        #[cfg(test)]
        pub(super) fn schemas() -> Vec<super::TypeAndSchema> {
            vec![$(($name, schemars::schema_for!($data))),*]
        }
    };
}
use own_events;
