//! A server on loopback that stands between a program and its models, and records each call.
//!
//! `upstream` says where a request goes, `relay` passes it on, and `steps` reports it. In a
//! continue, `kept` reads the conversations so far, and `splice` puts them into each request.

mod kept;
mod relay;
mod splice;
mod steps;
mod upstream;

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::sync::Arc;

use axum::Router;
use axum::serve::ListenerExt;
use tokio::runtime::{Builder, Runtime};

pub(super) use self::kept::KeptConversations;
use self::relay::{Relay, relay};
use self::upstream::Upstreams;
use super::queue::RecorderQueue;
use crate::error::{Error, Result};
use crate::store::random_bytes;

/// A proxy that has its address, and does not yet serve.
pub(crate) struct ProxyAddress {
    listener: TcpListener,
    /// The first part of every path. Any other user of this machine can reach the port.
    secret: String,
    upstreams: Upstreams,
    /// What a program's environment needs, to send its model calls here.
    pub(crate) variables: Vec<(&'static str, String)>,
}

impl ProxyAddress {
    /// Takes `port`, or with 0 any free one, for a program that works in `folder`.
    pub(super) fn bind(port: u16, folder: &Path) -> Result<Self> {
        let failed = |cause| Error::io("listen on", format!("127.0.0.1:{port}").as_ref(), cause);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(failed)?;
        listener.set_nonblocking(true).map_err(failed)?;
        let secret = const_hex::encode(&random_bytes()?[..16]);
        let upstreams = Upstreams::of_environment(folder)?;
        let base = format!("http://{}/{secret}", listener.local_addr().map_err(failed)?);
        Ok(Self { listener, secret, variables: upstreams.variables(&base), upstreams })
    }

    pub(super) fn port(&self) -> Option<u16> {
        self.listener.local_addr().ok().map(|address| address.port())
    }

    /// Starts to serve. It calls `stop_program` if a continue cannot be honoured.
    pub(super) fn serve(
        self,
        (queue, run_id): (RecorderQueue, String),
        kept: Option<KeptConversations>,
        stop_program: Box<dyn Fn() + Send + Sync>,
    ) -> Result<Proxy> {
        let failed = |cause| Error::io("start", "the proxy".as_ref(), cause);
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(failed)?;
        let state = Relay::new(self.secret, self.upstreams, (queue, run_id), kept, stop_program);
        let state = Arc::new(state);
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(self.listener) });
        let listener = listener.map_err(failed)?.tap_io(|stream| drop(stream.set_nodelay(true)));
        let router = Router::new().fallback(relay).with_state(state.clone());
        runtime.spawn(axum::serve(listener, router).into_future());
        Ok(Proxy { runtime, state })
    }
}

/// A proxy that is serving.
pub(super) struct Proxy {
    runtime: Runtime,
    state: Arc<Relay>,
}

impl Proxy {
    /// Ends it, and reports the calls that were under way. Returns why it had stopped the program.
    pub(super) fn end(self) -> Option<String> {
        drop(self.runtime);
        self.state.stopped().map(Into::into)
    }
}
