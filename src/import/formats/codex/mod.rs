//! Codex rollouts, in the old shape (bare items) and the current one (`{timestamp, type, payload}`).
//!
//! Most records have no id, so they are keyed by their place in their turn. A fork or a subagent
//! may begin with a copy of its parent's history; what the log already holds is passed over.

mod files;
mod responses;
mod tools;

use foldhash::HashMap;

pub(super) use self::files::{detect, put_subagents_with_root, with_relatives};
pub(super) use self::responses::usage_of;
use self::responses::{Meter, Response};
use self::tools::Call;
use super::ImportReport;
use super::item::{CONTEXT_ADDED, Counter, Item, Origin, Siblings};
use super::raw::Object;
use super::sink::Sink;
use super::survey::{Group, Survey};
use super::transcript::{Entry, Merged, Transcript};
use crate::error::Result;
use crate::event::{Kind, Timestamp};

/// How the client starts a `user` message that nobody typed.
const INJECTED: [&str; 6] = [
    "<environment_context>",
    "<user_instructions>",
    "# AGENTS.md instructions",
    "<turn_aborted>",
    "<subagent_notification>",
    "<user_shell_command>",
];

/// The `event_msg` types that only repeat a response item.
const REPEATS: [&str; 9] = [
    "user_message",
    "agent_message",
    "agent_reasoning",
    "agent_reasoning_raw_content",
    "exec_command_end",
    "patch_apply_end",
    "item_started",
    "item_completed",
    "context_compacted",
];

pub(super) fn read(group: &Group, sink: &mut Sink<'_>, report: &mut ImportReport) -> Result<()> {
    let mut inherited = HashMap::<_, Vec<_>>::default();
    for (key, _) in
        sink.ledger().by_key.iter().filter(|(_, at)| sink.ledger().events[**at].inherited)
    {
        let plain = key.split_once('~').map_or(key.as_str(), |(plain, _)| plain);
        inherited.entry(plain.to_owned()).or_default().push(key.clone());
    }
    let unopened = group.subagents().collect();
    let mut reader =
        Reader { sink, report, inherited, threads: Vec::new(), unopened, children: Merged::new() };
    for survey in group.transcripts() {
        reader.threads.push(Thread { id: survey.session.clone(), ..Thread::default() });
        let thread = reader.threads.len() - 1;
        let mut transcript = Transcript::open(&survey.path)?;
        while let Some(entry) = transcript.next(reader.report)? {
            let record = Object::parse(&entry.json);
            if record.time().is_some() {
                reader.read_children(record.time())?;
            }
            reader.record(thread, &entry, &record)?;
        }
    }
    reader.read_children(None)
}

#[derive(Default)]
struct Thread {
    id: String,
    /// Set for a subagent, whose id is then its `agent_id`.
    subagent: Option<SubagentOf>,
    has_header: bool,
    /// Records before this ordinal are a copy of the parent's.
    first_own_ordinal: Option<u64>,
    /// Whether it has had a step of its own, after which nothing more is a copy.
    diverged: bool,
    turn: String,
    counter: Counter,
    model: Option<String>,
    folder: Option<String>,
    /// The keys of the steps that its next step follows.
    frontier: Vec<String>,
    response: Option<Response>,
    siblings: Siblings,
    meter: Meter,
    calls: HashMap<String, Call>,
    /// Its latest step, until its parent's next step has followed it.
    unheard: Option<String>,
}

struct SubagentOf {
    parent: Option<usize>,
    parent_id: Option<String>,
    agent_type: Option<String>,
    spawned: bool,
}

struct Reader<'r, 's> {
    sink: &'r mut Sink<'s>,
    report: &'r mut ImportReport,
    /// The keys that this session inherits, under what they are without their thread.
    inherited: HashMap<String, Vec<String>>,
    threads: Vec<Thread>,
    unopened: Vec<&'r Survey>,
    children: Merged<usize>,
}

/// A record being read.
#[derive(Clone, Copy)]
struct Here<'a> {
    origin: Origin<'a>,
    thread: usize,
    ordinal: Option<u64>,
}

