//! Reads the tokens of a model call.

use crate::event::Usage;
use crate::import::input::json::RawObject;

/// The tokens in the `usage` of `owner`. Where a server reported none, Pi writes zeros.
pub(super) fn usage_of(owner: &RawObject<'_>) -> Option<Usage> {
    let counts = owner.object("usage");
    let usage = Usage {
        input: counts.count("input"),
        output: counts.count("output"),
        cache_read: counts.count("cacheRead"),
        cache_write: counts.count("cacheWrite"),
        cache_write_1h: counts.count("cacheWrite1h"),
        ..Usage::default()
    };
    usage.buckets().iter().any(|count| *count > Some(0)).then_some(usage)
}
