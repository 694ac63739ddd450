//! The stored format: envelope, kinds, canonical JSON and hashes. Nothing here does I/O.
//!
//! Input becomes a [`Draft`] by way of a [`Drafter`], which validates and masks it. A draft is
//! then *sealed*: given its place at the end of a [`Chain`], hashed, and written out as a line. A
//! line is read back as an [`Event`].

mod access;
mod action;
mod canonical;
mod chain;
mod checkpoint;
mod data;
mod draft;
mod effect;
mod envelope;
mod facts;
mod field;
mod files;
mod ids;
mod input;
mod json;
mod key;
mod kind;
mod limits;
pub(crate) mod merkle;
mod messages;
pub(crate) mod own;
mod policy;
mod reseal;
mod scanned;
#[cfg(test)]
mod schema;
mod secret;
mod secret_rules;
mod secret_triggers;
mod standard_tool;
mod timestamp;
mod validate;
mod value_schemas;

pub(crate) use self::files::{FileAccess, FileState, file_accesses};
pub(crate) use access::{Access, Resource};
pub(crate) use action::ActionKind;
pub(crate) use chain::Chain;
pub(crate) use checkpoint::{Checkpoint, decimal, tree_hash};
pub use data::Verdict;
pub(crate) use data::{ServiceTier, SessionForked, Source, Usage};
pub(crate) use draft::{Draft, Link, Payload, ResolvedLinks};
pub(crate) use effect::Effects;
pub(crate) use envelope::{ContentRef, Event, LineLayout, OwnedEvent};
pub(crate) use facts::{Facts, Outcome};
pub(crate) use ids::{ContentId, Digest, EventHash, HashPrefix, Salt, SessionId};
pub(crate) use input::Drafter;
pub(crate) use json::Json;
pub(crate) use key::{PRIVATE_KEY_PREFIX, PrivateKey, PublicKey};
pub(crate) use kind::Kind;
pub(crate) use limits::{MAX_CONTENT_BYTES, MAX_EVENT_BYTES};
pub(crate) use policy::{Policy, sign_containment, sign_verdict, signer_of};
pub(crate) use scanned::{Command, Machine, Observation, Record, SCANNERS_OWN_ITEMS, Target};
pub(crate) use secret::Masker;
pub(crate) use standard_tool::{NORMALIZED_INPUT, StandardTool, standard_tool_name};
pub(crate) use timestamp::Timestamp;
