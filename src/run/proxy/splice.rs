//! Continues a program that runs its own tools, by putting the kept turns into its requests.
//!
//! The program starts afresh and sends its opening. The kept turns go in after that, in this request
//! and each later one. It never sees a kept tool call, and so never repeats one.

use serde_json::Value;

use super::kept::{KeptConversation, KeptConversations, PendingReply};
use crate::fold::Seq;
use crate::run::message::ReportedStep;
use crate::run::models::{Request, RequestDigests, Role, ToolCall, reply_body};
use crate::run::tools::ToolEffects;
use crate::text::{clip, shell_word};

/// The kept conversations, and those of them that the program has opened.
pub(super) struct Splicer {
    kept: KeptConversations,
    /// In the order that they were opened.
    opened: Vec<Opened>,
    /// How far into the log the opened ones lie.
    furthest: Seq,
}

/// A conversation that the program has opened.
struct Opened {
    opening: String,
    system: String,
    /// The index of the kept conversation that it goes on with. `None` if it is a new one.
    kept: Option<usize>,
}

/// What to do with a request.
#[derive(Default)]
pub(super) struct Splice {
    /// The body to send in its place, if it has changed.
    pub(super) body: Option<String>,
    /// The reply to give at once.
    pub(super) reply: Option<ServedReply>,
    /// The steps that stand for the kept work that it has reached.
    pub(super) steps: Vec<ReportedStep>,
    /// The kept conversation that it opened. If the call fails, [`Splicer::reopen`] needs that.
    pub(super) opened: Option<usize>,
    /// Whether it goes on with a kept conversation.
    pub(super) is_on_record: bool,
}

/// A kept reply, as the program asked for it.
pub(super) struct ServedReply {
    pub(super) body: String,
    pub(super) content_type: &'static str,
    pub(super) reply_id: String,
    /// The tools that it asks for, each with its index in the recorded reply.
    pub(super) calls: Vec<(usize, ToolCall)>,
}

impl Splicer {
    pub(super) fn new(kept: KeptConversations) -> Self {
        Self { kept, opened: Vec::new(), furthest: 0 }
    }

    pub(super) fn splice(&mut self, request: &Request<'_>) -> Splice {
        let (openings, mut splice) = (request.openings(), Splice::default());
        let system = RequestDigests::of(request).system().to_owned();
        if let Some((_, opening)) =
            openings.last().filter(|(count, _)| *count >= request.last_reply().end)
        {
            splice.opened = self.open(opening, &system);
        }
        if let Some(index) = splice.opened {
            let kept = &mut self.kept.conversations[index];
            splice.steps = std::mem::take(&mut kept.steps);
            splice.reply = kept.reply.as_ref().map(|reply| served(request, reply));
        }
        let mut turns: Vec<_> = request.turn_texts.iter().map(|json| (*json).to_owned()).collect();
        for (count, opening) in openings.iter().rev() {
            if let Some(kept) = self.going_on_with(opening, &system) {
                if let Some(reply) = kept.reply.as_ref().filter(|reply| !reply.results.is_empty()) {
                    restore_kept_calls(request, &mut turns, *count, reply);
                }
                turns.splice(*count..*count, kept.hidden.iter().cloned());
                splice.is_on_record = true;
            }
        }
        splice.body = (turns != request.turn_texts).then(|| request.with_turns(&turns));
        splice
    }

    /// Opens the next kept conversation that began so, and returns its index.
    ///
    /// Agents that are given one task at once are told apart by their system prompts.
    fn open(&mut self, opening: &str, system: &str) -> Option<usize> {
        let alike = || self.unopened().filter(|(_, kept)| kept.opening == opening);
        let found = alike().find(|(_, kept)| kept.system == system).or(alike().next());
        let (kept, seq) = found.map(|(index, kept)| (index, kept.seq)).unzip();
        self.furthest = self.furthest.max(seq.unwrap_or(0));
        self.opened.push(Opened { opening: opening.into(), system: system.into(), kept });
        kept
    }

    /// Offers the conversation at `index` again, for the retry of a call that failed.
    pub(super) fn reopen(&mut self, index: usize) {
        self.opened.retain(|opened| opened.kept != Some(index));
    }

    fn unopened(&self) -> impl Iterator<Item = (usize, &KeptConversation)> + Clone {
        let is_opened = |index| self.opened.iter().any(|opened| opened.kept == Some(index));
        self.kept.conversations.iter().enumerate().filter(move |(index, _)| !is_opened(*index))
    }

    /// The kept conversation that the program last opened in this way.
    fn going_on_with(&self, opening: &str, system: &str) -> Option<&KeptConversation> {
        let mut alike = self.opened.iter().rev().filter(|opened| opened.opening == opening);
        let opened = alike.clone().find(|opened| opened.system == system).or(alike.next())?;
        self.kept.conversations.get(opened.kept?)
    }

    /// Why the program may not hear of `call`, which a conversation that is not kept asks for.
    pub(super) fn objection_to(&self, call: &ToolCall) -> Option<String> {
        let is_harmless = ToolEffects::of(&call.name, &self.kept.settings) == ToolEffects::None;
        if is_harmless || self.kept.allowed.contains(&call.name) {
            return None;
        }
        let ahead = self.unopened().filter(|(_, kept)| kept.seq > self.furthest);
        let mut effects = ahead.filter_map(|(_, kept)| kept.effect.as_ref());
        let done = effects.find(|tool| !self.kept.allowed.contains(tool))?;
        Some(format!(
            "it was about to run {}, but the user's message differs from that of a kept conversation in which {} has run. --allow-repeat {} permits it",
            clip(&call.name, 60),
            clip(done, 60),
            shell_word(&call.name)
        ))
    }
}

fn served(request: &Request<'_>, reply: &PendingReply) -> ServedReply {
    let (body, content_type) = reply_body(request.api, &reply.to_serve, request.is_stream);
    let (reply_id, calls) = (reply.reply_id.clone(), reply.open_calls.clone());
    ServedReply { body, content_type, reply_id, calls }
}

/// Puts back the kept calls that were taken out of a served reply, and their results.
///
/// The program's version of that reply starts at `start`, in `turns` as in `request`.
fn restore_kept_calls(
    request: &Request<'_>,
    turns: &mut Vec<String>,
    start: usize,
    reply: &PendingReply,
) {
    let count =
        |from: usize, role| request.turns[from..].iter().take_while(|it| it.role == role).count();
    let end = start + count(start, Role::Model);
    let results = count(end, Role::Tool);
    if results == 0 {
        return;
    }
    match request.api.results_member() {
        Some(member) => {
            let mut turn: Value = serde_json::from_str(&turns[end]).unwrap_or_default();
            if let Some(list) = turn.get_mut(member).and_then(Value::as_array_mut) {
                for (index, result) in &reply.results {
                    list.insert((*index).min(list.len()), result.clone());
                }
            }
            turns[end] = turn.to_string();
        }
        None => {
            for (added, (index, result)) in reply.results.iter().enumerate() {
                turns.insert(end + (*index).min(results + added), result.to_string());
            }
        }
    }
    turns.splice(start..end, reply.turns.iter().cloned());
}
