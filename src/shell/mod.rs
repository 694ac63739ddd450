//! Reads shell commands from their text alone. Pure.
//!
//! This holds what every reader of a command needs: where a call has it, its syntax tree, its words
//! and options, and the command inside a wrapper. Each reader walks the tree for its own question.

mod arguments;
mod calls;
mod parser;
mod programs;
mod words;

pub(crate) use self::arguments::{Arguments, is_among};
pub(crate) use self::calls::{CallInput, ShellCommand, shell_commands};
pub(crate) use self::parser::ShellParser;
pub(crate) use self::programs::{
    GitCommand, SHELLS, Wrapped, program_name, script_of_shell, shell_arguments, without_wrappers,
    wrapped_by,
};
pub(crate) use self::words::{GLOB_MARKS, Redirection, literal, text_of, word_nodes, words_of};
