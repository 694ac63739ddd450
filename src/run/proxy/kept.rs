//! The conversations of earlier runs, as far as a continue keeps them.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::steps::add_fields;
use crate::error::{Error, Result};
use crate::fold::Seq;
use crate::run::identity::{Identity, StepId, WorkKind, tool_scope};
use crate::run::message::ReportedStep;
use crate::run::models::{Api, Reply, Request, RequestDigests, Role, ToolCall};
use crate::run::past::{ContinuePlan, History, Status, Work};
use crate::run::tools::ToolEffects;
use crate::session::{OpenSession, RequestBody};
use crate::store::{Content, RunSettings, StoredItem};

/// The items that the step for kept work shows again.
const SHOWN_ITEMS: [&str; 4] = ["prompt", "text", "input", "output"];
const MASK: &str = "[masked:";

/// All that a proxy splices into a program's requests.
pub(in crate::run) struct KeptConversations {
    pub(super) conversations: Vec<KeptConversation>,
    /// The names of the tools that may run even if the program leaves the record.
    pub(super) allowed: Vec<String>,
    pub(super) settings: RunSettings,
}

/// The model calls that a program made for one prompt.
pub(super) struct KeptConversation {
    /// A digest of what the user had said when it began.
    pub(super) opening: String,
    /// A digest of its system prompt.
    pub(super) system: String,
    /// The JSON of the turns after the opening, which the program is never shown.
    pub(super) hidden: Vec<String>,
    /// Its last reply, if the program has yet to act on that.
    pub(super) reply: Option<PendingReply>,
    /// Steps that stand for its work in the new run. They are reported when it is first reached.
    pub(super) steps: Vec<ReportedStep>,
    /// Its last model call.
    pub(super) seq: Seq,
    /// The name of a tool in it that has run, and may have had an effect.
    pub(super) effect: Option<String>,
}

/// A reply that is an answer, or that asks for a tool which is not kept.
pub(super) struct PendingReply {
    pub(super) reply_id: String,
    /// The reply without the calls that are kept.
    pub(super) to_serve: Value,
    /// The calls in `to_serve`, each with its index in the whole reply.
    pub(super) open_calls: Vec<(usize, ToolCall)>,
    /// The JSON of the turns of the whole reply.
    pub(super) turns: Vec<String>,
    /// The results of the kept calls, each with its call's index.
    pub(super) results: Vec<(usize, Value)>,
}

impl KeptConversations {
    /// Reads each conversation of `history`. What is not exact in them is added to `plan`.
    pub(in crate::run) fn read(
        (session, content): (&OpenSession, &mut Content),
        history: &History,
        allowed: Vec<String>,
        settings: &RunSettings,
        plan: &mut ContinuePlan,
    ) -> Result<Self> {
        let mut calls = IndexMap::<&str, Vec<&Work>>::new();
        for one in history.work.iter().filter(|one| one.status != Status::Dropped) {
            if let Some(conversation) = &one.identity.conversation {
                calls.entry(&conversation.first).or_default().push(one);
            }
        }
        let kept_tools = history.work.iter().filter(|it| it.is(WorkKind::SeenTool) && it.is_kept());
        let tools = kept_tools.map(|tool| (tool.identity.scope.as_str(), tool)).collect();
        let mut reader = Reader { session, content, settings, tools, plan, last_id: 0 };
        let conversations =
            calls.values().filter_map(|calls| reader.conversation(calls).transpose());
        let conversations = conversations.collect::<Result<_>>()?;
        Ok(Self { conversations, allowed, settings: settings.clone() })
    }
}

struct Reader<'a> {
    session: &'a OpenSession,
    content: &'a mut Content,
    settings: &'a RunSettings,
    /// The kept tool calls, by their scopes.
    tools: IndexMap<&'a str, &'a Work>,
    plan: &'a mut ContinuePlan,
    last_id: StepId,
}

