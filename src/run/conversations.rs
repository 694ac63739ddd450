//! Follows the conversations of a run: which call goes on from which, and what each tool gave.
//!
//! A tool that is no scanned function is known only from here. A reply asks for it, and the next
//! request holds its result.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use serde_json::json;

use super::identity::{ConversationId, Identity, StepId};
use super::message::ReportedStep;
use super::models::{Request, RequestDigests, Role, ToolCall, ToolResult};
use super::request_parts::{RequestLayout, StoredRequest};
use super::tools::ToolEffects;
use crate::event::{Kind, Masker, Payload};
use crate::session::RequestBody;
use crate::store::RunSettings;

/// So many of the latest requests can have the next one stored as what it adds.
const MAX_LAYOUTS: usize = 256;
/// The steps of tools that were only seen are numbered from here, where no other's number reaches.
const FIRST_SEEN_TOOL: StepId = 1 << 48;

/// A model call that was answered.
struct AnsweredCall {
    reply_id: String,
    conversation: ConversationId,
    calls: Vec<ToolCall>,
    /// For each of `calls`, its step once it has one.
    steps: Vec<Option<StepId>>,
    /// The function that the model was called in, and the calls that led there.
    stack: Vec<String>,
    /// Whether it went through the proxy, which sees nothing else of its tools.
    is_proxied: bool,
}

/// The model calls of one run so far.
pub(super) struct Conversations {
    settings: RunSettings,
    answered: BTreeMap<StepId, AnsweredCall>,
    by_digest: HashMap<String, StepId>,
    by_tool_call_id: HashMap<String, StepId>,
    layouts: VecDeque<(StepId, RequestLayout)>,
    next_id: StepId,
}

impl Conversations {
    pub(super) fn new(settings: RunSettings) -> Self {
        Self {
            settings,
            answered: BTreeMap::new(),
            by_digest: HashMap::default(),
            by_tool_call_id: HashMap::default(),
            layouts: VecDeque::new(),
            next_id: FIRST_SEEN_TOOL,
        }
    }

    /// The call whose reply `request` holds.
    ///
    /// The ids of tool calls are the surer sign, but a program may make up its own, and a scripted
    /// model may repeat them. A conversation that was cut short is known only by them.
    fn call_before(&self, request: &Request<'_>, digests: &RequestDigests) -> Option<StepId> {
        let has_results = |call: &&StepId| {
            request.results_of(&self.answered[call].calls).iter().any(Option::is_some)
        };
        let has_reply = !request.last_reply().is_empty();
        let by_digest = self.by_digest.get(&digests.before).filter(|_| has_reply);
        let mut results = request.new_turns().iter().flat_map(|turn| turn.results());
        let by_id = results.find_map(|result| self.by_tool_call_id.get(&result.id));
        by_digest.filter(has_results).or(by_id).or(by_digest).copied()
    }

    /// Notes that `step` is the tool call which a reply asked for.
    pub(super) fn add_tool(&mut self, step: &ReportedStep) {
        if let Some((call, index)) = step.answers
            && let Some(slot) = self.answered.get_mut(&call).and_then(|it| it.steps.get_mut(index))
        {
            *slot = Some(step.id);
        }
    }

    /// A step for each result in `request` whose tool call has none yet.
    pub(super) fn tools_seen_in(
        &mut self,
        request: &Request<'_>,
        digests: &RequestDigests,
    ) -> Vec<ReportedStep> {
        let Some(before) = self.call_before(request, digests) else { return Vec::new() };
        let AnsweredCall { calls, steps, .. } = &self.answered[&before];
        let results = request.results_of(calls).into_iter().enumerate();
        let new: Vec<_> =
            results.filter(|(index, it)| it.is_some() && steps[*index].is_none()).collect();
        let step_of = |(index, result): (usize, Option<&ToolResult>)| {
            let mut step = self.seen_tool(before, index, result);
            let plain =
                result.map(|it| request.api.result(&self.answered[&before].calls[index], &it.text));
            if let Some(identity) = &mut step.identity {
                identity.sent =
                    result.map(|it| it.sent.clone()).filter(|it| Some(it) != plain.as_ref());
            }
            step
        };
        new.into_iter().map(step_of).collect()
    }

    /// A step for each tool call that the proxy passed on, and whose result it never saw.
    pub(super) fn unanswered_tools(&mut self) -> Vec<ReportedStep> {
        let mut unanswered = Vec::new();
        for (id, call) in self.answered.iter().filter(|(_, call)| call.is_proxied) {
            let indexes = (0..call.steps.len()).filter(|index| call.steps[*index].is_none());
            unanswered.extend(indexes.map(|index| (*id, index)));
        }
        unanswered.into_iter().map(|(call, index)| self.seen_tool(call, index, None)).collect()
    }

