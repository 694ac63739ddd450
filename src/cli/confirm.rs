//! Asks the user before a command from another store is executed, or a text is erased.

use std::io::{self, IsTerminal, Write};

use super::output::warn;
use crate::error::{Error, Result};

/// Shows `danger`, and asks whether to go ahead. Without a terminal to ask on, the answer is no.
pub(super) fn ask_to_execute(danger: &str) -> Result<bool> {
    if !can_ask() {
        return Ok(false);
    }
    warn(danger);
    ask("Execute it?")
}

/// Whether there is a terminal to ask on.
pub(super) fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks a question on the terminal, and says whether the answer is yes.
pub(super) fn ask(question: &str) -> Result<bool> {
    write!(io::stderr(), "{question} [y/N] ").map_err(Error::output)?;
    let mut answer = String::new();
    io::stdin()
        .read_line(&mut answer)
        .map_err(|cause| Error::io("read", "the answer".as_ref(), cause))?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
