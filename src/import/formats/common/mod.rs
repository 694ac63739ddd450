//! Parts that several formats use.

pub(super) mod anthropic;
pub(super) mod counter;
pub(super) mod edges;
pub(super) mod folders;
pub(super) mod openai;
pub(super) mod patches;
pub(super) mod refusals;
pub(super) mod related;
pub(super) mod search_replace;
pub(super) mod session_records;
pub(super) mod sqlite;
pub(super) mod texts;
pub(super) mod trajectory;
