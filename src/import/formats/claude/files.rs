//! Recognises Claude Code's files, and finds the subagents that lie beside a transcript.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::event::Digest;
use crate::import::ImportReport;
use crate::import::raw::Object;
use crate::import::survey::{Format, Subagent, Survey, stem};
use crate::import::transcript::Transcript;

pub(in crate::import) fn detect(path: &Path, record: &Object<'_>) -> Option<Survey> {
    let (kind, session) = (record.kind(), record.name("sessionId"));
    if kind.is_empty() || (session.is_none() && !record.has("parentUuid")) {
        return None;
    }
    let mut survey = Survey::new(path, Format::ClaudeCode, session, record);
    survey.client_version = record.name("version");
    // Only the first record of the conversation itself says whose it is.
    survey.tentative = !matches!(kind.as_str(), "user" | "assistant");
    if survey.tentative {
        return Some(survey);
    }
    let named_agent = stem(path).strip_prefix("agent-").map(str::to_owned);
    if let Some(id) =
        record.name("agentId").or(named_agent).filter(|_| record.is_true("isSidechain"))
    {
        let meta = read_meta(&path.with_file_name(format!("{}.meta.json", stem(path))));
        let meta = Object::in_text(&meta);
        let prompt =
            record.object("message").text("content").map(|text| Digest::of(text.as_bytes()));
        survey.subagent = Some(Subagent {
            id,
            agent_type: meta.name("agentType"),
            call: meta.name("toolUseId"),
            prompt,
        });
        return Some(survey);
    }
    survey.family = record.name("uuid");
    survey.forked_from = record.object("forkedFrom").name("sessionId");
    // A resumed session starts with records of the old one, but its file has the new one's name.
    if survey.session != stem(path) && mentions_session(path, &stem(path)) {
        survey.forked_from = Some(std::mem::replace(&mut survey.session, stem(path)));
    }
    survey.is_copy = survey.forked_from.is_some() || record.has("sessionKind");
    Some(survey)
}

fn read_meta(path: &Path) -> String {
    let mut text = String::new();
    let file = path.is_file().then(|| std::fs::File::open(path).ok()).flatten();
    file.and_then(|file| file.take(1 << 20).read_to_string(&mut text).ok());
    text
}

fn mentions_session(path: &Path, session: &str) -> bool {
    let Ok(mut transcript) = Transcript::open(path) else {
        return false;
    };
    let mut entries =
        std::iter::from_fn(|| transcript.next(&mut ImportReport::default()).ok().flatten());
    entries.any(|entry| {
        entry.json.contains(session)
            && Object::parse(&entry.json).name("sessionId").is_some_and(|id| id == session)
    })
}

/// Adds each transcript's subagents: without them, their faults could never reach its steps.
///
/// They are `agent-<id>.jsonl`, beside it or under `<session>/subagents/`.
pub(in crate::import) fn add_subagents_beside(found: &mut Vec<Survey>, report: &mut ImportReport) {
    let mut wanted = BTreeMap::<(PathBuf, usize), HashSet<String>>::new();
    for file in
        found.iter().filter(|file| file.format == Format::ClaudeCode && file.subagent.is_none())
    {
        let beside = file.path.parent().filter(|dir| *dir != Path::new("")).unwrap_or(".".as_ref());
        let under = beside.join(stem(&file.path)).join("subagents");
        for folder in [(beside.to_owned(), 1), (under, 4)] {
            wanted.entry(folder).or_default().insert(file.session.clone());
        }
    }
    let mut known: HashSet<_> =
        found.iter().filter_map(|file| file.path.canonicalize().ok()).collect();
    for ((folder, depth), sessions) in wanted {
        let entries =
            WalkDir::new(folder).max_depth(depth).sort_by_file_name().into_iter().flatten();
        for path in entries.map(walkdir::DirEntry::into_path) {
            let is_agent = stem(&path).starts_with("agent-") && path.is_file();
            if !is_agent || !path.canonicalize().is_ok_and(|real| known.insert(real)) {
                continue;
            }
            match Survey::of(&path) {
                Ok(file) => found.extend(
                    file.filter(|file| file.subagent.is_some() && sessions.contains(&file.session)),
                ),
                Err(error) => report.warn(&path, None, error),
            }
        }
    }
}
