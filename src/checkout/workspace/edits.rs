//! What an agent's file tools do to a text. Where it does not match exactly, the result is unknown.

use serde_json::Value;

/// Claude Code's `Edit`, or each of the edits of its `MultiEdit`.
pub(super) fn edited(mut text: String, input: &Value) -> Option<String> {
    for edit in input["edits"].as_array().map_or(std::slice::from_ref(input), Vec::as_slice) {
        let (mut old, new) =
            (edit["old_string"].as_str()?.to_owned(), edit["new_string"].as_str()?);
        // To delete the end of a line is to delete its line break too.
        if new.is_empty() && !old.ends_with('\n') && text.contains(&format!("{old}\n")) {
            old.push('\n');
        }
        text = match edit["replace_all"] == true {
            _ if old.is_empty() => new.to_owned(),
            _ if !text.contains(&old) => return None,
            true => text.replace(&old, new),
            false => text.replacen(&old, new, 1),
        };
    }
    Some(text)
}

/// One file's part of a Codex patch.
#[derive(Debug, PartialEq)]
pub(super) struct Section<'a> {
    /// `Add`, `Update` or `Delete`.
    pub(super) action: &'a str,
    pub(super) path: &'a str,
    pub(super) moved_to: Option<&'a str>,
    lines: Vec<&'a str>,
}

/// The patches in a call's input: bare, or as strings in its JSON arguments or its script.
pub(super) fn patches_in(input: &str) -> Vec<String> {
    const OPENING: &str = "*** Begin Patch";
    if input.contains(&format!("{OPENING}\n")) {
        return vec![input.to_owned()];
    }
    let quoted = |(at, _): (usize, &str)| {
        let literal = &input[input[..at].rfind('"')?..];
        serde_json::Deserializer::from_str(literal).into_iter().next()?.ok()
    };
    input.match_indices(OPENING).filter_map(quoted).collect()
}

pub(super) fn sections(patch: &str) -> Vec<Section<'_>> {
    let (mut sections, mut is_open) = (Vec::<Section<'_>>::new(), false);
    for line in patch.lines() {
        let header = line.strip_prefix("*** ");
        if let Some((action, path)) = header.and_then(|it| it.split_once(" File: ")) {
            sections.push(Section { action, path: path.trim(), moved_to: None, lines: Vec::new() });
            is_open = true;
        }
        is_open &= header != Some("End Patch");
        match (sections.last_mut().filter(|_| is_open), header) {
            (Some(section), Some(header)) => {
                section.moved_to =
                    header.strip_prefix("Move to: ").map(str::trim).or(section.moved_to);
                section.lines.extend((header == "End of File").then_some(line));
            }
            (Some(section), None) => section.lines.push(line),
            (None, _) => {}
        }
    }
    sections
}

impl Section<'_> {
    /// An added file is the patch applied to nothing.
    pub(super) fn applied_to(&self, text: &str) -> Option<String> {
        let mut lines: Vec<_> = text.split_terminator('\n').collect();
        let mut from = 0;
        for hunk in self.lines.chunk_by(|_, next| !next.starts_with("@@")) {
            if let Some(anchor) = hunk[0].strip_prefix("@@ ") {
                from += lines[from..].iter().position(|line| line.trim() == anchor.trim())? + 1;
            }
            let side = |sign: char| -> Vec<_> {
                let own =
                    hunk.iter().filter(|line| line.is_empty() || line.starts_with([' ', sign]));
                own.map(|line| line.get(1..).unwrap_or_default()).collect()
            };
            let (old, new) = (side('-'), side('+'));
            let at = match lines.len().checked_sub(old.len())? {
                _ if old.is_empty() && new.is_empty() => continue,
                end if old.is_empty() => end,
                end if hunk.contains(&"*** End of File") => {
                    Some(end).filter(|end| lines[*end..] == old)?
                }
                _ => from + lines[from..].windows(old.len()).position(|window| window == old)?,
            };
            from = at + new.len();
            lines.splice(at..at + old.len(), new);
        }
        Some(lines.iter().flat_map(|line| [line, "\n"]).collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_edit_applies_only_where_it_matches() {
        let edit = |old, new, all| {
            edited(
                "a b\na\nc\n".into(),
                &json!({ "old_string": old, "new_string": new, "replace_all": all }),
            )
        };
        assert_eq!(edit("a", "x", false).unwrap(), "x b\na\nc\n");
        assert_eq!(edit("a", "x", true).unwrap(), "x b\nx\nc\n");
        assert_eq!(edit("c", "", false).unwrap(), "a b\na\n");
        assert_eq!(edit("d", "x", false), None);
    }

    #[test]
    fn a_patch_is_found_in_a_script_and_applied_hunk_by_hunk() {
        let patch = "*** Begin Patch\n*** Add File: n\n+é\n*** Update File: a\n*** Move to: b\n@@ two\n-x\n+y\n@@\n+end\n*** End Patch";
        let found = patches_in(&format!("await tools.apply_patch({})", json!(patch)));
        assert_eq!(found, [patch]);
        let [added, updated] = &sections(patch)[..] else { panic!() };
        assert_eq!(added.applied_to("").unwrap(), "é\n");
        assert_eq!((updated.path, updated.moved_to), ("a", Some("b")));
        assert_eq!(updated.applied_to("one\nx\ntwo\nx\n").unwrap(), "one\nx\ntwo\ny\nend\n");
        assert_eq!(updated.applied_to("one\nx\n"), None);
    }
}
