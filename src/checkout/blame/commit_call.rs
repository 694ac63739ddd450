//! Finds the call that made a commit.

use schemars::JsonSchema;
use serde::Serialize;

use super::commit_notices::{MIN_DIGITS, NamedCommit};
use super::git::Commit;
use super::record::{FileRecord, StepId};
use super::shell::Script;
use crate::error::Result;

/// The commands of Git that make a commit.
const COMMITTING: [&str; 6] = ["am", "cherry-pick", "commit", "merge", "rebase", "revert"];

/// What shows that a call made a commit.
#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CommitEvidence {
    /// Git answered the call with the commit's hash, or the client gave it in a notice.
    Hash,
    /// The call ran `git commit` with the commit's subject, in the second of the commit.
    TimeAndSubject,
}

/// The call that made `commit`, if the record shows one. The record must have read its commands.
pub(super) fn call_that_made(
    record: &mut FileRecord<'_>,
    commit: &Commit,
) -> Result<Option<(StepId, CommitEvidence)>> {
    for (session, steps) in record.sessions.iter().enumerate() {
        for notice in &steps.fold.commit_notices {
            let id = StepId { session, index: notice.step };
            let named = NamedCommit::in_notice(record.step(id), &mut record.content)?;
            if !record.is_inherited(id) && named.is_some_and(|named| named.is(commit)) {
                return Ok(Some((id, CommitEvidence::Hash)));
            }
        }
    }
    let mut by_time = None;
    for id in record.git_commands.clone() {
        let step = record.step(id);
        let input = record.text(step.input)?.unwrap_or_default();
        if record.is_inherited(id) || !COMMITTING.iter().any(|action| input.contains(action)) {
            continue;
        }
        let has_hash = record.text(step.output)?.is_some_and(|output| reports(&output, commit));
        let was_running = step.started <= commit.committed && commit.committed - 999 <= step.ended;
        let Some(script) = (has_hash || was_running).then(|| Script::in_input(&input)).flatten()
        else {
            continue;
        };
        if has_hash && script.runs_git(&COMMITTING) {
            return Ok(Some((id, CommitEvidence::Hash)));
        }
        let quoted = serde_json::Value::from(commit.subject.as_str()).to_string();
        let has_subject =
            !commit.subject.is_empty() && input.contains(&quoted[1..quoted.len() - 1]);
        if was_running
            && has_subject
            && step.succeeded == Some(true)
            && script.runs_git(&["commit"])
        {
            by_time = Some((id, CommitEvidence::TimeAndSubject));
        }
    }
    Ok(by_time)
}

/// Whether `output` has the line with which Git reports the new commit, such as `[main 1a2b3c4] Fix`.
fn reports(output: &str, commit: &Commit) -> bool {
    let digits_in = |line: &'_ str| {
        let (inside, _) = line.trim_start().strip_prefix('[')?.split_once(']')?;
        Some(inside.rsplit_once(' ')?.1.to_owned())
    };
    let mut reported = output.lines().filter_map(digits_in);
    reported.any(|digits| digits.len() >= MIN_DIGITS && commit.hash.starts_with(&digits))
}
