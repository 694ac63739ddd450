//! Appending events that a user or a program wrote.

mod batch;
pub(crate) mod group;
pub(crate) mod stream;
