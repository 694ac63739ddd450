//! Finds text in the events and the content of many sessions.
//!
//! Content is stored as many small compressed items, and reading them one by one is slow. So
//! `fields` turns each event into plain text, and `index` packs a session's text into a few large
//! blocks that are kept in the cache. `find` runs the pattern over those. A block that has just
//! been made is searched in the same way as one from the cache, so the cache changes no answer.

mod fields;
mod find;
mod index;
mod pattern;

pub(crate) use self::fields::Part;
pub(crate) use self::find::{Finder, Match};
pub(crate) use self::index::NotSearched;
pub(crate) use self::pattern::{Excerpt, Pattern, PatternOptions};
