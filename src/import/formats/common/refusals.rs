//! Recognises the text that an agent's client gives the model in place of a call that was refused.
//!
//! Traces and trajectories often wrap one of these clients, so every format asks here.

/// How Claude Code and mini-swe-agent start such a text.
const OPENINGS: [&str; 6] = [
    "The user doesn't want to ",
    "User rejected tool use",
    "Claude requested permissions to ",
    "Permission to use ",
    "Permission for this ",
    "Command not executed. The user rejected",
];
/// What Codex says somewhere in a short text of one line.
const PHRASES: [&str; 4] = [
    "rejected by user",
    "user rejected MCP tool call",
    "user cancelled MCP tool call",
    "; reject command",
];
const MAX_PHRASE_TEXT_BYTES: usize = 1000;

/// Whether `output`, which is all that a call returned, says that it was not let run.
///
/// A call that is known to have worked can print the same words, so do not ask about that one.
pub(in crate::import) fn is_refusal(output: &str) -> bool {
    let text = output.trim().trim_start_matches("Error: ");
    let is_one_short_line = || text.len() <= MAX_PHRASE_TEXT_BYTES && !text.contains('\n');
    OPENINGS.iter().any(|opening| text.starts_with(opening))
        || (is_one_short_line() && PHRASES.iter().any(|phrase| text.contains(phrase)))
}
