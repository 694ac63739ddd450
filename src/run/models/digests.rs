//! The digests by which a model call is known again, and by which two calls are told apart.

use std::collections::{BTreeMap, BTreeSet};

use blake3::Hasher;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::request::Request;
use super::turn::{Part, Role, ToolCall, Turn};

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
        let members = request.members.iter().map(|(name, value)| (name.as_str(), value.get()));
        for (name, json) in members.collect::<BTreeMap<_, _>>() {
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
        for (_, text) in spoken(earlier) {
            add(&mut conversation, &text);
        }
        digests.before = hex(&conversation);
        let of_reply = spoken(&request.turns[reply]).len();
        for (index, (label, text)) in spoken(last).into_iter().enumerate() {
            add(&mut conversation, &text);
            digests.added.extend((index >= of_reply).then(|| (label, digest_of(&text))));
        }
        digests.conversation = hex(&conversation);
        let system_turns = request.turns.iter().filter(|turn| turn.role == Role::System);
        system_turns.flat_map(Turn::texts).for_each(|text| add(&mut system, text));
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
            spoken(std::slice::from_ref(turn)).iter().for_each(|(_, text)| add(&mut said, text));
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

/// What `turns` say, as words that name each thing and a text that stands for it.
///
/// Results are put in the order of their calls, since parallel tools end in any order.
fn spoken(turns: &[Turn]) -> Vec<(String, String)> {
    let (mut said, mut calls) = (Vec::new(), Vec::<&ToolCall>::new());
    for group in turns.chunk_by(|a, b| a.role == b.role) {
        let role = group[0].role;
        let mut parts: Vec<_> = group.iter().flat_map(|turn| &turn.parts).collect();
        match role {
            Role::System => continue,
            Role::Model => calls = group.iter().flat_map(Turn::calls).collect(),
            Role::User | Role::Tool => {}
        }
        let call_of = |part: &Part| match part {
            Part::Result(result) => calls.iter().position(|call| result.answers(call)),
            _ => None,
        };
        parts.sort_by_key(|part| call_of(part).unwrap_or(usize::MAX));
        said.extend(parts.into_iter().map(|part| match part {
            Part::Result(result) => {
                let tool = call_of(part).map_or("a tool", |index| &calls[index].name);
                (format!("the result of {tool}"), format!("result {}", result.text))
            }
            Part::Call(call) => (String::new(), format!("call {} {}", call.name, call.arguments)),
            Part::Text(text) | Part::Other(text) => {
                ("the user's message".to_owned(), format!("{role:?} {}", text.trim()))
            }
        }));
    }
    said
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
