//! The agent programs that can be recorded through hooks, and resumed from a fork.

use std::path::Path;

use super::file::{Format, TranscriptFile};
use super::formats::{self, claude, codex};
use super::input::json::RawObject;
use super::output::destination::ReadGroup;
use crate::error::Result;

/// A program that runs an agent, calls hooks, and can resume from its own transcript.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Client {
    ClaudeCode,
    Codex,
}

impl Client {
    pub(crate) const ALL: [Self; 2] = [Self::ClaudeCode, Self::Codex];

    /// Its name on the command line, which is also that of its format.
    pub(crate) fn name(self) -> &'static str {
        self.format().name
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|client| client.name() == name)
    }

    /// The variables in which it gives its commands the id of its session, the surest first.
    pub(super) fn session_variables(self) -> &'static [&'static str] {
        match self {
            Self::ClaudeCode => &["CLAUDE_CODE_SESSION_ID"],
            Self::Codex => &["CODEX_SESSION_ID", "CODEX_THREAD_ID"],
        }
    }

    /// The format of its transcripts.
    pub(super) fn format(self) -> &'static Format {
        match self {
            Self::ClaudeCode => &claude::FORMAT,
            Self::Codex => &codex::FORMAT,
        }
    }

    /// The function that reads its transcripts.
    pub(super) fn reader(self) -> ReadGroup {
        match self {
            Self::ClaudeCode => claude::read,
            Self::Codex => codex::read,
        }
    }

    /// Describes a transcript that an earlier hook has found to be that of `session`.
    pub(super) fn describe_known(
        self,
        path: &Path,
        session: &str,
    ) -> Result<Option<TranscriptFile>> {
        match self {
            // To tell a resumed session from its original can take reading the whole file.
            Self::ClaudeCode => {
                let session = Some(session.to_owned());
                Ok(Some(TranscriptFile::new(path, self.format(), session, &RawObject::default())))
            }
            Self::Codex => formats::identify(path),
        }
    }

    /// The files to import when a hook names `transcript`.
    pub(super) fn files_to_import(self, transcript: TranscriptFile) -> Vec<TranscriptFile> {
        match self {
            // Its subagents lie beside it, where any import finds them.
            Self::ClaudeCode => vec![transcript],
            Self::Codex => codex::rollouts_of_same_session(transcript),
        }
    }
}
