//! Erases one text, such as a name, from every item that holds it, and keeps copies without it.
//!
//! `spellings` finds the text, `copy` makes an item's copy, and `search` looks through the store.

mod copy;
mod search;
mod spellings;

pub(super) use self::copy::{Examined, examine};
pub(crate) use self::search::TextSearch;
pub(crate) use self::spellings::ErasedText;
