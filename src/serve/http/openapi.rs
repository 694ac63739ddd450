//! Makes the OpenAPI document from the routes and their types.

use axum::http::StatusCode;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::failure::ErrorBody;
use super::route::Route;
use crate::event::SessionId;

pub(super) const REFERENCE_HELP: &str =
    "A hash or 4 or more of its first digits, `@SEQ`, or a name (its latest live step).";

/// The schemas of the stored format, which are generated from its own types.
const FORMAT_SCHEMAS: [(&str, &str); 2] = [
    ("Event", include_str!("../../../schemas/event.json")),
    ("Input", include_str!("../../../schemas/input.json")),
];

/// Each error's status, its name in the document, and its meaning. The last stands for any other.
const ERRORS: [(u16, &str, &str); 9] = [
    (400, "Malformed", "The request is malformed."),
    (401, "NoToken", "The token is missing or wrong."),
    (403, "Forbidden", "The token may only read, or the Host or Origin is not allowed."),
    (404, "NotFound", "There is no such session, event or content."),
    (
        409,
        "Conflict",
        "Another writer came first, the session is read-only, or the settings are wrong. Nothing was written.",
    ),
    (413, "TooLarge", "The body is too large."),
    (422, "Refused", "The request was refused."),
    (
        503,
        "Unavailable",
        "The server is busy, or its disk failed. Nothing is acknowledged; try again after `Retry-After`.",
    ),
    (0, "Other", "Any other error; 500 means that stored bytes failed a check."),
];

/// Collects the schemas that the routes refer to. A field may be optional in a request and always
/// present in an answer, so the two are described apart.
struct Schemas {
    requests: SchemaGenerator,
    answers: SchemaGenerator,
}

/// The document that describes `routes`.
pub(super) fn document(routes: &[Route]) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut schemas = Schemas {
        requests: settings.clone().for_deserialize().into_generator(),
        answers: settings.for_serialize().into_generator(),
    };
    let mut paths = json!({});
    for route in routes {
        let method = if route.is_post { "post" } else { "get" };
        paths[route.path][method] = schemas.operation(route);
    }
    let error = json_content(schemas.answers.subschema_for::<ErrorBody>().into());
    let response = |(_, name, meaning): (u16, &str, &str)| {
        (name.to_owned(), json!({ "description": meaning, "content": error }))
    };
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "agentlog",
            "version": "1",
            "description": "Any body may be sent with `Content-Encoding: gzip`. Later versions may add routes and fields.",
            "license": { "name": "Apache-2.0", "identifier": "Apache-2.0" },
        },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "responses": Map::from_iter(ERRORS.map(response)),
            "schemas": schemas.into_components(),
        },
    })
}

impl Schemas {
    fn operation(&mut self, route: &Route) -> Value {
        let mut operation = json!({
            "operationId": route.name,
            "summary": route.summary,
            "parameters": self.parameters(route),
            "responses": error_responses(route),
        });
        if let Some(body) = route.body {
            let content = json_content(body(&mut self.requests).into());
            operation["requestBody"] = json!({ "required": true, "content": content });
        }
        if let Some(answer) = route.answer {
            let content = json_content(answer(&mut self.answers).into());
            operation["responses"]["200"] =
                json!({ "description": "The answer.", "content": content });
        }
        merge(&mut operation, &route.details);
        operation
    }

    fn parameters(&mut self, route: &Route) -> Vec<Value> {
        let mut parameters = Vec::new();
        for name in
            route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'))
        {
            let schema = match name {
                "session" => self.requests.subschema_for::<SessionId>().into(),
                "reference" => json!({ "type": "string", "description": REFERENCE_HELP }),
                _ => json!({ "type": "string" }),
            };
            parameters
                .push(json!({ "name": name, "in": "path", "required": true, "schema": schema }));
        }
        let query = route.query.map(|query| Value::from(query(&mut self.requests)));
        for (name, schema) in
            query.iter().filter_map(|query| query["properties"].as_object()).flatten()
        {
            parameters.push(json!({ "name": name, "in": "query", "schema": schema }));
        }
        parameters
    }

    fn into_components(mut self) -> Map<String, Value> {
        let mut components = self.requests.take_definitions(true);
        components.extend(self.answers.take_definitions(true));
        for (name, text) in FORMAT_SCHEMAS {
            let text = text.replace("#/$defs/", "#/components/schemas/");
            let mut schema: Map<String, Value> = serde_json::from_str(&text).unwrap_or_default();
            schema.remove("$schema");
            if let Some(Value::Object(definitions)) = schema.remove("$defs") {
                components.extend(definitions);
            }
            components.insert(name.to_owned(), schema.into());
        }
        components
    }
}

fn json_content(schema: Value) -> Value {
    json!({ "application/json": { "schema": schema } })
}

/// The errors of `route`: its own, and those that any route of its kind can give.
fn error_responses(route: &Route) -> Map<String, Value> {
    let gives = |status: u16| {
        matches!(status, 0 | 401 | 503)
            || (route.is_post && matches!(status, 400 | 403 | 413))
            || route.errors.iter().map(StatusCode::as_u16).any(|own| own == status)
    };
    let reference = |(status, name, _): (u16, &str, &str)| {
        let key = if status == 0 { "default".to_owned() } else { status.to_string() };
        (key, json!({ "$ref": format!("#/components/responses/{name}") }))
    };
    ERRORS.into_iter().filter(|(status, ..)| gives(*status)).map(reference).collect()
}

/// Adds the members and items of `addition` to `target`, at every depth.
fn merge(target: &mut Value, addition: &Value) {
    match (target, addition) {
        (_, Value::Null) => {}
        (Value::Object(target), Value::Object(members)) => {
            for (key, member) in members {
                merge(target.entry(key).or_insert(Value::Null), member);
            }
        }
        (Value::Array(target), Value::Array(items)) => target.extend_from_slice(items),
        (target, _) => *target = addition.clone(),
    }
}