impl Reader<'_, '_> {
    fn record(&mut self, thread: usize, entry: &Entry, record: &Object<'_>) -> Result<()> {
        let here = Here {
            origin: Origin { entry, time: record.time() },
            thread,
            ordinal: record.count("ordinal"),
        };
        let (kind, payload) = (record.kind(), record.object("payload"));
        let state = &mut self.threads[thread];
        if here.ordinal.zip(state.first_own_ordinal).is_some_and(|(ordinal, first)| ordinal < first)
        {
            state.meter.pass_over(&payload);
            return Ok(());
        }
        if matches!(kind.as_str(), "session_meta" | "turn_context") {
            state.folder = payload.string("cwd").or(state.folder.take());
            state.model = payload.name("model").or(state.model.take());
        }
        match kind.as_str() {
            "response_item" => self.response_item(here, &payload),
            "event_msg" => self.event(here, &payload),
            "token_usage_record" => self.usage_row(here, &payload),
            "compacted" => {
                let step = here
                    .origin
                    .step(Kind::CheckpointSaved, "")
                    .set("checkpoint_type", "compaction");
                self.input_step(here, "compacted", step.content("summary", payload.text("message")))
            }
            // The first header owns the file; a later one came with the parent's history.
            "session_meta" if std::mem::replace(&mut state.has_header, true) => Ok(()),
            "session_meta" => {
                state.first_own_ordinal = payload.count("subagent_history_start_ordinal");
                self.keep(here, &kind)
            }
            "" if record.has("record_type") => Ok(()),
            "" => self.keep(here, "header"),
            _ if record.has("payload") => self.keep(here, &kind),
            _ => self.response_item(here, record),
        }
    }

    fn event(&mut self, here: Here<'_>, payload: &Object<'_>) -> Result<()> {
        let kind = payload.kind();
        let state = &mut self.threads[here.thread];
        match kind.as_str() {
            "token_count" => self.usage_row(here, payload),
            "task_started" | "turn_started" => {
                if let Some(turn) = payload.name("turn_id") {
                    (state.turn, state.counter) = (turn, Counter::default());
                }
                state.response = None;
                Ok(())
            }
            "task_complete" | "turn_complete"
                if state.subagent.as_ref().is_some_and(|it| it.spawned) =>
            {
                let result = here.origin.step(Kind::ResultReceived, "").set("status", "completed");
                self.input_step(
                    here,
                    "result",
                    result.content("output", payload.text("last_agent_message")),
                )
            }
            "task_complete" | "turn_complete" => Ok(()),
            "turn_aborted" | "error" => {
                let error = here.origin.step(Kind::ErrorOccurred, "").set("error_type", &kind);
                self.input_step(
                    here,
                    &kind,
                    error.content("message", payload.text("message").or(payload.text("reason"))),
                )
            }
            _ if REPEATS.contains(&kind.as_str()) => Ok(()),
            _ => self.keep(here, &format!("event_msg/{kind}")),
        }
    }

    fn response_item(&mut self, here: Here<'_>, item: &Object<'_>) -> Result<()> {
        let kind = item.kind();
        match (kind.as_str(), item.name("role").as_deref()) {
            ("message", Some("assistant")) => self.output(here, "text", item.text("content")),
            ("reasoning", _) => {
                self.output(here, "thinking", item.text("summary").or(item.text("content")))
            }
            ("message", role) => {
                let text = item.text("content");
                let opening = text.as_deref().unwrap_or_default().trim_start();
                if role == Some("user") && !INJECTED.iter().any(|start| opening.starts_with(start))
                {
                    return self.input_step(
                        here,
                        "prompt",
                        here.origin.step(Kind::TaskAssigned, "").content("prompt", text),
                    );
                }
                let step =
                    here.origin.custom(CONTEXT_ADDED, "").set("context_type", "instructions");
                self.input_step(here, "context", step.content("text", text))
            }
            _ if kind.ends_with("_call") => self.call(here, item),
            _ if kind.ends_with("_output") => self.call_output(here, item),
            _ => self.keep(here, &format!("response_item/{kind}")),
        }
    }

    /// A key for the next `what` of the current turn.
    fn place(&mut self, here: Here<'_>, what: &str) -> String {
        let state = &mut self.threads[here.thread];
        let key = format!("{what}#{}", state.counter.next(what));
        if state.turn.is_empty() { key } else { format!("{}:{key}", state.turn) }
    }

    /// The key under which the log has `item` as a copy, or else this thread's own key for it.
    fn claim(&mut self, here: Here<'_>, plain: String, item: &Item) -> Result<String> {
        let state = &self.threads[here.thread];
        if state.subagent.is_none() && self.inherited.is_empty() {
            return self.sink.free_or_same(&plain, item);
        }
        let own = format!("{plain}~{}", state.id);
        // Without a turn id, a place alone could match by chance once the histories have parted.
        let may_be_copy =
            !state.diverged || !state.turn.is_empty() || item.data.contains_key("usage");
        let of_parent = Some(&plain).filter(|_| state.subagent.is_some());
        for key in self.inherited.get(&plain).into_iter().flatten().chain(of_parent) {
            if may_be_copy && self.sink.holds_same(key, item)? {
                return Ok(key.clone());
            }
        }
        self.threads[here.thread].diverged |= item.is_step();
        self.sink.free_or_same(&own, item)
    }

    fn keep(&mut self, here: Here<'_>, record_type: &str) -> Result<()> {
        let key = format!("{}~{}", self.place(here, record_type), self.threads[here.thread].id);
        self.sink.emit(here.origin.source_record(record_type, key), self.report).map(drop)
    }

