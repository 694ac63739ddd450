//! The HTTP requests of a run that got no real answer, so that what was made of them is not reused.

use super::request_body::RequestBody;
use crate::event::{ContentId, Event, Json};
use crate::fold::{Graph, Seq};

/// With 5xx, these tell of the key, the account or the moment, and are no answer to the request.
const NO_ANSWER_STATUSES: [u16; 7] = [401, 402, 403, 407, 408, 409, 429];

/// An HTTP request that the scanner recorded.
#[derive(Clone)]
pub(crate) struct RecordedRequest {
    /// The ids of its address and its body, and how a long body is made up. A retry shares them.
    identity: ([Option<ContentId>; 3], String),
    /// What it got in place of an answer, such as `status 401`.
    pub(crate) failure: Option<String>,
}

impl RecordedRequest {
    /// `None` unless `event`, a step of a run, is a request.
    pub(super) fn of(event: Event<'_>) -> Option<Self> {
        let data = event.data();
        data.get("recording").and(event.content_named("url"))?;
        let status = data.get("http_status").and_then(Json::as_f64).map(|status| status as u16);
        let failure = match status {
            _ if data.get("success").is_some_and(Json::is_true) => None,
            Some(status) if status >= 500 || NO_ANSWER_STATUSES.contains(&status) => {
                Some(format!("status {status}"))
            }
            Some(400..) => None,
            Some(_) => Some("an error in its reply".to_owned()),
            None => Some("no reply".to_owned()),
        };
        let ids =
            ["url", "request", RequestBody::ADDED].map(|name| Some(event.content_named(name)?.id));
        let parts = data.get("request_parts").map_or("", Json::text);
        Some(Self { identity: (ids, parts.to_owned()), failure })
    }
}

/// The failure of a request that is `step` or ran inside it, unless a retry inside it was answered.
pub(crate) fn failure_inside<'a>(
    graph: &Graph,
    step: Seq,
    request_at: impl Fn(Seq) -> Option<&'a RecordedRequest>,
) -> Option<&'a str> {
    let (mut pending, mut requests) = (vec![step], Vec::new());
    while let Some(step) = pending.pop() {
        let request = request_at(step);
        requests.extend(request.map(|request| (step, request)));
        let known = pending.len();
        pending.extend(graph.parts(step));
        // A reused call has no parts of its own. They are those of the call that it repeats.
        if request.is_none() && pending.len() == known {
            pending.extend(graph.same_as(step));
        }
    }
    requests.sort_by_key(|(step, _)| *step);
    let last_attempts: std::collections::BTreeMap<_, _> =
        requests.into_iter().map(|(_, request)| (&request.identity, request)).collect();
    last_attempts.into_values().find_map(|request| request.failure.as_deref())
}
