//! One function for each thing that a user can ask, under every front end.
//!
//! An operation takes a [`Context`] and a request, and returns an answer. The answer serialises as
//! the command's JSON, and holds all else that a front end needs in order to print it. Whatever is
//! said on the way goes to the context's [`Observer`]. No operation prints.

pub(crate) mod agent_trace;
pub(crate) mod append;
pub(crate) mod archive;
pub(crate) mod audit;
pub(crate) mod blame;
pub(crate) mod cat;
pub(crate) mod changes;
pub(crate) mod checkpoint;
mod context;
pub(crate) mod continue_plan;
pub(crate) mod continuing;
pub(crate) mod cost;
pub(crate) mod diagnose;
pub(crate) mod diff;
pub(crate) mod drive;
pub(crate) mod erase;
pub(crate) mod events;
pub(crate) mod experiment;
pub(crate) mod export;
pub(crate) mod fork;
pub(crate) mod graph;
pub(crate) mod hand_off;
pub(crate) mod hold;
pub(crate) mod hook;
pub(crate) mod import;
pub(crate) mod inspect;
pub(crate) mod judge;
pub(crate) mod key;
pub(crate) mod library;
pub(crate) mod metrics;
mod observer;
pub(crate) mod prove;
pub(crate) mod proxy;
pub(crate) mod remove;
pub(crate) mod replay;
pub(crate) mod report;
pub(crate) mod rerun;
pub(crate) mod restore;
pub(crate) mod review;
pub(crate) mod run;
pub(crate) mod search;
mod selection;
pub(crate) mod sessions;
pub(crate) mod show;
pub(crate) mod spread;
pub(crate) mod status;
pub(crate) mod steps;
mod subject;
pub(crate) mod traces;
pub(crate) mod transfer;
pub(crate) mod trust_run;
pub(crate) mod verify;
pub(crate) mod viewer;
pub(crate) mod warnings;
pub(crate) mod why;

pub(crate) use self::context::{Context, StoreHandle};
pub(crate) use self::observer::{Observer, Remarks};
pub(crate) use self::selection::SessionFilter;
pub(crate) use crate::session::{HOW_TO_KEEP, SessionChoice};
pub(crate) use crate::store::disk::bytes_read;
pub(crate) use crate::store::{parse_size, random_bytes, read_text};
