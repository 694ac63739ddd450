//! Finds the call of a recorded agent inside which a run has been started.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::system;
use crate::error::Result;
use crate::event::own::{CallStarted, OwnData};
use crate::event::{ContentRef, Digest, Effects, Event, EventHash, Json, Kind, SessionId};
use crate::store::Store;

/// How long a run waits for its call to reach the log, beyond the time that hooks are at work.
const MAX_WAIT: Duration = Duration::from_millis(1500);
/// How long it waits for hooks that are at work.
const MAX_WAIT_FOR_HOOKS: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(20);
/// How many of the session's last events are searched.
const MAX_EVENTS: u64 = 5000;

/// The call that started a run.
#[derive(Clone, Debug, Default)]
pub(crate) struct AgentCall {
    /// The call's key in `source_ids`.
    pub(super) id: String,
    /// The agent that made it, unless that is the main one.
    pub(super) agent: Option<String>,
    /// What the run's first steps follow: what the call follows, or the call itself if it has its step.
    pub(super) follows: Vec<EventHash>,
    /// The `used_steps` of those first steps: what the call's command is known to have used.
    pub(super) used_steps: Vec<Value>,
    /// Its shell commands, if the log names them.
    commands: Vec<ContentRef>,
    /// Its step, if it has one yet.
    step: Option<EventHash>,
    /// Whether its result is not in the log.
    is_open: bool,
}

impl AgentCall {
    /// The call in `session` that led to `process`. If the session shows no command at all, its id is empty.
    ///
    /// A hook tells the log of a call a moment after it has begun, so this waits for one that is open.
    /// Failing that, the process has been left in the background by a call that has ended.
    pub(crate) fn find(store: &Store, session: &SessionId, process: u32) -> Result<Self> {
        let (started, shown) = (Instant::now(), digests_of_commands_above(process));
        let mut content = store.content();
        loop {
            store.wait_for_hook_jobs(&store.hook_jobs(), MAX_WAIT_FOR_HOOKS);
            content.refresh()?;
            let mut calls = Self::latest_in(store, session)?;
            let mut is_shown = |call: &Self| {
                let mut pairs = call
                    .commands
                    .iter()
                    .flat_map(|it| shown.iter().map(move |digest| (it, digest)));
                pairs.any(|(item, digest)| {
                    content.names(item.id, *digest).is_ok_and(|it| it == Some(true))
                })
            };
            // A call that another agent has open must not be taken while this one's is on its way.
            if let Some(at) = calls.iter().rposition(|call| call.is_open && is_shown(call)) {
                return Ok(calls.swap_remove(at));
            }
            if started.elapsed() >= MAX_WAIT {
                let rank = |call: &Self| {
                    (is_shown(call), call.is_open, call.is_open && call.commands.is_empty())
                };
                return Ok(calls.into_iter().max_by_key(rank).unwrap_or_default());
            }
            thread::sleep(PAUSE);
        }
    }

    /// The latest calls of `session` that run commands, in the order that they began.
    fn latest_in(store: &Store, session: &SessionId) -> Result<Vec<Self>> {
        let (history, mut calls) = (store.history(session)?, Vec::<Self>::new());
        history.scan_range(history.len().saturating_sub(MAX_EVENTS)..history.len(), |event| {
            let facts = event.facts();
            if let Some(started) = CallStarted::of(event) {
                calls.push(Self::of_stand_in(event, started));
            } else if event.kind() == Kind::StepAmended && facts.outcome().is_some() {
                let mut amended = calls.iter_mut().filter(|call| call.step == facts.subject);
                amended.next().into_iter().for_each(|call| call.is_open = false);
            } else if event.kind() == Kind::ToolCalled
                && Effects::of_tool(facts.standard_tool()).runs_commands()
                && let Some(id) = facts.source_ids.and_then(|ids| ids.items().next()?.as_str())
            {
                let stand_in = calls.extract_if(.., |call| call.id == id).last();
                calls.push(Self {
                    id: id.into(),
                    agent: facts.agent_id.as_deref().map(Into::into),
                    follows: vec![event.hash()],
                    used_steps: vec![serde_json::json!({ "step": event.hash() })],
                    commands: stand_in.map(|call| call.commands).unwrap_or_default(),
                    step: Some(event.hash()),
                    is_open: facts.outcome().is_none(),
                });
            }
            Ok(())
        })?;
        Ok(calls)
    }

    fn of_stand_in(event: Event<'_>, started: CallStarted) -> Self {
        // The evidence lies in the call's content, which the run's steps do not have.
        let without_place = |entry: Json<'_>| serde_json::json!({ "step": entry.get_str("step") });
        let commands = event.content().filter(|(name, _)| name.starts_with("command"));
        Self {
            id: started.call_id,
            agent: started.agent_id,
            follows: event.deps().collect(),
            used_steps: event
                .facts()
                .used_steps
                .into_iter()
                .flat_map(Json::items)
                .map(without_place)
                .collect(),
            commands: commands.map(|(_, item)| item).collect(),
            step: None,
            is_open: true,
        }
    }
}

/// The digest of each text that could be the agent's command, going by the processes above `process`.
///
/// A client gives its shell the command as an argument, or as one word inside such an argument. A
/// shell may also have become the program that the command names.
fn digests_of_commands_above(process: u32) -> Vec<Digest> {
    let mut texts = Vec::new();
    for words in system::command_lines_above(process) {
        texts.push(words.join(" "));
        texts.extend(
            words.iter().flat_map(|word| shlex::Shlex::new(word).filter(move |it| it != word)),
        );
        texts.extend(words);
    }
    texts.iter().map(|text| Digest::of(text.as_bytes())).collect()
}
