//! Parts that several formats use. Nothing here knows of any one format.

pub(super) mod counter;
pub(super) mod edges;
pub(super) mod paths;
pub(super) mod trajectory;
