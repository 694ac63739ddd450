//! Writes what an importer has read to the store, whatever its format.
//!
//! A [`destination::Destination`] chooses the session and opens a [`sink::SessionSink`] on it. The
//! importer gives the sink each [`event::ParsedEvent`]. The sink looks it up in the session's
//! [`ledger::Ledger`], and puts it in a [`buffer::WriteBuffer`] if it is new.

mod buffer;
pub(super) mod destination;
pub(super) mod event;
pub(super) mod ledger;
pub(super) mod lifecycle;
mod relatives;
pub(super) mod sink;
