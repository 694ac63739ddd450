//! Writes the events of one run, each marked with the run's id.

use std::ops::Not;

use serde::Serialize;
use serde_json::{Value, json};

use super::request::RunOptions;
use crate::error::Result;
use crate::event::own::{OwnData, SourceLoaded};
use crate::event::{
    Command, ContentId, Digest, Draft, Drafter, EventHash, Kind, Machine, Masker, Payload,
    SessionId, Timestamp,
};
use crate::session::SessionWriter;
use crate::store::{self, Content, RecordingMark, Store};

/// The `data` of a `run_started`, without the fields that every event of a run has.
#[derive(Serialize)]
pub(super) struct RunStartedData<'a> {
    /// The script, module or program.
    pub(super) name: &'a str,
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) in_copy: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) proxied: bool,
    /// Whether each effect follows an intent, as a continue needs.
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) intents: bool,
    /// The version of the digests of its values. A run of format 1 has none.
    pub(super) digests: u32,
    /// The id of the run that it continues.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) continues: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub(super) allow_repeat: &'a [String],
}

/// The `data` of a `run_finished`, without the fields that every event of a run has.
#[derive(Serialize)]
pub(super) struct RunFinishedData<'a> {
    pub(super) success: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) exit_code: Option<i32>,
    pub(super) duration_ms: u64,
    /// The interpreter's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) python: Option<&'a str>,
    /// One of the things that went wrong in capturing it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) degraded: Option<&'a str>,
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) interrupted: bool,
    /// Whether part of it ran with nothing recording it.
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) incomplete: bool,
}

/// Drafts the events of one run, and commits them in batches.
pub(super) struct RunWriter<'a> {
    store: &'a Store,
    session_id: SessionId,
    session: SessionWriter<'a>,
    content: Content,
    drafter: Drafter,
    run_id: String,
    agent_id: Option<String>,
    /// The id of the agent's call that started it.
    call_id: Option<String>,
    /// Whether the bytes of content are stored, or only what identifies them.
    keep_content: bool,
    /// The events of the next commit.
    uncommitted: Vec<Draft>,
    last_committed: Option<EventHash>,
    /// Held from the run's start, for as long as all of the run is recorded.
    mark: Option<RecordingMark>,
}

impl<'a> RunWriter<'a> {
    /// A writer for a new run, which is given a random id.
    pub(super) fn new(
        store: &'a Store,
        session_id: &SessionId,
        options: &RunOptions,
        masker: Masker,
    ) -> Result<Self> {
        Ok(Self {
            store,
            session_id: session_id.clone(),
            session: SessionWriter::new(store, session_id),
            content: store.content(),
            drafter: Drafter::new(masker),
            run_id: format!("run_{}", const_hex::encode(&store::random_bytes()?[..5])),
            agent_id: options.agent.clone().or_else(|| options.call.as_ref()?.agent.clone()),
            call_id: options.call.as_ref().map(|call| call.id.clone()),
            keep_content: !options.no_content,
            uncommitted: Vec::new(),
            last_committed: None,
            mark: None,
        })
    }

    pub(super) fn run_id(&self) -> &str {
        &self.run_id
    }

    /// Commits the run's `run_started`. A run that agentlog did not start has no command.
    pub(super) fn record_start(
        &mut self,
        data: &RunStartedData<'_>,
        command: Option<(&Command, &Machine)>,
    ) -> Result<()> {
        let content =
            command.map(|(command, machine)| json!({ "command": command, "machine": machine }));
        let mut line =
            json!({ "event": Kind::RunStarted.name(), "data": data, "content": content });
        // The key is the id of the command once it is masked, which only a first draft can tell. It
        // is equal for equal commands, and yet lets nobody test a guess at the arguments.
        let mut without_key = self.draft(line.clone(), store::now())?;
        if let Some(item) = without_key.links_mut().content.iter().find(|it| it.name == "command") {
            line["data"]["command_key"] = json!(self.store_item(item)?);
        }
        self.add(line, store::now())?;
        self.mark = Some(self.store.mark_recording(&self.run_id)?);
        self.commit()?;
        // If the run is killed, this still says that its command is the user's own.
        self.last_committed.map_or(Ok(()), |start| self.store.mark_local(&start.0))
    }

