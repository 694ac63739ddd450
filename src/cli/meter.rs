//! Shows how far long work has come, on a terminal and nowhere else.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::store::disk::bytes_read;
use crate::text::{number, size};

/// Work that is over sooner than this shows nothing.
const QUIET: Duration = Duration::from_millis(300);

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

/// Runs `work`, which must print nothing, and shows how much it has read: of `total`, if that is known.
pub(super) fn reading<T>(doing: &str, total: Option<u64>, work: impl FnOnce() -> T) -> T {
    let (mut meter, start, (running, ended)) = (Meter::new(), bytes_read(), mpsc::channel::<()>());
    thread::scope(|scope| {
        let has_terminal = meter.from.is_some();
        let watch = move || {
            while ended.recv_timeout(QUIET / 3) == Err(RecvTimeoutError::Timeout) {
                let done = bytes_read() - start;
                meter.draw(doing, done, total.filter(|total| done <= *total), size);
            }
        };
        let _ = has_terminal.then(|| thread::Builder::new().spawn_scoped(scope, watch));
        let _running = running;
        work()
    })
}
