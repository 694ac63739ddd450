//! What all the requests to one server share.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::extract::State;
use tokio::sync::{Semaphore, watch};

use super::access::Access;
use super::failure::HttpResult;
use crate::ops::append::Committer;
use crate::ops::{Remarks, StoreHandle};
use crate::serve::workers::blocking;

/// How a server behaves.
pub(crate) struct ServerSettings {
    pub(crate) access: Access,
    /// The most bytes in a request's body, packed or unpacked.
    pub(crate) max_body: usize,
    /// The most requests at once, and the most followers.
    pub(crate) max_requests: usize,
    /// How long a trace may be silent before it is filed as far as it goes. `None` takes no traces.
    pub(crate) trace_wait: Option<Duration>,
    /// Whether the token that may write may also erase.
    pub(crate) may_erase: bool,
    /// Whether the viewer's blame also shows the lines of a file that no step wrote.
    pub(crate) shows_project_files: bool,
    /// Gets what the operator should know.
    pub(crate) warn: fn(&str),
}

/// A running server's state.
pub(super) struct App {
    store: StoreHandle,
    pub(super) settings: ServerSettings,
    pub(super) committer: Arc<Committer>,
    pub(super) requests: Semaphore,
    pub(super) followers: Arc<Semaphore>,
    pub(super) stopping: watch::Receiver<bool>,
    last_warning: Mutex<String>,
}

/// The [`App`], as a handler's argument.
pub(super) type AppState = State<Arc<App>>;

impl App {
    pub(super) fn new(
        store: &StoreHandle,
        settings: ServerSettings,
        stopping: watch::Receiver<bool>,
    ) -> Self {
        Self {
            store: store.for_request(),
            committer: Committer::new(&store.context(&mut Remarks::default())),
            requests: Semaphore::new(settings.max_requests),
            followers: Arc::new(Semaphore::new(settings.max_requests)),
            settings,
            stopping,
            last_warning: Mutex::default(),
        }
    }

    /// Runs `work` on a thread that may wait for the disk.
    pub(super) async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&StoreHandle) -> HttpResult<T> + Send + 'static,
    ) -> HttpResult<T> {
        let store = self.store.for_request();
        blocking(move || work(&store)).await?
    }

    /// Returns once the server has been told to stop.
    pub(super) async fn stopped(&self) {
        let _ = self.stopping.clone().wait_for(|is_stopping| *is_stopping).await;
    }

    /// Warns the operator, unless the last warning was the same, as it is for a client that polls.
    pub(super) fn warn_unless_repeated(&self, text: String) {
        let mut last = self.last_warning.lock().unwrap_or_else(PoisonError::into_inner);
        if *last != text {
            (self.settings.warn)(&text);
            *last = text;
        }
    }
}
