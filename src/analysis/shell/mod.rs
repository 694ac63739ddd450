//! Reads shell commands, for the evidence of use and for the audit.

mod arguments;
mod calls;
mod parser;
mod paths;
mod words;
mod wrappers;

pub(crate) use self::arguments::{Arguments, is_among};
pub(crate) use self::calls::{CallInput, ShellCommand, shell_commands};
pub(crate) use self::parser::ShellParser;
pub(crate) use self::paths::{in_folder, resolved};
pub(crate) use self::words::{literal, words_of};
pub(crate) use self::wrappers::{SHELLS, Wrapped, program_name, wrapped_by};
