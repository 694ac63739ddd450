//! A session that is being read as the work of one agent.

use super::session::Session;
use crate::event::Timestamp;

/// A session, and how far it has been read.
pub(super) struct Agent {
    pub(super) id: String,
    pub(super) session: Session,
    /// The key of each message.
    pub(super) keys: Vec<String>,
    /// The position of the next message.
    pub(super) next: usize,
    /// How many agents it works below.
    pub(super) depth: usize,
    /// The position of the last answer.
    pub(super) last_answer: Option<usize>,
    /// When the last answer that has been read was completed.
    pub(super) busy_until: Option<Timestamp>,
    /// What the next answer answers.
    pub(super) request: Request,
}

/// What a user's message asks for.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Request {
    #[default]
    Reply,
    /// The client runs a shell command, with no model.
    TypedCommand,
    /// The client starts a subagent, with no model.
    Subtask,
    Compaction {
        trigger: &'static str,
    },
}

impl Agent {
    pub(super) fn new(id: &str, session: Session, keys: Vec<String>) -> Self {
        let last_answer = session.messages.iter().rposition(|it| it.role() == "assistant");
        let (id, request) = (id.to_owned(), Request::Reply);
        Self { id, session, keys, next: 0, depth: 0, last_answer, busy_until: None, request }
    }

    /// Whether the message before the next ended in an error.
    pub(super) fn is_after_error(&self) -> bool {
        let last = self.session.messages[..self.next].last();
        last.is_some_and(|last| last.info.fields().get("error").is_some())
    }

    /// Whether the next message is waiting for an answer to end, whose later steps it has to follow.
    pub(super) fn is_next_queued(&self) -> bool {
        let answer = self.last_answer.filter(|answer| *answer < self.next);
        !self.session.is_partial
            && answer.is_some_and(|answer| self.session.messages[answer].completed().is_none())
    }
}
