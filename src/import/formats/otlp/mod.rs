//! OpenTelemetry traces in OTLP/JSON, by the GenAI and OpenInference conventions.
//!
//! [`span`] reads the spans of an export, [`tree`] puts them under their parents, and [`steps`] makes
//! events of them. They come from [`files`], or over the network through the [`receiver`].

mod conventions;
mod files;
mod receiver;
mod sessions;
mod span;
mod steps;
mod text;
mod tree;

pub(super) use self::files::Otlp;
pub(crate) use self::receiver::{TraceFiling, file_waiting_traces, receive_traces};
