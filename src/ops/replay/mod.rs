//! Goes through a session again: as a timeline of its events, or by executing its recorded code.

mod execute;
mod filter;
mod row;
mod timeline;

pub(crate) use self::execute::{ExecuteRequest, execute};
pub(crate) use self::filter::EventFilter;
pub(crate) use self::row::{Liveness, Omissions, PreviewBody, RowOutcome, TimelineRow};
pub(crate) use self::timeline::{ReplayRequest, TimelineFormat, TimelineUpdate, replay};
pub(crate) use crate::session::HOW_TO_KEEP;