    fn seen_tool(
        &mut self,
        asker: StepId,
        index: usize,
        result: Option<&ToolResult>,
    ) -> ReportedStep {
        self.next_id += 1;
        let AnsweredCall { reply_id, calls, stack, is_proxied, .. } = &self.answered[&asker];
        let ToolCall { name, arguments, .. } = &calls[index];
        let stack = [stack.as_slice(), std::slice::from_ref(name)].concat();
        let mut data = json!({ "name": name, "tool_name": name, "stack": stack });
        // The scanner records a tool's effects where they happen.
        if !is_proxied || ToolEffects::of(name, &self.settings) == ToolEffects::None {
            data["effects"] = json!([]);
        }
        if let Some(result) = result {
            data["success"] = (!result.is_error).into();
        }
        let mut step = ReportedStep::new(self.next_id, data);
        step.event = Kind::ToolCalled.name().map(Into::into);
        step.answers = Some((asker, index));
        step.add_dependency(asker, "asked");
        step.add_item("input", arguments.to_string());
        step.add_item("output", result.map_or("", |result| &result.text));
        step.identity = is_proxied.then(|| Identity {
            can_be_served: result.is_some(),
            ..Identity::of_seen_tool(step.id, reply_id, index, name)
        });
        step
    }

    /// Joins the model call `step` to the call and the tools before it, and gives its request as
    /// it is to be stored.
    pub(super) fn add_model_call(
        &mut self,
        step: &mut ReportedStep,
        request: &Request<'_>,
        digests: RequestDigests,
        (masker, keep): (&Masker, bool),
    ) -> Payload {
        let before = self.call_before(request, &digests);
        if let Some(before) = before {
            for tool in self.answered[&before].steps.iter().flatten() {
                step.add_dependency(*tool, "result");
            }
            step.add_dependency(before, RequestBody::EDGE);
        }
        let prompts = request.new_turns().iter().filter(|turn| turn.role == Role::User);
        step.add_item(
            "prompt",
            prompts.flat_map(|turn| turn.texts()).collect::<Vec<_>>().join("\n"),
        );

        let earlier = self.layouts.iter().rfind(|(call, _)| Some(*call) == before);
        let stored = StoredRequest::new(request, earlier.map(|(_, layout)| layout), masker, keep);
        if !stored.parts.is_empty() {
            step.data.insert("request_parts".into(), json!(stored.parts));
        }
        let identity = step.identity.get_or_insert_default();
        let conversation = identity.conversation.clone();
        let conversation = conversation
            .unwrap_or_else(|| self.conversation_of(request, before, &identity.reply_id));
        // The scanner has taken the digests already, from the request as it was before any masking.
        let is_proxied = identity.request.is_none();
        if is_proxied {
            identity.key.clone_from(&digests.conversation);
            identity.conversation = Some(conversation.clone());
            identity.request = Some(digests.clone());
        }
        if step.is("success") {
            self.by_digest.insert(digests.conversation, step.id);
            self.remember(step, conversation, is_proxied, stored.layout);
        }
        stored.item
    }

    /// A request goes on with the conversation of the call `before`, unless it holds a new prompt.
    ///
    /// A program that declares no tools may give their results as the user's turns. So there, no
    /// turn is taken for a new prompt.
    fn conversation_of(
        &self,
        request: &Request<'_>,
        before: Option<StepId>,
        reply_id: &str,
    ) -> ConversationId {
        match before.map(|before| &self.answered[&before]) {
            Some(call) if !call.calls.is_empty() || !request.has("tools") => {
                call.conversation.clone()
            }
            _ => {
                let opening = request.openings().pop().unwrap_or_default().1;
                ConversationId { first: reply_id.to_owned(), opening }
            }
        }
    }

    fn remember(
        &mut self,
        step: &ReportedStep,
        conversation: ConversationId,
        is_proxied: bool,
        layout: RequestLayout,
    ) {
        let calls = step.item("calls").and_then(|json| serde_json::from_slice(json).ok());
        let calls: Vec<ToolCall> = calls.unwrap_or_default();
        let ids = calls.iter().filter(|call| !call.id.is_empty());
        self.by_tool_call_id.extend(ids.map(|call| (call.id.clone(), step.id)));
        let mut stack: Vec<_> = step.texts("stack").map(str::to_owned).collect();
        stack.pop();
        let reply_id = step.identity.as_ref().map(|it| it.reply_id.clone()).unwrap_or_default();
        let steps = vec![None; calls.len()];
        self.answered.insert(
            step.id,
            AnsweredCall { reply_id, conversation, calls, steps, stack, is_proxied },
        );
        if self.layouts.len() == MAX_LAYOUTS {
            self.layouts.pop_front();
        }
        self.layouts.push_back((step.id, layout));
    }
}
