//! What every command is given, and the ways in which it calls an operation.

use super::output::Output;
use super::shared_output::SharedOutput;
use crate::error::Result;
use crate::ops::{self, Remarks, StoreHandle};

/// The store that a command is for, and where it prints.
pub(super) struct Context<'a> {
    pub(super) handle: StoreHandle,
    pub(super) out: &'a mut Output,
    /// Makes the parser, for a command that describes the others.
    pub(super) parser: fn() -> clap::Command,
}

impl Context<'_> {
    /// The context for an operation whose remarks and progress are shown as they come.
    pub(super) fn ops(&mut self) -> ops::Context<'_> {
        self.handle.context(self.out)
    }

    /// Calls an operation and holds back its remarks, which a long answer would push off the screen.
    pub(super) fn call_holding_remarks<T>(
        &mut self,
        operation: impl FnOnce(&mut ops::Context<'_>) -> Result<T>,
    ) -> Result<(T, Remarks)> {
        let mut remarks = Remarks::default();
        match operation(&mut self.handle.context(&mut remarks)) {
            Ok(answer) => Ok((answer, remarks)),
            Err(error) => {
                remarks.pass_on(self.out);
                Err(error)
            }
        }
    }

    /// Calls an operation that hands over results as it goes, which `operation` prints to the
    /// same output that shows its remarks.
    pub(super) fn call_printing<T>(
        &mut self,
        operation: impl FnOnce(&mut ops::Context<'_>, &SharedOutput<'_>) -> Result<T>,
    ) -> Result<T> {
        let out = SharedOutput::new(self.out);
        operation(&mut self.handle.context(&mut &out), &out)
    }
}
