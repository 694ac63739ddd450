//! Erases content from a whole store, and leaves every log whole.
//!
//! `select` finds the items that a user means, `plan` works out what erasing them would take and
//! whether a `hold` or a retention rule forbids it, and `execute` carries the plan out and has
//! `record` put it in the logs. `matching` finds the items that hold a text, and makes their copies.

mod execute;
mod hold;
mod matching;
mod mentions;
mod plan;
mod quotes;
mod record;
mod select;

pub(crate) use self::execute::{erase, erase_text, finish_erasure, follow_erasure};
pub(crate) use self::hold::{set_hold, share_hold};
pub(crate) use self::matching::{ErasedText, TextSearch};
pub(crate) use self::plan::{ErasurePlan, ErasureScope};
pub(crate) use self::select::{items_of_event, items_of_session};
