//! Each format is read alike, and survives being streamed, cut and put together again.

use serde_json::{Value, json};

use super::*;

/// The address of each format, and a reply that says something and calls two tools.
pub(in crate::run) fn samples() -> [(&'static str, Value); 4] {
    let arguments = |n: u8| json!({ "n": n });
    let chat_call = |id, name, n| json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments(n).to_string() } });
    let item = |id, name, n| json!({ "type": "function_call", "id": id, "call_id": id, "name": name, "arguments": arguments(n).to_string() });
    let block =
        |id, name, n| json!({ "type": "tool_use", "id": id, "name": name, "input": arguments(n) });
    let part = |name, n| json!({ "functionCall": { "name": name, "args": arguments(n) } });
    let chat = json!({
        "choices": [{ "finish_reason": "tool_calls", "message": { "role": "assistant", "content": "On it",
            "tool_calls": [chat_call("a", "mail", 1), chat_call("b", "sum", 2)] } }],
        "usage": { "prompt_tokens": 30, "completion_tokens": 5, "prompt_tokens_details": { "cached_tokens": 10 } },
    });
    let responses = json!({
        "output": [{ "type": "reasoning", "id": "r", "summary": [] },
            { "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": "On it" }] },
            item("a", "mail", 1), item("b", "sum", 2)],
        "usage": { "input_tokens": 30, "output_tokens": 5, "input_tokens_details": { "cached_tokens": 10 } },
    });
    let messages = json!({
        "content": [{ "type": "thinking", "thinking": "Hm", "signature": "s" }, { "type": "text", "text": "On it" },
            block("a", "mail", 1), block("b", "sum", 2)],
        "usage": { "input_tokens": 20, "output_tokens": 5, "cache_read_input_tokens": 10 },
    });
    let gemini = json!({
        "candidates": [{ "content": { "role": "model", "parts": [{ "text": "On it" }, part("mail", 1), part("sum", 2)] } }],
        "usageMetadata": { "promptTokenCount": 30, "cachedContentTokenCount": 10, "candidatesTokenCount": 3, "thoughtsTokenCount": 2 },
    });
    [
        ("http://h/v1/chat/completions", chat),
        ("http://h/v1/responses", responses),
        ("http://h/v1/messages?beta=true", messages),
        ("http://h/v1beta/models/m:generateContent", gemini),
    ]
}

fn names(calls: &[ToolCall]) -> Vec<&str> {
    calls.iter().map(|call| call.name.as_str()).collect()
}

#[test]
fn a_reply_reads_the_same_whole_and_streamed_in_any_pieces() {
    for (url, whole) in samples() {
        let api = api_at(url).unwrap().0;
        for is_stream in [false, true] {
            let reply = Reply::read(api, reply_body(api, &whole, is_stream).0.as_bytes());
            assert_eq!((reply.text.as_str(), names(&reply.calls)), ("On it", vec!["mail", "sum"]));
            assert_eq!(reply.calls[1].arguments, json!({ "n": 2 }), "{url}");
            assert_eq!(reply.usage.unwrap().buckets(), [Some(20), Some(5), Some(10), None]);
            assert_eq!(api.turns_of(&reply.whole), api.turns_of(&whole), "{url}");
        }
        let stream = reply_body(api, &whole, true).0.into_bytes();
        let mut reader = EventReader::default();
        let events: Vec<_> =
            (0..=stream.len()).flat_map(|end| reader.read(&stream[..end])).collect();
        assert_eq!(events, api.events_of(&whole));
        let announced: Vec<_> = events.iter().flat_map(|it| calls_announced_by(api, it)).collect();
        assert_eq!(names(&announced).first(), Some(&"mail"));
        assert_eq!(names(&announced).last(), Some(&"sum"));
        (0..stream.len()).for_each(|end| drop(Reply::read(api, &stream[..end])));
    }
}

#[test]
fn a_call_can_be_taken_out_of_a_reply() {
    for (url, mut whole) in samples() {
        let (api, mut keep) = (api_at(url).unwrap().0, [false, true].into_iter());
        api.retain_calls(&mut whole, &mut || keep.next().unwrap());
        let reply = Reply::read(api, whole.to_string().as_bytes());
        assert_eq!((reply.text.as_str(), names(&reply.calls)), ("On it", vec!["sum"]), "{url}");
    }
}

/// A request that holds the reply `whole`, and then these results of its calls, by their indexes.
fn request_after(url: &str, whole: &Value, system: &str, results: [(usize, &str); 2]) -> String {
    let api = api_at(url).unwrap().0;
    let calls = Reply::read(api, whole.to_string().as_bytes()).calls;
    let results = results.map(|(index, text)| api.result(&calls[index], text)).to_vec();
    let results = match api.results_member() {
        Some(member) => vec![json!({ "role": "user", member: results })],
        None => results,
    };
    let prompt = json!({ "role": "user", "content": "Go", "parts": [{ "text": "Go" }] });
    let turns = [vec![prompt], api.turns_of(whole), results].concat();
    json!({ "model": "m", "system": system, api.turns_member(): turns }).to_string()
}

