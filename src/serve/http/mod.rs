//! The HTTP server: who may ask, how much at once, and how it stops.

mod access;
mod api;
mod body;
mod events;
mod failure;
mod pages;
mod traces;

use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use tokio::sync::{Semaphore, watch};

pub(crate) use self::access::{Access, Token};
use self::failure::{Answer, Failure};
use super::{blocking, runtime};
use crate::error::{Error, Result};
use crate::ops::append::group::Committer;
use crate::store::Store;

/// How long requests that are under way get to finish, once the server is told to stop.
const GRACE: Duration = Duration::from_secs(10);

pub(crate) struct Settings {
    pub(crate) access: Access,
    pub(crate) max_body: usize,
    pub(crate) max_requests: usize,
    /// How long a trace may be silent before it is filed as far as it goes. `None` takes no traces.
    pub(crate) trace_wait: Option<Duration>,
    /// Gets what the operator should know.
    pub(crate) warn: fn(&str),
}

struct App {
    store: Store,
    settings: Settings,
    committer: Arc<Committer>,
    requests: Semaphore,
    followers: Arc<Semaphore>,
    stopping: watch::Receiver<bool>,
    /// A client that polls would have it repeated for ever.
    last_warning: Mutex<String>,
}

type Shared = State<Arc<App>>;

impl App {
    async fn with_store<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Store) -> Answer<T> + Send + 'static,
    ) -> Answer<T> {
        // A store remembers the archive that it last unpacked, which an erasure may since have changed.
        let store = self.store.reopen();
        blocking(move || work(&store)).await?
    }

    async fn stopped(&self) {
        let _ = self.stopping.clone().wait_for(|is_stopping| *is_stopping).await;
    }
}

pub(crate) fn listen(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).map_err(|cause| {
        Error::io("listen on", address.to_string().as_ref(), cause)
            .hint("choose another address with --listen; port 0 takes any that is free")
    })
}

/// Serves until it is interrupted or terminated. It calls `ready` once it can be stopped cleanly.
pub(crate) fn serve(
    store: &Store,
    listener: TcpListener,
    settings: Settings,
    ready: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let failed = |cause| Error::io("serve", "HTTP".as_ref(), cause);
    let (stop, stopping) = watch::channel(false);
    let app = Arc::new(App {
        store: store.reopen(),
        committer: Committer::new(store),
        requests: Semaphore::new(settings.max_requests),
        followers: Arc::new(Semaphore::new(settings.max_requests)),
        settings,
        stopping,
        last_warning: Mutex::default(),
    });
    listener.set_nonblocking(true).map_err(failed)?;
    runtime()?.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener).map_err(failed)?;
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let signalled = stop_signal().map_err(failed)?;
        ready()?;
        let filing = tokio::spawn(traces::file_idle(app.clone()));
        let its = app.clone();
        let server = axum::serve(listener, routes(&app))
            .with_graceful_shutdown(async move { its.stopped().await });
        let server = tokio::spawn(server.into_future());
        signalled.await;
        stop.send_replace(true);
        if tokio::time::timeout(GRACE, server).await.is_err() {
            (app.settings.warn)("some requests did not finish in time, and were not answered");
        }
        let _ = filing.await;
        traces::file_all(&app).await;
        Ok(())
    })
}

#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

fn routes(app: &Arc<App>) -> Router {
    let session = Router::new()
        .route("/events", get(events::read).post(events::append))
        .route("/events/{reference}", get(api::event))
        .route("/events/{reference}/content/{name}", get(api::content))
        .route("/follow", get(events::follow))
        .route("/status", get(api::status))
        .route("/verification", get(api::verification))
        .route("/metrics", get(api::metrics))
        .route("/verdicts", post(api::judge))
        .route("/forks", post(api::fork));
    Router::new()
        .route("/", get(pages::shell))
        .route("/v1/openapi.json", get(api::description))
        .route("/v1/sessions", get(api::sessions))
        .route("/v1/sessions/{session}", get(api::session))
        .nest("/v1/sessions/{session}", session)
        .route("/v1/traces", post(traces::receive))
        .nest("/viewer", pages::routes())
        .fallback(async || Failure::no_route(StatusCode::NOT_FOUND))
        .method_not_allowed_fallback(async || Failure::no_route(StatusCode::METHOD_NOT_ALLOWED))
        .layer(middleware::from_fn_with_state(app.clone(), guard))
        .with_state(app.clone())
}

async fn guard(State(app): Shared, request: Request, next: Next) -> Response {
    let answer = async {
        let role = app.settings.access.admit(&request)?;
        let _place = app.requests.try_acquire().map_err(|_| Failure::busy())?;
        let mut request = request;
        request.extensions_mut().insert(role);
        Ok::<_, Failure>(next.run(request).await)
    };
    let mut response = answer.await.into_response();
    if let Some(Failure { error, .. }) = response.extensions().get() {
        let mut last = app.last_warning.lock().unwrap_or_else(PoisonError::into_inner);
        if std::mem::replace(&mut *last, error.to_string()) != *last {
            (app.settings.warn)(&last);
        }
    }
    for (name, value) in [
        (header::CACHE_CONTROL, "no-store"),
        (header::CONTENT_SECURITY_POLICY, "frame-ancestors 'none'"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