    /// Notes that the rest of the run will not be recorded.
    pub(super) fn give_up(&mut self) {
        self.mark = None;
    }

    /// Commits all that is drafted, and then the run's `run_finished`, with `error` as its content.
    pub(super) fn record_end(
        &mut self,
        data: &RunFinishedData<'_>,
        error: Option<String>,
    ) -> Result<()> {
        self.commit()?;
        // The mark goes before the end, so that no crash leaves a finished run without one.
        if let Some(last) = self.last_committed {
            self.store.mark_local(&last.0)?;
        }
        let content = error.map(|text| json!({ "error": text }));
        let line = json!({ "event": Kind::RunFinished.name(), "data": data, "content": content });
        self.add(line, store::now())?;
        self.commit()
    }

    /// Adds the event for a module that the script loaded. A text that is too large is left out.
    pub(super) fn add_source(
        &mut self,
        path: String,
        text: Vec<u8>,
        time: Timestamp,
    ) -> Result<()> {
        let data =
            SourceLoaded { path, run_id: self.run_id.clone(), agent_id: self.agent_id.clone() };
        self.add_own(&data, self.item("source", text).into_iter().collect(), time)
    }

    /// Adds one of agentlog's own events to the next commit.
    pub(super) fn add_own(
        &mut self,
        data: &impl OwnData,
        items: Vec<Payload>,
        time: Timestamp,
    ) -> Result<()> {
        let mut draft = self.drafter.own_event(data, time)?;
        draft.links_mut().content.extend(items);
        self.uncommitted.push(draft);
        Ok(())
    }

    /// Adds an event to the next commit. `line` has the form of a line of input.
    pub(super) fn add(&mut self, line: Value, time: Timestamp) -> Result<()> {
        let draft = self.draft(line, time)?;
        self.uncommitted.push(draft);
        Ok(())
    }

    /// Like [`RunWriter::add`], with further content. Refuses at once an event that is too large.
    pub(super) fn add_with_items(
        &mut self,
        line: Value,
        items: Vec<Payload>,
        time: Timestamp,
    ) -> Result<()> {
        let mut draft = self.draft(line, time)?;
        draft.links_mut().content.extend(items);
        draft.check_size(&self.session_id)?;
        self.uncommitted.push(draft);
        Ok(())
    }

    fn draft(&mut self, mut line: Value, time: Timestamp) -> Result<Draft> {
        line["data"]["run_id"] = self.run_id.as_str().into();
        if let Some(agent_id) = &self.agent_id {
            line["data"]["agent_id"] = agent_id.as_str().into();
        }
        if let Some(call_id) = &self.call_id {
            line["data"]["started_by_call"] = call_id.as_str().into();
        }
        let mut draft = self.drafter.own(&line, time)?;
        for item in &mut draft.links_mut().content {
            item.keep = self.keep_content;
        }
        Ok(draft)
    }

    /// Makes the events that were added durable.
    pub(super) fn commit(&mut self) -> Result<()> {
        let hashes = self.session.append(&std::mem::take(&mut self.uncommitted))?.all()?;
        self.last_committed = hashes.last().copied().or(self.last_committed);
        Ok(())
    }

    /// Masks `bytes`, and makes them an item of content.
    pub(super) fn item(&self, name: &str, bytes: Vec<u8>) -> Result<Payload> {
        self.drafter.binary(name, bytes, self.keep_content)
    }

    /// What masks an item, and whether its bytes are kept, for one that is masked in pieces.
    pub(super) fn masking(&self) -> (&Masker, bool) {
        (self.drafter.masker(), self.keep_content)
    }

    /// Stores an item ahead of any event that names it, and returns its id.
    pub(super) fn store_item(&mut self, item: &Payload) -> Result<ContentId> {
        self.content.keep(item)
    }

    /// The ids that the store has for bytes with this digest.
    pub(super) fn ids_of(&mut self, digest: Digest) -> Result<Vec<ContentId>> {
        self.content.ids_of(digest)
    }

    /// From now on masks the value of an environment variable, if it looks like a secret.
    pub(super) fn learn_variable(&mut self, name: &str, value: &str) {
        self.drafter.masker_mut().learn(name, value);
    }
}
