//! One function for each thing that a user can ask, under every front end.
//!
//! An operation takes a [`Context`] and a request, and returns an answer. The answer serialises as
//! the command's JSON, and holds all else that a front end needs in order to print it. Whatever is
//! said on the way goes to the context's [`Observer`]. No operation prints.

pub(crate) mod append;
pub(crate) mod archive;
pub(crate) mod changes;
pub(crate) mod checkpoint;
mod context;
pub(crate) mod diagnose;
pub(crate) mod diff;
pub(crate) mod drive;
pub(crate) mod erase;
pub(crate) mod experiment;
pub(crate) mod export;
pub(crate) mod fork;
pub(crate) mod graph;
pub(crate) mod hand_off;
pub(crate) mod hold;
pub(crate) mod hook;
pub(crate) mod import;
pub(crate) mod key;
pub(crate) mod library;
pub(crate) mod metrics;
mod observer;
pub(crate) mod prove;
pub(crate) mod replay;
pub(crate) mod restore;
pub(crate) mod review;
pub(crate) mod run;
pub(crate) mod sessions;
pub(crate) mod status;
pub(crate) mod step;
pub(crate) mod steps;
pub(crate) mod transfer;
pub(crate) mod verify;
pub(crate) mod viewer;
pub(crate) mod warnings;

use serde::Serialize;

pub(crate) use self::context::{Context, StoreHandle};
pub(crate) use self::observer::{Observer, Remarks};
pub(crate) use crate::session::SessionChoice;
pub(crate) use crate::store::disk::bytes_read;

/// Serialises as an array, without first collecting its items.
struct Streamed<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Streamed<I> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}
