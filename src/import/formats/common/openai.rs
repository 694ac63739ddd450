//! Reads the parts of a reply in the form of OpenAI's APIs.

use crate::event::Usage;
use crate::import::input::json::RawObject;

/// The tokens in the `usage` of a chat completion or a response.
pub(in crate::import::formats) fn usage_of(usage: &RawObject<'_>) -> Option<Usage> {
    let cached = |details| usage.object(details).count("cached_tokens");
    Usage::from_gross_input([
        usage.count("prompt_tokens").or(usage.count("input_tokens")),
        usage.count("completion_tokens").or(usage.count("output_tokens")),
        cached("prompt_tokens_details").or(cached("input_tokens_details")),
        usage.count("cache_creation_input_tokens"),
    ])
}
