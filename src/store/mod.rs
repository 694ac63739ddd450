//! The only code that touches a store's files.
//!
//! A [`Store`] gives a [`History`] to read a session and a [`Writer`] to extend it. [`Content`]
//! holds what events refer to, and [`archive`] moves sessions between stores. All of them reach
//! the disk through the [`disk::Disk`] trait.
//!
//! Locks are taken in one order: an erasure or an import, a fork, its ancestors, then the content.

pub(crate) mod archive;
mod bands;
mod cache;
mod checkpoints;
mod config;
mod content;
pub(crate) mod disk;
mod erasure;
mod forking;
mod histories;
mod history;
mod incoming;
mod index;
mod local;
mod log;
mod references;
mod root;
mod salvage;
mod scan;
mod sealer;
mod sessions;
#[cfg(test)]
mod tests;
mod tickets;
mod transfer;
mod writer;

pub(crate) use bands::{Band, Bands, Indicators};
pub(crate) use checkpoints::{read_key, read_text};
pub(crate) use config::{MAX_SETTINGS_BYTES, parse_size, parse_toml};
pub(crate) use content::{Content, ContentCheck, Stored};
pub(crate) use erasure::Erasure;
pub(crate) use histories::Histories;
pub(crate) use history::{Cursor, History, Segment};
pub(crate) use log::Leftovers;
pub(crate) use root::Store;
pub(crate) use sessions::{Residence, Summary};
pub(crate) use tickets::Ticket;
pub(crate) use transfer::Portable;
pub(crate) use writer::Writer;

use crate::error::{Error, Result};
use crate::event::{SessionId, Timestamp};

#[expect(clippy::disallowed_methods, reason = "the one reading of the clock")]
pub(crate) fn now() -> Timestamp {
    Timestamp::from_millis(chrono::Utc::now().timestamp_millis()).unwrap_or(Timestamp::EPOCH)
}

#[expect(clippy::disallowed_methods, reason = "the one source of randomness")]
pub(crate) fn random_bytes() -> Result<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|cause| {
        Error::io("read", "random numbers".as_ref(), std::io::Error::other(cause.to_string()))
    })?;
    Ok(bytes)
}

pub(crate) fn new_session_id() -> Result<SessionId> {
    let random = const_hex::encode(&random_bytes()?[..3]);
    format!("sess_{}_{random}", now().date().replace('-', "")).parse()
}
