//! Any server that speaks OpenAI's Chat Completions.

use std::time::Duration;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use ureq::tls::{RootCerts, TlsConfig};

use super::{Agent, AgentSettings, Failure, Reply, Request, usage_within};
use crate::error::{Error, Result};
use crate::run::MAX_OUTPUT_BYTES;

const OPENAI: &str = "https://api.openai.com/v1";

pub(super) struct Endpoint {
    client: ureq::Agent,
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
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let config =
            ureq::Agent::config_builder().tls_config(tls.build()).timeout_global(Some(limit));
        let mut body = settings.options.clone();
        body.extend(settings.model.as_deref().map(|model| ("model".to_owned(), model.into())));
        Ok(Self {
            client: config.http_status_as_error(false).max_redirects(0).build().into(),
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
        let mut post = self.client.post(&self.url).content_type("application/json");
        if let Some(key) = &self.key {
            post = post.header("Authorization", format!("Bearer {key}"));
        }
        let failed = |error| match error {
            ureq::Error::Timeout(_) => Failure::TimedOut("it took too long".into()),
            other => Failure::Passing(other.to_string(), None),
        };
        let mut response =
            post.send(serde_json::to_string(&body).unwrap_or_default()).map_err(failed)?;
        let bytes = response
            .body_mut()
            .with_config()
            .limit(MAX_OUTPUT_BYTES)
            .read_to_vec()
            .map_err(failed)?;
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
            response.headers().get("retry-after").and_then(|it| it.to_str().ok()?.parse().ok());
        Err(match response.status().as_u16() {
            200..300 | 408 | 409 | 429 | 500.. => Failure::Passing(problem, wait.map(Duration::from_secs)),
            _ => Failure::Lasting(Error::refused(problem).hint(
                "check `url`, `model` and `key_variable`; lower `section_tokens` for a small context, or set `structured = false` if it takes no schema",
            )),
        })
    }
}
