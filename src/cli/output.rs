//! Results go to stdout; notes, warnings and errors to stderr. Colour is for terminals only.

use std::any::Any;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::path::Path;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use serde::Serialize;

use super::meter::Meter;
use crate::error::{Error, ErrorKind, Result};
use crate::fold::State;
use crate::ops::Observer;
use crate::text::{clean, is_unsafe, number, shell_word};

pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const GOOD: Style = AnsiColor::Green.on_default();
pub(super) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(super) const DOUBT: Style = AnsiColor::Yellow.on_default();
pub(super) const HASH: Style = AnsiColor::Cyan.on_default();

/// The standard output and error of a command.
pub(super) struct Output {
    stdout: BufWriter<Stdout>,
    /// Shows an operation's progress, until its results are printed.
    meter: Meter,
    pub(super) paint: Paint,
    pub(super) is_terminal: bool,
    /// How to start a command that is printed for the user to run.
    program: String,
    /// The exit code if there is no error: that of a script, or 1 for a check that did not pass.
    pub(super) exit_code: u8,
}

/// Styles text for stdout, or leaves it plain.
#[derive(Clone, Copy)]
pub(super) struct Paint(bool);

impl Paint {
    pub(super) fn with(self, style: Style, text: impl Display) -> String {
        if self.0 { format!("{style}{text}{style:#}") } else { text.to_string() }
    }

    /// `text` in the colour of `state`.
    pub(super) fn state(self, state: State, text: impl Display) -> String {
        let style = match state {
            State::Trusted => GOOD,
            State::Failed | State::Suspect => BAD,
            State::Tainted | State::Provisional => DOUBT,
            State::Unreviewed | State::Superseded | State::NotPipelineStep => DIM,
        };
        self.with(style, text)
    }
}

impl Output {
    /// `store` is the `--store` that printed commands have to repeat.
    pub(super) fn new(store: Option<&Path>) -> Self {
        let stdout = io::stdout();
        let program = match store {
            Some(store) => format!("agentlog --store {}", shell_word(&store.display().to_string())),
            None => "agentlog".to_owned(),
        };
        Self {
            paint: Paint(AutoStream::choice(&stdout) != ColorChoice::Never),
            is_terminal: stdout.is_terminal(),
            stdout: BufWriter::with_capacity(64 << 10, stdout),
            meter: Meter::new(),
            program,
            exit_code: 0,
        }
    }

    /// A command for the user to run, on the store that is in use.
    pub(super) fn command(&self, arguments: impl Display) -> String {
        self.paint.with(BOLD, format_args!("{} {arguments}", clean(&self.program)))
    }

    /// Takes the progress off the screen before results are printed.
    ///
    /// A reading ends even if they go to a pipe, since a pager may be showing them.
    fn make_way(&mut self) {
        self.meter.end_readings();
        if self.is_terminal {
            self.meter.clear();
        }
    }

    /// Lets `write!` and `writeln!` print to stdout, and fail with an [`Error`].
    pub(super) fn write_fmt(&mut self, text: std::fmt::Arguments<'_>) -> Result<()> {
        self.make_way();
        self.stdout.write_fmt(text).map_err(Error::output)
    }

    /// Prints `bytes` as they are.
    pub(super) fn write_all(&mut self, bytes: &[u8]) -> Result<()> {
        self.make_way();
        self.stdout.write_all(bytes).map_err(Error::output)
    }

    /// Stdout as a plain writer, for a library that prints by itself.
    pub(super) fn stream(&mut self) -> &mut dyn Write {
        self.make_way();
        &mut self.stdout
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        self.make_way();
        self.stdout.flush().map_err(Error::output)
    }

    /// Prints `value` as one line of JSON.
    pub(super) fn json(&mut self, value: &impl Serialize) -> Result<()> {
        self.make_way();
        let failed = |cause: serde_json::Error| Error::output(cause.into());
        if self.is_terminal {
            return self.json_line(&serde_json::to_string(value).map_err(failed)?);
        }
        serde_json::to_writer(&mut self.stdout, value).map_err(failed)?;
        writeln!(self)
    }

