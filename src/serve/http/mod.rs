//! The HTTP server: who may ask, how much at once, and how it stops.

mod access;
mod api;
mod app;
mod auditing;
mod body;
mod dialogs;
mod events;
mod failure;
mod openapi;
mod pages;
mod params;
mod route;
mod traces;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use tokio::sync::watch;

pub(crate) use self::access::{Access, Token};
pub(crate) use self::app::ServerSettings;
use self::app::{App, AppState};
use self::failure::Failure;
use super::workers::runtime;
use crate::error::{Error, Result};
use crate::ops::StoreHandle;

/// How long requests that are under way get to finish, once the server is told to stop.
const GRACE: Duration = Duration::from_secs(10);

/// Takes the address to serve on.
pub(crate) fn listen(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).map_err(|cause| {
        Error::io("listen on", address.to_string().as_ref(), cause)
            .hint("choose another address with --listen; port 0 takes any that is free")
    })
}

/// Serves until it is interrupted or terminated. It calls `ready` once it can be stopped cleanly.
pub(crate) fn serve(
    store: &StoreHandle,
    listener: TcpListener,
    settings: ServerSettings,
    ready: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let failed = |cause| Error::io("serve", "HTTP".as_ref(), cause);
    let (stop, stopping) = watch::channel(false);
    let app = Arc::new(App::new(store, settings, stopping));
    listener.set_nonblocking(true).map_err(failed)?;
    runtime()?.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener).map_err(failed)?;
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let signalled = stop_signal().map_err(failed)?;
        ready()?;
        let filing = tokio::spawn(traces::file_idle(app.clone()));
        let stoppable = app.clone();
        let server = axum::serve(listener, router(&app))
            .with_graceful_shutdown(async move { stoppable.stopped().await });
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

fn router(app: &Arc<App>) -> Router {
    let api = api::routes().into_iter();
    api.fold(Router::new(), |router, route| router.route(route.path, route.handler))
        .route("/", get(pages::page))
        .nest("/viewer", pages::routes())
        .fallback(async || Failure::no_route(StatusCode::NOT_FOUND))
        .method_not_allowed_fallback(async || Failure::no_route(StatusCode::METHOD_NOT_ALLOWED))
        .layer(middleware::from_fn_with_state(app.clone(), guard))
        .with_state(app.clone())
}

/// Admits a request or refuses it, and gives every response the headers that protect a browser.
async fn guard(State(app): AppState, request: Request, next: Next) -> Response {
    // The query is left out, since a search's text is in it.
    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    let start = Instant::now();
    let answer = async {
        let role = app.settings.access.admit(&request)?;
        let _permit = app.requests.try_acquire().map_err(|_| Failure::busy())?;
        let mut request = request;
        request.extensions_mut().insert(role);
        Ok::<_, Failure>(next.run(request).await)
    };
    let mut response = answer.await.into_response();
    let status = response.status().as_u16();
    tracing::debug!(%method, ?path, status, elapsed = ?start.elapsed(), "answered");
    if let Some(Failure { error, .. }) = response.extensions().get() {
        app.warn_unless_repeated(error.to_string());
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
