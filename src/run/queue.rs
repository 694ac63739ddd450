//! Takes messages to the recorder on another thread, so that the program does not wait for masking,
//! compression or the disk. Only an intent waits, until it is durable.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender, TryRecvError};
use std::thread;
use std::time::Duration;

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
/// The recorder is woken before the end of that time once this much is waiting for it.
const WAKE_AT_BYTES: usize = 4 << 20;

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
    /// Wakes the recorder, which sleeps while a batch gathers.
    wake: SyncSender<()>,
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
        let size = message.memory_size();
        let queued_bytes = bytes.fetch_add(size, Ordering::Relaxed) + size;
        let is_urgent = waiting.is_some() || queued_bytes > WAKE_AT_BYTES;
        let _ = self.sender.send(QueuedMessage { message, received: store::now(), waiting });
        if is_urgent {
            let _ = self.wake.try_send(());
        }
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
    let (wake, woken) = mpsc::sync_channel(1);
    let queue = RecorderQueue { sender, state: state.clone(), wake };
    let record = move || {
        let recorded = record_in_batches(recorder, (&messages, &woken), &state.bytes);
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
    (queue, woken): (&Receiver<QueuedMessage>, &Receiver<()>),
    queued_bytes: &AtomicUsize,
) -> Result<()> {
    // Why the last batch ended, unless that was its size.
    let mut ended_by = Some(TryRecvError::Empty);
    while ended_by != Some(TryRecvError::Disconnected) {
        // To wake for each message would cost more than to record it.
        if ended_by.take().is_some() {
            let _ = woken.recv_timeout(BATCH_WINDOW);
        }
        let (mut batch_bytes, mut waiting, mut batch) = (0, Vec::new(), Ok(()));
        while batch.is_ok() && ended_by.is_none() && batch_bytes <= MAX_BATCH_BYTES {
            match queue.try_recv() {
                Ok(queued) => {
                    batch_bytes += queued.message.memory_size();
                    waiting.extend(queued.waiting);
                    batch = recorder.record(queued.message, queued.received);
                }
                Err(reason) => ended_by = Some(reason),
            }
        }
        if batch.is_ok() && batch_bytes > 0 {
            batch = recorder.commit();
        }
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
