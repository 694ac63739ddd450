//! Reads the parts of a message in the form of Anthropic's API.

use crate::event::Usage;
use crate::event::own::GapCause;
use crate::import::formats::conversation::{AgentRecord, CallEnd, CallResult, Conversation};
use crate::import::input::json::{RawJson, RawObject};

/// Blocks that are neither text nor a call, and are kept as JSON.
pub(in crate::import::formats) const OPAQUE_BLOCKS: [&str; 5] =
    ["redacted_thinking", "image", "document", "container_upload", "compaction"];

/// The blocks of a message. Content that is a string is one block.
pub(in crate::import::formats) fn blocks_of<'a>(message: &RawObject<'a>) -> Vec<RawJson<'a>> {
    message.one_or_many("content")
}

/// The text of a block of a message, or its JSON if it is not text.
pub(in crate::import::formats) fn block_text(block: RawJson<'_>) -> String {
    block.object().get("text").unwrap_or(block).text()
}

/// Keeps the message with this `key` whole, for a block of the type `kind` that is no text or call.
pub(in crate::import::formats) fn keep_other_block(
    conversation: &mut Conversation,
    at: AgentRecord<'_>,
    key: &str,
    kind: &str,
) {
    let (key, record_type) = (format!("{key}:record"), format!("assistant/{kind}"));
    if !conversation.has(&key) {
        conversation.keep(at, &key, &record_type);
    }
    if !OPAQUE_BLOCKS.contains(&kind) {
        conversation.gap(at, GapCause::RecordNotUnderstood, &record_type);
    }
}

/// The tokens in a reply's `usage`.
pub(in crate::import::formats) fn usage_of(usage: &RawObject<'_>) -> Option<Usage> {
    let names =
        ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
    let buckets = names.map(|name| usage.count(name));
    let count = |object: &str, name: &str| usage.object(object).count(name);
    let tokens = buckets.iter().any(Option::is_some).then(|| Usage::from_buckets(buckets))?;
    Some(tokens.with_billing_details(count, |name| usage.name(name)))
}

/// The result in `block`, of a call that the model's server ran.
pub(in crate::import::formats) fn server_result(block: &RawObject<'_>) -> CallResult {
    let content = block.object("content");
    let exit_code = content.integer("return_code");
    let has_failed = block.is_true("is_error")
        || content.kind().ends_with("_error")
        || exit_code.is_some_and(|code| code != 0);
    let end = if has_failed { CallEnd::Failed } else { CallEnd::Succeeded };
    CallResult { end, exit_code, output: block.text("content"), ..CallResult::default() }
}
