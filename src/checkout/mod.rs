//! Files as they were at one moment of a history, and writing them out.

mod placeholders;
mod tree;
mod workspace;

pub(crate) use self::placeholders::stage_props;
pub(crate) use self::tree::{Checkout, LeftOutFile, Tree, Written, check_out, contained, create};
pub(crate) use self::workspace::check_out_workspace;
