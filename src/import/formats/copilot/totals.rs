//! The totals for each model that the client writes when it ends.
//!
//! A total becomes a step with only those tokens that no call has. So each token counts once, whether
//! the file is first imported before the total is written or after.

use std::collections::BTreeMap;

use foldhash::HashSet;
use indexmap::IndexMap;

use crate::event::Usage;
use crate::import::input::json::RawObject;

/// Counts of input, output, cache reads and cache writes. As in the source, input includes the last two.
#[derive(Clone, Copy, Default)]
pub(super) struct Tokens([Option<u64>; 4]);

impl Tokens {
    /// The short names are those of older versions' compactions.
    pub(super) fn of(counts: &RawObject<'_>) -> Self {
        let either = |name, short| counts.count(name).or_else(|| counts.count(short));
        Self([
            either("inputTokens", "input"),
            either("outputTokens", "output"),
            either("cacheReadTokens", "cachedInput"),
            counts.count("cacheWriteTokens"),
        ])
    }

    /// The same counts in buckets that do not overlap. `None` if none is above zero, which is what the
    /// client writes when a server reported nothing.
    pub(super) fn usage(self) -> Option<Usage> {
        let [input, output, cache_read, cache_write] = self.0;
        let cached = cache_read.unwrap_or(0) + cache_write.unwrap_or(0);
        let input = input.map(|input| input.saturating_sub(cached));
        let usage = Usage { input, output, cache_read, cache_write, ..Usage::default() };
        self.0.iter().any(|count| *count > Some(0)).then_some(usage)
    }

    fn output(self) -> u64 {
        self.0[1].unwrap_or(0)
    }
}

/// Some calls of one model.
#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    pub(super) calls: u64,
    pub(super) tokens: Tokens,
}

impl Sum {
    fn includes(&self, part: &Self) -> bool {
        let mut counts = self.tokens.0.iter().zip(part.tokens.0);
        self.calls >= part.calls && counts.all(|(own, part)| own.unwrap_or(0) >= part.unwrap_or(0))
    }

    fn remove(&mut self, part: &Self) {
        self.calls = self.calls.saturating_sub(part.calls);
        for (own, part) in self.tokens.0.iter_mut().zip(part.tokens.0) {
            *own = own.map(|own| own.saturating_sub(part.unwrap_or(0)));
        }
    }
}

/// A call of which at most the output is known.
struct PartialCall {
    model: Option<String>,
    output: Option<u64>,
}

/// The latest totals, and the calls since.
#[derive(Default)]
pub(super) struct Totals {
    previous: BTreeMap<String, Sum>,
    /// The calls that have all their tokens, each with its model.
    whole_calls: Vec<(Option<String>, Tokens)>,
    /// By their keys.
    partial_calls: IndexMap<String, PartialCall>,
}

/// What a total adds to the steps before it.
pub(super) struct Remainder {
    pub(super) sum: Sum,
    /// How many of those steps are calls whose input is in `sum`.
    pub(super) completed_calls: u64,
}

impl Totals {
    pub(super) fn add_whole_call(&mut self, key: &str, model: Option<String>, tokens: Tokens) {
        self.partial_calls.swap_remove(key);
        self.whole_calls.push((model, tokens));
    }

    /// Adds a call, or a further message of one.
    pub(super) fn add_partial_call(
        &mut self,
        key: &str,
        model: Option<String>,
        output: Option<u64>,
    ) {
        let call =
            self.partial_calls.entry(key.to_owned()).or_insert(PartialCall { model, output });
        call.output = call.output.max(output);
    }

    /// Notes that the client has counted anew from its file, as it does after a rewind or a crash. It
    /// finds no input there for the partial calls, so its next totals lack them.
    pub(super) fn forget_partial_calls(&mut self) {
        self.partial_calls.clear();
    }

    /// What each total in the data of a `session.shutdown` adds, by its model.
    pub(super) fn take_remainders(
        &mut self,
        shutdown: &RawObject<'_>,
    ) -> BTreeMap<String, Remainder> {
        // The bound keeps the search for a total with room for a call from taking quadratic time.
        const MAX_MODELS: usize = 100;
        let metrics = shutdown.object("modelMetrics").members().take(MAX_MODELS);
        let sums = metrics.map(|(mut model, metrics)| {
            let metrics = metrics.object();
            let calls = metrics.object("requests").count("count").unwrap_or(0);
            model.truncate(model.floor_char_boundary(200));
            (model, Sum { calls, tokens: Tokens::of(&metrics.object("usage")) })
        });
        let previous = std::mem::replace(&mut self.previous, sums.collect());
        // The versions that write this field go on from the previous totals. Others start from zero.
        let is_cumulative = shutdown.has("eventsFileSizeBytes");
        let mut remainders = BTreeMap::new();
        for (model, mut sum) in self.previous.clone() {
            if let Some(earlier) =
                previous.get(&model).filter(|it| is_cumulative && sum.includes(it))
            {
                sum.remove(earlier);
            }
            remainders.insert(model, Remainder { sum, completed_calls: 0 });
        }
        let models: HashSet<_> = remainders.keys().cloned().collect();
        let has_total =
            |model: &Option<String>| model.as_ref().is_some_and(|it| models.contains(it));
        let whole = self.whole_calls.drain(..).map(|(model, tokens)| (model, tokens, false));
        // If the totals lack some calls, those are the earliest. One with no tokens at all stays in
        // its total.
        let partial = self.partial_calls.drain(..).rev().filter(|(_, call)| call.output.is_some());
        let partial =
            partial.map(|(_, call)| (call.model, Tokens([None, call.output, None, None]), true));
        let mut calls: Vec<_> = whole.chain(partial).collect();
        calls.sort_by_key(|(model, ..)| !has_total(model));
        for (model, tokens, is_partial) in calls {
            let has_room =
                |it: &Remainder| it.sum.calls > 0 && it.sum.tokens.output() >= tokens.output();
            let mut candidates =
                remainders.iter_mut().filter(|(_, it)| !is_partial || has_room(it));
            let own = candidates
                .find(|(name, _)| model.as_ref() == Some(*name))
                .map(|(name, _)| name.clone());
            // An older version's message does not name its model, so that may have been mistaken.
            let other = || {
                remainders
                    .iter()
                    .find(|(_, it)| is_partial && has_room(it))
                    .map(|(name, _)| name.clone())
            };
            if let Some(remainder) = own.or_else(other).and_then(|name| remainders.get_mut(&name)) {
                remainder.sum.remove(&Sum { calls: 1, tokens });
                remainder.completed_calls += u64::from(is_partial);
            }
        }
        remainders
    }
}
