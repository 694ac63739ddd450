//! Claude Code transcripts.
//!
//! A prompt, a model response and each of its tool calls are steps. Records form a tree through
//! `parentUuid`, and each belongs to a [`Turn`] that says what a step after it follows.

mod files;
mod subagents;
mod tools;

use foldhash::HashMap;

pub(super) use self::files::{add_subagents_beside, detect};
use self::subagents::Agent;
use self::tools::Call;
use super::ImportReport;
use super::item::{CONTEXT_ADDED, Counter, Item, Origin, Siblings, numbered};
use super::raw::{Object, Raw};
use super::sink::Sink;
use super::survey::{Group, Survey};
use super::transcript::{Entry, Merged, Transcript};
use crate::error::Result;
use crate::event::{Digest, Kind, Usage};

/// How the client starts a `user` record that nobody typed as a prompt, and what to call it.
const INJECTED: [(&str, &str); 6] = [
    ("<command-", "command"),
    ("<local-command-", "command"),
    ("<bash-", "command"),
    ("<system-reminder>", "reminder"),
    ("<task-notification>", "notification"),
    ("[Request interrupted", "interruption"),
];

pub(super) fn read(group: &Group, sink: &mut Sink<'_>, report: &mut ImportReport) -> Result<()> {
    let mut reader = Reader {
        sink,
        report,
        session: &group.first().session,
        is_alone: group.transcripts().next().is_none(),
        turns: Vec::new(),
        turn_of: HashMap::default(),
        responses: HashMap::default(),
        calls: HashMap::default(),
        agents: HashMap::default(),
        background: Vec::new(),
        unanswered: HashMap::default(),
        unopened: group.subagents().collect(),
        children: Merged::new(),
        unnamed: Counter::default(),
    };
    for survey in group.transcripts() {
        reader.unnamed = Counter::default();
        let mut transcript = Transcript::open(&survey.path)?;
        while let Some(entry) = transcript.next(reader.report)? {
            let record = Object::parse(&entry.json);
            if record.time().is_some() {
                reader.read_children(record.time())?;
            }
            reader.record(&entry, &record, None)?;
        }
    }
    reader.read_remaining_children()
}

/// A prompt or a response, with all that hangs on it: calls, results and injected text.
struct Turn {
    agent: String,
    /// The keys of the steps that the next step follows.
    frontier: Vec<String>,
    siblings: Siblings,
}

/// One response, which is written as several records.
struct Response {
    turn: usize,
    blocks: Counter,
    seen: Vec<Digest>,
}

struct Reader<'r, 's> {
    sink: &'r mut Sink<'s>,
    report: &'r mut ImportReport,
    session: &'r str,
    /// Whether there are only subagents' files, without their parent's.
    is_alone: bool,
    turns: Vec<Turn>,
    /// The turn of each record, by `uuid`.
    turn_of: HashMap<String, usize>,
    responses: HashMap<String, Response>,
    calls: HashMap<String, Call>,
    /// The main agent has the empty id.
    agents: HashMap<String, Agent>,
    /// The subagents that run beside their parents and have not reported back.
    background: Vec<String>,
    /// The calls that should start a subagent and have not yet, by the digest of their prompt.
    unanswered: HashMap<Digest, Vec<String>>,
    unopened: Vec<&'r Survey>,
    children: Merged<String>,
    unnamed: Counter,
}

/// A record being read, and where it stands.
struct Here<'a> {
    origin: Origin<'a>,
    record: &'a Object<'a>,
    /// Its `uuid`, or for want of one, its place among the records of its type.
    id: String,
    agent: String,
    /// The turn of its parent, or else its agent's last.
    turn: usize,
}

impl Here<'_> {
    fn tagged(&self, item: Item) -> Item {
        item.set("agent_id", &self.agent).set("record_id", self.record.name("uuid"))
    }

    fn step(&self, kind: Kind, key: &str) -> Item {
        self.tagged(self.origin.step(kind, key))
    }
}

