//! The only code that touches a store's files.
//!
//! A [`Store`] gives a [`History`] to read a session and a [`Writer`] to extend it. [`Content`]
//! holds what events refer to, and [`archive`] is the file that moves a session between stores. All
//! of them reach the disk through the [`disk::Disk`] trait.
//!
//! `root` defines [`Store`]. Each file that is named for a job, such as `forking` or `signing`, adds
//! the methods for that job.
//!
//! Locks are taken in one order: an erasure or an import, the one that keeps removals out, a fork,
//! its ancestors, then the content.

pub(crate) mod archive;
mod archiving;
pub(crate) mod audit_rules;
mod cache;
mod checkpoints;
mod config;
mod content;
pub(crate) mod disk;
mod erasure;
mod event_finder;
mod file_versions;
mod forking;
mod format;
mod histories;
mod history;
mod hook_jobs;
mod hook_progress;
mod identity;
mod incoming;
mod index;
mod listings;
mod local;
mod log;
mod mend;
mod parallel;
pub(crate) mod prices;
mod recording;
mod references;
mod removal;
mod restore;
mod root;
mod salvage;
mod scan;
mod sealer;
mod search_cache;
mod seen_files;
mod segment;
mod sessions;
mod shared_scan;
mod side_files;
mod signing;
mod snapshot;
mod summary;
mod system;
mod temporary_copies;
#[cfg(test)]
mod tests;
mod thresholds;
mod transfer;
mod user_files;
mod writer;

pub(crate) use config::{MAX_SETTINGS_BYTES, RunSettings, parse_size, parse_toml};
pub(crate) use content::{Content, ContentCheck, StoredItem};
pub(crate) use erasure::PendingErasure;
pub(crate) use event_finder::EventFinder;
pub(crate) use histories::Histories;
pub(crate) use history::{Cursor, History};
pub(crate) use hook_jobs::HookJob;
pub(crate) use log::UncleanTail;
pub(crate) use parallel::in_parallel;
pub(crate) use recording::{RecorderState, RecordingMark};
pub(crate) use removal::{PendingRemoval, RemovalRecord};
pub(crate) use restore::RestoreChange;
pub(crate) use root::Store;
pub(crate) use search_cache::SearchCache;
pub(crate) use segment::Segment;
pub(crate) use sessions::SessionStorage;
pub(crate) use shared_scan::SharedScan;
pub(crate) use side_files::SideFileKind;
pub(crate) use snapshot::SnapshotKind;
pub(crate) use summary::SessionSummary;
pub(crate) use system::{new_session_id, now, random_bytes};
pub(crate) use temporary_copies::TemporaryCopyNote;
pub(crate) use thresholds::{Band, IndicatorThresholds, Thresholds};
pub(crate) use transfer::{CheckedLines, PortableItem};
pub(crate) use user_files::{read_key, read_start, read_text};
pub(crate) use writer::{Redraft, Writer};
