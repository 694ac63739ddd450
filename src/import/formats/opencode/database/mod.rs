//! Lists and reads the sessions in OpenCode's database.
//!
//! OpenCode 1 keeps them in the tables `session`, `message` and `part`. OpenCode 2 copies them to
//! `session_v2` and `session_message`, and goes on there. No other table is read: some hold credentials.

mod listing;
mod tables;

pub(super) use self::listing::list_sessions;
pub(super) use self::tables::read_sessions;
