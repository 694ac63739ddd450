//! Events, steps and content as text for people.

pub(super) mod content;
pub(super) mod event;
pub(super) mod step;
pub(super) mod tally;
pub(super) mod text;
pub(super) mod timeline;
