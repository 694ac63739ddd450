//! The viewer's page: as it is served, and as one file that holds a session.

mod file;
mod page;

pub(crate) use self::file::write_part;
pub(super) use self::page::served_page;
