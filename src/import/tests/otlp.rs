use insta::assert_snapshot;
use serde_json::{Value, json};

use super::jsonl;
use crate::testing::Scratch;

const TRACE: &str = "000000000000000000000000000000aa";

/// Times are in milliseconds. A number in `attributes` is written as a string, as the format asks.
fn span(id: u8, parent: u8, [start, end]: [u64; 2], attributes: Value) -> Value {
    let attribute = |(key, value): (&String, &Value)| match value {
        Value::Number(number) => json!({ "key": key, "value": { "intValue": number.to_string() } }),
        text => json!({ "key": key, "value": { "stringValue": text } }),
    };
    let nanos = |millis: u64| (1_767_528_000_000_000_001_u64 + millis * 1_000_000).to_string();
    json!({
        "traceId": TRACE, "spanId": format!("{id:016x}"), "parentSpanId": format!("{parent:016x}"), "name": "span",
        "startTimeUnixNano": nanos(start), "endTimeUnixNano": nanos(end),
        "attributes": attributes.as_object().unwrap().iter().map(attribute).collect::<Vec<_>>(),
    })
}

fn export(spans: &[Value]) -> Value {
    json!({ "resourceSpans": [{ "scopeSpans": [{ "spans": spans }] }] })
}

fn metered(operation: &str) -> Value {
    json!({
        "gen_ai.operation.name": operation, "gen_ai.usage.input_tokens": 25,
        "gen_ai.usage.cache_read.input_tokens": 5, "gen_ai.usage.output_tokens": 3,
    })
}