    /// JSON lets through some characters that a terminal acts on; there, they are escaped.
    pub(super) fn json_line(&mut self, json: &str) -> Result<()> {
        if !self.is_terminal {
            self.write_all(json.as_bytes())?;
            return self.write_all(b"\n");
        }
        for character in json.chars() {
            match is_unsafe(character) {
                true => write!(self, "\\u{:04x}", u32::from(character))?,
                false => write!(self, "{character}")?,
            }
        }
        writeln!(self)
    }

    /// Prints up to `limit` items, indented, and how many more there are.
    pub(super) fn list<T>(
        &mut self,
        indent: &str,
        mut items: impl Iterator<Item = T>,
        limit: usize,
        mut line: impl FnMut(T) -> Result<String>,
    ) -> Result<()> {
        for item in items.by_ref().take(limit) {
            writeln!(self, "{indent}{}", line(item)?)?;
        }
        match items.count() as u64 {
            0 => Ok(()),
            more => writeln!(self, "{indent}… and {} more", number(more)),
        }
    }

    /// A [`Output::list`] under a heading; nothing if there are no items.
    pub(super) fn section<T>(
        &mut self,
        heading: &str,
        items: impl Iterator<Item = T>,
        limit: usize,
        line: impl FnMut(T) -> Result<String>,
    ) -> Result<()> {
        let mut items = items.peekable();
        if items.peek().is_some() {
            writeln!(self, "\n{heading}")?;
        }
        self.list("  ", items, limit, line)
    }

    /// Prepares for a line on stderr. The flush keeps the two streams in order on one screen.
    fn make_way_on_stderr(&mut self) {
        self.meter.clear();
        let _ = self.stdout.flush();
    }

    fn remark(&mut self, label: &str, style: Style, text: impl Display) {
        self.make_way_on_stderr();
        remark(label, style, &text.to_string());
    }

    /// A line of a report that cannot go to stdout.
    pub(super) fn aside(&mut self, text: impl Display) {
        self.make_way_on_stderr();
        let _ = writeln!(io::stderr(), "{}", clean(&text.to_string()));
    }

    pub(super) fn note(&mut self, text: impl Display) {
        self.remark("note", BOLD, text);
    }

    pub(super) fn warn(&mut self, text: impl Display) {
        self.remark("warning", DOUBT.bold(), text);
    }

    pub(super) fn hint(&mut self, text: impl Display) {
        let text = text.to_string().replace("`agentlog ", &format!("`{} ", self.program));
        self.remark("hint", HASH.bold(), text);
    }

    pub(super) fn error(&mut self, error: &Error) {
        self.remark("error", BAD, error);
        error.advice().into_iter().for_each(|advice| self.hint(advice));
    }

    /// The outcome of a command that has printed its answer, and met `failures` on the way to it.
    ///
    /// It reports all but the last, which it returns. A failure comes before an error in printing,
    /// so that a closed pipe never passes for success.
    pub(super) fn conclude(
        &mut self,
        printed: Result<()>,
        failures: impl IntoIterator<Item = Error>,
    ) -> Result<()> {
        let mut failures: Vec<_> = failures.into_iter().collect();
        let last = failures.pop();
        failures.iter().for_each(|failure| self.error(failure));
        last.map_or(printed, Err)
    }
}

/// Drops the error of a closed pipe, for work that must go on whether or not anybody is reading.
pub(super) fn ignore_closed_pipe(printed: Result<()>) -> Result<()> {
    printed
        .or_else(|error| if error.kind() == ErrorKind::OutputClosed { Ok(()) } else { Err(error) })
}

fn remark(label: &str, style: Style, text: &str) {
    let _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {}", clean(text));
}

/// A warning from a thread that has no [`Output`].
pub(super) fn warn(text: &str) {
    remark("warning", DOUBT.bold(), text);
}

impl Observer for Output {
    fn note(&mut self, text: &dyn Display) {
        Self::note(self, text);
    }

    fn warn(&mut self, text: &dyn Display) {
        Self::warn(self, text);
    }

    fn hint(&mut self, text: &dyn Display) {
        Self::hint(self, text);
    }

    fn activity(&mut self, text: &str) {
        self.remark("agentlog", DIM, text);
    }

    fn progress(&mut self, doing: &str, done: u64, total: Option<u64>) {
        self.meter.show(doing, done, total);
    }

    fn reading(&mut self, doing: &str, total: Option<u64>) -> Box<dyn Any> {
        Box::new(self.meter.reading(doing, total))
    }
}
