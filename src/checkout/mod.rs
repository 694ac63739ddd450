//! Files as they were at one moment of a history, and writing them out.
//!
//! A scanned run records each file that it reads or writes, and [`check_out_runs`] writes those. An
//! agent's files are known from the hooks' snapshots and from its tool calls, and
//! [`check_out_workspace`] works them out. Neither overwrites a file, or writes outside its folder.
//! [`net_change`] compares the first and the last that is known of each file.

pub(crate) mod blame;
mod folder;
#[cfg(test)]
pub(crate) mod fuzz;
mod paths;
mod placeholders;
mod repository;
mod runs;
mod tree;
mod workspace;
mod written;

pub(crate) use self::folder::CheckoutFolder;
pub(crate) use self::paths::{without_root, write_new_file};
pub(crate) use self::placeholders::create_placeholder_files;
pub(crate) use self::repository::Repository;
pub(crate) use self::runs::check_out_runs;
pub(crate) use self::tree::FileTree;
pub(crate) use self::workspace::edit_patch::patch_of_call;
pub(crate) use self::workspace::net::{
    Certainty, ChangeKind, ChangedFile, NetChange, ProjectFolders, RootSource, net_change,
};
pub(crate) use self::workspace::{check_out_workspace, listed_project};
pub(crate) use self::written::{Conflict, LeftOutFile, WrittenFiles};
