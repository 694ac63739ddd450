//! Shows how far long work has come, on a terminal and nowhere else.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::ops::bytes_read;
use crate::text::{number, size};

/// Work that is over sooner than this shows nothing.
const QUIET: Duration = Duration::from_millis(300);

/// A progress bar, which appears only once the work has taken a while.
pub(super) struct Meter {
    bar: Option<ProgressBar>,
    /// `None` where there is no terminal.
    from: Option<Instant>,
}

impl Meter {
    pub(super) fn new() -> Self {
        Self { bar: None, from: io::stderr().is_terminal().then(|| Instant::now() + QUIET) }
    }

    pub(super) fn show(&mut self, doing: &str, done: u64, of: Option<u64>) {
        self.draw(doing, done, of, number);
    }

    /// Makes way for a message. The next `show` draws again.
    pub(super) fn clear(&mut self) {
        self.bar = None;
    }

    fn draw(&mut self, doing: &str, done: u64, of: Option<u64>, spell: fn(u64) -> String) {
        if self.from.is_none_or(|from| Instant::now() < from) {
            return;
        }
        let bar = self
            .bar
            .get_or_insert_with(|| ProgressBar::no_length().with_finish(ProgressFinish::AndClear));
        let template = if of.is_some() { "{bar:30} {wide_msg}" } else { "{spinner} {wide_msg}" };
        ProgressStyle::with_template(template).into_iter().for_each(|style| bar.set_style(style));
        of.into_iter().for_each(|of| bar.set_length(of));
        bar.set_position(done);
        let total = of.map_or(String::new(), |of| format!(" of {}", spell(of)));
        bar.set_message(format!("{doing}: {}{total}", spell(done)));
        bar.tick();
    }
}

/// Shows how much of the store has been read, from a thread of its own, until it is dropped.
pub(super) struct ReadMeter(Option<(Sender<()>, JoinHandle<()>)>);

impl ReadMeter {
    /// `total` is the number of bytes to be read, if that is known.
    pub(super) fn start(doing: &str, total: Option<u64>) -> Self {
        let (mut meter, doing, start) = (Meter::new(), doing.to_owned(), bytes_read());
        if meter.from.is_none() {
            return Self(None);
        }
        let (stop, stopped) = mpsc::channel();
        let watcher = thread::Builder::new().spawn(move || {
            while stopped.recv_timeout(QUIET / 3) == Err(RecvTimeoutError::Timeout) {
                let done = bytes_read() - start;
                meter.draw(&doing, done, total.filter(|total| done <= *total), size);
            }
        });
        Self(watcher.ok().map(|watcher| (stop, watcher)))
    }
}

impl Drop for ReadMeter {
    /// Returns once the bar is off the screen.
    fn drop(&mut self) {
        if let Some((stop, watcher)) = self.0.take() {
            drop(stop);
            let _ = watcher.join();
        }
    }
}
