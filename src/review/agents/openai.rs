//! Any server that speaks OpenAI's Chat Completions.

use std::io::Read;
use std::time::Duration;

use reqwest::blocking::{Client, Response};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::redirect::Policy;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::agent::{Agent, AgentFailure, AgentReply, AgentRequest, usage_including_cached};
use crate::error::{Error, Result};
use crate::review::plan::AgentSettings;
use crate::run::MAX_OUTPUT_BYTES;

const OPENAI_BASE_URL: &str = "https://api.openai.com/v1";
const CHECK_THE_SETTINGS: &str = "check `url`, `model` and `key_variable`; lower `section_tokens` for a small context, or set `structured = false` if it takes no schema";

/// An agent of the kind `openai`.
pub(super) struct Endpoint {
    client: Client,
    time_limit: Duration,
    url: String,
    key: Option<String>,
    /// Whether the server can be asked to keep to a schema.
    is_structured: bool,
    /// The model, and the plan's own fields, for the body of each request.
    options: Map<String, Value>,
}

/// The body of a request for a completion.
#[derive(Serialize)]
struct CompletionRequest<'a> {
    messages: Value,
    /// As text, so that the schema's fields keep their order.
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<Box<RawValue>>,
    #[serde(flatten)]
    options: &'a Map<String, Value>,
}

impl Endpoint {
    /// Finds the address and the key. It sends nothing.
    pub(super) fn new(settings: &AgentSettings, time_limit: Duration) -> Result<Self> {
        // The usual key goes only where the usual variable points, and not wherever a file says.
        let key_variable =
            settings.key_variable.as_deref().or(settings.url.is_none().then_some("OPENAI_API_KEY"));
        let base = settings
            .url
            .clone()
            .or_else(|| variable("OPENAI_BASE_URL"))
            .unwrap_or(OPENAI_BASE_URL.into());
        let key = key_variable.and_then(variable);
        let needs_key = base == OPENAI_BASE_URL || settings.key_variable.is_some();
        if let Some(name) = key_variable
            && needs_key
            && key.is_none()
        {
            return Err(Error::refused(format!("{name} is not set"))
                .hint("set it, or give the `url` of a server that needs no key"));
        }
        if !base.starts_with("http://") && !base.starts_with("https://") {
            return Err(Error::refused(
                "the endpoint's `url` starts with neither http:// nor https://",
            ));
        }
        let (path, query) = base.split_at(base.find('?').unwrap_or(base.len()));
        let path = path.trim_end_matches('/').trim_end_matches("/chat/completions");
        let client = Client::builder().redirect(Policy::none()).build().map_err(|cause| {
            Error::refused(format!(
                "cannot make a client for the endpoint: {}",
                with_causes(&cause)
            ))
            .caused_by(cause)
        })?;
        let mut options = settings.options.clone();
        if let Some(model) = &settings.model {
            options.insert("model".into(), model.as_str().into());
        }
        Ok(Self {
            client,
            time_limit,
            url: format!("{path}/chat/completions{query}"),
            key,
            is_structured: settings.structured.unwrap_or(true),
            options,
        })
    }

