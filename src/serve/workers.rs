//! The threads that a server runs on.

use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, Result};

/// How many requests may be reading or writing the store at once. The rest wait their turn.
const MAX_WORKERS: usize = 32;

pub(super) fn runtime() -> Result<Runtime> {
    let built = Builder::new_multi_thread().max_blocking_threads(MAX_WORKERS).enable_all().build();
    built.map_err(|cause| Error::io("start", "threads".as_ref(), cause))
}

/// Runs work that waits on the disk.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    // Without the box, a task's whole machinery is compiled again for each caller.
    let work: Box<dyn FnOnce() -> T + Send> = Box::new(work);
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|cause| Error::io("finish", "the request".as_ref(), cause.into()))
}
