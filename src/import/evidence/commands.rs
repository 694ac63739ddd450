//! The shell commands of a call that is being imported.

use crate::event::{NORMALIZED_INPUT, Payload};
use crate::import::output::event::ParsedEvent;
use crate::shell::{ShellCommand, shell_commands};

/// The commands of `call`, whose masked content is `content`.
pub(in crate::import) fn commands_of(call: &ParsedEvent, content: &[Payload]) -> Vec<ShellCommand> {
    let item = |name| content.iter().find(|item| item.name == name);
    match item(NORMALIZED_INPUT).or_else(|| item("input")) {
        Some(input) => shell_commands(call.standard_tool(), &String::from_utf8_lossy(&input.bytes)),
        None => Vec::new(),
    }
}
