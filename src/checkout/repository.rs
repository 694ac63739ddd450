//! The Git repository that a project lies in, as the `git` program tells of it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::written::WrittenFiles;
use crate::error::{Error, Result};
use crate::event::Timestamp;

/// A project's folder that is inside a Git repository.
pub(crate) struct Repository {
    project: PathBuf,
    /// The project's place in the repository. It is empty for the top.
    prefix: PathBuf,
}

impl Repository {
    /// `None` if `project` is in no repository, or if there is no `git`.
    pub(crate) fn around(project: &Path) -> Option<Self> {
        let prefix = git(project, ["rev-parse", "--show-prefix"]).ok()?.stdout.into();
        Some(Self { project: project.to_owned(), prefix })
    }

    /// The top folder of the repository's working tree. `None` if it has none.
    pub(super) fn top(&self) -> Option<PathBuf> {
        Some(git(&self.project, ["rev-parse", "--show-toplevel"]).ok()?.stdout.into())
    }

    /// The commit that was checked out at `time`. `None` if Git's reflog does not go back so far.
    pub(crate) fn commit_at(&self, time: Timestamp) -> Option<String> {
        let revision = format!("HEAD@{{{} +0000}}", time.as_str()[..19].replace('T', " "));
        let answer = git(&self.project, ["rev-parse", "--verify", &revision]).ok()?;
        // Git gives the oldest commit that it knows of, and only warns.
        answer.stderr.is_empty().then_some(answer.stdout)
    }

    /// Refuses unless `commit` is the hash of a commit in the repository.
    pub(crate) fn require_commit(&self, commit: &str) -> Result<()> {
        let is_there = commit.bytes().all(|byte| byte.is_ascii_hexdigit())
            && git(&self.project, ["cat-file", "-e", &format!("{commit}^{{commit}}")]).is_ok();
        is_there.then_some(()).ok_or_else(|| {
            let project = self.project.display();
            Error::refused(format!(
                "the repository of {project} lacks the commit that the session started from"
            ))
            .hint("fetch it, or leave out --worktree")
        })
    }

    /// Makes `folder` a worktree at `commit`, as yet with no files. Returns the project's place in it.
    pub(crate) fn add_worktree(&self, folder: &Path, commit: &str) -> Result<PathBuf> {
        let absolute =
            std::path::absolute(folder).map_err(|cause| Error::io("find", folder, cause))?;
        let words = ["worktree", "add", "--detach", "--no-checkout"].map(OsStr::new);
        git(&self.project, words.into_iter().chain([absolute.as_os_str(), commit.as_ref()]))?;
        git(folder, ["read-tree", "HEAD"])?;
        Ok(folder.join(&self.prefix).components().collect())
    }

    /// Writes each file of its commit that the worktree `folder` lacks, unless the checkout that was
    /// `written` there knows better.
    pub(crate) fn fill_worktree(&self, folder: &Path, written: &WrittenFiles) -> Result<()> {
        /// A command line has room for this many paths.
        const PATHS_AT_ONCE: usize = 200;
        let listed = git(folder, ["ls-files", "--deleted", "-z"])?.stdout;
        // The hooks list no ignored file, and keep the bytes of no link and no file of secrets.
        let ignored = git(folder, ["ls-files", "-ciz", "--exclude-standard"])?.stdout;
        let ignored: BTreeSet<_> = ignored.split('\0').collect();
        let is_wanted = |path: &&str| {
            let was_not_kept =
                ignored.contains(path) || written.skipped.contains(&folder.join(path));
            let is_known_absent = (!written.is_partial
                && Path::new(path).starts_with(&self.prefix))
                || written.unwritten.contains(&folder.join(path));
            !path.is_empty() && (was_not_kept || !is_known_absent)
        };
        let wanted: Vec<_> = listed.split('\0').filter(is_wanted).collect();
        for paths in wanted.chunks(PATHS_AT_ONCE) {
            git(folder, ["checkout-index", "--"].iter().chain(paths))?;
        }
        Ok(())
    }
}

/// What `git` printed, without the last line end.
pub(super) struct GitOutput {
    pub(super) stdout: String,
    stderr: String,
}

/// The command `git`, as yet with no arguments, for the repository around `folder`.
pub(super) fn git_command(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command.arg("-C").arg(folder).stdin(Stdio::null());
    // Inside a Git hook, these would point every command at another repository.
    command.env_remove("GIT_DIR").env_remove("GIT_INDEX_FILE").env_remove("GIT_WORK_TREE");
    command
}

fn git(folder: &Path, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<GitOutput> {
    output_of(git_command(folder).args(words))
}

/// Runs a [`git_command`], and refuses if it fails.
pub(super) fn output_of(command: &mut Command) -> Result<GitOutput> {
    let output = command.output().map_err(|cause| Error::io("start", "git".as_ref(), cause))?;
    let [stdout, stderr] = [output.stdout, output.stderr]
        .map(|bytes| String::from_utf8_lossy(&bytes).trim_end_matches('\n').to_owned());
    match output.status.success() {
        true => Ok(GitOutput { stdout, stderr }),
        false => Err(Error::refused(format!("git failed: {stderr}"))),
    }
}
