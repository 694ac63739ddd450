//! Writes one file's change in the form that `git apply` takes.

use std::time::{Duration, Instant};

use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::udiff::UnifiedHunkHeader;
use similar::{ChangeTag, group_diff_ops};

/// How many unchanged lines are shown around a change, as Git does.
const CONTEXT_LINES: usize = 3;
/// After this long the search settles for a diff that is correct, but longer than it need be.
const TIME_LIMIT: Duration = Duration::from_secs(2);

/// A file before or after a change.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub(super) path: &'a str,
    pub(super) executable: bool,
}

/// The lines that differ between two texts.
#[derive(Default)]
pub(super) struct Hunks {
    pub(super) text: String,
    pub(super) added: u64,
    pub(super) removed: u64,
}

impl Hunks {
    pub(super) fn between(before: &str, after: &str) -> Self {
        // To Git, only LF ends a line.
        let [before, after]: [Vec<_>; 2] =
            [before, after].map(|text| text.split_inclusive('\n').collect());
        let mut edits = Compact::new(Replace::new(Capture::new()), &before, &after);
        let (old, new, deadline) = (0..before.len(), 0..after.len(), Instant::now() + TIME_LIMIT);
        let Ok(()) = myers::diff_deadline(&mut edits, &before, old, &after, new, Some(deadline));

        let mut hunks = Self::default();
        for hunk in group_diff_ops(edits.into_inner().into_inner().into_ops(), CONTEXT_LINES) {
            hunks.text += &format!("{}\n", UnifiedHunkHeader::new(&hunk));
            for line in hunk.iter().flat_map(|edit| edit.iter_changes(&before, &after)) {
                hunks.added += u64::from(line.tag() == ChangeTag::Insert);
                hunks.removed += u64::from(line.tag() == ChangeTag::Delete);
                hunks.text += &format!("{}{}", line.tag(), line.value());
                if !line.value().ends_with('\n') {
                    hunks.text += "\n\\ No newline at end of file\n";
                }
            }
        }
        hunks
    }
}

/// The patch of one file. A side is `None` where the file does not exist.
pub(super) fn file_patch(old: Option<Side<'_>>, new: Option<Side<'_>>, hunks: &Hunks) -> String {
    let Some((from, to)) = old.or(new).zip(new.or(old)) else { return String::new() };
    let mode = |side: Side<'_>| if side.executable { "100755" } else { "100644" };
    let mut patch = format!("diff --git {} {}\n", quoted("a/", from.path), quoted("b/", to.path));
    if old.is_none() {
        patch += &format!("new file mode {}\n", mode(to));
    } else if new.is_none() {
        patch += &format!("deleted file mode {}\n", mode(from));
    } else if from.executable != to.executable {
        patch += &format!("old mode {}\nnew mode {}\n", mode(from), mode(to));
    }
    if from.path != to.path {
        patch +=
            &format!("rename from {}\nrename to {}\n", quoted("", from.path), quoted("", to.path));
    }
    if !hunks.text.is_empty() {
        patch += &format!("--- {}\n+++ {}\n{}", label("a/", old), label("b/", new), hunks.text);
    }
    patch
}

/// The name of a side above its hunks. A tab marks the end of one that has a space.
fn label(prefix: &str, side: Option<Side<'_>>) -> String {
    match side {
        Some(side) if side.path.contains(' ') => format!("{}\t", quoted(prefix, side.path)),
        Some(side) => quoted(prefix, side.path),
        None => "/dev/null".to_owned(),
    }
}

/// `prefix` and `path`, in Git's quotes if a byte of it is not plain ASCII.
fn quoted(prefix: &str, path: &str) -> String {
    let escape = |byte: u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    let escaped: String = path.bytes().map(escape).collect();
    if escaped == path { format!("{prefix}{path}") } else { format!("\"{prefix}{escaped}\"") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::SeededRng;

    #[test]
    fn each_hunk_says_where_it_lies_in_both_texts() {
        let mut rng = SeededRng(1);
        for _ in 0..500 {
            let mut text = || -> String {
                let lines = (0..rng.below(40)).map(|_| *rng.pick(&["a\n", "a\n", "b\rc\n", "\n"]));
                lines.collect::<String>() + *rng.pick(&["", "end"])
            };
            let (before, after) = (text(), text());
            let patch = format!("--- a\n+++ b\n{}", Hunks::between(&before, &after).text);
            let parsed = diffy::Patch::from_str(&patch).unwrap();
            assert_eq!(diffy::apply(&before, &parsed).unwrap(), after, "{patch}");
            assert_eq!(diffy::apply(&after, &parsed.reverse()).unwrap(), before, "{patch}");
        }
    }
}