impl<'a> Reader<'a> {
    /// The conversation of `calls`, which are in order. `None` if none of them was answered.
    fn conversation(&mut self, calls: &[&'a Work]) -> Result<Option<KeptConversation>> {
        let answered: Vec<_> = calls.iter().copied().filter(|call| call.is_kept()).collect();
        let Some(last) = answered.last().copied() else { return Ok(None) };
        let url = String::from_utf8_lossy(&self.bytes(last, "url")?).into_owned();
        let body = RequestBody::of(self.session, self.content, last.seq)?;
        let request =
            Request::read(&url, &body.bytes).ok_or_else(|| cannot_splice(last, "is unreadable"))?;
        if request.has("previous_response_id") || request.has("conversation") {
            return Err(cannot_splice(last, "leaves its earlier turns on the server"));
        }
        let opening = last.identity.conversation.as_ref().map_or("", |it| &it.opening);
        let reply = Reply::read(request.api, &self.bytes(last, "response")?);
        let mut kept = KeptConversation {
            opening: opening.to_owned(),
            system: answered[0].identity.request.as_ref().map_or("", RequestDigests::system).into(),
            hidden: turns_after(&request, opening),
            reply: None,
            steps: self.steps_for(&answered, (&url, &body.bytes), &reply),
            seq: last.seq,
            effect: answered.iter().flat_map(|call| self.tools_of(call)).find_map(|(_, tool)| {
                let may_act = ToolEffects::of(&tool.name, self.settings) != ToolEffects::None;
                may_act.then(|| tool.name.clone())
            }),
        };
        let pending = self.pending_reply(request.api, last, reply)?;
        let failed_next = calls.last().filter(|call| call.seq > last.seq);
        match failed_next {
            _ if pending.open_calls.is_empty() && !pending.results.is_empty() => {
                let results = pending.results.into_iter().map(|(_, result)| result).collect();
                kept.hidden.extend(pending.turns);
                kept.hidden.extend(result_turns(request.api, results));
            }
            // The program acted on the text of the reply, and the failed call says what came of it.
            Some(failed) if pending.open_calls.is_empty() => {
                let body = RequestBody::of(self.session, self.content, failed.seq)?;
                let request = Request::read(&url, &body.bytes);
                kept.hidden = turns_after(
                    &request.ok_or_else(|| cannot_splice(failed, "is unreadable"))?,
                    opening,
                );
            }
            _ => {
                if answered.len() > 1 && !request.has("tools") && pending.open_calls.is_empty() {
                    self.plan
                        .unknown
                        .add(&format!("what the last reply of {} leads to", last.name), "");
                }
                kept.reply = Some(pending);
            }
        }
        self.check_masks(last, &kept)?;
        Ok(Some(kept))
    }

    /// Refuses if a tool would be run with a mask for an argument, and warns of any other mask.
    fn check_masks(&mut self, last: &Work, kept: &KeptConversation) -> Result<()> {
        let mut open_calls = kept.reply.iter().flat_map(|reply| &reply.open_calls);
        if open_calls.any(|(_, call)| call.arguments.to_string().contains(MASK)) {
            return Err(cannot_splice(last, "asks for a tool with a secret, which was masked"));
        }
        let served =
            kept.reply.iter().map(|reply| json!([reply.to_serve, reply.results]).to_string());
        if kept.hidden.iter().cloned().chain(served).any(|turn| turn.contains(MASK)) {
            let call = last.hash.short();
            self.plan.warnings.push(format!(
                "a secret was masked in the turns up to {call}, so the mask is sent in its place"
            ));
        }
        Ok(())
    }

    /// The kept tool calls that `call` asked for, each with its index.
    fn tools_of(&self, call: &Work) -> Vec<(usize, &'a Work)> {
        let tool =
            |index| Some((index, *self.tools.get(&*tool_scope(&call.identity.reply_id, index))?));
        (0..call.tool_calls).filter_map(tool).collect()
    }

    fn pending_reply(&mut self, api: &dyn Api, call: &Work, reply: Reply) -> Result<PendingReply> {
        let mut results = Vec::new();
        for (index, tool) in self.tools_of(call) {
            let Some(asked) = reply.calls.get(index) else { continue };
            let result = match (&tool.given, &tool.identity.sent) {
                (Some(json), _) => api.result(asked, &given_text(json)),
                (None, Some(sent)) => sent.clone(),
                (None, None) => {
                    api.result(asked, &String::from_utf8_lossy(&self.bytes(tool, "output")?))
                }
            };
            results.push((index, result));
        }
        let is_open = |index: usize| results.iter().all(|(kept, _)| *kept != index);
        let (mut to_serve, mut indexes) = (reply.whole.clone(), 0..);
        api.retain_calls(&mut to_serve, &mut || indexes.next().is_some_and(is_open));
        Ok(PendingReply {
            reply_id: call.identity.reply_id.clone(),
            to_serve,
            open_calls: reply
                .calls
                .into_iter()
                .enumerate()
                .filter(|(at, _)| is_open(*at))
                .collect(),
            turns: api.turns_of(&reply.whole).iter().map(Value::to_string).collect(),
            results,
        })
    }

    /// A step for each of the `answered` calls and their kept tools, each following those before.
    ///
    /// The last call has its request and `reply`, so that the recorder joins the next one to it.
    fn steps_for(
        &mut self,
        answered: &[&'a Work],
        (url, body): (&str, &[u8]),
        reply: &Reply,
    ) -> Vec<ReportedStep> {
        let (mut steps, mut before) = (Vec::<ReportedStep>::new(), Vec::new());
        for (position, call) in answered.iter().enumerate() {
            let mut step = self.step_for(call);
            before.drain(..).for_each(|earlier| step.add_dependency(earlier, "result"));
            if position + 1 == answered.len() {
                step.shared_items.retain(|(name, _)| name != "prompt");
                step.add_item("url", url);
                step.add_item("request", body);
                step.add_item("calls", json!(reply.calls).to_string());
            }
            let asker = step.id;
            steps.push(step);
            before.push(asker);
            for (index, tool) in self.tools_of(call) {
                let mut step = self.step_for(tool);
                step.answers = Some((asker, index));
                step.add_dependency(asker, "asked");
                before.push(step.id);
                steps.push(step);
            }
        }
        steps
    }

    /// The step that stands for `work` in the new run.
    fn step_for(&mut self, work: &Work) -> ReportedStep {
        self.last_id += 1;
        let data = json!({ "name": work.name, "stack": [work.name], "success": work.succeeded, "set_by": work.set_by });
        let mut step = ReportedStep::new(self.last_id, json!({}));
        add_fields(&mut step, data);
        let shown = work.items.iter().filter(|(name, _)| SHOWN_ITEMS.contains(&name.as_str()));
        step.shared_items = shown.cloned().collect();
        let identity = Identity { id: step.id, sent: None, request: None, ..work.identity.clone() };
        if let Some(json) = &work.given {
            step.shared_items.retain(|(name, _)| name != "output");
            step.add_item("output", given_text(json));
            step.identity = Some(identity);
            return step;
        }
        let served = json!({
            "reused": true, "same_as": work.seq, "saved_ms": work.cost_ms,
            "saved_tokens": (work.tokens > 0).then_some(work.tokens),
            "model": work.is(WorkKind::Model).then_some(&work.name),
        });
        add_fields(&mut step, served);
        step.identity = Some(Identity { kind: WorkKind::Repeat, ..identity });
        step
    }

    /// An item of `work`. One that it never had is empty.
    fn bytes(&mut self, work: &Work, name: &str) -> Result<Vec<u8>> {
        match work.item(name).map(|item| self.content.read_original(&item)).transpose()? {
            None => Ok(Vec::new()),
            Some(StoredItem::Present(bytes)) => Ok(bytes),
            Some(_) => Err(cannot_splice(work, "was erased, or is not stored")),
        }
    }
}

fn cannot_splice(work: &Work, problem: &str) -> Error {
    Error::refused(format!(
        "the run cannot be continued: {} ({}) {problem}",
        work.name,
        work.hash.short()
    ))
    .hint("fork from a boundary before that step, or run the command again")
}

/// What a model is told for a result that was given as `json`. A string is told as it is.
fn given_text(json: &str) -> String {
    serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())
}

/// The JSON of the turns after `opening`. If the program has cut that off, all from its first reply.
fn turns_after(request: &Request<'_>, opening: &str) -> Vec<String> {
    let found = request.openings().into_iter().find(|(_, digest)| digest == opening);
    let first_reply = request.turns.iter().position(|turn| turn.role == Role::Model);
    let start = found.map(|(count, _)| count).or(first_reply).unwrap_or(request.turns.len());
    let turns = request.turns.iter().zip(&request.turn_texts).skip(start);
    // The program sends its own system turns anew.
    turns
        .filter(|(turn, _)| turn.role != Role::System)
        .map(|(_, json)| (*json).to_owned())
        .collect()
}

/// The JSON of the turns that hold `results`.
fn result_turns(api: &dyn Api, results: Vec<Value>) -> Vec<String> {
    match api.results_member() {
        Some(member) => vec![json!({ "role": "user", member: results }).to_string()],
        None => results.iter().map(Value::to_string).collect(),
    }
}
