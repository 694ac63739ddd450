//! The Rust library: a chosen part of the operations, behind types that are meant to last.
//!
//! These types own plain data, and share nothing with the operations' own, which are free to change.
//! Each is `#[non_exhaustive]` or has private fields, so that it can grow.

mod event;
mod fork;
mod hash;
mod log;
mod session;
mod store;
mod stored_event;
mod transfer;
mod trust;

pub use self::event::Event;
pub use self::fork::{ForkOptions, Forked};
pub use self::hash::Hash;
pub use self::log::Log;
pub use self::session::Session;
pub use self::stored_event::{Content, EventData, StoredEvent, Tokens};
pub use self::transfer::{
    ArchiveOptions, Archived, ExportFormat, ExportOptions, Exported, ImportOptions, Imported,
    ImportedSession, RestoreOptions, Restored,
};
pub use self::trust::{
    DiscountReason, DiscountedVerdict, Explanation, Judged, Judgement, RecordedVerdict, Status,
    Step,
};
