//! Any server that speaks OpenAI's Chat Completions.

use std::io::Read;
use std::time::Duration;

use reqwest::blocking::Client;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::redirect::Policy;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::{Agent, AgentSettings, Failure, Reply, Request, usage_within};
use crate::error::{Error, Result};
use crate::run::MAX_OUTPUT_BYTES;

const OPENAI: &str = "https://api.openai.com/v1";

pub(super) struct Endpoint {
    client: Client,
    time_limit: Duration,
    url: String,
    key: Option<String>,
    is_structured: bool,
    body: Map<String, Value>,
}

#[derive(Serialize)]
struct Body<'a> {
    messages: Value,
    /// As text, so that the schema's fields keep their order.
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<Box<RawValue>>,
    #[serde(flatten)]
    options: &'a Map<String, Value>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|it| !it.is_empty())
}

/// An error and its causes, in one line.
fn describe(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Why a request got no reply. The address is left out, since its query may hold a key.
fn failure_of(error: reqwest::Error) -> Failure {
    match error.is_timeout() {
        true => Failure::TimedOut("it took too long".into()),
        false => Failure::Passing(describe(&error.without_url()), None),
    }
}

impl Endpoint {
    pub(super) fn new(settings: &AgentSettings, limit: Duration) -> Result<Self> {
        // The usual key goes only where the usual variable points, and not wherever a file says.
        let key_variable =
            settings.key_variable.as_deref().or(settings.url.is_none().then_some("OPENAI_API_KEY"));
        let base =
            settings.url.clone().or_else(|| variable("OPENAI_BASE_URL")).unwrap_or(OPENAI.into());
        let key = key_variable.and_then(variable);
        if let Some(name) = key_variable
            .filter(|_| key.is_none() && (base == OPENAI || settings.key_variable.is_some()))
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
        let url = format!(
            "{}/chat/completions{query}",
            path.trim_end_matches('/').trim_end_matches("/chat/completions")
        );
        let client = Client::builder().redirect(Policy::none()).build().map_err(|cause| {
            Error::refused(format!("cannot make a client for the endpoint: {}", describe(&cause)))
        })?;
        let mut body = settings.options.clone();
        body.extend(settings.model.as_deref().map(|model| ("model".to_owned(), model.into())));
        Ok(Self {
            client,
            time_limit: limit,
            url,
            key,
            is_structured: settings.structured.unwrap_or(true),
            body,
        })
    }
}

impl Agent for Endpoint {
    fn answer(&self, request: &Request<'_>) -> Result<Reply, Failure> {
        let Request { task, instructions, schema, package } = *request;
        let instructions = if self.is_structured {
            instructions.to_owned()
        } else {
            format!("{instructions}\nThe schema: {schema}")
        };
        let format = format!(
            r#"{{"type":"json_schema","json_schema":{{"name":"{task}","strict":true,"schema":{schema}}}}}"#
        );
        let body = Body {
            messages: json!([{ "role": "system", "content": instructions }, { "role": "user", "content": package }]),
            response_format: RawValue::from_string(format).ok().filter(|_| self.is_structured),
            options: &self.body,
        };
        let mut post = (self.client.post(&self.url).timeout(self.time_limit))
            .header(CONTENT_TYPE, "application/json")
            .body(serde_json::to_string(&body).unwrap_or_default());
        if let Some(key) = &self.key {
            post = post.bearer_auth(key);
        }
        let mut response = post.send().map_err(failure_of)?;
        let mut bytes = Vec::new();
        let read = response.by_ref().take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut bytes);
        read.map_err(|cause| match cause.downcast() {
            Ok(cause) => failure_of(cause),
            Err(cause) => Failure::Passing(cause.to_string(), None),
        })?;
        if bytes.len() as u64 > MAX_OUTPUT_BYTES {
            let problem = format!("the reply is longer than {MAX_OUTPUT_BYTES} bytes");
            return Err(Failure::Passing(problem, None));
        }
        let reply: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let (message, usage) = (&reply["choices"][0]["message"], &reply["usage"]);
        if response.status().is_success() && message.is_object() {
            return Ok(Reply {
                answer: message["content"].as_str().unwrap_or_default().into(),
                usage: usage_within(
                    &usage["prompt_tokens"],
                    &usage["prompt_tokens_details"]["cached_tokens"],
                    &usage["completion_tokens"],
                ),
            });
        }
        let said = reply["error"]["message"]
            .as_str()
            .map_or_else(|| String::from_utf8_lossy(&bytes), Into::into);
        let said = self
            .key
            .as_ref()
            .map_or_else(|| said.to_string(), |key| said.replace(key, "[masked:credential]"));
        let problem = format!("the endpoint answered {}: {said}", response.status());
        let wait =
            response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        Err(match response.status().as_u16() {
            200..300 | 408 | 409 | 429 | 500.. => Failure::Passing(problem, wait.map(Duration::from_secs)),
            _ => Failure::Lasting(Error::refused(problem).hint(
                "check `url`, `model` and `key_variable`; lower `section_tokens` for a small context, or set `structured = false` if it takes no schema",
            )),
        })
    }
}
