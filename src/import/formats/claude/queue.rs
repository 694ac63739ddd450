//! Reads the messages that come while the agent is at work.
//!
//! Each is first in a `queue-operation` called `enqueue`. Then one of three follows. After `dequeue`
//! it starts the next turn, as a `user` record. With `popAll` the user takes it back. With `remove`
//! it is given to the model within the turn, and only some versions write an attachment for that.

use std::path::Path;

use super::known::{MAIN_AGENT, QueuedMessage, TurnIndex};
use super::messages::with_prompt;
use super::reader::{ClaudeReader, CurrentRecord};
use super::record_types::injected_type;
use crate::error::Result;
use crate::event::{Digest, Kind};
use crate::import::input::json::RawObject;
use crate::import::input::transcript::JsonRecord;
use crate::import::output::event::Origin;

/// The type of a step for a typed message that is not known to have reached the model.
const MESSAGE_QUEUED: &str = "message_queued";

fn digest_of(text: &str) -> Digest {
    Digest::of(text.trim().as_bytes())
}

/// Takes the first of `messages` that has this digest.
fn take_matching(messages: &mut Vec<QueuedMessage>, digest: Digest) -> Option<QueuedMessage> {
    Some(messages.remove(messages.iter().position(|message| message.digest == digest)?))
}

fn take_first(messages: &mut Vec<QueuedMessage>) -> Option<QueuedMessage> {
    (!messages.is_empty()).then(|| messages.remove(0))
}

impl ClaudeReader<'_, '_> {
    /// Follows a `queue-operation`. It emits nothing, since later records decide what it means.
    pub(super) fn read_queue_operation(&mut self, current: &CurrentRecord<'_>) {
        let (text, Origin { record, time }) = (current.fields.text("content"), current.origin);
        let digest = text.as_deref().map(digest_of);
        let queue = &mut self.known.queue;
        match (current.fields.name("operation").unwrap_or_default().as_str(), digest) {
            ("enqueue", Some(digest)) => {
                let (last_time, count) = queue.last_time;
                let count = if last_time == time { count + 1 } else { 1 };
                queue.last_time = (time, count);
                // A copy of the transcript has another session's id, and the same times.
                let key = time.map_or(format!("{}:message", current.id), |time| {
                    format!("queued:{time}:{count}")
                });
                queue.waiting.push(QueuedMessage {
                    key,
                    text,
                    digest,
                    time,
                    line: record.line,
                    responses_waited: 0,
                });
            }
            ("dequeue", _) => queue.dequeued += 1,
            ("remove", _) => {
                let message = match digest {
                    Some(digest) => take_matching(&mut queue.waiting, digest),
                    None => take_first(&mut queue.waiting),
                };
                queue
                    .delivered
                    .extend(message.map(|message| QueuedMessage { line: record.line, ..message }));
            }
            ("popAll", Some(digest)) => drop(take_matching(&mut queue.waiting, digest)),
            ("popAll", None) => queue.waiting.clear(),
            _ => {}
        }
    }

    /// Reads the attachment with which a queued message was given to the model.
    pub(super) fn read_delivery(
        &mut self,
        current: &CurrentRecord<'_>,
        attachment: &RawObject<'_>,
    ) -> Result<()> {
        let text = attachment.text("prompt");
        if current.agent != MAIN_AGENT {
            return self.add_injected_text(current, "queued_prompt", text);
        }
        let digest = digest_of(text.as_deref().unwrap_or_default());
        let queue = &mut self.known.queue;
        let mut message = take_matching(&mut queue.delivered, digest);
        if message.is_none() {
            // A `remove` that names no message was then for this one, and not for the earliest.
            message = take_matching(&mut queue.waiting, digest);
            match (&message, queue.delivered.pop()) {
                (Some(_), Some(earliest)) => queue.waiting.insert(0, earliest),
                (_, reworded) => message = message.or(reworded),
            }
        }
        // An import that ended just before this record has given the message its step.
        let key = match message.filter(|message| self.sink.entry(&message.key).is_some()) {
            Some(message) => message.key,
            None => current.id.clone(),
        };
        let is_by_client =
            attachment.name("commandMode").is_some_and(|mode| mode == "task-notification");
        let context_type = injected_type(attachment, text.as_deref().unwrap_or_default());
        let current = CurrentRecord { id: key, agent: current.agent.clone(), ..*current };
        self.add_mid_turn(&current, context_type.or(is_by_client.then_some("notification")), text)
    }

