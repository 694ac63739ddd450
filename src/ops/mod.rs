//! The answers that the command line, the server and the MCP tools all give, so that they agree.

pub(crate) mod append;
pub(crate) mod changes;
pub(crate) mod library;
pub(crate) mod sessions;
pub(crate) mod status;
pub(crate) mod step;
pub(crate) mod warnings;

use serde::Serialize;

/// Serialises as an array, without first collecting its items.
struct Streamed<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Streamed<I> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}
