//! Gives this folder's parsers to the fuzz targets.

use super::blame::shell::Script as BlameScript;
use super::workspace::edit_patch::patch_of_call;
use super::workspace::edits::apply_edits;
use super::workspace::net::numbered::text_of_whole_read;
use super::workspace::net::shell::{Script, ScriptReader};
use super::workspace::patch::{file_patches, patches_in};

/// `input` is that of a call which runs `command`.
pub(crate) fn read_command(command: &str, input: &str) {
    let script = Script { text: command.into(), folder: Some("/shop".into()), succeeded: true };
    ScriptReader::default().effects_of(&script);
    BlameScript::in_input(input).map(|script| script.may_copy());
}

/// Applies `input` to the text `file`, as the input of every tool that edits.
pub(crate) fn read_edit(input: &str, file: &str) {
    for tool in
        ["apply_patch", "Edit", "MultiEdit", "Write", "edit", "insert", "str_replace_editor"]
    {
        let _ = (patch_of_call(tool, input, Some(file)), patch_of_call(tool, input, None));
    }
    for patch in patches_in(input) {
        file_patches(&patch).iter().for_each(|patch| drop(patch.apply_to(file)));
    }
    apply_edits(file.into(), &serde_json::from_str(input).unwrap_or_default());
    text_of_whole_read(input, file);
}
