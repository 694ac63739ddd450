//! Passes one request on, and its reply back, as it arrives.
//!
//! A program may run a tool as soon as it hears of the call. So the bytes that name one are held
//! until its intent is durable. Nothing else waits for the disk.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request as Incoming, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::kept::KeptConversations;
use super::splice::{ServedReply, Splice, Splicer};
use super::steps::{Exchange, Received, tool_intent};
use super::upstream::{Upstream, Upstreams};
use crate::event::{Digest, MAX_CONTENT_BYTES};
use crate::run::identity::StepId;
use crate::run::message::{ReportedStep, ScannerMessage};
use crate::run::models::{
    EventReader, Reply, Request, ToolCall, calls_announced_by, is_last_event, model_called,
};
use crate::run::past::UNRECORDED_EFFECT;
use crate::run::queue::RecorderQueue;

/// The proxy numbers its steps from here, above any number that a scanner gives.
const FIRST_ID: StepId = 1 << 40;
/// Headers that concern only one connection.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "host",
    "expect",
];
/// Headers that hold a key. An error's text may quote it, so the recorder is told to mask it.
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];

/// What all requests to one proxy share.
pub(super) struct Relay {
    secret: Digest,
    upstreams: Upstreams,
    queue: RecorderQueue,
    run_id: String,
    next_id: AtomicU64,
    /// Only in a continue.
    splicer: Option<Mutex<Splicer>>,
    stop_program: Box<dyn Fn() + Send + Sync>,
    stopped: OnceLock<String>,
}

/// The program has been stopped, and is told nothing more.
struct Stopped;

impl Relay {
    pub(super) fn new(
        secret: String,
        upstreams: Upstreams,
        (queue, run_id): (RecorderQueue, String),
        kept: Option<KeptConversations>,
        stop_program: Box<dyn Fn() + Send + Sync>,
    ) -> Self {
        Self {
            // Digests are compared, so that the time of a comparison says nothing of the secret.
            secret: Digest::of(secret.as_bytes()),
            upstreams,
            queue,
            run_id,
            next_id: FIRST_ID.into(),
            splicer: kept.map(|kept| Mutex::new(Splicer::new(kept))),
            stop_program,
            stopped: OnceLock::new(),
        }
    }

    /// Why the program was stopped, if it was.
    pub(super) fn stopped(&self) -> Option<&str> {
        self.stopped.get().map(String::as_str)
    }

    fn stop(&self, reason: String) -> Stopped {
        self.stopped.get_or_init(|| reason);
        (self.stop_program)();
        Stopped
    }

