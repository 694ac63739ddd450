//! The `data` of each `agentlog.*` event: the bookkeeping that only agentlog itself writes.
//!
//! Each type has a schema in `schemas/data/`. A type must go on reading what every release wrote, so
//! a field that is added later is optional.

mod data;
mod gap;
mod governance;
mod import;
mod review;
mod run;

pub(crate) use self::data::OwnData;
pub(crate) use self::gap::*;
pub(crate) use self::governance::*;
pub(crate) use self::import::*;
pub(crate) use self::review::*;
pub(crate) use self::run::*;

/// The schema of every type.
#[cfg(test)]
pub(super) fn schemas() -> Vec<data::TypeAndSchema> {
    [gap::schemas(), governance::schemas(), import::schemas(), review::schemas(), run::schemas()]
        .concat()
}
