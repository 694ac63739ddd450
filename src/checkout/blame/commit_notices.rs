//! Dates the steps of a session that has no times, by the commits that its client says it made.
//!
//! Aider records only when a session began, and in no zone. With that time for every step, a commit
//! would be compared with the files as they were at the session's end.

use foldhash::HashMap;

use super::git::Commit;
use super::project::Project;
use super::record::SessionSteps;
use crate::error::Result;
use crate::fold::{FileStep, FileStepsFold};
use crate::store::Content;

/// Git abbreviates a hash to no fewer digits, unless it is told to.
pub(super) const MIN_DIGITS: usize = 7;

/// A commit, as a notice names it.
pub(super) struct NamedCommit {
    /// The start of its hash.
    digits: String,
    /// The first line of its message.
    subject: String,
}

impl NamedCommit {
    pub(super) fn in_notice(notice: &FileStep, content: &mut Content) -> Result<Option<Self>> {
        let text = notice.output.map(|item| content.text(&item)).transpose()?.flatten();
        Ok(text.as_deref().and_then(Self::in_text))
    }

    fn in_text(text: &str) -> Option<Self> {
        let (digits, subject) = text.lines().next()?.strip_prefix("Commit ")?.split_once(' ')?;
        (digits.len() >= MIN_DIGITS && digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .then(|| Self { digits: digits.to_owned(), subject: subject.trim().to_owned() })
    }

    /// Whether it is `commit`. So few digits could also be those of another project's commit.
    pub(super) fn is(&self, commit: &Commit) -> bool {
        commit.hash.starts_with(&self.digits) && commit.subject.starts_with(&self.subject)
    }
}

/// Dates the steps of each session by those of its commits that `project` has.
pub(crate) fn date_by_commits(
    sessions: &mut [SessionSteps],
    project: &Project,
    content: &mut Content,
) -> Result<()> {
    let Some(git) = &project.git else { return Ok(()) };
    let mut named = Vec::new();
    for SessionSteps { fold, .. } in &*sessions {
        let notices = fold.commit_notices.iter();
        let commits = notices.map(|it| NamedCommit::in_notice(&fold.steps[it.step], content));
        named.push(commits.collect::<Result<Vec<_>>>()?);
    }
    let names: Vec<_> = named.iter().flatten().flatten().map(|it| it.digits.as_str()).collect();
    let found = git.commits(&names);
    let by_digits: HashMap<_, _> = found.iter().map(|it| (it.hash.get(..MIN_DIGITS), it)).collect();
    let time_of = |named: &Option<NamedCommit>| {
        let named = named.as_ref()?;
        let commit = by_digits.get(&named.digits.get(..MIN_DIGITS)).filter(|it| named.is(it))?;
        Some(commit.authored.min(commit.committed))
    };
    for (session, named) in sessions.iter_mut().zip(&named) {
        date_steps(&mut session.fold, named.iter().map(time_of));
    }
    Ok(())
}

/// Gives the calls straight before a notice the time of its commit, and every other step the
/// earliest time that it can have had. `times` has an entry for each notice.
fn date_steps(fold: &mut FileStepsFold, times: impl Iterator<Item = Option<i64>>) {
    let (mut next, mut earliest) = (0, None);
    for (notice, time) in fold.commit_notices.iter().zip(times) {
        let Some(time) = time else { continue };
        for (index, step) in fold.steps.iter_mut().enumerate().take(notice.step + 1).skip(next) {
            let is_committed = index >= notice.first_call;
            let own = if is_committed { time } else { earliest.unwrap_or(step.started) };
            step.set_time(own.min(time));
        }
        (next, earliest) = (notice.step + 1, Some(time + 1));
    }
    if let Some(time) = earliest {
        fold.steps[next..].iter_mut().for_each(|step| step.set_time(time));
    }
}
