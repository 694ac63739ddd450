//! Writes what an importer has read to the store, whatever its format.
//!
//! A [`destination::Destination`] chooses the session and opens a [`sink::SessionSink`] on it. The
//! importer gives the sink each [`event::ParsedEvent`]. The sink looks it up in the session's
//! [`ledger::Ledger`], and puts it in a [`buffer::WriteBuffer`] if it is new.

mod actions;
mod buffer;
pub(super) mod comparison;
mod completion;
pub(super) mod destination;
pub(super) mod event;
pub(super) mod gaps;
mod joined_runs;
pub(super) mod ledger;
pub(super) mod lifecycle;
mod new_event;
mod open_calls;
pub(super) mod progress;
mod relatives;
mod resuming;
pub(super) mod sink;
mod stated;
pub(super) mod step_lines;
