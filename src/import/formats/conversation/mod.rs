//! Turns an agent's conversation into steps, whichever client wrote it down.
//!
//! An importer reads its own format, and tells a [`Conversation`] what happened, in order. That works
//! out the edges, joins results to calls and subagents to their parents, and describes each call as a
//! [`ToolAction`], so that nothing after the import has to know the client's tools.
//!
//! [`state`] holds what has been said so far.
//! [`messages`], [`calls`] and [`subagents`] each add the methods for one kind of step. [`merge`]
//! adds the finished conversation to a session, which may hold an earlier state of it, and
//! [`without_id`] chooses that session if the source does not name it.

mod action;
mod calls;
mod merge;
mod messages;
mod state;
mod subagents;
mod without_id;

pub(super) use self::action::{Replacement, ToolAction};
pub(super) use self::calls::{Call, CallEnd, CallResult, Decider};
pub(super) use self::messages::{Prompt, Response};
pub(super) use self::state::{AgentRecord, Conversation, MAIN_AGENT, Point, Rewriting};
pub(super) use self::subagents::Subagent;
