//! Shows how far long work has come, on a terminal and nowhere else.

use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::ops::bytes_read;
use crate::text::{number, size};

/// Nothing is shown until this long after the start, or after anything else was printed.
const QUIET: Duration = Duration::from_millis(300);
const REDRAW_EVERY: Duration = Duration::from_millis(100);

/// One line of progress on stderr, which appears only once the work has taken a while.
///
/// It shows the latest count, or else how much the innermost [`Reading`] has read. A thread keeps
/// it moving while the work reports nothing.
pub(super) struct Meter(Option<Arc<Mutex<State>>>);

struct State {
    count: Option<Count>,
    /// Those under way, the innermost last.
    readings: Vec<ReadingState>,
    /// How many have been started, which gives each its id.
    readings_started: u64,
    quiet_until: Instant,
    /// It leaves the screen when it is dropped.
    bar: Option<ProgressBar>,
    has_thread: bool,
}

/// How far some work has come, in items of any kind.
struct Count {
    doing: String,
    done: u64,
    total: Option<u64>,
}

struct ReadingState {
    id: u64,
    doing: String,
    bytes_before: u64,
    total_bytes: Option<u64>,
}

/// A read of the store, which is shown until this is dropped.
pub(super) struct Reading {
    state: Weak<Mutex<State>>,
    id: u64,
}

impl Meter {
    pub(super) fn new() -> Self {
        let state = State {
            count: None,
            readings: Vec::new(),
            readings_started: 0,
            quiet_until: Instant::now() + QUIET,
            bar: None,
            has_thread: false,
        };
        Self(io::stderr().is_terminal().then(|| Arc::new(Mutex::new(state))))
    }

    /// Shows a count, until the next one, a [`Meter::clear`], or the start or end of a reading.
    pub(super) fn show(&self, doing: &str, done: u64, total: Option<u64>) {
        let Some(mut state) = self.0.as_deref().map(lock) else { return };
        state.count = Some(Count { doing: doing.to_owned(), done, total });
        state.draw();
    }

    /// Starts to show how much of the store is read, out of `total_bytes` if that is known.
    pub(super) fn reading(&self, doing: &str, total_bytes: Option<u64>) -> Option<Reading> {
        let shared = self.0.as_ref()?;
        let mut state = lock(shared);
        if !std::mem::replace(&mut state.has_thread, true) {
            let state = Arc::downgrade(shared);
            // Without the thread, only counts are shown.
            let _ = thread::Builder::new().spawn(move || keep_drawing(&state));
        }
        state.readings_started += 1;
        let (id, doing) = (state.readings_started, doing.to_owned());
        state.readings.push(ReadingState { id, doing, bytes_before: bytes_read(), total_bytes });
        state.count = None;
        Some(Reading { state: Arc::downgrade(shared), id })
    }

    /// Takes the line off the screen, to make way for a message. Work that goes on is shown again.
    pub(super) fn clear(&self) {
        let Some(mut state) = self.0.as_deref().map(lock) else { return };
        (state.count, state.bar) = (None, None);
        state.quiet_until = Instant::now() + QUIET;
    }

    /// Stops showing the readings that are under way.
    pub(super) fn end_readings(&self) {
        let Some(mut state) = self.0.as_deref().map(lock) else { return };
        if !std::mem::take(&mut state.readings).is_empty() {
            (state.count, state.bar) = (None, None);
        }
    }
}

impl Drop for Reading {
    /// If it is the last one, the line is off the screen when this returns.
    fn drop(&mut self) {
        let Some(shared) = self.state.upgrade() else { return };
        let mut state = lock(&shared);
        state.readings.retain(|reading| reading.id != self.id);
        state.count = None;
        if state.readings.is_empty() {
            state.bar = None;
        }
    }
}

impl State {
    fn draw(&mut self) {
        // Diagnostics are printed from any thread, and would land in the middle of the line.
        if Instant::now() < self.quiet_until || tracing::enabled!(tracing::Level::DEBUG) {
            return;
        }
        let (doing, done, total, spell): (_, _, _, fn(u64) -> String) =
            match (&self.count, self.readings.last()) {
                (Some(count), _) => (&count.doing, count.done, count.total, number),
                (None, Some(reading)) => {
                    let done = bytes_read() - reading.bytes_before;
                    (&reading.doing, done, reading.total_bytes.filter(|total| done <= *total), size)
                }
                (None, None) => return,
            };
        let bar = self
            .bar
            .get_or_insert_with(|| ProgressBar::no_length().with_finish(ProgressFinish::AndClear));
        let template = if total.is_some() { "{bar:30} {wide_msg}" } else { "{spinner} {wide_msg}" };
        ProgressStyle::with_template(template).into_iter().for_each(|style| bar.set_style(style));
        bar.set_message(match (done, total) {
            (_, Some(total)) => format!("{doing}: {} of {}", spell(done), spell(total)),
            (0, None) => doing.clone(),
            (_, None) => format!("{doing}: {}", spell(done)),
        });
        total.into_iter().for_each(|total| bar.set_length(total));
        bar.set_position(done);
        bar.tick();
    }
}

/// Draws the line again and again, for as long as the meter exists.
fn keep_drawing(state: &Weak<Mutex<State>>) {
    loop {
        thread::sleep(REDRAW_EVERY);
        let Some(state) = state.upgrade() else { return };
        lock(&state).draw();
    }
}

/// A panic in another thread can spoil nothing here but one line of progress.
fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