    fn new_id(&self) -> StepId {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    fn splicer(&self) -> Option<MutexGuard<'_, Splicer>> {
        Some(self.splicer.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Waits until `intents` are durable. If they cannot be, only a continue is stopped.
    async fn record_intents(&self, intents: Vec<ReportedStep>) -> Result<(), Stopped> {
        let sent =
            intents.into_iter().map(|it| self.queue.send_durably(ScannerMessage::Intent(it)));
        for durable in sent.collect::<Vec<_>>() {
            if durable.await.is_err() && self.splicer.is_some() {
                return Err(self.stop(UNRECORDED_EFFECT.to_owned()));
            }
        }
        Ok(())
    }

    async fn serve_kept(&self, reply: ServedReply) -> Result<Response, Stopped> {
        let intent =
            |(index, call): &(_, _)| tool_intent(self.new_id(), &reply.reply_id, *index, call);
        self.record_intents(reply.calls.iter().map(intent).collect()).await?;
        Ok(([(header::CONTENT_TYPE, reply.content_type)], reply.body).into_response())
    }

    fn mask_keys_in(&self, headers: &HeaderMap, url: &reqwest::Url) {
        let in_headers = KEY_HEADERS.iter().filter_map(|name| headers.get(*name)?.to_str().ok());
        let in_query = url.query_pairs().filter(|(name, _)| name == "key").map(|(_, key)| key);
        for key in in_headers.map(Into::into).chain(in_query) {
            let value = key.rsplit(' ').next().unwrap_or_default().to_owned();
            self.queue.send(ScannerMessage::Variable { name: "API_KEY".into(), value });
        }
    }
}

/// Answers one request of the program.
pub(super) async fn relay(State(relay): State<Arc<Relay>>, incoming: Incoming) -> Response {
    let (head, body) = incoming.into_parts();
    let (secret, path) =
        head.uri.path().trim_start_matches('/').split_once('/').unwrap_or_default();
    let target = relay.upstreams.resolve(path, head.uri.query());
    let Some((upstream, url)) = target.filter(|_| Digest::of(secret.as_bytes()) == relay.secret)
    else {
        return StatusCode::NOT_FOUND.into_response();
    };
    if head.headers.contains_key(header::SEC_WEBSOCKET_KEY) {
        return failure(StatusCode::UPGRADE_REQUIRED, "it relays HTTP, and no WebSocket");
    }
    let Ok(body) = to_bytes(body, MAX_CONTENT_BYTES).await else {
        return failure(StatusCode::PAYLOAD_TOO_LARGE, "a request may have at most 128 MiB");
    };
    relay.mask_keys_in(&head.headers, &url);
    let id = relay.new_id();
    let exchange = Exchange {
        id,
        reply_id: format!("{}-{id}", relay.run_id),
        started: Instant::now(),
        model: model_called(url.path(), &body).filter(|_| head.method == Method::POST),
        method: head.method,
        url,
        body,
    };
    let answer = match relay.stopped() {
        None => answer(&relay, upstream, exchange, head.headers).await.ok(),
        Some(_) => None,
    };
    answer.unwrap_or_else(|| failure(StatusCode::BAD_REQUEST, relay.stopped().unwrap_or_default()))
}

async fn answer(
    relay: &Arc<Relay>,
    upstream: &Upstream,
    mut exchange: Exchange,
    mut headers: HeaderMap,
) -> Result<Response, Stopped> {
    let mut splice = Splice::default();
    if exchange.model.is_some() {
        if let Some(mut splicer) = relay.splicer()
            && let Some(request) = Request::read(exchange.url.as_str(), &exchange.body)
        {
            splice = splicer.splice(&request);
        }
        splice.steps.drain(..).for_each(|step| relay.queue.send(ScannerMessage::Step(step)));
        if let Some(reply) = splice.reply {
            return relay.serve_kept(reply).await;
        }
        exchange.body = splice.body.map_or(exchange.body, Bytes::from);
        // The results of tools are recorded now, since the model may take long to answer.
        let (url, bytes) = (exchange.address(), exchange.body.to_vec());
        relay.queue.send(ScannerMessage::Request { url, size: bytes.len(), bytes });
        // A compressed reply could not be read on its way.
        headers.remove(header::ACCEPT_ENCODING);
        headers.remove(header::CONTENT_LENGTH);
    } else if exchange.is_effect() {
        relay.record_intents(vec![exchange.before_reply()]).await?;
    }
    remove_hop_by_hop(&mut headers);
    let request = upstream.client().map(|client| {
        let request = client.request(exchange.method.clone(), exchange.url.clone());
        request.headers(headers).body(exchange.body.clone()).send()
    });
    let reply = ReplyUnderWay::new(relay.clone(), exchange, splice.opened, splice.is_on_record);
    let response = match request {
        Ok(request) => request.await.map_err(|error| error_chain(&error.without_url())),
        Err(error) => Err(error_chain(error)),
    };
    match response {
        Ok(response) => reply.pass_on(response).await,
        Err(problem) => Ok(failure(StatusCode::BAD_GATEWAY, &problem)),
    }
}

/// A reply that is on its way to the program. Its step is reported when it ends, or is dropped.
struct ReplyUnderWay {
    relay: Arc<Relay>,
    exchange: Exchange,
    /// The kept conversation that its request opened.
    opened: Option<usize>,
    is_on_record: bool,
    status: Option<StatusCode>,
    /// What has come, up to the limit on an item.
    body: Vec<u8>,
    is_too_long: bool,
    events: EventReader,
    /// The tool calls whose intents are recorded.
    announced: Vec<ToolCall>,
    is_reported: bool,
}

impl ReplyUnderWay {
    fn new(
        relay: Arc<Relay>,
        exchange: Exchange,
        opened: Option<usize>,
        is_on_record: bool,
    ) -> Self {
        Self {
            relay,
            exchange,
            opened,
            is_on_record,
            status: None,
            body: Vec::new(),
            is_too_long: false,
            events: EventReader::default(),
            announced: Vec::new(),
            is_reported: false,
        }
    }

    /// Gives the program each piece of the body once that is safe.
    async fn pass_on(mut self, mut response: reqwest::Response) -> Result<Response, Stopped> {
        let (status, mut headers) = (response.status(), response.headers().clone());
        self.status = Some(status);
        remove_hop_by_hop(&mut headers);
        if self.is_read_whole(&response) {
            let mut body = Vec::new();
            loop {
                match response.chunk().await {
                    Ok(Some(piece)) if body.len() <= MAX_CONTENT_BYTES => body.extend(piece),
                    Ok(None) => break,
                    _ => return Ok(failure(StatusCode::BAD_GATEWAY, "the reply was cut short")),
                }
            }
            self.take(&body, true).await?;
            return Ok((status, headers, Body::from(body)).into_response());
        }
        let pieces =
            futures_util::stream::try_unfold((self, response), |(mut reply, mut response)| async {
                let piece = response.chunk().await.map_err(std::io::Error::other)?;
                // A program acts on a body of known length as soon as it has that many bytes.
                let is_last = piece.is_none() || response.content_length() == Some(0);
                let taken = reply.take(piece.as_deref().unwrap_or_default(), is_last).await;
                taken.map_err(|Stopped| std::io::Error::other("the program was stopped"))?;
                Ok::<_, std::io::Error>(piece.map(|piece| (piece, (reply, response))))
            });
        Ok((status, headers, Body::from_stream(pieces)).into_response())
    }

    /// Whether the reply is empty, or is a model's one JSON value, which is of no use in pieces.
    fn is_read_whole(&self, response: &reqwest::Response) -> bool {
        let kind = response.headers().get(header::CONTENT_TYPE).map(|kind| kind.as_bytes());
        let is_one_value = kind.is_some_and(|kind| kind.starts_with(b"application/json"))
            && !self.exchange.url.path().ends_with(":streamGenerateContent");
        response.content_length() == Some(0) || (self.exchange.model.is_some() && is_one_value)
    }

    /// Takes in the next piece of the body, and returns once the program may have it.
    async fn take(&mut self, piece: &[u8], is_last: bool) -> Result<(), Stopped> {
        self.is_too_long |= self.body.len() + piece.len() > MAX_CONTENT_BYTES;
        if !self.is_too_long {
            self.body.extend_from_slice(piece);
        }
        let (mut calls, mut has_ended) = (Vec::new(), is_last);
        if let Some((api, _)) = self.exchange.model {
            for event in self.events.read(&self.body) {
                has_ended |= is_last_event(&event);
                calls.extend(calls_announced_by(api, &event));
            }
        }
        let known = self.announced.len();
        for call in calls {
            if call.id.is_empty() || self.announced.iter().all(|earlier| earlier.id != call.id) {
                self.announced.push(call);
            }
        }
        let ending = (has_ended && !self.is_reported).then(|| self.ending(true));
        if let Some((_, all)) = &ending {
            self.announced.extend(all.iter().skip(self.announced.len()).cloned());
        }
        let new = self.announced.iter().enumerate().skip(known);
        let splicer = self.relay.splicer().filter(|_| !self.is_on_record);
        let objection =
            splicer.and_then(|it| new.clone().find_map(|(_, call)| it.objection_to(call)));
        if let Some(reason) = objection {
            return Err(self.relay.stop(reason));
        }
        let intent =
            |(index, call)| tool_intent(self.relay.new_id(), &self.exchange.reply_id, index, call);
        let intents = new.map(intent).collect();
        ending.into_iter().for_each(|(step, _)| self.report(step));
        self.relay.record_intents(intents).await
    }

    /// The step for the reply as it is now, and the tools that it asks for.
    fn ending(&self, is_whole: bool) -> (ReportedStep, Vec<ToolCall>) {
        let reply = self.exchange.model.as_ref().map(|(api, _)| Reply::read(*api, &self.body));
        let is_whole = is_whole && !self.is_too_long;
        let received = Received { status: self.status, body: &self.body, is_whole };
        let step = self.exchange.step(&received, reply.as_ref());
        (step, reply.map(|reply| reply.calls).unwrap_or_default())
    }

    fn report(&mut self, step: ReportedStep) {
        self.is_reported = true;
        if !step.is("success")
            && let (Some(mut splicer), Some(index)) = (self.relay.splicer(), self.opened)
        {
            splicer.reopen(index);
        }
        self.relay.queue.send(ScannerMessage::Step(step));
    }
}

impl Drop for ReplyUnderWay {
    fn drop(&mut self) {
        if !self.is_reported {
            self.report(self.ending(false).0);
        }
    }
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
}

/// An error with its causes, which say more than it does.
fn error_chain(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// The proxy's own answer, in the shape that the vendors' libraries show to a user.
fn failure(status: StatusCode, problem: &str) -> Response {
    let error =
        json!({ "type": "agentlog_proxy", "message": format!("agentlog proxy: {problem}") });
    let body = json!({ "type": "error", "error": error }).to_string();
    (status, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}
