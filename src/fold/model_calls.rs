//! The model calls of a history, with all that their prices depend on.
//!
//! It holds no prices, so its snapshot outlasts a change to them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::repeats::RepeatDetector;
use super::seq::Seq;
use super::step_usage::{StepUsage, starts_import_with_low_output};
use super::traits::{Fold, ResumableFold, read_json, write_json};
use crate::error::Result;
use crate::event::own::{Gap, GapCause, GapFilled, OwnData, ReceiptReceived};
use crate::event::{Digest, Event, EventHash, Facts, Kind, Timestamp};

/// The gaps that hide no model call. Any other may, even one of a later version.
const GAPS_WITHOUT_CALLS: [GapCause; 7] = [
    GapCause::FilesNotRecorded,
    GapCause::TraceFiledApart,
    GapCause::SpansOutOfOrder,
    GapCause::SubagentWithoutCall,
    GapCause::CallNotFound,
    GapCause::OutputNotFound,
    GapCause::AddedLate,
];

/// A step that called a model, or that reports tokens.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ModelCall {
    pub(crate) seq: Seq,
    pub(crate) time: Timestamp,
    /// Whether its source gave no time, so that `time` is only a stand-in.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) untimed: bool,
    pub(crate) model: Option<String>,
    pub(crate) usage: StepUsage,
    #[serde(default, skip_serializing_if = "UsageExtent::is_call")]
    extent: UsageExtent,
    /// The latest amendment that changed `usage`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) amended_at: Option<Seq>,
    /// Equal for the copies of this call in other transcripts.
    pub(crate) repeat_key: Option<Digest>,
    /// Whether its count of output may be too low.
    pub(crate) output_is_lower_bound: bool,
    /// Whether it is a call whose input is in a later total, or is such a total.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_split: bool,
}

/// What the tokens of a step are the tokens of.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum UsageExtent {
    /// The step is a model call, and they are its own.
    #[default]
    Call,
    /// The step is no model call, so they are of any number of calls that it made.
    Step,
    /// All the calls since the turn before, which have no tokens of their own.
    Turn,
    /// All the calls of the history, which have no tokens of their own.
    Run,
}

impl UsageExtent {
    fn is_call(&self) -> bool {
        *self == Self::Call
    }
}

impl ModelCall {
    /// Whether its tokens are those of one request, and so give the size of its context.
    pub(crate) fn is_one_request(&self) -> bool {
        self.extent.is_call() && self.usage.call_count() == 1
    }
}

/// The fold that lists a history's [`ModelCall`]s, and what may be missing from them.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ModelCallsFold {
    events: Seq,
    /// In log order.
    calls: IndexMap<EventHash, ModelCall>,
    repeats: RepeatDetector,
    output_is_lower_bound: bool,
    /// The steps that were served from the log, and did not run.
    pub(crate) served_steps: Vec<Seq>,
    /// For each cause of a gap that may hide calls, what each open gap is about, with its event.
    gaps: BTreeMap<String, BTreeMap<String, Seq>>,
    /// The last answer of a reviewer. Those are no steps, and name no model.
    pub(crate) last_review_receipt: Option<Seq>,
}

impl ModelCallsFold {
    /// The calls in log order. Those whose tokens are in the total of a turn or a run are left out,
    /// and the step with that total stands for them.
    pub(crate) fn calls(&self) -> impl Iterator<Item = (EventHash, ModelCall)> {
        let of_extent = |extent| self.calls.values().filter(move |call| call.extent == extent);
        let run_total = of_extent(UsageExtent::Run).next().map(|call| call.seq);
        let last_turn = of_extent(UsageExtent::Turn).next_back().map(|call| call.seq);
        let without_tokens =
            of_extent(UsageExtent::Call).filter(|call| call.usage.tokens.is_none());
        let calls_in_run = 1 + without_tokens.count() as u64;
        self.calls.iter().filter_map(move |(hash, call)| {
            let stated = call.usage.call_count();
            let count = match &call.usage.tokens {
                _ if Some(call.seq) == run_total => stated.max(calls_in_run),
                Some(_) if call.is_split => stated,
                Some(tokens) => stated.max(tokens.buckets().iter().any(|n| *n > Some(0)).into()),
                None if run_total.is_some() || Some(call.seq) < last_turn => 0,
                None if call.extent.is_call() => stated,
                None => 0,
            };
            let counted = || ModelCall { usage: call.usage.with_call_count(count), ..call.clone() };
            (count > 0 || call.is_split).then(|| (*hash, counted()))
        })
    }

