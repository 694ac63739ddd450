//! Writes one file's change in the form that `git apply` takes.

use crate::unified_diff::Hunks;

/// A file before or after a change.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub(super) path: &'a str,
    pub(super) executable: bool,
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
            let patch = format!("--- a\n+++ b\n{}", Hunks::for_git(&before, &after).text);
            let parsed = diffy::Patch::from_str(&patch).unwrap();
            assert_eq!(diffy::apply(&before, &parsed).unwrap(), after, "{patch}");
            assert_eq!(diffy::apply(&after, &parsed.reverse()).unwrap(), before, "{patch}");
        }
    }
}
