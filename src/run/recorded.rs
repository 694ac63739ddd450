//! What it takes to start a recorded run again.

use std::path::PathBuf;

use super::environment::interpreter;
use crate::error::Result;
use crate::event::{Command, Target};
use crate::session::{OpenSession, Run};
use crate::store::Store;
use crate::text::shell_word;

/// The command of a recorded run, with the interpreter to start it in.
pub(crate) struct RecordedCommand {
    pub(crate) command: Command,
    /// The agent that its steps were recorded for.
    pub(crate) agent: Option<String>,
    pub(crate) python: PathBuf,
    /// The interpreter's own flags, if it was given as a command.
    pub(crate) python_flags: Option<Vec<String>>,
    /// Whether the run was made in this store. If not, its code is someone else's.
    pub(crate) is_local: bool,
}

impl RecordedCommand {
    /// Reads the command of `run`. Its interpreter is `python`, or the recorded one, or the default.
    ///
    /// The recorded interpreter is used only for a local run, since it too is a program to execute.
    pub(crate) fn of(
        store: &Store,
        session: &OpenSession,
        run: &Run,
        python: Option<PathBuf>,
    ) -> Result<Self> {
        let is_local = run.was_started_here(store, session)?;
        let mut content = store.content();
        let command = run.command(&mut content)?;
        let machine = run.machine(&mut content).ok();
        let recorded = machine.as_ref().map(|machine| PathBuf::from(&machine.python));
        let python_flags = machine.and_then(|machine| machine.python_flags);
        let recorded = recorded.filter(|path| is_local && (path.is_relative() || path.is_file()));
        let python = interpreter(python.or(recorded));
        Ok(Self { command, agent: run.agent.clone(), python, python_flags, is_local })
    }

    /// The command as a user would type it into a shell.
    pub(crate) fn shell_line(&self) -> String {
        let python = (!matches!(self.command.target, Target::Program(_))).then_some("python");
        let flags = self.python_flags.iter().flatten().map(String::as_str);
        let words = python.into_iter().chain(flags).chain(self.command.words());
        words.map(shell_word).collect::<Vec<_>>().join(" ")
    }
}
