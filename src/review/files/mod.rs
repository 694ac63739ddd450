//! The user's files beside the log: what has changed since a run, and the copy that a repair runs in.

mod changed;
mod copy_list;
mod history;
mod overlay;
mod replace;
mod secrets;
mod workspace;

pub(super) use self::changed::ChangedFiles;
pub(super) use self::overlay::Overlay;
pub(super) use self::replace::replace_file;
pub(super) use self::secrets::{MASK_START, unmask};
pub(super) use self::workspace::{Workspace, may_have_unrecorded_outputs};
