//! Appends events that a user gives as lines of JSON: a stream of them, many requests at once, or one.

mod batch;
mod commit;
mod group;
mod stream;

pub(crate) use self::commit::{ExpectedHead, append_one};
pub(crate) use self::group::{Committed, Committer, QueuedAppend};
pub(crate) use self::stream::{AppendInput, AppendRequest, append};
