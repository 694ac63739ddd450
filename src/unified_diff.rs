//! The lines that differ between two texts, in the unified format.

use std::hash::Hash;
use std::time::{Duration, Instant};

use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::udiff::UnifiedHunkHeader;
use similar::{ChangeTag, DiffOp, DiffableStr, group_diff_ops};

/// How many unchanged lines are shown around a change, and how many Git shows.
const CONTEXT_LINES: usize = 2;
const GIT_CONTEXT_LINES: usize = 3;
/// After this long the search settles for a diff that is correct, but longer than it need be.
const TIME_LIMIT: Duration = Duration::from_secs(2);

/// A unified diff without its header. It is empty if the texts are the same.
pub(crate) fn hunks(before: &str, after: &str) -> String {
    let (before, after) = (before.tokenize_lines(), after.tokenize_lines());
    Hunks::of_lines(&before, &after, CONTEXT_LINES, &['\n', '\r']).text
}

/// A unified diff without its header, and how many lines it adds and removes.
#[derive(Default)]
pub(crate) struct Hunks {
    pub(crate) text: String,
    pub(crate) added: u64,
    pub(crate) removed: u64,
}

impl Hunks {
    /// The hunks as Git writes them. To Git, only LF ends a line.
    pub(crate) fn for_git(before: &str, after: &str) -> Self {
        let [before, after]: [Vec<_>; 2] =
            [before, after].map(|text| text.split_inclusive('\n').collect());
        Self::of_lines(&before, &after, GIT_CONTEXT_LINES, &['\n'])
    }

    /// Each line has one of the `line_ends`, but for a last line that has none.
    fn of_lines(before: &[&str], after: &[&str], context_lines: usize, line_ends: &[char]) -> Self {
        let edits = edits(before, after, Some(Instant::now() + TIME_LIMIT));
        let mut hunks = Self::default();
        for hunk in group_diff_ops(edits, context_lines) {
            hunks.text += &format!("{}\n", UnifiedHunkHeader::new(&hunk));
            for line in hunk.iter().flat_map(|edit| edit.iter_changes(before, after)) {
                hunks.added += u64::from(line.tag() == ChangeTag::Insert);
                hunks.removed += u64::from(line.tag() == ChangeTag::Delete);
                hunks.text += &format!("{}{}", line.tag(), line.value());
                if !line.value().ends_with(line_ends) {
                    hunks.text += "\n\\ No newline at end of file\n";
                }
            }
        }
        hunks
    }
}

/// The edits that turn `before` into `after`. They are the fewest, unless the `deadline` passes.
///
/// It names one algorithm, since `similar::TextDiff` has the compiler build each of six, many times.
pub(crate) fn edits<T: Hash + Eq>(
    before: &[T],
    after: &[T],
    deadline: Option<Instant>,
) -> Vec<DiffOp> {
    let mut edits = Compact::new(Replace::new(Capture::new()), before, after);
    let Ok(()) =
        myers::diff_deadline(&mut edits, before, 0..before.len(), after, 0..after.len(), deadline);
    edits.into_inner().into_inner().into_ops()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::SeededRng;

    #[test]
    fn a_change_has_two_lines_of_context_and_a_missing_newline_is_marked() {
        assert_eq!(hunks("a\n", "a\n"), "");
        assert_eq!(hunks("", "a\n"), "@@ -0,0 +1 @@\n+a\n");
        assert_eq!(
            hunks("1\n2\n3\n4\n", "1\n2\n3\n5"),
            "@@ -2,3 +2,3 @@\n 2\n 3\n-4\n+5\n\\ No newline at end of file\n"
        );
    }

    #[test]
    fn applying_the_hunks_gives_the_second_text() {
        let mut rng = SeededRng(1);
        for _ in 0..300 {
            let mut text = || -> String {
                let lines =
                    (0..rng.below(40)).map(|_| *rng.pick(&["a\n", "a\n", "a\n", "é\n", "\n"]));
                lines.collect::<String>() + *rng.pick(&["", "end"])
            };
            let (before, after) = (text(), text());
            let patch = format!("--- a\n+++ b\n{}", hunks(&before, &after));
            let parsed = diffy::Patch::from_str(&patch).unwrap();
            assert_eq!(diffy::apply(&before, &parsed).unwrap(), after, "{patch}");
        }
    }
}
