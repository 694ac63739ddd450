//! What the page in `web/` is given. It only draws: every state that it shows is worked out here.
//!
//! These answers change with the page, and are no part of the API.

mod card;
mod file;
mod overview;
mod scene;
mod search;

pub(crate) use self::card::{CardDetail, cards};
pub(crate) use self::file::{FilePart, ViewerFileRequest, write_file};
pub(crate) use self::overview::{first_session, overview};
pub(crate) use self::scene::{heads, scene};
pub(crate) use self::search::search;
