//! An input file: its format, the session that it belongs to, and the files that go with it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::input::json::RawObject;
use super::input::records::open_input;
use super::input::stamp::Stamp;
use super::input::transcript::TranscriptReader;
use super::location::ProjectHint;
use super::report::ImportReport;
use crate::error::Result;
use crate::event::{Digest, Masker, SessionId, Source, Timestamp};
use crate::store;

/// A format's name, and what the code that all formats share has to know about it.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Format {
    /// It is stored in `agentlog.imported`, so it must never change.
    pub(super) name: &'static str,
    /// Whether each file is a run of its own, even if it gives the same id as another.
    pub(super) is_one_run_per_file: bool,
    /// Whether a client can resume from such a file, so that a fork can be handed over as one.
    pub(super) is_resumable: bool,
    /// Whether a file can start with a copy of another session's records, and not name that session.
    ///
    /// A new file is then compared with the sessions of its [family](TranscriptFile::family).
    pub(super) has_unmarked_copies: bool,
    /// Whether it holds the input and output of every call. Only then does a lack of evidence show
    /// that one step did not use another.
    pub(super) has_all_text: bool,
    /// Whether its calls say what they wrote to which file, so that a fork can be checked out.
    pub(super) has_file_tools: bool,
    /// How long after a file's last change a watch takes its agent to be still at work.
    pub(super) quiet_after: Duration,
}

impl Format {
    /// A format with none of the special properties.
    pub(super) const fn named(name: &'static str) -> Self {
        Self {
            name,
            is_one_run_per_file: false,
            is_resumable: false,
            has_unmarked_copies: false,
            has_all_text: false,
            has_file_tools: false,
            quiet_after: Duration::from_secs(3),
        }
    }

    /// A format whose only special property is that it [has file tools](Format::has_file_tools).
    pub(super) const fn with_file_tools(name: &'static str) -> Self {
        Self { has_file_tools: true, ..Self::named(name) }
    }
}

/// A file in a known format, and what its first records say about it.
#[derive(Clone, Debug)]
pub(super) struct TranscriptFile {
    pub(super) path: PathBuf,
    pub(super) format: &'static Format,
    /// The source's id for the session that this file belongs to.
    pub(super) session: String,
    /// Set if the file is a subagent's.
    pub(super) subagent: Option<SubagentFile>,
    /// The source's id for the session or thread that the file says it continues.
    pub(super) forked_from: Option<String>,
    /// The ordinal of the first record of `forked_from` that it does not inherit.
    pub(super) forked_at: Option<u64>,
    /// Whether it says that it is a copy of some other session.
    pub(super) is_copy: bool,
    /// An id shared by the files that may hold copies of one another's history.
    pub(super) family: Option<String>,
    pub(super) client_version: Option<String>,
    /// The Git commit that the project was at when the session started.
    pub(super) commit: Option<String>,
    pub(super) started: Option<Timestamp>,
    /// What it says of the project in which the session ran.
    pub(super) project: Option<ProjectHint>,
    /// In a file that holds several sessions, a value that changes whenever this one does.
    pub(super) revision: Option<String>,
    /// Whether a later record could describe the file better.
    pub(super) is_tentative: bool,
    /// The files that are read as parts of this one, whether or not they exist.
    pub(super) refers_to: Vec<PathBuf>,
    /// Whether it is a bare list of messages, in a format that may also wrap them in a document.
    pub(super) is_bare_list: bool,
}

/// What a subagent's own file says about the subagent.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct SubagentFile {
    pub(super) id: String,
    pub(super) agent_type: Option<String>,
    /// The id of the call that started it.
    pub(super) call: Option<String>,
    /// The digest of its first prompt, by which the call is found if `call` is not known.
    pub(super) prompt: Option<Digest>,
    /// The run of the workflow that started it.
    pub(super) workflow: Option<String>,
}

impl TranscriptFile {
    /// A file that starts at the time of `record`. With no `session`, the file's name stands in.
    pub(super) fn new(
        path: &Path,
        format: &'static Format,
        session: Option<String>,
        record: &RawObject<'_>,
    ) -> Self {
        Self { started: record.time(), ..Self::at(path, format, session) }
    }

    /// A file of which only the session is known. With no `session`, the file's name stands in.
    pub(super) fn at(path: &Path, format: &'static Format, session: Option<String>) -> Self {
        Self {
            path: path.to_owned(),
            format,
            session: session.unwrap_or_else(|| stem(path)),
            subagent: None,
            forked_from: None,
            forked_at: None,
            is_copy: false,
            family: None,
            client_version: None,
            commit: None,
            started: None,
            project: None,
            revision: None,
            is_tentative: false,
            refers_to: Vec::new(),
            is_bare_list: false,
        }
    }

