//! What every command is given, and the ways in which it calls an operation.

use super::held_remarks::HeldRemarks;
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
        self.handle.context(self.out).showing_reads()
    }

    /// Like [`Context::ops`], for an operation that spends its time on other programs and not on
    /// the store. A line of progress would mislead, and get in the way of their output.
    pub(super) fn ops_for_programs(&mut self) -> ops::Context<'_> {
        self.handle.context(self.out)
    }

    /// Calls an operation and holds back its remarks, which a long answer would push off the screen.
    pub(super) fn call_holding_remarks<T>(
        &mut self,
        operation: impl FnOnce(&mut ops::Context<'_>) -> Result<T>,
    ) -> Result<(T, Remarks)> {
        let mut remarks = Remarks::default();
        let observer = &mut HeldRemarks { out: self.out, remarks: &mut remarks };
        let outcome = operation(&mut self.handle.context(observer).showing_reads());
        match outcome {
            Ok(answer) => Ok((answer, remarks)),
            Err(error) => {
                remarks.pass_on(self.out);
                Err(error)
            }
        }
    }

    /// Calls an operation that hands over results as it goes, which `operation` prints to the
    /// same output that shows its remarks. As with [`Context::ops_for_programs`], only the
    /// operation's own progress is shown.
    pub(super) fn call_printing<T>(
        &mut self,
        operation: impl FnOnce(&mut ops::Context<'_>, &SharedOutput<'_>) -> Result<T>,
    ) -> Result<T> {
        let out = SharedOutput::new(self.out);
        operation(&mut self.handle.context(&mut &out), &out)
    }

    /// Like [`Context::call_printing`], and shows the reading of the store up to the first result.
    pub(super) fn call_reading_then_printing<T>(
        &mut self,
        operation: impl FnOnce(&mut ops::Context<'_>, &SharedOutput<'_>) -> Result<T>,
    ) -> Result<T> {
        let out = SharedOutput::new(self.out);
        operation(&mut self.handle.context(&mut &out).showing_reads(), &out)
    }
}