impl Reader<'_, '_> {
    /// `subagent` is given where the record comes from a subagent's file or a copy of it.
    fn record(&mut self, entry: &Entry, record: &Object<'_>, subagent: Option<&str>) -> Result<()> {
        let (kind, origin) = (record.kind(), Origin { entry, time: record.time() });
        let parent = record.string("parentUuid").or_else(|| record.string("logicalParentUuid"));
        let parent = parent.and_then(|uuid| self.turn_of.get(&uuid)).copied();
        let agent = self.agent_of(origin, record, parent, subagent)?;
        let id = record.name("uuid").unwrap_or_else(|| {
            let series = format!("{}:{agent}:{kind}", self.session);
            format!("{series}#{}", self.unnamed.next(&series))
        });
        let own_turn = parent.filter(|turn| self.turns[*turn].agent == agent);
        let turn = own_turn.unwrap_or_else(|| self.last_turn(&agent));
        let here = Here { origin, record, id, agent, turn };
        let attachment = record.object("attachment");
        let turn = match (kind.as_str(), record.name("subtype").as_deref()) {
            ("user", _) => self.user(&here)?,
            ("assistant", _) => self.assistant(&here)?,
            ("progress", _) => self.progress(&here).map(|()| turn)?,
            ("system", Some("compact_boundary")) => {
                let details = record.object("compactMetadata");
                let step =
                    here.step(Kind::CheckpointSaved, &here.id).set("checkpoint_type", "compaction");
                self.open_turn(&here, step.set("trigger", details.name("trigger")))?
            }
            ("attachment", _) if attachment.kind() == "queued_command" => {
                self.inject(&here, "queued_prompt", attachment.text("prompt")).map(|()| turn)?
            }
            (_, subtype) => {
                let detail = subtype.map(str::to_owned).or_else(|| attachment.name("type"));
                let name = detail.map_or(kind.clone(), |detail| format!("{kind}/{detail}"));
                self.emit(origin.source_record(&name, &here.id)).map(|_| turn)?
            }
        };
        self.turn_of.insert(here.id, turn);
        Ok(())
    }

    fn emit(&mut self, item: Item) -> Result<bool> {
        self.sink.emit(item, self.report)
    }

    fn last_turn(&mut self, agent: &str) -> usize {
        let known = self.agents.get(agent).and_then(|agent| agent.last_turn);
        known.unwrap_or_else(|| {
            let logged = self.sink.ledger().last_of_agent.get(agent).cloned();
            self.push_turn(agent, logged.into_iter().collect())
        })
    }

    fn push_turn(&mut self, agent: &str, frontier: Vec<String>) -> usize {
        self.turns.push(Turn { agent: agent.to_owned(), frontier, siblings: Siblings::default() });
        self.agents.entry(agent.to_owned()).or_default().last_turn = Some(self.turns.len() - 1);
        self.turns.len() - 1
    }

    /// Emits a step that starts a turn.
    fn open_turn(&mut self, here: &Here<'_>, step: Item) -> Result<usize> {
        let mut deps = self.turns[here.turn].frontier.clone();
        // Only a user goes back to an earlier turn. Elsewhere, a branch in the records is an
        // artefact, and an edge too many is safer than one too few.
        if Kind::of(&step.event) != Kind::TaskAssigned {
            let last = self.last_turn(&here.agent);
            deps.extend(self.turns[last].frontier.iter().cloned());
        }
        deps.extend(self.heard_by(&here.agent));
        let key = step.key.clone();
        self.emit_for(&here.agent, step.after(deps))?;
        Ok(self.push_turn(&here.agent, vec![key]))
    }

    /// Emits a step for text that joins the turn it is in.
    fn inject(&mut self, here: &Here<'_>, context_type: &str, text: Option<String>) -> Result<()> {
        if let Some(text) = &text {
            self.notice_report(here, text)?;
        }
        let deps = std::mem::replace(&mut self.turns[here.turn].frontier, vec![here.id.clone()]);
        let step = here
            .tagged(here.origin.custom(CONTEXT_ADDED, &here.id))
            .set("context_type", context_type);
        self.emit_for(&here.agent, step.content("text", text).after(deps))
    }

