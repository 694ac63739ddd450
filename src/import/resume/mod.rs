//! Lets the client that ran a session resume from a fork of it.
//!
//! [`cut`] copies the transcript without the steps that the fork drops, and [`handover`] puts that
//! copy where the client will find it.

mod cut;
mod handover;
mod rewrite;
mod spool;

pub(crate) use self::cut::{CutTranscript, cut_transcript};
pub(crate) use self::handover::{Handover, client_of, hand_over, has_file_tools};
