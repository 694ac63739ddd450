//! The rows in which a rollout reports tokens, and which of them are repeats.

use serde::{Deserialize, Serialize};

use crate::event::Usage;
use crate::import::input::json::RawObject;

/// The tokens in one of Codex's objects of usage, whose input includes the cached input.
pub(in crate::import::formats) fn usage_of(usage: &RawObject<'_>) -> Option<Usage> {
    let names =
        ["input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens"];
    Usage::from_gross_input(names.map(|name| usage.count(name)))
}

/// What one model call cost, from a `token_count` or a `token_usage_record`.
pub(super) struct UsageRow {
    is_token_count: bool,
    pub(super) usage: Usage,
    /// The thread's running total after the call, as text that can be part of a key.
    pub(super) total: Option<String>,
}

impl UsageRow {
    /// `None` if `payload` reports no tokens.
    pub(super) fn of(payload: &RawObject<'_>) -> Option<Self> {
        let is_token_count = payload.kind() == "token_count";
        let (last, total) = if is_token_count {
            let info = payload.object("info");
            (info.object("last_token_usage"), info.object("total_token_usage"))
        } else {
            (payload.object("usage"), payload.object("thread_token_usage"))
        };
        let as_text =
            |usage: Usage| usage.buckets().map(|count| count.unwrap_or(0).to_string()).join("-");
        Some(Self { is_token_count, usage: usage_of(&last)?, total: usage_of(&total).map(as_text) })
    }
}

/// Tells the rows of a thread's new calls from those that repeat the row before.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct RepeatedRows {
    /// The running total in the last row.
    last_total: Option<String>,
    /// The last new row, until it has been repeated. Newer versions write each in both shapes.
    unpaired: Option<UnpairedRow>,
}

/// A row of usage whose repeat has not been seen yet.
#[derive(Serialize, Deserialize)]
struct UnpairedRow {
    is_token_count: bool,
    usage: Usage,
}

impl RepeatedRows {
    /// Takes the thread's next row, and says whether it only repeats the one before.
    pub(super) fn is_repeat(&mut self, row: &UsageRow) -> bool {
        let last_total = std::mem::replace(&mut self.last_total, row.total.clone());
        let is_repeat = match (&row.total, last_total) {
            // Totals decide where both rows have one, since two calls in a row can cost the same.
            (Some(total), Some(last_total)) => *total == last_total,
            _ => {
                let is_twin = |last: &mut UnpairedRow| {
                    last.is_token_count != row.is_token_count && last.usage == row.usage
                };
                self.unpaired.take_if(is_twin).is_some()
            }
        };
        if !is_repeat {
            self.unpaired =
                Some(UnpairedRow { is_token_count: row.is_token_count, usage: row.usage });
        }
        is_repeat
    }
}