    fn user(&mut self, here: &Here<'_>) -> Result<usize> {
        let message = here.record.object("message");
        let (results, others): (Vec<_>, Vec<_>) = message
            .items("content")
            .into_iter()
            .partition(|block| block.object().kind() == "tool_result");
        for result in &results {
            self.tool_result(here, &result.object())?;
        }
        if !results.is_empty() {
            let text: Vec<_> = others.into_iter().map(block_text).collect();
            if !text.is_empty() {
                self.inject(here, "with_result", Some(text.join("\n")))?;
            }
            return Ok(here.turn);
        }
        if let Some(turn) = self.turn_of.get(&here.id) {
            return Ok(*turn);
        }
        let text = message.text("content");
        let opening = text.as_deref().unwrap_or_default().trim_start();
        let injected = match INJECTED.iter().find(|(start, _)| opening.starts_with(start)) {
            _ if here.record.is_true("isCompactSummary") => Some("compaction_summary"),
            // The client can put a reminder in front of what the user typed.
            Some((_, "reminder")) if !opening.trim_end().ends_with("</system-reminder>") => None,
            Some((_, name)) => Some(*name),
            None => here.record.is_true("isMeta").then_some("instructions"),
        };
        if let Some(context_type) = injected {
            return self.inject(here, context_type, text).map(|()| here.turn);
        }
        let key = self.prompt_key(here);
        self.open_turn(here, here.step(Kind::TaskAssigned, &key).content("prompt", text))
    }

    fn assistant(&mut self, here: &Here<'_>) -> Result<usize> {
        let message = here.record.object("message");
        let model = message.name("model");
        if model.as_deref() == Some("<synthetic>") {
            return self.made_by_client(here, message.text("content"));
        }
        let key = message.name("id").unwrap_or_else(|| here.id.clone());
        let turn = match self.responses.get(&key) {
            Some(response) => response.turn,
            None => self.open_turn(here, here.step(Kind::LlmCalled, &key).set("model", model))?,
        };
        self.responses.entry(key.clone()).or_insert(Response {
            turn,
            blocks: Counter::default(),
            seen: Vec::new(),
        });
        if let Some(usage) = usage_of(&message.object("usage")) {
            self.emit(here.origin.amendment(&key, "").set("usage", usage))?;
        }
        let content = message.get("content");
        let plain = content.filter(|content| content.json().starts_with('"'));
        for block in plain.into_iter().chain(message.items("content")) {
            let fields = block.object();
            match fields.kind().as_str() {
                "tool_use" => self.tool_use(here, &key, turn, &fields)?,
                "thinking" => self.add_block(here, &key, "thinking", fields.string("thinking"))?,
                "text" | "" => self.add_block(here, &key, "text", Some(block_text(block)))?,
                _ => self.add_block(here, &key, "block", Some(block.json().to_owned()))?,
            }
        }
        Ok(turn)
    }

    fn made_by_client(&mut self, here: &Here<'_>, text: Option<String>) -> Result<usize> {
        if !here.record.is_true("isApiErrorMessage") {
            return self
                .emit(here.origin.source_record("assistant/synthetic", &here.id))
                .map(|_| here.turn);
        }
        let error = here.step(Kind::ErrorOccurred, &here.id).set("error_type", "api_error");
        self.open_turn(here, error.content("message", text))
    }

    fn add_block(
        &mut self,
        here: &Here<'_>,
        key: &str,
        name: &str,
        text: Option<String>,
    ) -> Result<()> {
        let (Some(response), Some(text)) = (self.responses.get_mut(key), text) else {
            return Ok(());
        };
        let digest = Digest::of([name, &text].concat().as_bytes());
        if response.seen.contains(&digest) {
            return Ok(());
        }
        response.seen.push(digest);
        let name = numbered(name, response.blocks.next(name));
        self.emit(here.origin.amendment(key, format!("{key}:{name}")).content(&name, Some(text)))
            .map(drop)
    }
}

fn block_text(block: Raw<'_>) -> String {
    block.object().get("text").unwrap_or(block).text()
}

fn usage_of(usage: &Object<'_>) -> Option<Usage> {
    let names =
        ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
    let buckets = names.map(|name| usage.count(name));
    buckets.iter().any(Option::is_some).then(|| Usage::from_buckets(buckets))
}