fn tool(name: &str) -> Value {
    json!({ "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name })
}

fn agent(name: &str) -> Value {
    json!({ "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name })
}

fn outline(scratch: &Scratch, session: &str) -> String {
    scratch.outline(session).replace(&format!("{TRACE}:00000000000000"), "")
}

fn counts(scratch: &Scratch) -> Value {
    let totals = scratch.totals();
    json!([totals["llm_calls"], totals["tokens"]["input"], totals["tokens"]["output"]])
}

#[test]
fn steps_follow_time_and_agents_whatever_order_the_spans_come_in() {
    let mut failing = span(5, 2, [21, 25], tool("fetch"));
    failing["status"] = json!({ "code": "STATUS_CODE_ERROR" });
    let mut spans = vec![
        span(1, 0, [0, 100], agent("lead-agent")),
        span(2, 1, [1, 99], agent("lead_agent")),
        span(3, 2, [10, 20], metered("chat")),
        span(4, 2, [20, 60], tool("delegate")),
        failing,
        span(6, 4, [30, 50], agent("helper")),
        // Its clock is behind its parent's.
        span(7, 6, [29, 40], metered("chat")),
        span(8, 2, [60, 70], metered("chat")),
        span(9, 8, [61, 69], json!({ "http.method": "POST" })),
    ];
    let (forward, backward) = (Scratch::new(), Scratch::new());
    forward.import(forward.input("t.json", export(&spans).to_string()));
    spans.reverse();
    // One span a line, and one of them sent twice.
    let lines: Vec<_> =
        spans.iter().chain(&spans[1..2]).map(|span| export(std::slice::from_ref(span))).collect();
    backward.import(backward.input("t.json", jsonl(&lines)));
    assert_eq!(outline(&forward, TRACE), outline(&backward, TRACE));
    assert_snapshot!(outline(&forward, TRACE), @"
    01 lead-agent <
    03 llm_called Succeeded < 01
    04 delegate Succeeded < 03
    05 fetch Failed < 03
    06 helper < 04 05
    07 llm_called Succeeded < 04 06
    06:end result_received Succeeded < 04 07
    08 llm_called Succeeded < 04 05 06:end
    01:end result_received Succeeded < 08
    ");
    assert_eq!(counts(&backward), json!([3, 60, 9]));
    assert_eq!(backward.import_all().sessions[0].new_events, 0);
}

#[test]
fn usage_counts_only_on_the_innermost_span_even_across_imports() {
    let spans = [
        span(1, 0, [0, 9], metered("invoke_agent")),
        span(2, 1, [1, 8], metered("chat")),
        span(3, 2, [2, 7], json!({})),
        span(
            4,
            3,
            [3, 6],
            json!({ "gen_ai.usage.prompt_tokens": 20, "gen_ai.usage.completion_tokens": 3 }),
        ),
    ];
    for batches in [
        vec![&spans[..]],
        vec![&spans[2..], &spans[..2]],
        vec![&spans[..1], &spans[1..3], &spans[3..]],
    ] {
        let scratch = Scratch::new();
        for batch in batches {
            scratch.import(scratch.input("t.json", export(batch).to_string()));
        }
        assert_eq!(counts(&scratch), json!([1, 20, 3]));
        assert_eq!(
            scratch.import(scratch.input("t.json", export(&spans).to_string())).sessions[0]
                .new_steps,
            0
        );
    }
}

#[test]
fn ids_numbers_and_containers_are_read_as_real_exporters_write_them() {
    let plain = [span(1, 0, [0, 5], metered("chat")), span(2, 1, [5, 9], tool("t"))];
    let mut odd = plain.clone();
    for (span, id) in odd.iter_mut().zip(["AAAAAAAAAAE=", "AAAAAAAAAAI="]) {
        (span["traceId"], span["spanId"]) = ("AAAAAAAAAAAAAAAAAAAAqg==".into(), id.into());
        span["endTimeUnixNano"] =
            span["endTimeUnixNano"].as_str().unwrap().parse::<u64>().unwrap().into();
    }
    let odd =
        json!({ "batches": [{ "instrumentationLibrarySpans": [{ "spans": odd }] }] }).to_string();
    let upper = export(&plain).to_string().replace(TRACE, &TRACE.to_uppercase());
    for text in [format!("[{upper}]"), odd.replace("\"25\"", "25")] {
        let scratch = Scratch::new();
        scratch.import(scratch.input("t.json", text));
        assert_eq!(outline(&scratch, TRACE), "01 llm_called Succeeded <\n02 t Succeeded < 01\n");
        assert_eq!(counts(&scratch), json!([1, 20, 3]));
        assert_eq!(scratch.events(TRACE)[2]["data"]["duration_ms"], 4);
    }
}

#[test]
fn a_conversation_is_one_session_and_a_later_trace_follows_the_earlier() {
    let kind = |kind| json!({ "openinference.span.kind": kind, "session.id": "talk", "input.value": "q", "tool.name": "t" });
    let scratch = Scratch::new();
    let first = [
        span(1, 0, [0, 9], kind("CHAIN")),
        span(2, 1, [1, 5], kind("TOOL")),
        span(3, 1, [2, 4], kind("TOOL")),
    ];
    scratch.input("b.json", export(&first).to_string());
    scratch.input(
        "a.json",
        export(&[span(4, 0, [20, 30], kind("LLM"))]).to_string().replace(TRACE, "bb"),
    );
    scratch.import_all();
    assert_snapshot!(outline(&scratch, "talk"), @"
    01 task_assigned <
    02 t Succeeded < 01
    03 t Succeeded < 01
    bb:0000000000000004 llm_called Succeeded < 02 03
    ");
}

#[test]
fn a_trace_joins_its_conversation_once_a_span_names_it() {
    let mut root = agent("lead");
    root["gen_ai.conversation.id"] = "talk".into();
    let spans = [span(2, 1, [1, 2], metered("chat")), span(1, 0, [0, 9], root)];
    for (later, joined) in [(&spans[..], true), (&spans[1..], false)] {
        let scratch = Scratch::new();
        scratch.import(scratch.input("t.json", export(&spans[..1]).to_string()));
        let report = scratch.import(scratch.input("t.json", export(later).to_string()));
        assert_eq!(
            (report.sessions[0].session_id.as_str() == "talk", report.warning_count > 0),
            (joined, true)
        );
        assert_eq!(counts(&scratch), json!([1, 20, 3]));
    }
}

#[test]
fn claude_codes_spans_have_their_own_names_and_a_loop_of_parents_is_no_hang() {
    let named = |name: &str, mut span: Value| {
        span["name"] = format!("claude_code.{name}").into();
        span
    };
    let spans = [
        named(
            "llm_request",
            span(
                1,
                0,
                [0, 1],
                json!({ "input_tokens": 2, "cache_read_tokens": 50, "output_tokens": 7 }),
            ),
        ),
        named("tool", span(2, 0, [2, 5], json!({ "tool_name": "Bash" }))),
        named("tool.execution", span(3, 2, [3, 4], json!({ "success": "false" }))),
        span(4, 5, [6, 7], json!({})),
        span(5, 4, [6, 7], json!({})),
    ];
    let scratch = Scratch::new();
    scratch.import(scratch.input("t.json", export(&spans).to_string()));
    assert_eq!(outline(&scratch, TRACE), "01 llm_called Succeeded <\n02 Bash Failed < 01\n");
    assert_eq!((counts(&scratch), scratch.events(TRACE).len()), (json!([1, 2, 7]), 6));
}

#[test]
fn content_and_cache_writes_are_found_in_span_events_and_other_conventions() {
    let mut chat = span(2, 1, [1, 2], metered("chat"));
    let content = json!([{ "key": "content", "value": { "stringValue": "from an event" } }]);
    chat["events"] = json!([{ "name": "gen_ai.user.message", "attributes": content }]);
    let cached = json!({
        "gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 1,
        "gen_ai.usage.cache_creation.input_tokens": 60, "gen_ai.prompt.0.content": "from a numbered attribute",
    });
    let vercel = json!({ "ai.operationId": "ai.toolCall", "ai.toolCall.name": "weather", "ai.toolCall.args": "from the SDK" });
    let spans = [
        span(1, 0, [0, 9], agent("lead")),
        chat,
        span(3, 1, [3, 4], cached),
        span(4, 1, [5, 6], vercel),
    ];
    let scratch = Scratch::new();
    let report = scratch.import(scratch.input("t.json", export(&spans).to_string()));
    let session = report.sessions[0].session_id.as_str();
    let kept =
        [scratch.texts(session, "prompt"), scratch.texts(session, "input")].concat().concat();
    for text in ["from an event", "from a numbered attribute", "from the SDK"] {
        assert!(kept.contains(text), "{text} is not in {kept}");
    }
    let totals = scratch.totals();
    assert_eq!([&totals["tokens"]["input"], &totals["tokens"]["cache_write"]], [60, 60]);
    assert_eq!(scratch.fields(session, "tool_name"), json!(["weather"]));
}