#[test]
fn a_conversation_is_known_by_its_turns_alone() {
    for (url, whole) in samples() {
        let digests =
            |body: &str| RequestDigests::of(&Request::read(url, body.as_bytes()).unwrap());
        let first = request_after(url, &whole, "Be brief", [(0, "sent"), (1, "3")]);
        let alike = request_after(url, &whole, "Be kind", [(1, "3"), (0, "sent")]);
        let alike = alike.replace("\"a\"", "\"other id\"");
        let other = request_after(url, &whole, "Be brief", [(0, "sent"), (1, "4")]);
        let [first, alike, other] = [&first, &alike, &other].map(|body| digests(body));
        assert_eq!(first.conversation, alike.conversation, "{url}");
        assert_eq!(alike.changed_settings(&first), ["the system prompt"]);
        assert_ne!(first.conversation, other.conversation);
        assert_eq!(first.before, other.before);
        assert_eq!(other.changed_turn(&first), "the result of sum");
    }
}

#[test]
fn new_turns_leave_the_rest_of_a_request_as_it_was() {
    let body = r#"{"tools": [{"z": 1, "a": 2}], "input": "Go", "model": "m"}"#;
    let request = Request::read("/v1/responses", body.as_bytes()).unwrap();
    assert_eq!(request.pieces().concat(), body);
    let turns = [request.turn_texts[0].to_owned(), "{}".to_owned()];
    let expected = body.replace(r#""Go""#, r#"[{"role":"user","content":"Go"},{}]"#);
    assert_eq!(request.with_turns(&turns), expected);
}

#[test]
fn a_model_is_named_by_the_body_or_else_by_the_address() {
    let model = |url, body: &str| Request::read(url, body.as_bytes()).map(|request| request.model);
    for (url, expected) in [
        (
            "https://h/model/us.anthropic.c-v1%3A0/invoke-with-response-stream",
            "us.anthropic.c-v1:0",
        ),
        ("https://h/v1/projects/p/publishers/anthropic/models/c@1:streamRawPredict", "c@1"),
        ("https://h/openai/deployments/mine/chat/completions?api-version=1", "mine"),
        ("https://h/v1beta/models/g:streamGenerateContent?alt=sse", "g"),
    ] {
        assert_eq!(model(url, "{}").as_deref(), Some(expected));
    }
    assert_eq!(model("https://h/v1/messages", r#"{"model":"m"}"#).as_deref(), Some("m"));
    assert_eq!(model("https://h/v1/messages", r#"{"to":"someone"}"#), None);
    assert_eq!(model("https://h/v1/messages/count_tokens", r#"{"model":"m"}"#), None);
}

#[test]
fn a_request_reads_the_same_after_any_other() {
    let body = |turns: &[&str], after: &str| {
        let turns: Vec<_> =
            turns.iter().map(|it| json!({ "role": "user", "content": it })).collect();
        format!(r#"{{"model": "m", "messages": {}{after}}}"#, json!(turns))
    };
    let bodies = [
        body(&["a", "b", "c"], ""),
        body(&["a", "b", "é", "d"], r#", "tools": [1]"#),
        body(&["a", "b"], ""),
        body(&["a", "b", "c"], r#", "messages": []"#),
        body(&[], ""),
        r#"{"model": "m", "messages": [{"content":"a","role":"user"},{"content":"b","role":"user"},"#.into(),
    ];
    let summary = |request: Option<Request<'_>>| {
        request.map(|it| (json!(RequestDigests::of(&it)), it.pieces().join("|")))
    };
    for first in &bodies {
        for second in bodies.iter().map(String::as_bytes) {
            let mut reader = RequestReader::default();
            reader.read("/messages", first.as_bytes());
            assert_eq!(
                summary(reader.read("/messages", second)),
                summary(Request::read("/messages", second))
            );
        }
    }
}

#[test]
fn a_reply_gives_what_its_price_depends_on() {
    let usage_in = |api: &dyn super::api::Api, whole: Value| {
        json!(Reply::read(api, reply_body(api, &whole, true).0.as_bytes()).usage)
    };
    let messages = json!({ "content": [], "usage": {
        "input_tokens": 20, "output_tokens": 5, "cache_creation_input_tokens": 9,
        "cache_creation": { "ephemeral_5m_input_tokens": 2, "ephemeral_1h_input_tokens": 7 },
        "server_tool_use": { "web_search_requests": 3 },
        "service_tier": "standard", "speed": "fast", "inference_geo": "us",
    } });
    assert_eq!(
        usage_in(&super::anthropic::Messages, messages),
        json!({ "input": 20, "output": 5, "cache_write": 9, "cache_write_1h": 7,
            "web_searches": 3, "tier": "fast", "us_only": true })
    );
    let responses = json!({ "output": [], "service_tier": "flex", "usage": {
        "input_tokens": 30, "output_tokens": 5,
        "input_tokens_details": { "cached_tokens": 10, "cache_write_tokens": 4 },
    } });
    assert_eq!(
        usage_in(&super::responses::Responses, responses),
        json!({ "input": 16, "output": 5, "cache_read": 10, "cache_write": 4, "tier": "flex" })
    );
}
