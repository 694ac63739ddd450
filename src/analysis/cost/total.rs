//! A sum of charges, with all that makes it less than exact.

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::price_list::Charge;
use crate::fold::{ModelCallsFold, Seq};
use crate::text::{counted, dollars};

/// What some model calls cost at list prices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub(crate) struct Cost {
    /// US dollars, for the calls that have a price.
    #[serde(serialize_with = "rounded")]
    pub(crate) usd: f64,
    /// How many calls there were. The tokens of a whole turn count as one.
    pub(crate) calls: u64,
    /// How many of them have no price. They are not in `usd`, and were not free.
    pub(crate) unpriced_calls: u64,
    /// How many were priced from estimated tokens.
    pub(crate) estimated_calls: u64,
    /// How many do not say which kind their cache writes were, and were priced at the cheaper.
    pub(crate) calls_without_cache_split: u64,
    /// How many were priced from a count of input or output that is missing, or may be too low.
    pub(crate) undercounted_calls: u64,
    /// Whether the record has a gap that may hide more calls.
    pub(crate) has_gaps: bool,
}

/// Writes dollars to nine places, without the noise that sums of floats leave beyond those.
pub(super) fn rounded<S: Serializer>(usd: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64((usd * 1e9).round() / 1e9)
}

impl Cost {
    pub(in crate::analysis) fn add(&mut self, Charge { call, priced }: &Charge<'_>) {
        let count = call.usage.call_count();
        self.calls += count;
        let (Ok(priced), Some(usage)) = (priced, &call.usage.tokens) else {
            self.unpriced_calls += count;
            return;
        };
        let count_if = |is_so: bool| if is_so { count } else { 0 };
        let lacks_count = (usage.input.is_none() && !call.is_split) || usage.output.is_none();
        self.usd += priced.usd;
        self.estimated_calls += count_if(usage.estimated);
        self.calls_without_cache_split += count_if(priced.lacks_cache_split);
        self.undercounted_calls += count_if(call.output_is_lower_bound || lacks_count);
    }

    /// Takes note of a history's gaps, from the event `first_seq` on.
    pub(in crate::analysis) fn add_gaps(&mut self, calls: &ModelCallsFold, first_seq: u64) {
        self.has_gaps |= !calls.gap_causes(as_seq(first_seq)).is_empty();
    }

    /// Whether something is known to be left out of `usd`, or may be.
    pub(crate) fn is_lower_bound(&self) -> bool {
        let counts = [self.unpriced_calls, self.calls_without_cache_split, self.undercounted_calls];
        self.has_gaps || counts != [0; 3]
    }

    /// The amount for a cell of a table: `$1.20`, `$1.20+` for a lower bound, `~$1.20` for an
    /// estimate, `unpriced`, or `-` if no call was recorded.
    pub(crate) fn short_text(&self) -> String {
        match self.calls {
            0 => "-".to_owned(),
            calls if calls == self.unpriced_calls => "unpriced".to_owned(),
            _ => {
                let about = if self.estimated_calls > 0 { "~" } else { "" };
                let or_more = if self.is_lower_bound() { "+" } else { "" };
                format!("{about}{}{or_more}", dollars(self.usd))
            }
        }
    }

    /// The amount in words, as in `$1.20 or more, with 2 unpriced calls`.
    pub(crate) fn text(&self) -> String {
        let unpriced = counted(self.unpriced_calls, "unpriced call");
        let about = if self.estimated_calls > 0 { "about " } else { "" };
        let or_more = if self.is_lower_bound() { " or more" } else { "" };
        let amount = format!("{about}{}{or_more}", dollars(self.usd));
        match self.unpriced_calls {
            _ if self.calls == 0 => "no model call recorded".to_owned(),
            0 => amount,
            count if count == self.calls => format!("not known: {unpriced}"),
            _ => format!("{amount}, with {unpriced}"),
        }
    }

    /// A sentence for each way in which the priced calls may be priced wrongly.
    pub(crate) fn caveats(&self) -> Vec<String> {
        let caveats = [
            (self.estimated_calls, "the tokens are estimates"),
            (
                self.undercounted_calls,
                "the tokens may be too low: a count is missing, or is Claude Code's, which can save a placeholder for output",
            ),
            (
                self.calls_without_cache_split,
                "the store does not say which cache writes were for an hour, so all have the cheaper rate; \
                 importing a transcript again adds that, if it says",
            ),
        ];
        let applying = caveats.into_iter().filter(|(count, _)| *count > 0);
        applying
            .map(|(count, caveat)| format!("for {}, {caveat}", counted(count, "call")))
            .collect()
    }
}

/// The number of an event, as folds hold it.
pub(super) fn as_seq(seq: u64) -> Seq {
    seq.try_into().unwrap_or(Seq::MAX)
}
