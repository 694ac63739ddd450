//! What the page in `web/` is given. It only draws: every state that it shows is worked out here.
//!
//! These answers change with the page, and are no part of the API.

mod card;
mod cells;
mod difference;
mod file;
mod file_contents;
mod files;
mod flags;
mod forks;
mod item;
mod markdown;
mod overview;
mod scene;
mod search;
mod spread;
mod store_pages;

pub(crate) use self::card::{CardDetail, cards};
pub(crate) use self::file::{FilePart, ViewerFileRequest, write_file};
pub(crate) use self::file_contents::FileContents;
pub(crate) use self::forks::{difference, fates, fork_tree};
pub(crate) use self::item::Limits;
pub(crate) use self::overview::{first_session, indicators, standings};
pub(crate) use self::scene::{heads, scene};
pub(crate) use self::search::search;
pub(crate) use self::spread::fault_users;
pub(crate) use self::store_pages::{blame_page, cost_page, files_version, session_rows};
