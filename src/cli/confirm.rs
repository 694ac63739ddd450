//! Asks the user before a command from another store is executed.

use std::io::{self, IsTerminal, Write};

use super::output::warn;
use crate::error::{Error, Result};

/// Shows `danger`, and asks whether to go ahead. Without a terminal to ask on, the answer is no.
pub(super) fn ask_to_execute(danger: &str) -> Result<bool> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(false);
    }
    warn(danger);
    io::stderr().write_all(b"Execute it? [y/N] ").map_err(Error::output)?;
    let mut answer = String::new();
    io::stdin()
        .read_line(&mut answer)
        .map_err(|cause| Error::io("read", "the answer".as_ref(), cause))?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
