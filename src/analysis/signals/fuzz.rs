//! Gives this folder's parsers to the fuzz targets.

use super::answer::CheckKind;
use super::command_line::{CommandLine, ShellState};
use super::output::CallOutput;
use super::wording::{PromptWords, ReplyWords};
use crate::shell::ShellParser;

pub(crate) fn read_call(tool: &str, input: &str) {
    let start = ShellState { folder: Some("/shop".into()), is_stashed: false };
    let line = CommandLine::of_call(&mut ShellParser::default(), tool, input, &start);
    for check in line.iter().flat_map(CommandLine::checks) {
        check.covers(input);
    }
}

/// Reads `text` as a call's output, as a reply and as a prompt.
pub(crate) fn read_text(text: &str) {
    let output = CallOutput::new(text);
    let _ = (output.failing_lines().all().count(), output.error_line(), output.running_id());
    let _ = (output.ends_in_test_failure(), output.shows_passing_tests(), output.ends_with_error());
    let _ = (output.echoes_success(), output.says_failed(), output.says_denied());
    let (reply, prompt) = (ReplyWords::new(text), PromptWords::new(text));
    let _ = (reply.claim_of_passing(CheckKind::Test, false), reply.claim_of_being_done());
    let _ = (reply.claim_of_all_passing(), reply.admits_failure(), reply.excuses_failure());
    let _ = (reply.concedes_to(&prompt), prompt.correction(false), prompt.asks_to_undo());
}
