//! Writes the events of one run, each marked with the run's id.

use std::ops::Not;

use serde::Serialize;
use serde_json::{Value, json};

use super::request::ScriptRun;
use crate::error::Result;
use crate::event::own::SourceLoaded;
use crate::event::{
    Command, ContentId, Digest, Draft, Drafter, EventHash, Kind, Machine, Masker, Payload,
    SessionId, Timestamp,
};
use crate::session::SessionWriter;
use crate::store::{self, Content, Store};

/// The `data` of a `run_started`, without the fields that every event of a run has.
#[derive(Serialize)]
struct RunStartedData<'a> {
    /// The script or module.
    name: &'a str,
    #[serde(skip_serializing_if = "Not::not")]
    in_copy: bool,
    /// The id of its `command` item. It is equal for equal commands, and yet lets nobody test a
    /// guess at the arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    command_key: Option<ContentId>,
}

/// The `data` of a `run_finished`, without the fields that every event of a run has.
#[derive(Serialize)]
pub(super) struct RunFinishedData<'a> {
    pub(super) success: bool,
    pub(super) exit_code: i32,
    pub(super) duration_ms: u64,
    /// The interpreter's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) python: Option<&'a str>,
    /// One of the things that went wrong in capturing it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) degraded: Option<&'a str>,
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) interrupted: bool,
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
    /// Whether the bytes of content are stored, or only what identifies them.
    keep_content: bool,
    /// The events of the next commit.
    uncommitted: Vec<Draft>,
    last_committed: Option<EventHash>,
}

impl<'a> RunWriter<'a> {
    /// A writer for a new run, which is given a random id.
    pub(super) fn new(store: &'a Store, request: &ScriptRun, masker: Masker) -> Result<Self> {
        Ok(Self {
            store,
            session_id: request.session.clone(),
            session: SessionWriter::new(store, &request.session),
            content: store.content(),
            drafter: Drafter::new(masker),
            run_id: format!("run_{}", const_hex::encode(&store::random_bytes()?[..5])),
            agent_id: request.options.agent.clone(),
            keep_content: !request.options.no_content,
            uncommitted: Vec::new(),
            last_committed: None,
        })
    }

    pub(super) fn run_id(&self) -> &str {
        &self.run_id
    }

    /// Commits the run's `run_started`.
    pub(super) fn record_start(
        &mut self,
        command: &Command,
        machine: &Machine,
        in_copy: bool,
    ) -> Result<()> {
        let line = |command_key| {
            json!({
                "event": Kind::RunStarted.name(),
                "data": RunStartedData { name: command.target.name(), in_copy, command_key },
                "content": { "command": command, "machine": machine },
            })
        };
        // The key is the id of the command once it is masked, which only a first draft can tell.
        let mut without_key = self.draft(line(None), store::now())?;
        let item = without_key.links_mut().content.iter().find(|item| item.name == "command");
        let command_key = item.map(|item| self.store_item(item)).transpose()?;
        self.add(line(command_key), store::now())?;
        self.commit()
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
        let mut draft = self.drafter.own_event(&data, time)?;
        draft.links_mut().content.extend(self.item("source", text).ok());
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
