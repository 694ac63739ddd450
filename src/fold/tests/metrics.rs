//! What the metrics fold counts, and what it leaves as not recorded.

use serde_json::{Value, json};

use super::TestHistory;
use crate::fold::{Fold, MetricsFold};

fn metrics(lines: &[Value]) -> Value {
    let mut fold = MetricsFold::default();
    TestHistory::of(lines).events.iter().for_each(|event| fold.step(event.get()).unwrap());
    json!(fold.finish(None))
}

fn event(kind: &str, minute: u32, data: Value) -> Value {
    json!({ "event": kind, "timestamp": format!("2026-01-04T12:{minute:02}:00Z"), "data": data })
}

#[test]
fn every_figure_is_counted() {
    let got = metrics(&[
        event("session_started", 0, json!({})),
        event("agent_spawned", 1, json!({ "agent_id": "a", "agent_type": "coder" })),
        event("agent_spawned", 1, json!({ "agent_id": "b" })),
        event(
            "llm_called",
            2,
            json!({ "name": "call", "usage": { "input": 10, "output": 1, "cache_read": 100 } }),
        ),
        event(
            "step_amended",
            2,
            json!({ "subject": "@call", "usage": { "input": 10, "output": 5, "cache_read": 100 } }),
        ),
        event("llm_called", 2, json!({ "usage": { "input": 7, "output": 3, "estimated": true } })),
        event("llm_called", 2, json!({ "inferred": true })),
        event("tool_called", 3, json!({ "name": "late", "tool_name": "bash" })),
        event("tool_called", 3, json!({ "tool_name": "bash", "success": true })),
        event("step_amended", 4, json!({ "subject": "@late", "exit_code": 2 })),
        event("result_received", 5, json!({ "agent_id": "a", "status": "failed" })),
        event("result_received", 6, json!({ "agent_id": "a", "status": "success" })),
        event("result_received", 6, json!({ "agent_id": "b", "status": "timeout" })),
        event("iteration_started", 7, json!({})),
        event("checkpoint_saved", 8, json!({})),
        event("error_occurred", 9, json!({})),
        event("session_ended", 15, json!({})),
        event("verdict_recorded", 59, json!({ "subject": "@late", "verdict": "failed" })),
    ]);
    let expected = json!({
        "session_id": null, "started_at": "2026-01-04T12:00:00.000Z", "ended_at": "2026-01-04T12:15:00.000Z",
        "status": null, "duration_ms": 900_000,
        "agents": { "spawned": 2, "succeeded": 1, "failed": 1, "by_type": { "coder": 1, "unknown": 1 } },
        "tools": { "total_calls": 2, "failed": 1, "by_tool": { "bash": 2 } },
        "llm_calls": 2,
        "tokens": {
            "input": 10, "output": 5, "cache_read": 100, "cache_write": null,
            "estimated_input": 7, "estimated_output": 3, "total": 125,
        },
        "iterations": 1, "checkpoints": 1, "errors": 1,
    });
    assert_eq!(got, expected);
}

#[test]
fn what_was_not_recorded_is_null() {
    let got = metrics(&[event("tool_called", 0, json!({ "untimed": true }))]);
    for figure in [
        "/tools/failed",
        "/llm_calls",
        "/tokens/input",
        "/tokens/total",
        "/started_at",
        "/duration_ms",
    ] {
        assert_eq!(got.pointer(figure), Some(&Value::Null), "{figure}");
    }
}
