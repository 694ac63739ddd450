//! The viewer's page: as it is served, and as one file that holds a session.

mod file;
mod page;

pub(crate) use self::file::write_file;
pub(super) use self::page::served_page;
pub(super) use crate::ops::viewer::card::{Cards, Detail};
pub(super) use crate::ops::viewer::overview::overview;
pub(super) use crate::ops::viewer::scene::Scene;
pub(super) use crate::ops::viewer::search::search;
