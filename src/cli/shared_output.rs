//! One [`Output`] for both the remarks of an operation and the results that it streams.

use std::any::Any;
use std::cell::{RefCell, RefMut};
use std::fmt::Display;
use std::io::{self, Write};

use super::output::Output;
use crate::ops::Observer;

/// An [`Output`] that an operation's observer and its callback take turns to use.
pub(super) struct SharedOutput<'a>(RefCell<&'a mut Output>);

impl<'a> SharedOutput<'a> {
    pub(super) fn new(out: &'a mut Output) -> Self {
        Self(RefCell::new(out))
    }

    /// The output, which a callback must let go of before it returns.
    pub(super) fn get(&self) -> RefMut<'_, Output> {
        RefMut::map(self.0.borrow_mut(), |out| &mut **out)
    }
}

impl Write for &SharedOutput<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.get().stream().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.get().stream().flush()
    }
}

impl Observer for &SharedOutput<'_> {
    fn note(&mut self, text: &dyn Display) {
        self.get().note(text);
    }

    fn warn(&mut self, text: &dyn Display) {
        self.get().warn(text);
    }

    fn hint(&mut self, text: &dyn Display) {
        self.get().hint(text);
    }

    fn activity(&mut self, text: &str) {
        self.get().activity(text);
    }

    fn progress(&mut self, doing: &str, done: u64, total: Option<u64>) {
        self.get().progress(doing, done, total);
    }

    fn reading(&mut self, doing: &str, total: Option<u64>) -> Box<dyn Any> {
        self.get().reading(doing, total)
    }
}
