//! Gives each line of a file or a commit its step, session, prompt and trust state.

mod answer;
mod citations;
mod limits;
mod sessions;
mod writers;

use std::cmp::Reverse;
use std::path::PathBuf;
use std::str::FromStr;

use indexmap::IndexMap;

pub(crate) use self::answer::{
    AddedToFile, Blame, BlamedLine, CitedStep, CommitBlame, CommitCall, CommitEvidence, Limit,
    LineMatch, SessionShare,
};
use self::citations::Citations;
use self::limits::limits_of;
pub(super) use self::sessions::SearchedSessions;
pub(super) use self::writers::FileWrites;
use super::context::Context;
use super::selection::SessionFilter;
use crate::checkout::blame::{Attribution, Project, without_links};
use crate::error::{Error, Result, excerpt};
use crate::event::{SessionId, Timestamp};
use crate::store::Store;
use crate::text::counted;

/// What to ask of [`blame`].
#[derive(Default)]
pub(crate) struct BlameRequest {
    /// A file on this machine. A relative path starts in the current folder.
    pub(crate) file: PathBuf,
    /// Only these lines. With none, every line.
    pub(crate) lines: Vec<LineRange>,
    /// The commit to read the file from. By default, it is read from the disk.
    pub(crate) revision: Option<String>,
    pub(crate) filter: SessionFilter,
    /// The session whose states are shown for the steps that it shares with others.
    pub(crate) preferred: Option<SessionId>,
}

/// Some lines, counted from 1, with both ends included. It parses from `5`, `5,9`, `5,+3`, `5,` or `,9`.
#[derive(Clone, Copy)]
pub(crate) struct LineRange {
    first: usize,
    last: usize,
}

impl FromStr for LineRange {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parsed = || {
            let (first, last) = text.split_once([',', '-', ':']).unwrap_or((text, text));
            let first: usize = if first.is_empty() { 1 } else { first.parse().ok()? };
            let last = match last.strip_prefix('+') {
                Some(count) => first.checked_add(count.parse().ok()?)?.checked_sub(1)?,
                None if last.is_empty() => usize::MAX,
                None => last.parse().ok()?,
            };
            (1 <= first && first <= last && !text.starts_with(['-', '+']))
                .then_some(Self { first, last })
        };
        parsed().ok_or_else(|| {
            Error::usage(format!("`{}` is no range of lines such as 5, 5,9 or 5,+3", excerpt(text)))
        })
    }
}

/// Finds the step that wrote each line of a file, in all the sessions that the filter leaves.
pub(crate) fn blame(context: &mut Context<'_>, request: &BlameRequest) -> Result<Blame> {
    context.require_readable(&without_links(&request.file)?)?;
    let (store_project, revision) = (context.store().project().ok(), request.revision.as_deref());
    let (project, file) = Project::with_file(&request.file, revision, store_project)?;
    let length = file.text.lines().count();
    if request.lines.iter().any(|range| range.first > length) {
        let lines = counted(length, "line");
        return Err(Error::refused(format!("{} has only {lines}", request.file.display())));
    }
    let commit = project.commit().map(|commit| commit.hash.clone());
    let searched = SearchedSessions::open(context, &request.filter)?.dated_by(&project)?;
    let is_vouched_for = request.filter.project.is_some();
    let mut attribution = Attribution::new(searched.record()?, project, is_vouched_for);
    let mut attributed = attribution.of_file(&file)?;
    attributed.lines.retain(|line| {
        let has_it = |range: &LineRange| (range.first..=range.last).contains(&line.number);
        request.lines.is_empty() || request.lines.iter().any(has_it)
    });
    let mut citations = Citations::new(&searched, request.preferred.as_ref());
    let lines = citations.lines(attributed)?;
    let (obstacles, is_partial) = (attribution.into_obstacles(), lines.iter().any(lacks_step));
    let mut limits = limits_of(context.observer, &searched, &obstacles, is_partial);
    let steps = citations.finish(context.observer, &mut limits);
    Ok(Blame { file: file.path, commit, lines, steps, limits })
}

/// The project as it is in the commit `name`, of the repository around the current folder or else the store.
pub(super) fn find_commit(store: &Store, name: &str) -> Option<Project> {
    Project::at_commit(".".as_ref(), name)
        .or_else(|| Project::at_commit(&store.project().ok()?, name))
}

/// Finds the step that wrote each line which a commit added, and the call that made it.
///
/// `project` is from [`find_commit`]. The other arguments are as in a [`BlameRequest`].
pub(super) fn blame_commit(
    context: &mut Context<'_>,
    project: Project,
    filter: &SessionFilter,
    preferred: Option<&SessionId>,
) -> Result<CommitBlame> {
    let commit = project.commit().cloned().unwrap_or_default();
    let searched = SearchedSessions::open(context, filter)?.dated_by(&project)?;
    let mut attribution = Attribution::new(searched.record()?, project, filter.project.is_some());
    let mut citations = Citations::new(&searched, preferred);
    let mut files = Vec::new();
    for attributed in attribution.of_commit()? {
        files.push(AddedToFile {
            file: attributed.path.clone(),
            lines: citations.lines(attributed)?,
        });
    }
    let made_by = match attribution.commit_call()? {
        Some((step, evidence)) => citations.cite(step)?.map(|call| CommitCall { call, evidence }),
        None => None,
    };
    let lines = || files.iter().flat_map(|file| &file.lines);
    let (obstacles, is_partial) = (attribution.into_obstacles(), lines().any(lacks_step));
    let mut limits = limits_of(context.observer, &searched, &obstacles, is_partial);
    let steps = citations.finish(context.observer, &mut limits);
    Ok(CommitBlame {
        commit: commit.hash,
        subject: commit.subject,
        committed_at: Timestamp::from_millis(commit.committed - commit.committed.rem_euclid(1000)),
        added_lines: lines().count(),
        lines_without_step: lines().filter(|line| lacks_step(line)).count(),
        sessions: shares_of(&steps),
        steps,
        files,
        made_by,
        limits,
    })
}

fn lacks_step(line: &BlamedLine) -> bool {
    line.hash.is_none()
}

fn shares_of(steps: &[CitedStep]) -> Vec<SessionShare> {
    let mut lines = IndexMap::<_, usize>::new();
    for step in steps {
        *lines.entry(step.session_id.clone()).or_default() += step.lines;
    }
    lines.sort_by_key(|_, lines| Reverse(*lines));
    lines.into_iter().map(|(session_id, lines)| SessionShare { session_id, lines }).collect()
}
