//! The digests by which a model call is known again, and by which two calls are told apart.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use blake3::Hasher;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::request::Request;
use super::turn::{Part, Role, ToolCall, Turn};
use crate::event::Digest;

/// Members that hold the system prompt.
const SYSTEM: [&str; 4] = ["system", "instructions", "systemInstruction", "system_instruction"];
/// Members that say what is asked, besides the turns. The last two name turns that a server keeps.
const ASKED: [&str; 4] = ["prompt", "input", "previous_response_id", "conversation"];
/// Members that only label a request, often with a made-up id.
const LABELS: [&str; 4] = ["metadata", "user", "prompt_cache_key", "safety_identifier"];
const SYSTEM_PROMPT: &str = "the system prompt";

/// What a request asked, as digests. The ids of tool calls are no part of any.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::run) struct RequestDigests {
    /// The user's, the model's and the tools' turns.
    pub(in crate::run) conversation: String,
    /// The conversation of the call before, whose reply this one holds.
    pub(in crate::run) before: String,
    /// What was added after that reply, each with words that name it.
    added: Vec<(String, String)>,
    /// All else, by words that name it.
    settings: BTreeMap<String, String>,
}

impl RequestDigests {
    pub(in crate::run) fn of(request: &Request<'_>) -> Self {
        let (mut digests, mut system) = (Self::default(), Hasher::new());
        let mut conversation = Hasher::new();
        add(&mut conversation, request.api.turns_member());
        add(&mut conversation, request.api.results_member().unwrap_or_default());
        for (name, json) in request.members.iter().map(|(name, json)| (name.as_str(), *json)) {
            if name == request.api.turns_member() || name == "model" || LABELS.contains(&name) {
                continue;
            }
            let canonical = serde_json::from_str::<Value>(json).unwrap_or_default().to_string();
            if ASKED.contains(&name) {
                add(&mut conversation, &canonical);
            } else if SYSTEM.contains(&name) {
                add(&mut system, &canonical);
            } else {
                digests.settings.insert(format!("`{name}`"), digest_of(&canonical));
            }
        }
        let reply = request.last_reply();
        let [earlier, last] = [&request.turns[..reply.start], &request.turns[reply.start..]];
        add_all(&mut conversation, &spoken(earlier));
        digests.before = hex(&conversation);
        let last = spoken(last);
        add_all(&mut conversation, &last);
        let added = last.iter().skip(spoken(&request.turns[reply]).len());
        digests.added =
            added.map(|said| (said.label(), digest_of(said.digest.hex().as_str()))).collect();
        digests.conversation = hex(&conversation);
        let system_turns = request.turns.iter().filter(|turn| turn.role == Role::System);
        system_turns.flat_map(|turn| turn.texts()).for_each(|text| add(&mut system, text));
        digests.settings.insert(SYSTEM_PROMPT.into(), hex(&system));
        digests.settings.insert("the model".into(), digest_of(&request.model));
        digests
    }

    /// The digest of the system prompt.
    pub(in crate::run) fn system(&self) -> &str {
        self.settings.get(SYSTEM_PROMPT).map_or("", String::as_str)
    }

    /// What differs from `earlier` outside the conversation, such as `the system prompt`.
    pub(in crate::run) fn changed_settings<'a>(&'a self, earlier: &'a Self) -> Vec<&'a str> {
        let names: BTreeSet<_> = self.settings.keys().chain(earlier.settings.keys()).collect();
        let changed = |name: &&String| self.settings.get(*name) != earlier.settings.get(*name);
        names.into_iter().rev().filter(changed).map(String::as_str).collect()
    }

    /// The first turn that differs from `earlier`, whose conversation was the same one call ago.
    pub(in crate::run) fn changed_turn<'a>(&'a self, earlier: &'a Self) -> &'a str {
        let same = self.added.iter().zip(&earlier.added).take_while(|(now, then)| now == then);
        let index = same.count();
        let turn = self.added.get(index).or(earlier.added.get(index));
        turn.map_or("the model's last reply", |(label, _)| label)
    }
}

impl Request<'_> {
    /// The places at which a conversation can have opened: after each of the user's turns.
    ///
    /// Each is a count of turns, with a digest of all that the user has said in them.
    pub(in crate::run) fn openings(&self) -> Vec<(usize, String)> {
        let mut said = Hasher::new();
        let turns = self.turns.iter().enumerate().filter(|(_, turn)| turn.role == Role::User);
        let digest_after = |(index, turn)| {
            add_all(&mut said, &spoken(std::slice::from_ref(turn)));
            (index + 1, hex(&said))
        };
        let openings: Vec<_> = turns.map(digest_after).collect();
        if self.turns.is_empty() {
            vec![(0, RequestDigests::of(self).conversation)]
        } else if openings.is_empty() {
            let system = self.turns.iter().take_while(|turn| turn.role == Role::System);
            vec![(system.count(), hex(&said))]
        } else {
            openings
        }
    }
}

/// One part of a turn.
struct Said<'a> {
    digest: Digest,
    /// If it is a result, its call, with the index of that in its reply.
    answers: Option<(usize, &'a ToolCall)>,
}

impl Said<'_> {
    /// Words that name it, if it comes after a reply.
    fn label(&self) -> String {
        let of_result = |(_, call): (_, &ToolCall)| format!("the result of {}", call.name);
        self.answers.map_or("the user's message".to_owned(), of_result)
    }
}

/// What `turns` say, but for the system's.
///
/// Results are put in the order of their calls, since parallel tools end in any order.
fn spoken(turns: &[Arc<Turn>]) -> Vec<Said<'_>> {
    let (mut said, mut calls) = (Vec::new(), Vec::new());
    for group in turns.chunk_by(|a, b| a.role == b.role).filter(|it| it[0].role != Role::System) {
        if group[0].role == Role::Model {
            calls.clear();
            calls.extend(group.iter().flat_map(|turn| turn.calls()).enumerate());
        }
        let start = said.len();
        for (part, digest) in group.iter().flat_map(|turn| turn.parts.iter().zip(&turn.digests)) {
            let is_its_call =
                |(_, call): &(_, &ToolCall)| matches!(part, Part::Result(it) if it.answers(call));
            said.push(Said { digest: *digest, answers: calls.iter().copied().find(is_its_call) });
        }
        said[start..].sort_by_key(|part| part.answers.map_or(usize::MAX, |(index, _)| index));
    }
    said
}

fn add_all(hasher: &mut Hasher, said: &[Said<'_>]) {
    hasher.update(said.iter().map(|part| part.digest.0).collect::<Vec<_>>().as_flattened());
}

/// Adds `text` with its length, so that no two lists of texts give the same bytes.
fn add(hasher: &mut Hasher, text: &str) {
    hasher.update(&(text.len() as u64).to_le_bytes()).update(text.as_bytes());
}

fn hex(hasher: &Hasher) -> String {
    hasher.finalize().to_hex()[..24].to_owned()
}

fn digest_of(text: &str) -> String {
    hex(Hasher::new().update(text.as_bytes()))
}