    /// Emits the step for a message within a turn. Without a `context_type`, the user typed it.
    fn add_mid_turn(
        &mut self,
        current: &CurrentRecord<'_>,
        context_type: Option<&str>,
        text: Option<String>,
    ) -> Result<()> {
        if let Some(context_type) = context_type {
            return self.add_injected_text(current, context_type, text);
        }
        let step = current.origin.event(Kind::TaskAssigned, &current.id).set("mid_turn", true);
        self.extend_turn(current, with_prompt(step, text))
    }

    /// Brings the queue up to date before the main agent's next response, which follows `turn`.
    pub(super) fn before_response(&mut self, turn: TurnIndex) -> Result<()> {
        let queue = &mut self.known.queue;
        // The client does not record every command that it takes from the queue and runs itself.
        for _ in 0..std::mem::take(&mut queue.dequeued) {
            take_first(&mut queue.waiting);
        }
        queue.waiting.iter_mut().for_each(|message| message.responses_waited += 1);
        self.add_delivered(turn)
    }

    /// Brings the queue up to date before a `user` record of the main agent that has this text.
    pub(super) fn before_user_message(
        &mut self,
        current: &CurrentRecord<'_>,
        text: &str,
    ) -> Result<()> {
        let queue = &mut self.known.queue;
        if take_matching(&mut queue.waiting, digest_of(text)).is_some() {
            queue.dequeued = queue.dequeued.saturating_sub(1);
        } else if queue.dequeued == 0 && injected_type(current.fields, text).is_none() {
            // A prompt has overtaken them, so the client has lost them, as when it is restarted.
            self.add_delivered(current.turn)?;
            return self.add_undelivered(&current.origin.record.file, current.turn);
        }
        self.add_delivered(current.turn)
    }

    /// Gives a step to each message that is left at the end of the file, unless more will be written.
    pub(super) fn end_queue(&mut self, file: &Path) -> Result<()> {
        let queue = &self.known.queue;
        if self.sink.is_running || (queue.waiting.is_empty() && queue.delivered.is_empty()) {
            return Ok(());
        }
        let turn = self.last_turn(MAIN_AGENT);
        self.before_response(turn)?;
        self.add_undelivered(file, turn)
    }

    /// Emits a step at the end of `turn` for each message that was delivered with no attachment.
    fn add_delivered(&mut self, turn: TurnIndex) -> Result<()> {
        for QueuedMessage { key, text, time, line, .. } in
            std::mem::take(&mut self.known.queue.delivered)
        {
            let text = text.ok_or_else(|| self.sink.start_again())?;
            let record = JsonRecord {
                line,
                ..JsonRecord::placeholder(self.main_transcript.unwrap_or("".as_ref()))
            };
            let (origin, fields) = (Origin { record: &record, time }, &RawObject::default());
            let current =
                CurrentRecord { origin, fields, id: key, agent: MAIN_AGENT.to_owned(), turn };
            self.add_mid_turn(&current, injected_type(fields, &text), Some(text))?;
        }
        Ok(())
    }

    /// Emits a step for each typed message that is still waiting. No step follows it.
    fn add_undelivered(&mut self, file: &Path, turn: TurnIndex) -> Result<()> {
        for QueuedMessage { key, text, time, line, .. } in
            std::mem::take(&mut self.known.queue.waiting)
        {
            let text = text.ok_or_else(|| self.sink.start_again())?;
            if injected_type(&RawObject::default(), &text).is_none() {
                let record = JsonRecord { line, ..JsonRecord::placeholder(file) };
                let step = Origin { record: &record, time }
                    .custom(MESSAGE_QUEUED, format!("{key}:waiting"));
                self.emit(
                    step.content("prompt", Some(text))
                        .after(self.known.turns[turn].frontier.clone()),
                )?;
            }
        }
        Ok(())
    }
}
