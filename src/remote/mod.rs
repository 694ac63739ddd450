//! Sessions in a bucket or a shared folder. `docs/remotes.md` gives the layout.
//!
//! Nothing there is ever overwritten. A log is a series of pieces, each named after the byte that it
//! starts at and written only if that name is free. So of two machines that extend one head, one wins.
//!
//! [`push()`] and [`pull()`] work on a [`Remote`], which keeps logs (`pieces`) and content (`items`)
//! in any storage that implements `Objects`.

#[cfg(feature = "remote")]
mod bucket;
mod folder;
mod items;
mod layout;
mod objects;
mod pieces;
mod pull;
mod push;
mod report;
mod split;
#[cfg(test)]
mod tests;

#[cfg(test)]
pub(crate) use self::folder::{Folder, Volume};
pub(crate) use self::layout::Remote;
#[cfg(test)]
pub(crate) use self::objects::Objects;
pub(crate) use self::pull::{PullOptions, pull};
pub(crate) use self::push::{PushOptions, push};
pub(crate) use self::report::{TransferChange, TransferReport};
