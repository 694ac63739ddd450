//! The only code that touches a store's files.
//!
//! A [`Store`] gives a [`History`] to read a session and a [`Writer`] to extend it. [`Content`]
//! holds what events refer to, and [`archive`] moves sessions between stores. All of them reach
//! the disk through the [`disk::Disk`] trait.
//!
//! Locks are taken in one order: an erasure or an import, a fork, its ancestors, then the content.

pub(crate) mod archive;
mod archiving;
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
mod listings;
mod local;
mod log;
mod references;
mod restore;
mod root;
mod salvage;
mod scan;
mod sealer;
mod segment;
mod sessions;
mod signing;
mod snapshot;
mod summary;
mod system;
#[cfg(test)]
mod tests;
mod tickets;
mod transfer;
mod user_files;
mod writer;

pub(crate) use bands::{Band, Bands, Indicators};
pub(crate) use config::{MAX_SETTINGS_BYTES, parse_size, parse_toml};
pub(crate) use content::{Content, ContentCheck, Stored};
pub(crate) use erasure::Erasure;
pub(crate) use histories::Histories;
pub(crate) use history::{Cursor, History};
pub(crate) use log::Leftovers;
pub(crate) use restore::Change;
pub(crate) use root::Store;
pub(crate) use segment::Segment;
pub(crate) use sessions::Residence;
pub(crate) use summary::Summary;
pub(crate) use system::{new_session_id, now, random_bytes};
pub(crate) use tickets::Ticket;
pub(crate) use transfer::Portable;
pub(crate) use user_files::{read_key, read_text};
pub(crate) use writer::Writer;
