//! What the types of agentlog's own events share.

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::event::envelope::Event;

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
pub(in crate::event) type TypeAndSchema = (&'static str, schemars::Schema);

/// Implements [`OwnData`] for each struct of a file, and lists their schemas for the tests.
macro_rules! own_events {
    ($($data:ty = $name:literal;)*) => {
        $(impl super::data::OwnData for $data {
            const TYPE: &'static str = $name;
        })*

        #[cfg(test)]
        pub(super) fn schemas() -> Vec<super::data::TypeAndSchema> {
            vec![$(($name, schemars::schema_for!($data))),*]
        }
    };
}
pub(super) use own_events;
