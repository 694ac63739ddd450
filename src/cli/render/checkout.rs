//! What a checkout wrote, and how to go on in it.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::checkout::{Checkout, Written};
use crate::cli::output::{BOLD, Output};
use crate::error::Result;
use crate::import::{Client, Handover};
use crate::text::{clean, counted, shell_word};

const MAX_LISTED: usize = 15;

pub(in crate::cli) fn written_json(written: &Written) -> Value {
    let [files, masked, doubtful] = [&written.files, &written.masked, &written.doubtful]
        .map(|paths| paths.iter().map(|it| it.to_string_lossy()).collect::<Vec<_>>());
    let reason = |(path, reason): &(String, &str)| json!({ "path": path, "reason": reason });
    let left_out: Vec<_> = written.left_out.iter().map(reason).collect();
    json!({ "files": files, "masked": masked, "doubtful": doubtful, "left_out": left_out })
}

pub(in crate::cli) fn print_checkout(
    out: &mut Output,
    checkout: &Checkout,
    written: &Written,
) -> Result<()> {
    let shown = |path: &PathBuf| Ok(clean(&path.display().to_string()).into_owned());
    writeln!(
        out,
        "\nChecked out: {} in {}",
        counted(written.files.len(), "file"),
        shown(&checkout.dir)?
    )?;
    for (heading, paths) in [
        ("A secret was masked in these; put it back, and rename them:", &written.masked),
        ("A command or a dropped step may have changed these unseen:", &written.doubtful),
    ] {
        out.section(heading, paths.iter(), MAX_LISTED, shown)?;
    }
    out.section("Not checked out:", written.left_out.iter(), MAX_LISTED, |(path, problem)| {
        Ok(format!("{} {problem}", clean(path)))
    })?;
    if written.is_partial {
        out.note("no hook had listed the project at that step, so files that only commands made or used may be missing");
    }
    Ok(())
}

pub(in crate::cli) fn print_handover(
    out: &mut Output,
    handover: &Handover,
    dir: &Path,
) -> Result<()> {
    let words: Vec<_> = handover.command.iter().map(|word| shell_word(word)).collect();
    let command = format!("cd {} && {}", shell_word(&dir.display().to_string()), words.join(" "));
    writeln!(out, "\nResume the agent with:\n  {}", out.paint.with(BOLD, clean(&command)))?;
    out.note("its history still names the old folder, so tell it that the project has moved here");
    if handover.client == Client::Codex.name() {
        out.note("approve the hooks when Codex asks, or the fork is recorded only once you import its transcript");
    }
    Ok(())
}
