//! Takes the scanner's messages to the recorder on another thread, so that the script does not wait
//! for masking, compression or the disk.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use super::launch::ScannerProcess;
use super::message::ScannerMessage;
use super::protocol::{ScriptExit, serve_scanner};
use super::recorder::Recorder;
use super::reuse::ReuseCandidates;
use crate::error::{Error, Result};
use crate::event::Timestamp;
use crate::store;

/// The script waits once this much of what it has reported is still to be stored.
const MAX_QUEUED_BYTES: usize = 256 << 20;
/// A commit takes no further message once it holds this much.
const MAX_BATCH_BYTES: usize = MAX_QUEUED_BYTES / 8;
/// Steps that end within this time of one another share a commit.
const BATCH_WINDOW: Duration = Duration::from_millis(20);

/// A message, and when it arrived.
struct QueuedMessage {
    message: ScannerMessage,
    received: Timestamp,
}

/// Serves the scanner until the script ends, and stores all that it reports.
///
/// If the store fails, the script still runs to its end, and the error is returned after that.
pub(super) fn serve_and_record(
    scanner: ScannerProcess,
    candidates: Option<&mut ReuseCandidates<'_>>,
    recorder: &mut Recorder<'_>,
) -> Result<ScriptExit> {
    let (sender, queue) = mpsc::channel();
    let queued_bytes = &AtomicUsize::new(0);
    let thread_failed = |cause| Error::io("start", "a thread".as_ref(), cause);
    thread::scope(|scope| {
        let recording = thread::Builder::new()
            .spawn_scoped(scope, move || record_in_batches(recorder, &queue, queued_bytes))
            .map_err(thread_failed)?;
        let exit = serve_scanner(scanner, candidates, &mut |message| {
            while queued_bytes.load(Ordering::Relaxed) > MAX_QUEUED_BYTES
                && !recording.is_finished()
            {
                thread::sleep(Duration::from_millis(1));
            }
            queued_bytes.fetch_add(message.memory_size(), Ordering::Relaxed);
            // This fails only if the recorder has, which is reported below.
            let _ = sender.send(QueuedMessage { message, received: store::now() });
        });
        drop(sender);
        let recorded =
            recording.join().map_err(|_| thread_failed(std::io::Error::other("it failed")))?;
        recorded.map_err(|error| error.at("the script ran, but was not recorded to its end"))?;
        exit
    })
}

/// Records and commits messages until the queue is closed.
fn record_in_batches(
    recorder: &mut Recorder<'_>,
    queue: &Receiver<QueuedMessage>,
    queued_bytes: &AtomicUsize,
) -> Result<()> {
    while let Ok(first) = queue.recv() {
        let deadline = Instant::now() + BATCH_WINDOW;
        let next = || queue.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        let mut batch_bytes = 0;
        for queued in [first].into_iter().chain(std::iter::from_fn(next)) {
            batch_bytes += queued.message.memory_size();
            recorder.record(queued.message, queued.received)?;
            if batch_bytes > MAX_BATCH_BYTES {
                break;
            }
        }
        recorder.commit()?;
        queued_bytes.fetch_sub(batch_bytes, Ordering::Relaxed);
    }
    Ok(())
}
