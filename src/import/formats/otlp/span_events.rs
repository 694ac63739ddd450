//! The events inside a span, in which many writers put its messages, its output and its error.

use super::attributes::Attributes;
use crate::import::input::json::RawObject;

/// An event whose attributes are those that the span itself could have had.
const DETAILS: &str = "gen_ai.client.inference.operation.details";

/// The text of a span's events, by what they tell of. Each event is its name, then its attributes.
#[derive(Default)]
pub(super) struct SpanEvents {
    pub(super) input: Option<String>,
    pub(super) output: Option<String>,
    pub(super) exception: Option<String>,
    pub(super) other: Option<String>,
}

impl SpanEvents {
    /// Reads the events of `span`, and adds to its `attributes` any that an event gives for it.
    pub(super) fn read<'a>(span: &RawObject<'a>, attributes: &mut Attributes<'a>) -> Self {
        let mut events = Self::default();
        for event in span.items("events").into_iter().map(|event| event.object()) {
            let (name, own) = (event.name("name").unwrap_or_default(), Attributes::of(&event));
            let text = match name.as_str() {
                DETAILS => {
                    attributes.extend(own);
                    continue;
                }
                "gen_ai.choice" | "gen_ai.content.completion" | "tool.output" => &mut events.output,
                "gen_ai.content.prompt" => &mut events.input,
                name if name.starts_with("gen_ai.") && name.ends_with(".message") => {
                    &mut events.input
                }
                "exception" => &mut events.exception,
                _ => &mut events.other,
            };
            let lines = own.unused().unwrap_or_default();
            text.get_or_insert_default().push_str(&format!("{name}\n{lines}"));
        }
        events
    }
}
