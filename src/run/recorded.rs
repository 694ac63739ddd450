//! What it takes to start a recorded run again.

use std::path::PathBuf;

use super::launch::interpreter;
use crate::error::Result;
use crate::event::Command;
use crate::session::{OpenSession, Run};
use crate::store::Store;
use crate::text::shell_word;

/// A run that can be started again.
pub(crate) struct RecordedCommand {
    pub(crate) command: Command,
    pub(crate) agent: Option<String>,
    pub(crate) python: PathBuf,
    pub(crate) is_local: bool,
}

impl RecordedCommand {
    /// The recorded interpreter is used only for a local run: it too is a program to execute.
    pub(crate) fn of(
        store: &Store,
        view: &OpenSession,
        run: &Run,
        python: Option<PathBuf>,
    ) -> Result<Self> {
        let (mut content, is_local) = (store.content(), run.is_local(store, view)?);
        let command = run.command(&mut content)?;
        let recorded = run.machine(&mut content).ok().map(|it| PathBuf::from(it.python));
        let recorded = recorded.filter(|it| is_local && (it.is_relative() || it.is_file()));
        Ok(Self {
            command,
            agent: run.agent.clone(),
            python: interpreter(python.or(recorded)),
            is_local,
        })
    }

    /// The command as a user would type it into a shell.
    pub(crate) fn shell_line(&self) -> String {
        let words: Vec<_> = self.command.words().into_iter().map(shell_word).collect();
        format!("python {}", words.join(" "))
    }
}
