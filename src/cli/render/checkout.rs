//! What a checkout wrote, and how to go on in it.

use std::path::Path;

use crate::cli::output::{BOLD, Output};
use crate::error::Result;
use crate::import::{Client, Handover};
use crate::ops::fork::CheckedOutFiles;
use crate::text::{clean, clip, counted, shell_word};

const MAX_LISTED: usize = 15;

/// Counts the files that were written, and lists those that need the user's attention.
pub(in crate::cli) fn print_checkout(out: &mut Output, checkout: &CheckedOutFiles) -> Result<()> {
    let count = counted(checkout.files.len(), "file");
    writeln!(out, "\nChecked out: {count} in {}", clean(&checkout.folder.to_string_lossy()))?;
    match checkout.commit.as_deref().map(|commit| clip(commit, 64)) {
        Some(commit) if checkout.worktree => {
            writeln!(out, "It is a Git worktree of {commit}, which the session started from.")?;
        }
        Some(commit) => writeln!(
            out,
            "It has no .git. The session started from commit {commit}; --worktree makes the checkout a Git worktree of that."
        )?,
        None => {
            writeln!(out, "It has no .git, and no commit is known that the session started from.")?
        }
    }
    let heading = "These kept changes overlap dropped ones, and were not applied:";
    let paint = out.paint;
    out.section(heading, checkout.conflicts.iter(), MAX_LISTED, |conflict| {
        Ok(format!("{}  {}", paint.hash(conflict.step), clean(&conflict.path)))
    })?;
    let shown = |path: &String| Ok(clean(path).into_owned());
    let heading = "A secret was masked or a text erased in these; put it back, and rename them:";
    out.section(heading, checkout.masked.iter(), MAX_LISTED, shown)?;
    let heading = "A command or a dropped step may have changed these unseen:";
    out.section(heading, checkout.doubtful.iter(), MAX_LISTED, shown)?;
    out.section("Not checked out:", checkout.left_out.iter(), MAX_LISTED, |file| {
        Ok(format!("{} {}", clean(&file.path), file.reason))
    })?;
    if checkout.is_partial {
        out.note("no hook had listed the project at that step, so files that only commands made or used may be missing");
    }
    Ok(())
}

/// Prints the command that resumes the agent in the checkout at `folder`.
pub(in crate::cli) fn print_handover(
    out: &mut Output,
    handover: &Handover,
    folder: &Path,
) -> Result<()> {
    let words: Vec<_> = handover.command.iter().map(|word| shell_word(word)).collect();
    let command = format!("cd {} && {}", shell_word(&folder.to_string_lossy()), words.join(" "));
    writeln!(out, "\nResume the agent with:\n  {}", out.paint.with(BOLD, clean(&command)))?;
    out.note("its history still names the old folder, so tell it that the project has moved here");
    if handover.client == Client::Codex.name() {
        out.note("approve the hooks when Codex asks, or the fork is recorded only once you import its transcript");
    }
    Ok(())
}
