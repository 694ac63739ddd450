//! An observer that shows progress as it comes, and keeps the remarks for after the answer.

use std::any::Any;
use std::fmt::Display;

use super::output::Output;
use crate::ops::{Observer, Remarks};

/// Sends progress to `out`, and remarks to `remarks`.
pub(super) struct HeldRemarks<'a> {
    pub(super) out: &'a mut Output,
    pub(super) remarks: &'a mut Remarks,
}

impl Observer for HeldRemarks<'_> {
    fn note(&mut self, text: &dyn Display) {
        self.remarks.note(text);
    }

    fn warn(&mut self, text: &dyn Display) {
        self.remarks.warn(text);
    }

    fn hint(&mut self, text: &dyn Display) {
        self.remarks.hint(text);
    }

    fn progress(&mut self, doing: &str, done: u64, total: Option<u64>) {
        self.out.progress(doing, done, total);
    }

    fn reading(&mut self, doing: &str, total: Option<u64>) -> Box<dyn Any> {
        self.out.reading(doing, total)
    }
}
