//! OpenTelemetry traces in OTLP/JSON, by the conventions that [`conventions`] lists.
//!
//! [`span`] reads the spans of an export, [`tree`] puts them under their parents, and [`steps`] makes
//! events of them. They come from [`files`], or over the network through the [`receiver`].

mod attributes;
mod conventions;
mod files;
mod receiver;
mod sessions;
mod span;
mod span_events;
mod steps;
mod text;
mod tree;

pub(super) use self::files::Otlp;
pub(crate) use self::receiver::{TraceFiling, file_waiting_traces, receive_traces};
