//! What the page in `web/` is given. It only draws: every state that it shows is worked out here.
//!
//! These answers change with the page, and are no part of the API.

pub(crate) mod card;
pub(crate) mod overview;
pub(crate) mod scene;
pub(crate) mod search;
