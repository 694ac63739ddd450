//! Reads and applies the patches of Codex's `apply_patch`.

const OPENING: &str = "*** Begin Patch";
/// The line that ties a hunk to the end of its file.
const END_OF_FILE: &str = "*** End of File";

/// One file's part of a patch.
#[derive(Debug, PartialEq)]
pub(in crate::checkout) struct FilePatch<'a> {
    pub(in crate::checkout) action: FileAction,
    /// The file, as the patch names it.
    pub(in crate::checkout) path: &'a str,
    pub(in crate::checkout) moved_to: Option<&'a str>,
    /// Its hunks, each but the first starting at a line of `@@`.
    pub(in crate::checkout) lines: Vec<&'a str>,
}

/// What a patch does to a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::checkout) enum FileAction {
    Add,
    Update,
    Delete,
}

/// The patches in a call's input: bare, or as strings in its JSON arguments or its script.
pub(in crate::checkout) fn patches_in(input: &str) -> Vec<String> {
    if input.contains(&format!("{OPENING}\n")) {
        return vec![input.to_owned()];
    }
    let string_around = |offset: usize| {
        let literal = &input[input[..offset].rfind('"')?..];
        serde_json::Deserializer::from_str(literal).into_iter().next()?.ok()
    };
    input.match_indices(OPENING).filter_map(|(offset, _)| string_around(offset)).collect()
}

/// Splits a patch by file.
pub(in crate::checkout) fn file_patches(patch: &str) -> Vec<FilePatch<'_>> {
    let mut files = Vec::new();
    let mut is_in_file = false;
    for line in patch.lines() {
        let header = line.strip_prefix("*** ");
        if let Some((action, path)) = header.and_then(|header| header.split_once(" File: ")) {
            let action = match action {
                "Add" => FileAction::Add,
                "Delete" => FileAction::Delete,
                _ => FileAction::Update,
            };
            files.push(FilePatch { action, path: path.trim(), moved_to: None, lines: Vec::new() });
            is_in_file = true;
        } else if header == Some("End Patch") {
            is_in_file = false;
        } else if is_in_file && let Some(file) = files.last_mut() {
            if let Some(path) = line.strip_prefix("*** Move to: ") {
                file.moved_to = Some(path.trim());
            } else if header.is_none() || line == END_OF_FILE {
                file.lines.push(line);
            }
        }
    }
    files
}

impl FilePatch<'_> {
    /// `text` with the hunks applied. `None` if one of them does not match exactly.
    ///
    /// An added file is its patch applied to an empty text.
    pub(in crate::checkout) fn apply_to(&self, text: &str) -> Option<String> {
        let mut lines: Vec<_> = text.split_terminator('\n').collect();
        // Each hunk is looked for after the one before it.
        let mut cursor = 0;
        for hunk in self.lines.chunk_by(|_, next| !next.starts_with("@@")) {
            if let Some(anchor) = hunk[0].strip_prefix("@@ ") {
                cursor += lines[cursor..].iter().position(|line| line.trim() == anchor.trim())? + 1;
            }
            let (old, new) = (side_of(hunk, '-'), side_of(hunk, '+'));
            if old.is_empty() && new.is_empty() {
                continue;
            }
            let start = if old.is_empty() || hunk.contains(&END_OF_FILE) {
                lines.ends_with(&old).then(|| lines.len() - old.len())?
            } else {
                cursor + lines[cursor..].windows(old.len()).position(|window| window == old)?
            };
            cursor = start + new.len();
            lines.splice(start..start + old.len(), new);
        }
        Some(lines.iter().flat_map(|line| [line, "\n"]).collect())
    }
}

/// The context of a hunk and its lines that start with `sign`, without their first characters.
pub(in crate::checkout) fn side_of<'a>(hunk: &[&'a str], sign: char) -> Vec<&'a str> {
    let lines = hunk.iter().filter(|line| line.is_empty() || line.starts_with([' ', sign]));
    lines.map(|line| line.get(1..).unwrap_or_default()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_is_found_in_a_script_and_applied_hunk_by_hunk() {
        let patch = "*** Begin Patch\n*** Add File: n\n+é\n*** Update File: a\n*** Move to: b\n@@ two\n-x\n+y\n@@\n+end\n*** End Patch";
        let found = patches_in(&format!("await tools.apply_patch({})", json!(patch)));
        assert_eq!(found, [patch]);
        let [added, updated] = &file_patches(patch)[..] else { panic!() };
        assert_eq!(added.apply_to("").unwrap(), "é\n");
        assert_eq!((updated.path, updated.moved_to), ("a", Some("b")));
        assert_eq!(updated.apply_to("one\nx\ntwo\nx\n").unwrap(), "one\nx\ntwo\ny\nend\n");
        assert_eq!(updated.apply_to("one\nx\n"), None);
    }

    #[test]
    fn a_hunk_that_is_tied_to_the_end_applies_only_there() {
        let patch =
            "*** Begin Patch\n*** Update File: a\n@@\n-x\n+y\n*** End of File\n*** End Patch";
        let [updated] = &file_patches(patch)[..] else { panic!() };
        assert_eq!(updated.apply_to("x\nx\n").unwrap(), "x\ny\n");
        assert_eq!(updated.apply_to("x\nz\n"), None);
        assert_eq!(updated.apply_to(""), None);
    }
}
