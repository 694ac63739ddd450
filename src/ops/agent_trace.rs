//! Writes which steps wrote the lines of a file or a commit, as Agent Trace.

use std::path::Path;

use foldhash::HashMap;
use indexmap::IndexSet;
use serde_json::json;

use super::blame::{BlameRequest, BlamedLine, CitedStep, Limit, blame, blame_commit, find_commit};
use super::context::Context;
use super::export::ExportDestination;
use super::selection::SessionFilter;
use crate::checkout::blame::{Project, without_links};
use crate::error::{Error, Result, excerpt};
use crate::event::Timestamp;
use crate::export::{AgentTrace, TracedFile, TracedStep, write_file_atomically};
use crate::store;

/// What to ask of [`export_agent_trace`].
pub(crate) struct AgentTraceRequest {
    /// A file on disk, or else a commit.
    pub(crate) subject: String,
    pub(crate) filter: SessionFilter,
}

/// Writes one trace record: for every line of a file, or for the lines that a commit added.
pub(crate) fn export_agent_trace(
    context: &mut Context<'_>,
    request: &AgentTraceRequest,
    destination: ExportDestination<'_>,
) -> Result<()> {
    let subject = Path::new(&request.subject);
    context.require_readable(&without_links(subject)?)?;
    let store = context.store_for_copying()?;
    let write = |trace: AgentTrace<'_>| match destination {
        ExportDestination::Writer(out) => trace.write(out),
        ExportDestination::File(path) => write_file_atomically(store, path, |out| trace.write(out)),
    };
    if subject.is_file() {
        // The lines have their numbers in a commit only if the file has not changed since.
        let text_in = |revision| Some(Project::with_file(subject, revision, None).ok()?.1.text);
        let revision = text_in(Some("HEAD")).filter(|text| Some(text) == text_in(None).as_ref());
        let (revision, filter) = (revision.map(|_| "HEAD".into()), request.filter.clone());
        let request =
            BlameRequest { file: subject.into(), revision, filter, ..BlameRequest::default() };
        let found = blame(context, &request)?;
        let files = [(found.file.as_str(), &found.lines[..])];
        let time = found.steps.last().map(|step| step.timestamp);
        return write(trace_of(found.commit.as_deref(), time, files, &found.steps, &found.limits));
    }
    let project = find_commit(store, &request.subject).ok_or_else(|| {
        Error::not_found(format!("`{}` is no file and no commit", excerpt(&request.subject)))
            .hint("ask in the repository's folder")
    })?;
    let found = blame_commit(context, project, &request.filter, None)?;
    let files = found.files.iter().map(|file| (file.file.as_str(), &file.lines[..]));
    write(trace_of(Some(&found.commit), found.committed_at, files, &found.steps, &found.limits))
}

/// The record for `files`, which are paths with their lines. Only with no `time` is the clock read.
fn trace_of<'a>(
    commit: Option<&'a str>,
    time: Option<Timestamp>,
    files: impl IntoIterator<Item = (&'a str, &'a [BlamedLine])>,
    steps: &'a [CitedStep],
    limits: &'a [Limit],
) -> AgentTrace<'a> {
    let traced = |step: &'a CitedStep| TracedStep {
        hash: step.summary.hash,
        session_id: &step.session_id,
        state: step.summary.state,
        prompt: step.prompt.as_ref().map(|prompt| prompt.hash),
        model: step.model.as_deref(),
    };
    let steps: HashMap<_, _> = steps.iter().map(|step| (step.summary.hash, traced(step))).collect();
    let with_step = |line: &BlamedLine| Some((line.line, *steps.get(&line.hash?)?));
    let file = |(path, lines): (&'a str, &[BlamedLine])| TracedFile {
        path,
        lines: lines.iter().filter_map(with_step).collect(),
    };
    AgentTrace {
        commit,
        timestamp: time.unwrap_or_else(store::now),
        files: files.into_iter().map(file).collect(),
        limits: json!(limits.iter().map(|limit| limit.kind).collect::<IndexSet<_>>()),
    }
}
