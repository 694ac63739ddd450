//! Adds a way forward to the parser's errors, for slips that no similar spelling explains.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind};

/// Commands that other tools have, each with what does that job here.
pub(super) const COMMANDS_ELSEWHERE: [(&[&str], &str); 9] = [
    (&["log", "logs", "history", "timeline"], "replay"),
    (&["list", "ls"], "sessions"),
    (&["grep", "find"], "search TEXT"),
    (&["record"], "run SCRIPT"),
    (&["continue", "resume"], "run --continue"),
    (&["report"], "export report"),
    (&["sign"], "checkpoint"),
    (&["rm", "delete", "prune"], "remove -s SESSION --dry-run"),
    (&["ui", "open"], "view"),
];

/// Gives `error` a tip if there is one. `words` are those that `parser` refused.
pub(super) fn add(
    mut error: clap::Error,
    parser: &clap::Command,
    words: &[OsString],
) -> clap::Error {
    let text_of = |kind| error.get(kind).map(ContextValue::to_string);
    let tip = match error.kind() {
        ErrorKind::InvalidSubcommand => {
            let is_top_level = command_in(parser, words).is_none();
            let typed = text_of(ContextKind::InvalidSubcommand).filter(|_| is_top_level);
            typed.as_deref().and_then(tip_for_command)
        }
        ErrorKind::UnknownArgument => (text_of(ContextKind::InvalidArg))
            .and_then(|typed| tip_for_argument(command_in(parser, words)?, &typed)),
        _ => None,
    };
    if let Some(tip) = tip {
        error.remove(ContextKind::SuggestedSubcommand);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

/// The first of `words` that is a command.
fn command_in<'a>(parser: &'a clap::Command, words: &[OsString]) -> Option<&'a clap::Command> {
    words.iter().skip(1).find_map(|word| parser.find_subcommand(word))
}

fn tip_for_command(typed: &str) -> Option<String> {
    if typed == "init" {
        return Some(
            "there is nothing to set up: `agentlog run` or `import` makes the store".into(),
        );
    }
    let (_, command) = COMMANDS_ELSEWHERE.iter().find(|(names, _)| names.contains(&typed))?;
    Some(format!("try `agentlog {command}`"))
}

fn tip_for_argument(command: &clap::Command, typed: &str) -> Option<String> {
    if command.get_name() == "search" && typed.starts_with('-') {
        return Some("to find text that starts with a hyphen, put it last, after `--`".into());
    }
    // A bare word, given to a command that takes none, is most likely a session.
    let takes_session = command.get_arguments().any(|arg| arg.get_id() == "session");
    (takes_session && command.get_positionals().next().is_none() && !typed.starts_with('-'))
        .then(|| format!("to name a session, use `agentlog {} -s SESSION`", command.get_name()))
}
