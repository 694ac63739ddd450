//! Takes messages to the recorder on another thread, so that the program does not wait for masking,
//! compression or the disk. Only an intent waits, until it is durable.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::message::{ReportedStep, ScannerMessage};
use super::protocol::Listener;
use super::recorder::Recorder;
use crate::error::{Error, Result};
use crate::event::Timestamp;
use crate::store;

/// The program waits once this much of what it has reported is still to be stored.
const MAX_QUEUED_BYTES: usize = 256 << 20;
/// A commit takes no further message once it holds this much.
const MAX_BATCH_BYTES: usize = MAX_QUEUED_BYTES / 8;
/// Steps that end within this time of one another share a commit.
const BATCH_WINDOW: Duration = Duration::from_millis(100);

/// A message, and when it arrived.
struct QueuedMessage {
    message: ScannerMessage,
    received: Timestamp,
    /// Told once the message is durable.
    waiting: Option<oneshot::Sender<()>>,
}

/// The way to the recorder. Once the recorder has failed, it drops what it is given.
#[derive(Clone)]
pub(super) struct RecorderQueue {
    sender: Sender<QueuedMessage>,
    state: Arc<QueueState>,
}

#[derive(Default)]
struct QueueState {
    bytes: AtomicUsize,
    is_closed: AtomicBool,
}

impl RecorderQueue {
    pub(super) fn send(&self, message: ScannerMessage) {
        self.push(message, None);
    }

    /// Sends a message. The receiver succeeds once that, and all before it, is durable.
    pub(super) fn send_durably(&self, message: ScannerMessage) -> oneshot::Receiver<()> {
        let (waiting, durable) = oneshot::channel();
        self.push(message, Some(waiting));
        durable
    }

    fn push(&self, message: ScannerMessage, waiting: Option<oneshot::Sender<()>>) {
        let QueueState { bytes, is_closed } = &*self.state;
        while bytes.load(Ordering::Relaxed) > MAX_QUEUED_BYTES && !is_closed.load(Ordering::Relaxed)
        {
            thread::sleep(Duration::from_millis(1));
        }
        bytes.fetch_add(message.memory_size(), Ordering::Relaxed);
        let _ = self.sender.send(QueuedMessage { message, received: store::now(), waiting });
    }
}

/// Runs `work`, and stores all that it sends, until it has dropped every copy of its queue.
///
/// If the store fails, `warn` is told at once, and `work` still runs to its end. The second result
/// is that of the recording.
pub(super) fn record_during<T>(
    recorder: &mut Recorder<'_>,
    warn: Option<fn(&str)>,
    work: impl FnOnce(RecorderQueue) -> Result<T>,
) -> Result<(T, Result<()>)> {
    let (sender, messages) = mpsc::channel();
    let state = Arc::<QueueState>::default();
    let queue = RecorderQueue { sender, state: state.clone() };
    let record = move || {
        let recorded = record_in_batches(recorder, &messages, &state.bytes);
        state.is_closed.store(true, Ordering::Relaxed);
        if let Err(error) = &recorded {
            warn.inspect(|warn| warn(&format!("nothing more of this run is recorded: {error}")));
        }
        recorded
    };
    let thread_failed = |cause| Error::io("start", "a thread".as_ref(), cause);
    thread::scope(|scope| {
        let recording =
            thread::Builder::new().spawn_scoped(scope, record).map_err(thread_failed)?;
        let done = work(queue);
        let recorded =
            recording.join().map_err(|_| thread_failed(std::io::Error::other("it failed")))?;
        Ok((done?, recorded))
    })
}

/// Records and commits messages until the queue is closed.
fn record_in_batches(
    recorder: &mut Recorder<'_>,
    queue: &Receiver<QueuedMessage>,
    queued_bytes: &AtomicUsize,
) -> Result<()> {
    while let Ok(first) = queue.recv() {
        let mut deadline = Instant::now() + BATCH_WINDOW;
        let (mut next, mut batch_bytes, mut waiting) = (Some(first), 0, Vec::new());
        let batch = loop {
            let Some(queued) = next else { break recorder.commit() };
            batch_bytes += queued.message.memory_size();
            if let Some(sender) = queued.waiting {
                waiting.push(sender);
                deadline = Instant::now();
            }
            if let Err(error) = recorder.record(queued.message, queued.received) {
                break Err(error);
            }
            let more = || queue.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            next = (batch_bytes <= MAX_BATCH_BYTES).then(more).and_then(Result::ok);
        };
        // Those who wait learn of a failure when this returns, and must find the run given up.
        batch.inspect_err(|_| recorder.give_up())?;
        waiting.into_iter().for_each(|sender| sender.send(()).unwrap_or_default());
        queued_bytes.fetch_sub(batch_bytes, Ordering::Relaxed);
    }
    Ok(())
}

impl Listener for RecorderQueue {
    fn report(&mut self, message: ScannerMessage) {
        self.send(message);
    }

    fn report_intent(&mut self, intent: ReportedStep) -> bool {
        self.send_durably(ScannerMessage::Intent(intent)).blocking_recv().is_ok()
    }
}
