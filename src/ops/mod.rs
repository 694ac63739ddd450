//! One function for each thing that a user can ask, under every front end.
//!
//! An operation takes a [`Context`] and a request, and returns an answer. The answer serialises as
//! the command's JSON, and holds all else that a front end needs in order to print it. Whatever is
//! said on the way goes to the context's [`Observer`]. No operation prints.

pub(crate) mod append;
pub(crate) mod changes;
mod context;
pub(crate) mod library;
mod observer;
pub(crate) mod sessions;
pub(crate) mod status;
pub(crate) mod step;
pub(crate) mod steps;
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
