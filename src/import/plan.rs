//! Finds the transcripts, tells their formats from their bytes, and puts them in order.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::raw::Object;
use super::records::open_input;
use super::transcript::Transcript;
use super::turns::in_parallel;
use super::{ImportProgress, ImportReport, atif, claude, codex, exec, mini, otlp, swe, trace};
use crate::error::{Error, Result};
use crate::event::{Digest, Source, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Format {
    ClaudeCode,
    Codex,
    CodexExec,
    TraceEvents,
    Otlp,
    Atif,
    SweAgent,
    MiniSweAgent,
}

impl Format {
    /// Whether each file is a run of its own, whatever id it gives.
    fn is_document(self) -> bool {
        matches!(self, Self::Atif | Self::SweAgent | Self::MiniSweAgent)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::CodexExec => "codex-exec",
            Self::TraceEvents => "trace-events",
            Self::Otlp => "otlp",
            Self::Atif => "atif",
            Self::SweAgent => "swe-agent",
            Self::MiniSweAgent => "mini-swe-agent",
        }
    }
}

/// What the start of a file says about it.
#[derive(Clone, Debug)]
pub(super) struct Survey {
    pub(super) path: PathBuf,
    pub(super) format: Format,
    /// The source's id for the session that this file belongs to.
    pub(super) session: String,
    pub(super) subagent: Option<Subagent>,
    /// The session that it says it continues, and the ordinal at which it left it.
    pub(super) forked_from: Option<String>,
    pub(super) forked_at: Option<u64>,
    /// Whether it says it is a copy of some other session.
    pub(super) is_copy: bool,
    pub(super) family: Option<String>,
    pub(super) client_version: Option<String>,
    pub(super) started: Option<Timestamp>,
    /// Whether reading further could tell more.
    pub(super) tentative: bool,
    /// The files that are read with this one, as parts of it.
    pub(super) refers_to: Vec<PathBuf>,
    /// Whether it is a bare list of messages, in a format that may also wrap them.
    pub(super) is_list: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Subagent {
    pub(super) id: String,
    pub(super) agent_type: Option<String>,
    /// The call that started it, or else the digest of the prompt that the call gave it.
    pub(super) call: Option<String>,
    pub(super) prompt: Option<Digest>,
}

impl Survey {
    /// With no `session`, the file's own name stands in.
    pub(super) fn new(
        path: &Path,
        format: Format,
        session: Option<String>,
        record: &Object<'_>,
    ) -> Self {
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
            started: record.time(),
            tentative: false,
            refers_to: Vec::new(),
            is_list: false,
        }
    }

    /// `None` for a file in no known format.
    pub(super) fn of(path: &Path) -> Result<Option<Self>> {
        const MAX_LINES: usize = 2000;
        const MAX_BAD_LINES: u64 = 20;
        let Ok(mut transcript) = Transcript::open(path) else {
            return open_input(path).map(|_| None);
        };
        let (mut found, mut unheard) = (None, ImportReport::default());
        for _ in 0..MAX_LINES {
            if unheard.warning_count > MAX_BAD_LINES || !transcript.read_line(&mut unheard)? {
                break;
            }
            for entry in transcript.take_ready() {
                match Self::of_record(path, &Object::parse(&entry.json)) {
                    Some(survey) if !survey.tentative => return Ok(Some(survey)),
                    survey => found = found.or(survey),
                }
            }
        }
        Ok(found)
    }

    pub(super) fn of_record(path: &Path, record: &Object<'_>) -> Option<Self> {
        let documents = [atif::detect, otlp::detect, swe::detect, mini::detect];
        let lines = [claude::detect, codex::detect, exec::detect, trace::detect];
        lines.iter().chain(&documents).find_map(|detect| detect(path, record))
    }

    pub(super) fn source(&self) -> Source {
        Source {
            format: self.format.name().to_owned(),
            session_id: match self.session.contains('@') {
                true => super::session_named(&self.session).to_string(),
                false => self.session.clone(),
            },
            family: self.family.clone(),
            client_version: self.client_version.clone(),
        }
    }
}

/// A file's name up to its first dot.
pub(super) fn stem(path: &Path) -> String {
    path.file_prefix().unwrap_or_default().display().to_string()
}

/// The files of one session: its transcript, or snapshots of it, and its subagents'.
pub(super) struct Group {
    /// Never empty. Transcripts come before subagents.
    files: Vec<Survey>,
}

impl Group {
    pub(super) fn first(&self) -> &Survey {
        &self.files[0]
    }

    pub(super) fn len(&self) -> u64 {
        self.files.len() as u64
    }

    pub(super) fn weight(&self) -> u64 {
        self.files.iter().filter_map(|file| file.path.metadata().ok()).map(|file| file.len()).sum()
    }

    pub(super) fn transcripts(&self) -> impl Iterator<Item = &Survey> {
        self.files.iter().filter(|file| file.subagent.is_none())
    }

    pub(super) fn subagents(&self) -> impl Iterator<Item = &Survey> {
        self.files.iter().filter(|file| file.subagent.is_some())
    }
}

