//! Which step wrote each line of a file.
//!
//! A [`FileRecord`] has what the sessions say of each path, and `copies` decides which of those paths
//! are the [`Project`]'s. `replay` turns each session's steps into the versions of a file, in which
//! every line has an origin. Git says which commit added each line, and so by when it was written.
//! `claims` then finds that line in the sessions' versions of that time. An [`Attribution`] does all
//! this for one file or commit. Wherever the record leaves a doubt, the line gets no step.

mod attribution;
mod claims;
mod commit_call;
mod commit_notices;
mod copies;
mod erased;
mod git;
mod lines;
mod matching;
mod paths;
mod project;
mod record;
mod replay;
mod session_file;
pub(super) mod shell;
mod versions;

pub(crate) use self::attribution::{AttributedFile, Attribution, LineMatch, Obstacles};
pub(crate) use self::commit_call::CommitEvidence;
pub(crate) use self::commit_notices::date_by_commits;
pub(crate) use self::project::{Project, without_links};
pub(crate) use self::record::{FileRecord, Places, SessionSteps, StepId};
