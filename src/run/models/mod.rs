//! What programs and models say to one another, in each vendor's format. All of it is pure.
//!
//! A [`Request`] and a [`Reply`] read any format as the same [`Turn`]s. Each format is one [`Api`].

mod anthropic;
mod api;
mod chat;
mod digests;
mod gemini;
mod reply;
mod request;
mod responses;
mod stream;
#[cfg(test)]
pub(super) mod tests;
mod turn;

pub(super) use self::api::Api;
pub(super) use self::digests::RequestDigests;
pub(super) use self::reply::{Reply, calls_announced_by, reply_body};
pub(super) use self::request::{Request, RequestReader, api_at, model_called};
pub(super) use self::stream::{EventReader, is_last_event};
pub(super) use self::turn::{Role, ToolCall, ToolResult};