/// The sessions to import, each after the one it was forked from.
pub(super) fn plan(
    paths: &[PathBuf],
    store: &Path,
    report: &mut ImportReport,
    progress: &mut dyn FnMut(ImportProgress),
) -> Result<Vec<Group>> {
    if let Some(absent) = paths.iter().find(|path| !path.exists()) {
        return Err(Error::refused(format!("there is no file or folder {}", absent.display())));
    }
    let mut found = Vec::new();
    for path in paths {
        let before = (found.len(), report.failures.len());
        survey_path(path, store, &mut found, report, progress);
        if before == (found.len(), report.failures.len()) {
            let what = what_is_wrong(path);
            report.fail(path, Error::refused(format!("{} {what}", path.display())).hint(
                "import reads Claude Code, Codex, OTLP/JSON, ATIF, SWE-agent, mini-swe-agent and \
                 events.jsonl; an archive goes to `agentlog restore`",
            ));
        }
    }
    let mut seen = HashSet::new();
    found.retain(|file| seen.insert(file.path.clone()));
    Ok(grouped(found, report))
}

pub(super) fn grouped(mut found: Vec<Survey>, report: &mut ImportReport) -> Vec<Group> {
    claude::add_subagents_beside(&mut found, report);
    codex::put_subagents_with_root(&mut found);
    atif::drop_referenced(&mut found);
    in_order(found)
}

fn what_is_wrong(path: &Path) -> String {
    let read = Transcript::open(path).and_then(|mut it| it.read_line(&mut ImportReport::default()));
    match (read, first_flaw(path)) {
        _ if path.is_dir() => "holds no transcript in a known format".to_owned(),
        (Ok(false), _) => "is empty".to_owned(),
        (_, Some(flaw)) => format!("is not a transcript, or is cut short ({flaw})"),
        _ => "is not a transcript in a known format".to_owned(),
    }
}

fn first_flaw(path: &Path) -> Option<String> {
    let mut heard = ImportReport::default();
    Transcript::open(path).and_then(|mut transcript| transcript.read_line(&mut heard)).ok()?;
    Some(heard.warnings.into_iter().next()?.message)
}

fn survey_path(
    path: &Path,
    store: &Path,
    found: &mut Vec<Survey>,
    report: &mut ImportReport,
    progress: &mut dyn FnMut(ImportProgress),
) {
    let store = store.canonicalize().ok();
    let is_input = |entry: &walkdir::DirEntry| {
        let own = || {
            [".agentlog", ".git"].iter().any(|name| entry.file_name() == *name)
                || entry.path().canonicalize().ok() == store
        };
        entry.depth() == 0 || !entry.file_type().is_dir() || !own()
    };
    let (mut files, mut heaviest) = (Vec::new(), 0);
    for entry in WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_input) {
        match entry.map(|entry| (entry.path().metadata(), entry.depth(), entry.into_path())) {
            Ok((Ok(file), _, path)) if file.is_file() => {
                heaviest = heaviest.max(file.len());
                files.push(path);
            }
            Ok((Ok(file), 0, _)) if !file.is_dir() => report.fail(
                path,
                Error::refused(format!("{} is not a regular file", path.display()))
                    .hint("import reads a transcript more than once, so save it to a file first"),
            ),
            Ok(_) => {}
            Err(cause) => report.fail(path, Error::refused(cause.to_string())),
        }
    }
    in_parallel(
        &files,
        heaviest,
        |_, file| Survey::of(file),
        |file, surveyed| {
            progress(ImportProgress::Searching {
                files: (found.len() + report.skipped_files.len()) as u64,
            });
            match surveyed {
                Ok(Some(survey)) => found.push(survey),
                Ok(None) if path.is_dir() => pass_over(file, report),
                Ok(None) => {}
                Err(error) => report.fail(file, error),
            }
        },
    );
}

/// A file that is merely something else needs no warning; a broken trace does.
fn pass_over(file: &Path, report: &mut ImportReport) {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    if (name.contains(".json") || name.contains(".traj"))
        && let Some(flaw) = first_flaw(file)
    {
        report.warn(file, None, format_args!("passed over: {flaw}"));
    }
    report.skipped_files.push(file.to_owned());
}

fn in_order(files: Vec<Survey>) -> Vec<Group> {
    let mut sessions = BTreeMap::<_, Vec<_>>::new();
    for file in files {
        sessions.entry((file.format, file.session.clone())).or_default().push(file);
    }
    sessions.values_mut().for_each(|files| files.sort_by_key(|file| file.subagent.is_some()));
    let parent =
        |file: &&Survey| Some(&sessions.get(&(file.format, file.forked_from.clone()?))?[0]);
    let depth = |file: &Survey| {
        let root = &sessions[&(file.format, file.session.clone())][0];
        std::iter::successors(Some(root), parent).take(sessions.len()).count()
    };
    // An unmarked copy starts when its original does, but has none of the earliest subagents' files.
    let rank = |files: &Vec<Survey>| {
        let subagents = files.iter().filter(|file| file.subagent.is_some());
        let earliest = subagents.filter_map(|file| file.started).min();
        let first = &files[0];
        (first.format, depth(first), first.is_copy, first.started, earliest.is_none(), earliest)
    };
    let ranks: Vec<_> = sessions.values().map(rank).collect();
    let mut groups: Vec<_> = ranks.into_iter().zip(sessions.into_values()).collect();
    groups.sort_by_key(|(rank, _)| *rank);
    let split = |files: Vec<Survey>| match files[0].format.is_document() {
        true => files.into_iter().map(|file| Group { files: vec![file] }).collect(),
        false => vec![Group { files }],
    };
    groups.into_iter().flat_map(|(_, files)| split(files)).collect()
}
