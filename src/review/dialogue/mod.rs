//! Putting a package to an agent, and holding its answer, the *receipt*, to that package.

mod instructions;
mod messenger;
mod more_evidence;
mod receipt;
mod review_request;

pub(super) use self::messenger::{Dialogue, Exchange, Messenger, Turn};
#[cfg(test)]
pub(super) use self::receipt::ReviewReceipt;
pub(super) use self::receipt::{AuthorReceipt, RepairReceipt, UnitVerdict, parse_receipt};
pub(super) use self::review_request::ReviewRequest;