    /// Reads the start of a file until `detect` is sure of it. `None` if it knows no record there.
    pub(super) fn identify(
        path: &Path,
        detect: impl Fn(&Path, &RawObject<'_>) -> Option<Self>,
    ) -> Result<Option<Self>> {
        const MAX_LINES: usize = 2000;
        const MAX_BAD_LINES: u64 = 20;
        let Ok(mut reader) = TranscriptReader::open_start(path) else {
            // A file that opens, and cannot be decompressed, is merely in no known format.
            return open_input(path).map(|_| None);
        };
        let mut tentative = None;
        let mut flaws = ImportReport::default();
        for _ in 0..MAX_LINES {
            if flaws.warning_count > MAX_BAD_LINES || !reader.read_line(&mut flaws)? {
                break;
            }
            for record in reader.take_ready() {
                match detect(path, &record.fields()) {
                    Some(file) if !file.is_tentative => return Ok(Some(file)),
                    file => tentative = tentative.or(file),
                }
            }
        }
        Ok(tentative)
    }

    /// When the file was last written, which none of its steps can be later than.
    pub(super) fn last_written(&self) -> Option<Timestamp> {
        Some(Stamp::of(&self.path)?.written_at()?.min(store::now()))
    }

    /// The data of the event that says where the file's session came from.
    pub(super) fn source(&self) -> Source {
        let is_address = self.session.contains('@');
        Source {
            format: self.format.name.to_owned(),
            session_id: if is_address {
                session_id_for(&self.session).to_string()
            } else {
                self.session.clone()
            },
            family: self.family.clone(),
            client_version: self.client_version.clone(),
            commit: self.commit.clone(),
        }
    }
}

/// The store's id for the session that a source calls `source_id`.
///
/// An id that holds a secret or an email address is hashed, since it becomes the name of a folder.
pub(super) fn session_id_for(source_id: &str) -> SessionId {
    if Masker::holds_known_secret(source_id) || source_id.contains('@') {
        SessionId::from_foreign(&Digest::of(source_id.as_bytes()).to_string())
    } else {
        SessionId::from_foreign(source_id)
    }
}

/// A file's name up to its first dot.
pub(super) fn stem(path: &Path) -> String {
    path.file_prefix().unwrap_or_default().display().to_string()
}

/// The files of one session: its transcript, or several snapshots of it, and its subagents'.
pub(super) struct FileGroup {
    /// Never empty. Transcripts come before subagents.
    files: Vec<TranscriptFile>,
}

impl FileGroup {
    /// Groups files of one format by session. A session comes after the one it was forked from.
    pub(super) fn by_session(files: Vec<TranscriptFile>) -> Vec<Self> {
        let mut sessions = BTreeMap::<String, Self>::new();
        for file in files {
            let group = sessions.entry(file.session.clone()).or_insert(Self { files: Vec::new() });
            group.files.push(file);
        }
        for group in sessions.values_mut() {
            group.files.sort_by_key(|file| file.subagent.is_some());
        }
        let parent = |group: &&Self| sessions.get(group.first().forked_from.as_ref()?);
        let rank = |group: &Self| {
            // The bound ends a loop of sessions that name one another.
            let ancestors = std::iter::successors(parent(&group), parent);
            let depth = ancestors.take(sessions.len() - 1).count();
            // An unmarked copy starts when its original does, but lacks the earliest subagents.
            let first_subagent = group.subagents().filter_map(|file| file.started).min();
            let first = group.first();
            (depth, first.is_copy, first.started, first_subagent.is_none(), first_subagent)
        };
        let ranks: Vec<_> = sessions.values().map(rank).collect();
        let mut ranked: Vec<_> = ranks.into_iter().zip(sessions.into_values()).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().flat_map(|(_, group)| group.split_into_runs()).collect()
    }

    fn split_into_runs(self) -> Vec<Self> {
        if self.first().format.is_one_run_per_file {
            self.files.into_iter().map(|file| Self { files: vec![file] }).collect()
        } else {
            vec![self]
        }
    }

    /// The file that stands for the group: a transcript, if it has any.
    pub(super) fn first(&self) -> &TranscriptFile {
        &self.files[0]
    }

    /// How many files it has.
    pub(super) fn count(&self) -> u64 {
        self.files.len() as u64
    }

    /// The sum of its files' sizes, in bytes.
    pub(super) fn size_on_disk(&self) -> u64 {
        self.files.iter().filter_map(|file| Some(file.path.metadata().ok()?.len())).sum()
    }

    /// Whether one of its files has been deleted since it was found.
    pub(super) fn has_lost_file(&self) -> bool {
        self.files.iter().any(|file| matches!(file.path.try_exists(), Ok(false)))
    }

    /// Its files, with the main agent's first.
    pub(super) fn all(&self) -> impl Iterator<Item = &TranscriptFile> {
        self.files.iter()
    }

    /// The main agent's files.
    pub(super) fn transcripts(&self) -> impl Iterator<Item = &TranscriptFile> {
        self.files.iter().filter(|file| file.subagent.is_none())
    }

    /// The subagents' files.
    pub(super) fn subagents(&self) -> impl Iterator<Item = &TranscriptFile> {
        self.files.iter().filter(|file| file.subagent.is_some())
    }
}