    /// The causes of the open gaps that may hide calls, of those noted at `first` or later.
    pub(crate) fn gap_causes(&self, first: Seq) -> BTreeSet<String> {
        let open = self.gaps.iter().filter(|(_, gaps)| gaps.values().any(|seq| *seq >= first));
        open.map(|(cause, _)| cause.clone()).collect()
    }

    fn add_step(&mut self, event: Event<'_>, facts: &Facts<'_>, repeat_key: Option<Digest>) {
        if facts.reused {
            self.served_steps.push(self.events);
            return;
        }
        let extent = match event.kind() {
            _ if facts.usage_of_run => UsageExtent::Run,
            Kind::LlmCalled => UsageExtent::Call,
            _ if facts.usage.is_none() && facts.model.is_none() => return,
            _ if event.type_name() == "turn_completed" => UsageExtent::Turn,
            _ => UsageExtent::Step,
        };
        let mut call = ModelCall { extent, repeat_key, ..self.new_call(event, facts) };
        if extent == UsageExtent::Turn
            && let Some(count) = event.data().get("completed_calls")
        {
            self.complete_calls(&mut call, count.text().parse().unwrap_or(0));
        }
        self.calls.insert(event.hash(), call);
    }

    /// Notes that `total` has the input of the last `count` calls that have only their output.
    fn complete_calls(&mut self, total: &mut ModelCall, count: usize) {
        let lacks_input = |call: &&mut ModelCall| {
            let has_only_output = call.usage.tokens.as_ref().is_some_and(|it| it.input.is_none());
            call.extent.is_call() && !call.is_split && has_only_output
        };
        for call in self.calls.values_mut().rev().filter(lacks_input).take(count) {
            (call.is_split, total.is_split) = (true, true);
        }
    }

    fn amend(&mut self, event: Event<'_>, facts: &Facts<'_>) {
        let Some(subject) = facts.subject else { return };
        match self.calls.get_mut(&subject) {
            Some(call) => {
                if call.usage.amend(facts) {
                    call.amended_at = Some(self.events);
                }
                if facts.usage_of_run {
                    call.extent = UsageExtent::Run;
                }
                call.model = facts.model.as_deref().map(Into::into).or(call.model.take());
            }
            // The step showed no sign of a model, so the amendment has to give its place and time.
            None if facts.usage.is_some() => {
                self.calls.insert(subject, self.new_call(event, facts));
            }
            None => {}
        }
    }

    fn new_call(&self, event: Event<'_>, facts: &Facts<'_>) -> ModelCall {
        ModelCall {
            seq: self.events,
            time: event.timestamp(),
            untimed: facts.untimed,
            model: facts.model.as_deref().map(Into::into),
            usage: StepUsage::of(facts),
            extent: UsageExtent::Step,
            amended_at: None,
            repeat_key: None,
            is_split: false,
            output_is_lower_bound: self.output_is_lower_bound && facts.source_ids.is_some(),
        }
    }

    fn add_own_event(&mut self, event: Event<'_>) {
        let text = |field| event.data().get_str(field).unwrap_or_default().into_owned();
        match event.type_name() {
            Gap::TYPE | GapFilled::TYPE => {
                let cause = text("cause");
                if GAPS_WITHOUT_CALLS.iter().any(|harmless| harmless.name() == cause) {
                    return;
                }
                let open = self.gaps.entry(cause).or_default();
                match event.type_name() {
                    Gap::TYPE => open.insert(text("about"), self.events),
                    _ => open.remove(&text("about")),
                };
            }
            ReceiptReceived::TYPE => self.last_review_receipt = Some(self.events),
            _ => self.output_is_lower_bound |= starts_import_with_low_output(event),
        }
    }
}

impl Fold for ModelCallsFold {
    fn step(&mut self, event: Event<'_>) -> Result<()> {
        let facts = event.facts();
        let repeat_key = self.repeats.key(event, &facts);
        match event.kind() {
            kind if kind.is_step() => self.add_step(event, &facts, repeat_key),
            Kind::StepAmended => self.amend(event, &facts),
            Kind::Own => self.add_own_event(event),
            _ => {}
        }
        self.events = self.events.saturating_add(1);
        Ok(())
    }
}

impl ResumableFold for ModelCallsFold {
    const SNAPSHOT_NAME: &str = "model-calls";
    const SNAPSHOT_VERSION: &str = "1";
    // A list of sessions needs one for each.
    const SNAPSHOT_AFTER: Seq = 20;

    fn events_folded(&self) -> Seq {
        self.events
    }

    fn write_snapshot(&self, out: &mut dyn Write) -> io::Result<()> {
        write_json(self, out)
    }

    fn read_snapshot(input: &mut dyn Read, size: u64) -> Option<Self> {
        read_json(input, size)
    }
}