    /// Emits a step that is no output of the model, and so ends the response before it.
    fn input_step(&mut self, here: Here<'_>, what: &str, mut step: Item) -> Result<()> {
        self.threads[here.thread].response = None;
        let plain = self.place(here, what);
        step.key = self.claim(here, plain, &step)?;
        self.follow(here, step)
    }

    /// Emits a step after all that its thread has done or heard so far.
    fn follow(&mut self, here: Here<'_>, step: Item) -> Result<()> {
        if self.threads[here.thread].diverged {
            self.spawn(here)?;
        }
        let mut deps =
            std::mem::replace(&mut self.threads[here.thread].frontier, vec![step.key.clone()]);
        // Threads can wait on one another or send word at any time, and the files do not say when.
        let parent = self.threads[here.thread].subagent.as_ref().and_then(|it| it.parent);
        if let Some(parent) = parent.filter(|_| Kind::of(&step.event) == Kind::TaskAssigned) {
            deps.extend(self.threads[parent].frontier.iter().cloned());
        }
        let is_child = |thread: &&mut Thread| {
            thread.subagent.as_ref().is_some_and(|it| it.parent == Some(here.thread))
        };
        let heard: Vec<_> = self
            .threads
            .iter_mut()
            .filter(is_child)
            .filter_map(|child| Some((child.id.clone(), child.unheard.take()?)))
            .collect();
        let is_old = |key: &str| self.sink.logged(key).is_some_and(|step| step.is_old);
        let late = heard.iter().filter(|(_, key)| is_old(&step.key) && !is_old(key));
        for agent in late.map(|(agent, _)| agent).collect::<Vec<_>>() {
            self.sink.note_unlinked(here.origin, agent, self.report)?;
        }
        deps.extend(heard.into_iter().map(|(_, key)| key));
        // A fork that holds no copy of its history starts by following the step it was forked at.
        self.emit_step(here, if deps.is_empty() { step } else { step.after(deps) })
    }

    fn emit_step(&mut self, here: Here<'_>, step: Item) -> Result<()> {
        let state = &mut self.threads[here.thread];
        state.unheard = Some(step.key.clone()).filter(|_| state.diverged);
        let agent = state.subagent.as_ref().map(|_| &state.id);
        let step =
            step.set("agent_id", agent).set("ordinal", here.ordinal.filter(|_| agent.is_none()));
        self.sink.emit(step, self.report).map(drop)
    }

    /// A subagent is spawned at its first step of its own, after what its parent had done by then.
    fn spawn(&mut self, here: Here<'_>) -> Result<()> {
        let state = &mut self.threads[here.thread];
        let Some(subagent) = state.subagent.as_mut().filter(|subagent| !subagent.spawned) else {
            return Ok(());
        };
        subagent.spawned = true;
        let step = here
            .origin
            .step(Kind::AgentSpawned, format!("agent:{}", state.id))
            .set("model", &state.model);
        let step =
            step.set("agent_type", &subagent.agent_type).set("parent_agent", &subagent.parent_id);
        let (parent, mut deps) =
            (subagent.parent, std::mem::replace(&mut state.frontier, vec![step.key.clone()]));
        deps.extend(parent.into_iter().flat_map(|parent| self.threads[parent].frontier.clone()));
        if parent.is_none() && self.sink.logged(&step.key).is_none() {
            self.sink.note_unlinked(here.origin, &self.threads[here.thread].id, self.report)?;
        }
        self.emit_step(here, step.after(deps))
    }

    /// Reads what the subagents did up to `until`; with no limit, all of it.
    fn read_children(&mut self, until: Option<Timestamp>) -> Result<()> {
        self.unopened.sort_by_key(|file| file.started);
        let is_due = |file: &mut &Survey| {
            until.is_none() || file.started.is_some_and(|start| Some(start) < until)
        };
        for file in self.unopened.extract_if(.., is_due).collect::<Vec<_>>() {
            let (subagent, parent_id) =
                (file.subagent.clone().unwrap_or_default(), file.forked_from.clone());
            let parent =
                self.threads.iter().rposition(|thread| Some(&thread.id) == parent_id.as_ref());
            let parent_id = parent_id.filter(|id| *id != file.session);
            let of =
                SubagentOf { parent, parent_id, agent_type: subagent.agent_type, spawned: false };
            self.children.add(self.threads.len(), &file.path)?;
            self.threads.push(Thread { id: subagent.id, subagent: Some(of), ..Thread::default() });
        }
        while let Some((thread, entry)) =
            self.children.next_until(until, self.report, |_, _| true)?
        {
            self.record(thread, &entry, &Object::parse(&entry.json))?;
        }
        Ok(())
    }
}
