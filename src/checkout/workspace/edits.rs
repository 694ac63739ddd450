//! What Claude Code's file tools, and those that act as them, do to a text.

use memchr::{memchr_iter, memmem};
use serde_json::Value;

/// Whether a `Write` made a new file, if its `output` says so in Claude Code's words.
pub(in crate::checkout) fn creates_file(output: &str) -> Option<bool> {
    let is_update = output.starts_with("The file ") || output.contains("has been updated");
    if output.starts_with("File created") { Some(true) } else { is_update.then_some(false) }
}

/// `text` after the call with this `input`. `None` if one of its edits does not match exactly.
pub(in crate::checkout) fn apply_edits(text: String, input: &Value) -> Option<String> {
    match input["edits"].as_array() {
        Some(edits) => edits.iter().try_fold(text, |text, edit| apply_edit(&text, edit)),
        None => apply_edit(&text, input),
    }
}

/// A text whose lines all end in CRLF is edited as one with LF, and keeps its line ends.
fn apply_edit(text: &str, edit: &Value) -> Option<String> {
    let line_ends = memmem::find_iter(text.as_bytes(), "\r\n").count();
    let is_crlf = line_ends > 0 && line_ends == memchr_iter(b'\n', text.as_bytes()).count();
    let has_return = |field| edit[field].as_str().is_some_and(|part: &str| part.contains('\r'));
    if is_crlf && !has_return("old_string") && !has_return("new_string") {
        return Some(replace(&text.replace("\r\n", "\n"), edit)?.replace('\n', "\r\n"));
    }
    replace(text, edit)
}

fn replace(text: &str, edit: &Value) -> Option<String> {
    let mut old = edit["old_string"].as_str()?.to_owned();
    let new = edit["new_string"].as_str()?;
    // Another client's edit does just what it says. Which of several matches it took is not known.
    if edit["literal"] == true && !old.is_empty() {
        let is_clear = match text.matches(&old).take(2).count() {
            0 => false,
            count => count == 1 || edit["replace_all"] == true,
        };
        return is_clear.then(|| text.replace(&old, new));
    }
    // To delete the end of a line is to delete its line break too.
    if new.is_empty() && !old.ends_with('\n') && text.contains(&format!("{old}\n")) {
        old.push('\n');
    }
    if old.is_empty() {
        return Some(new.to_owned());
    }
    let start = memmem::find(text.as_bytes(), old.as_bytes())?;
    if edit["replace_all"] == true {
        Some(text.replace(&old, new))
    } else {
        Some([&text[..start], new, &text[start + old.len()..]].concat())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_edit_applies_only_where_it_matches() {
        let edit = |old, new, all| {
            let input = json!({ "old_string": old, "new_string": new, "replace_all": all });
            apply_edits("a b\na\nc\n".into(), &input)
        };
        assert_eq!(edit("a", "x", false).unwrap(), "x b\na\nc\n");
        assert_eq!(edit("a", "x", true).unwrap(), "x b\nx\nc\n");
        assert_eq!(edit("c", "", false).unwrap(), "a b\na\n");
        assert_eq!(edit("d", "x", false), None);
        let across_lines = json!({ "old_string": "a\nb", "new_string": "x\ny" });
        assert_eq!(apply_edits("a\r\nb\r\n".into(), &across_lines).unwrap(), "x\r\ny\r\n");
    }

    #[test]
    fn a_literal_edit_keeps_the_line_break_and_needs_one_match() {
        let edit = |old, all| {
            let input =
                json!({ "old_string": old, "new_string": "", "replace_all": all, "literal": true });
            apply_edits("a b\na\nc\n".into(), &input)
        };
        assert_eq!(edit("c", false).unwrap(), "a b\na\n\n");
        assert_eq!(edit("a", true).unwrap(), " b\n\nc\n");
        assert_eq!(edit("a", false), None);
    }
}