    /// A server that takes no schema is told it among the instructions.
    fn body(&self, request: &AgentRequest<'_>) -> CompletionRequest<'_> {
        let AgentRequest { task, instructions, schema, package } = *request;
        let (system, response_format) = if self.is_structured {
            let name = task.name();
            let format = format!(
                r#"{{"type":"json_schema","json_schema":{{"name":"{name}","strict":true,"schema":{schema}}}}}"#
            );
            (instructions.to_owned(), RawValue::from_string(format).ok())
        } else {
            (format!("{instructions}\nThe schema: {schema}"), None)
        };
        let messages = json!([{ "role": "system", "content": system }, { "role": "user", "content": package }]);
        CompletionRequest { messages, response_format, options: &self.options }
    }

    /// The failure for a response that holds no completion, and says `message`.
    fn failure_of_response(&self, response: &Response, message: &str) -> AgentFailure {
        let message = match &self.key {
            Some(key) => message.replace(key, "[masked:credential]"),
            None => message.to_owned(),
        };
        let problem = format!("the endpoint answered {}: {message}", response.status());
        let seconds = response
            .headers()
            .get(RETRY_AFTER)
            .and_then(|header| header.to_str().ok()?.parse().ok());
        match response.status().as_u16() {
            200..300 | 408 | 409 | 429 | 500.. => {
                AgentFailure::Transient { problem, retry_after: seconds.map(Duration::from_secs) }
            }
            _ => AgentFailure::Permanent(Error::refused(problem).hint(CHECK_THE_SETTINGS)),
        }
    }
}

impl Agent for Endpoint {
    fn answer(&self, request: &AgentRequest<'_>) -> Result<AgentReply, AgentFailure> {
        let body = serde_json::to_string(&self.body(request))
            .map_err(|cause| AgentFailure::Permanent(Error::encoding(cause)))?;
        let mut post = self
            .client
            .post(&self.url)
            .timeout(self.time_limit)
            .header(CONTENT_TYPE, "application/json")
            .body(body);
        if let Some(key) = &self.key {
            post = post.bearer_auth(key);
        }
        let mut response = post.send().map_err(failure_of_transport)?;
        let bytes = read_body(&mut response)?;
        let reply: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let (message, usage) = (&reply["choices"][0]["message"], &reply["usage"]);
        if !response.status().is_success() || !message.is_object() {
            let error = reply["error"]["message"]
                .as_str()
                .map_or_else(|| String::from_utf8_lossy(&bytes), Into::into);
            let is_out_of_credit =
                ["code", "type"].iter().any(|field| reply["error"][field] == "insufficient_quota");
            return Err(match self.failure_of_response(&response, &error) {
                // It comes with a 429, as a rate limit does, but waiting does not end it.
                AgentFailure::Transient { problem, .. } if is_out_of_credit => {
                    let error = Error::refused(format!("{problem} (insufficient_quota)"));
                    AgentFailure::Permanent(error.hint("add credit, or raise the account's limit"))
                }
                failure => failure,
            });
        }
        let usage = usage_including_cached(
            &usage["prompt_tokens"],
            &usage["prompt_tokens_details"]["cached_tokens"],
            &usage["completion_tokens"],
        );
        if let Some(problem) = why_stopped(&reply["choices"][0]) {
            return Err(AgentFailure::Stopped { problem, usage });
        }
        Ok(AgentReply { answer: message["content"].as_str().unwrap_or_default().into(), usage })
    }
}

/// Why `choice` holds no whole answer, if it says so.
fn why_stopped(choice: &Value) -> Option<String> {
    if let Some(refusal) = choice["message"]["refusal"].as_str().filter(|text| !text.is_empty()) {
        return Some(format!("the model refused: {refusal}"));
    }
    match choice["finish_reason"].as_str()? {
        "length" => Some(
            "it was cut off at the token limit; raise `max_completion_tokens` in `options`, or lower `section_tokens`"
                .into(),
        ),
        "content_filter" => Some("it was refused by the provider's content filter".into()),
        _ => None,
    }
}

/// Reads a response to its end, unless it is too long.
fn read_body(response: &mut Response) -> Result<Vec<u8>, AgentFailure> {
    let mut bytes = Vec::new();
    response.take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut bytes).map_err(|cause| {
        match cause.downcast() {
            Ok(cause) => failure_of_transport(cause),
            Err(cause) => AgentFailure::transient(cause.to_string()),
        }
    })?;
    if bytes.len() as u64 > MAX_OUTPUT_BYTES {
        return Err(AgentFailure::transient(format!(
            "the reply is longer than {MAX_OUTPUT_BYTES} bytes"
        )));
    }
    Ok(bytes)
}

/// The failure for a request that got no response. The address is left out: its query may hold a key.
fn failure_of_transport(error: reqwest::Error) -> AgentFailure {
    if error.is_timeout() {
        AgentFailure::TimedOut("it took too long".into())
    } else {
        AgentFailure::transient(with_causes(&error.without_url()))
    }
}

/// An error and its causes, in one line.
fn with_causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// An environment variable that is set and not empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
