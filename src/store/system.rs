//! The clock and the source of randomness. All other code gets both from here.

use crate::error::{Error, Result};
use crate::event::{SessionId, Timestamp};

/// The current time.
#[expect(clippy::disallowed_methods, reason = "the one reading of the clock")]
pub(crate) fn now() -> Timestamp {
    Timestamp::from_millis(chrono::Utc::now().timestamp_millis()).unwrap_or(Timestamp::EPOCH)
}

/// Random bytes from the operating system, fit for salts and keys.
#[expect(clippy::disallowed_methods, reason = "the one source of randomness")]
pub(crate) fn random_bytes() -> Result<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|cause| {
        Error::io("read", "random numbers".as_ref(), std::io::Error::other(cause.to_string()))
    })?;
    Ok(bytes)
}

/// A fresh id, such as `sess_20260104_3fa9c1`.
pub(crate) fn new_session_id() -> Result<SessionId> {
    let random = const_hex::encode(&random_bytes()?[..3]);
    format!("sess_{}_{random}", now().date().replace('-', "")).parse()
}
