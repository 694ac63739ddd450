//! What one call of a file tool asked to change, as a patch for a person to read.

use serde_json::Value;

use super::edit_command::EditCommand;
use super::edits::apply_edits;
use super::patch::patches_in;
use crate::unified_diff::hunks;

/// The patch for a call of the [standard tool](crate::event::Facts::standard_tool) `tool`. `None` if
/// it is no edit.
///
/// `before` is the file's text before the call, if the client recorded it. Without that, no hunk
/// has line numbers, and all of a written file counts as added.
pub(crate) fn patch_of_call(tool: &str, input: &str, before: Option<&str>) -> Option<String> {
    let arguments = || serde_json::from_str::<Value>(input).ok();
    let patch = match tool {
        "Write" => {
            let arguments = arguments()?;
            let written = arguments["content"].as_str()?;
            before.map_or_else(|| unnumbered_hunks("", written), |before| hunks(before, written))
        }
        "Edit" | "MultiEdit" => patch_of_edits(&arguments()?, before)?,
        "apply_patch" => patches_in(input).join("\n"),
        _ => match arguments() {
            Some(arguments) => patch_by_shape(&arguments)?,
            None => {
                let EditCommand { heading, old, new } = EditCommand::parse(tool, input)?;
                heading.map_or(String::new(), |heading| heading + "\n")
                    + &unnumbered_hunks(&old, &new)
            }
        },
    };
    (!patch.is_empty()).then_some(patch)
}

/// For any other tool: the patch that its arguments spell, in the forms that editing tools share.
fn patch_by_shape(arguments: &Value) -> Option<String> {
    if let Some(changes) = arguments.as_array() {
        let of_file = |change: &Value| {
            Some(format!(
                "File {}\n{}\n",
                change["path"].as_str()?,
                change["diff"].as_str()?.trim_end()
            ))
        };
        return changes.iter().map(of_file).collect();
    }
    let pairs = [
        ["old_string", "new_string"],
        ["old_str", "new_str"],
        ["oldText", "newText"],
        ["search", "replace"],
    ];
    let (old, new) =
        pairs.iter().find_map(|[old, new]| arguments[old].as_str().zip(arguments[new].as_str()))?;
    let path = arguments["path"].as_str().map_or(String::new(), |path| format!("File {path}\n"));
    Some(path + &unnumbered_hunks(old, new))
}

fn patch_of_edits(arguments: &Value, before: Option<&str>) -> Option<String> {
    if let Some(before) = before
        && let Some(after) = apply_edits(before.to_owned(), arguments)
    {
        return Some(hunks(before, &after));
    }
    let edits =
        arguments["edits"].as_array().map_or(std::slice::from_ref(arguments), Vec::as_slice);
    let of_edit = |edit: &Value| {
        Some(unnumbered_hunks(edit["old_string"].as_str()?, edit["new_string"].as_str()?))
    };
    edits.iter().map(of_edit).collect()
}

/// The hunks between two pieces of a file, whose place in it is not known.
fn unnumbered_hunks(old: &str, new: &str) -> String {
    // A piece need not end its line, which says nothing of how the file ends.
    let is_ended = |piece: &str| piece.is_empty() || piece.ends_with('\n');
    let line_end = if is_ended(old) && is_ended(new) { "" } else { "\n" };
    let [old, new] = [old, new]
        .map(|piece| if piece.is_empty() { String::new() } else { format!("{piece}{line_end}") });
    let numbered = hunks(&old, &new);
    let lines = numbered.split_inclusive('\n');
    lines.map(|line| if line.starts_with("@@ ") { "@@\n" } else { line }).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_edit_has_line_numbers_only_where_the_file_is_known_and_matches() {
        let edit = json!({ "old_string": "b", "new_string": "x" }).to_string();
        let patch = |before| patch_of_call("Edit", &edit, before).unwrap();
        assert_eq!(patch(Some("a\nb\n")), "@@ -1,2 +1,2 @@\n a\n-b\n+x\n");
        assert_eq!([patch(None), patch(Some("c\n"))], ["@@\n-b\n+x\n"; 2]);
    }

    #[test]
    fn an_edit_that_is_a_command_line_has_a_patch() {
        let patch =
            |command: &str| patch_of_call(command.split([' ', '\n']).next()?, command, None);
        let lines = "In place of lines 3 to 5, whose text the call does not give\n";
        for (command, expected) in [
            ("edit 3:5\n  it's\n\nend_of_edit\n", format!("{lines}@@\n+  it's\n+\n").as_str()),
            ("edit 3:5\nend_of_edit", lines),
            ("edit 'a b' 'c\nd' False", "@@\n-a b\n+c\n+d\n"),
            ("insert 'a' 7", "After line 7\n@@\n+a\n"),
            ("str_replace_editor create /a --file_text 'b\n'", "File /a\n@@\n+b\n"),
            ("str_replace_editor str_replace /a --old_str b --new_str ''", "File /a\n@@\n-b\n"),
        ] {
            assert_eq!(patch(command).as_deref(), Some(expected), "{command}");
        }
        for command in
            ["str_replace_editor view /a", "edit 'a", "edit 3:5\nx = 1", "cp a b", "edit"]
        {
            assert_eq!(patch(command), None, "{command}");
        }
    }

    #[test]
    fn writes_and_patches_are_edits_and_other_calls_are_not() {
        let write = json!({ "content": "a\nc\n" }).to_string();
        assert_eq!(patch_of_call("Write", &write, None).unwrap(), "@@\n+a\n+c\n");
        assert_eq!(patch_of_call("Write", &write, Some("a\n")).unwrap(), "@@ -1 +1,2 @@\n a\n+c\n");
        let patch = "*** Begin Patch\n*** Add File: a\n+b\n*** End Patch";
        let input = json!({ "input": patch }).to_string();
        assert_eq!(patch_of_call("apply_patch", &input, None).unwrap(), patch);
        let replace = json!({ "path": "a", "old_str": "b", "new_str": "c" }).to_string();
        let changes = json!([{ "path": "a", "diff": "@@\n-b\n+c" }]).to_string();
        let search = json!({ "path": "a", "search": "b", "replace": "c" }).to_string();
        for input in [replace, changes, search] {
            assert_eq!(patch_of_call("other", &input, None).unwrap(), "File a\n@@\n-b\n+c\n");
        }
        assert_eq!(patch_of_call("Bash", &write, None), None);
        assert_eq!(patch_of_call("Edit", "not JSON", None), None);
    }
}
