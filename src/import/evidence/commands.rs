//! The shell commands of a call that is being imported.

use crate::event::Payload;
use crate::import::output::event::ParsedEvent;
use crate::shell::{ShellCommand, shell_commands};

/// The commands of `call`, whose masked content is `content`.
pub(in crate::import) fn commands_of(call: &ParsedEvent, content: &[Payload]) -> Vec<ShellCommand> {
    match (call.string("tool_name"), content.iter().find(|item| item.name == "input")) {
        (Some(tool), Some(input)) => shell_commands(tool, &String::from_utf8_lossy(&input.bytes)),
        _ => Vec::new(),
    }
}
