//! Shows how far long work has come: as a bar on a terminal, and elsewhere as a line now and then.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::figures::number;

/// Work that is over sooner than this shows nothing.
const QUIET: Duration = Duration::from_millis(300);
const BETWEEN_LINES: Duration = Duration::from_secs(2);

pub(super) struct Meter {
    bar: Option<ProgressBar>,
    next: Instant,
}

impl Meter {
    pub(super) fn new() -> Self {
        let wait = if io::stderr().is_terminal() { QUIET } else { BETWEEN_LINES };
        Self { bar: None, next: Instant::now() + wait }
    }

    pub(super) fn show(&mut self, doing: &str, done: u64, of: Option<u64>) {
        if Instant::now() < self.next {
            return;
        }
        let total = of.map_or(String::new(), |of| format!(" of {}", number(of)));
        let text = format!("{doing}: {}{total}", number(done));
        if !io::stderr().is_terminal() {
            self.next = Instant::now() + BETWEEN_LINES;
            return drop(writeln!(io::stderr(), "agentlog: {text}"));
        }
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{bar:30} {msg}");
            let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
            ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
        });
        of.into_iter().for_each(|of| bar.set_length(of));
        bar.set_position(done);
        bar.set_message(text);
    }
}
