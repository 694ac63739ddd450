//! Says what may have kept lines from getting their steps.

use std::collections::BTreeSet;

use indexmap::IndexSet;

use super::answer::{Limit, LimitKind};
use super::sessions::SearchedSessions;
use crate::checkout::blame::{Obstacles, StepId};
use crate::ops::observer::Observer;
use crate::text::{counted, listed};

const MAX_STEPS: usize = 20;
const MAX_NAMES: usize = 5;

/// The limits of an answer, apart from the gaps of the sessions that it names. Each is also a warning.
pub(super) fn limits_of(
    observer: &mut dyn Observer,
    searched: &SearchedSessions<'_>,
    obstacles: &Obstacles,
    has_line_without_step: bool,
) -> Vec<Limit> {
    let of_steps = |kind, steps: &BTreeSet<StepId>, what: &str| {
        let hashes: IndexSet<_> = steps.iter().map(|step| searched.step(*step).hash).collect();
        let (count, first) = (counted(hashes.len(), "step"), hashes.first()?.short());
        let steps = hashes.into_iter().take(MAX_STEPS).collect();
        Some(Limit { kind, text: format!("{count}, such as {first}, {what}"), steps })
    };
    let plain = |kind, text| Limit { kind, text, steps: Vec::new() };
    let of_names = |kind, names: &BTreeSet<String>, what: &str| {
        let text = format!("{what}: {}", listed(names.iter(), MAX_NAMES));
        (!names.is_empty()).then(|| plain(kind, text))
    };
    let Obstacles { unclear, unplaced, other_folders, unread_files, git_error, .. } = obstacles;
    let with_gaps = &obstacles.sessions_with_gaps;
    let of_gaps = with_gaps.last().filter(|_| has_line_without_step).map(|last| {
        let (count, last) = (counted(with_gaps.len(), "session"), searched.sessions[*last].id());
        let text =
            format!("a step may be missing, since the record has gaps in {count}, such as {last}");
        plain(LimitKind::Gap, text)
    });
    let found = [
        of_steps(LimitKind::PathMissing, unplaced, "wrote a file whose path is not known"),
        of_steps(
            LimitKind::TextMissing,
            &unclear.without_text,
            "wrote text that is not in the store, or in a way that is not understood",
        ),
        of_steps(
            LimitKind::EarlierTextMissing,
            &unclear.over_unknown_text,
            "replaced a text that is not known, so no line can be told to be new",
        ),
        of_steps(
            LimitKind::Masked,
            &unclear.masked,
            "wrote a secret, whose line cannot be matched",
        ),
        of_steps(
            LimitKind::Erased,
            &unclear.erased,
            "may have written lines that cannot be matched, since a text was erased from them or from the file's path",
        ),
        of_steps(
            LimitKind::TimeMissing,
            &obstacles.undated,
            "wrote the file at a time that was not recorded, and cannot be shown to be before its commit",
        ),
        of_names(
            LimitKind::OtherFolder,
            other_folders,
            "left out a file of the same name in folders that are not shown to hold this project",
        ),
        of_names(
            LimitKind::FileNotRead,
            unread_files,
            "left out files that are too large or no text",
        ),
        of_gaps,
        git_error.as_ref().map(|error| {
            plain(
                LimitKind::GitFailed,
                format!("it is not known when each line was added: {error}"),
            )
        }),
    ];
    let unread = searched.failures.iter().map(|error| {
        plain(LimitKind::SessionNotRead, format!("left out a session that cannot be read: {error}"))
    });
    let limits: Vec<_> = found.into_iter().flatten().chain(unread).collect();
    for limit in &limits {
        observer.warn(&limit.text);
        match limit.kind {
            LimitKind::PathMissing => {
                observer
                    .hint(&"importing a transcript again with --content adds its paths and text");
            }
            LimitKind::OtherFolder => {
                observer.hint(
                    &"if one does, `agentlog blame FILE --project FOLDER` counts its sessions",
                );
            }
            _ => {}
        }
    }
    limits
}
