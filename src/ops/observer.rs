//! What an operation tells its front end besides the answer: remarks and progress.

use std::any::Any;
use std::fmt::Display;

use crate::error::Error;

/// Hears from an operation while it runs. The command line prints it; a server lists it.
pub(crate) trait Observer {
    /// Something to know that is no cause for doubt.
    fn note(&mut self, text: &dyn Display);

    /// A reason to doubt the answer, or a part of the work that was not done.
    fn warn(&mut self, text: &dyn Display);

    /// What to do about the remark before it.
    fn hint(&mut self, text: &dyn Display);

    /// A warning about an error that did not stop the operation, with the error's hint.
    fn warn_of(&mut self, error: &Error) {
        self.warn(error);
        error.advice().into_iter().for_each(|advice| self.hint(&advice));
    }

    /// A line that says what long work has just done or begun.
    fn activity(&mut self, _text: &str) {}

    /// How far long work has come, in items of any kind.
    fn progress(&mut self, _doing: &str, _done: u64, _total: Option<u64>) {}

    /// A long read of the store begins, of `total` bytes if that is known. It has ended once the
    /// returned value is dropped. One read may begin inside another.
    fn reading(&mut self, _doing: &str, _total: Option<u64>) -> Box<dyn Any> {
        Box::new(())
    }
}

/// An observer that keeps the remarks, to be shown after the answer or inside it.
#[derive(Default)]
pub(crate) struct Remarks(Vec<Remark>);

/// One thing that an operation said.
enum Remark {
    Note(String),
    Warning(String),
    Hint(String),
}

impl Remarks {
    /// Makes each remark again, to `observer`.
    pub(crate) fn pass_on(self, observer: &mut dyn Observer) {
        for remark in self.0 {
            match remark {
                Remark::Note(text) => observer.note(&text),
                Remark::Warning(text) => observer.warn(&text),
                Remark::Hint(text) => observer.hint(&text),
            }
        }
    }

    /// One line for each different note or warning, with its hints joined on.
    pub(crate) fn into_lines(self) -> Vec<String> {
        let mut lines = Vec::<String>::new();
        for remark in self.0 {
            match (remark, lines.last_mut()) {
                (Remark::Hint(hint), Some(last)) => *last += &format!("; {hint}"),
                (Remark::Hint(_), None) => {}
                (Remark::Note(text) | Remark::Warning(text), _) => lines.push(text),
            }
        }
        lines.into_iter().collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }
}

impl Observer for Remarks {
    fn note(&mut self, text: &dyn Display) {
        self.0.push(Remark::Note(text.to_string()));
    }

    fn warn(&mut self, text: &dyn Display) {
        self.0.push(Remark::Warning(text.to_string()));
    }

    fn hint(&mut self, text: &dyn Display) {
        self.0.push(Remark::Hint(text.to_string()));
    }
}
