//! Starting scripts: one that the user names, or one that a log says was run. That one is
//! someone's code, so the user is told, and may be asked.

use std::io::{self, IsTerminal};
use std::path::Path;

use super::Context;
use super::output::{BOLD, Output};
use super::render::tally::print;
use crate::checkout::Checkout;
use crate::error::{Error, Result};
use crate::event::{Command, SessionId, Target};
use crate::ops::warnings;
use crate::run::{Recorded, RunOptions, RunRequest, run as scan};
use crate::text::{clean, shell_word};

/// The script's exit code becomes this command's.
pub(super) fn scan_and_report(request: &RunRequest, context: &mut Context<'_>) -> Result<()> {
    let Context { store, out, .. } = context;
    out.flush()?;
    let ran = scan(store, request, |view, copied| warnings::of_copied(*out, view, copied))?;
    print(out, &request.session, &ran.id, &ran.tally, ran.exit_code);
    if !ran.watched && ran.tally.faults.is_empty() {
        out.note("native code cannot be watched here, so steps that may read files through it are not reused");
    }
    out.exit_code = u8::try_from(ran.exit_code).unwrap_or(1);
    Ok(())
}

impl Recorded {
    pub(super) fn line(&self) -> String {
        let words: Vec<_> = self.command.words().into_iter().map(shell_word).collect();
        format!("python {}", words.join(" "))
    }
}

/// Refuses unless all were made in this store, or the user agrees.
pub(super) fn confirm(out: &mut Output, all: &[Recorded], agreed: bool) -> Result<()> {
    let foreign: Vec<_> =
        all.iter().filter(|it| !it.is_local).map(|it| format!("`{}`", it.line())).collect();
    if foreign.is_empty() || agreed {
        return Ok(());
    }
    let danger = format!(
        "{} was not recorded in this store, and would run with all your rights",
        foreign.join(" and ")
    );
    let mut answer = String::new();
    if io::stdin().is_terminal() && io::stderr().is_terminal() {
        out.warn(&danger);
        io::Write::write_all(&mut io::stderr(), b"Execute it? [y/N] ").map_err(Error::output)?;
        io::stdin()
            .read_line(&mut answer)
            .map_err(|cause| Error::io("read", "the answer".as_ref(), cause))?;
    }
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::refused(format!("nothing was executed: {danger}"))
            .hint("read its source with `agentlog replay --full`; if you trust it, add --yes")),
    }
}

/// Stops at the first that fails: the later ones would build on it.
pub(super) fn run_again(
    context: &mut Context<'_>,
    session: &SessionId,
    all: Vec<Recorded>,
    checkout: Option<&Checkout>,
    pickle: bool,
) -> Result<()> {
    if checkout.is_some() && !all.is_empty() {
        context.out.note("an absolute path in the script, its arguments or PYTHONPATH still leads to your own files");
    }
    for recorded in all {
        writeln!(
            context.out,
            "\nRunning {}",
            context.out.paint.with(BOLD, clean(&recorded.line()))
        )?;
        let Command { folder, mut target, args: words } = recorded.command;
        let home = context.store.project()?.join(&folder);
        if let (Some(checkout), Target::Script(script)) = (checkout, &mut target) {
            // A path that leaves the working folder would lead to the user's own copy.
            let moved = checkout.path_of(&Path::new(&folder).join(&script).to_string_lossy());
            if moved != checkout.path_of(&folder).join(&script) {
                *script = std::path::absolute(&moved).unwrap_or(moved).to_string_lossy().into();
            }
        }
        let folder = checkout.map_or(home, |checkout| checkout.path_of(&folder));
        let options = RunOptions { agent: recorded.agent, pickle, ..RunOptions::default() };
        let (session, python) = (session.clone(), recorded.python);
        scan_and_report(
            &RunRequest { session, python, folder, target, args: words, options },
            context,
        )?;
        if context.out.exit_code != 0 {
            break;
        }
    }
    Ok(())
}
