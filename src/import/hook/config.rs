//! The options of a project's hooks, which are passed to each on its command line.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::import::client::Client;
use crate::store::Store;

/// What was chosen when the hooks were installed.
pub(crate) struct HookConfig {
    pub(crate) client: Client,
    /// The project's folder.
    pub(crate) project: PathBuf,
    pub(crate) keep_content: bool,
    /// Whether the Python that the agent starts is scanned.
    pub(crate) scan: bool,
}

impl HookConfig {
    /// The words of the command `agentlog hook <subcommand>` with these options, the program first.
    pub(super) fn command_line(&self, store: &Store, subcommand: &str) -> Result<Vec<PathBuf>> {
        let cannot_find = |what: &Path, cause| Error::io("find", what, cause);
        let program =
            std::env::current_exe().map_err(|cause| cannot_find("this program".as_ref(), cause))?;
        let store_folder =
            std::path::absolute(store.root()).map_err(|cause| cannot_find(store.root(), cause))?;
        let mut words = vec![program, "--store".into(), store_folder];
        words.extend(["hook", subcommand, self.client.name(), "--project"].map(PathBuf::from));
        words.push(self.project.clone());
        if self.keep_content {
            words.push("--content".into());
        }
        if self.scan {
            words.push("--scan".into());
        }
        Ok(words)
    }

    /// That command as a line for a shell.
    pub(crate) fn shell_line(&self, store: &Store, subcommand: &str) -> Result<String> {
        let words = self.command_line(store, subcommand)?;
        let words = words.iter().map(|word| word.to_str()).collect::<Option<Vec<_>>>();
        words.and_then(|words| shlex::try_join(words).ok()).ok_or_else(|| {
            Error::refused("a path that is not UTF-8 cannot go into the client's settings")
                .hint("rename the project's folder, or give another --store")
        })
    }
}
