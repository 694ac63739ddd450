use serde_json::json;

use super::{import_paths, jsonl};
use crate::testing::Scratch;

#[test]
fn a_file_in_a_known_format_that_is_not_supported_is_named() {
    let said = json!({ "role": "user", "content": "hi" });
    let reply = json!({ "type": "assistant", "session_id": "s", "parent_tool_use_id": null,
        "message": { "id": "m", "model": "claude-x", "content": [] } });
    let cases = [
        (
            "a transcript of Qwen Code",
            jsonl(&[
                json!({ "type": "user", "uuid": "u", "parentUuid": null, "sessionId": "s", "message": { "parts": [] } }),
            ]),
        ),
        (
            "the stream-json output of Qwen Code",
            jsonl(&[
                json!({ "type": "system", "subtype": "init", "session_id": "s", "tools": [], "mcp_servers": [], "qwen_code_version": "1" }),
                reply.clone(),
            ]),
        ),
        (
            "the stream-json output of Amp",
            jsonl(&[
                json!({ "type": "system", "subtype": "init", "session_id": "T-1", "tools": [], "mcp_servers": [] }),
                reply,
            ]),
        ),
        (
            "the stream-json output of Gemini CLI",
            jsonl(&[
                json!({ "type": "init", "session_id": "s", "model": "gemini-x", "timestamp": "" }),
                json!({ "type": "message", "role": "user", "content": "hi" }),
            ]),
        ),
        (
            "the stream-json output of Cursor",
            jsonl(&[
                json!({ "type": "system", "subtype": "init", "session_id": "s", "apiKeySource": "login" }),
                json!({ "type": "user", "session_id": "s", "message": said }),
            ]),
        ),
        ("a transcript of Amp", json!({ "v": 3, "id": "T-1", "messages": [said] }).to_string()),
        (
            "the bare result of `claude -p`",
            json!({ "type": "result", "session_id": "s", "num_turns": 1, "total_cost_usd": 0 })
                .to_string(),
        ),
        (
            "an export of ChatGPT",
            json!([{ "title": "t", "mapping": { "a": { "parent": null } } }]).to_string(),
        ),
        (
            "Cursor's state database",
            "SQLite format 3\0CREATE TABLE ItemTable CREATE TABLE cursorDiskKV".into(),
        ),
        ("an SQLite database of an unknown program", "SQLite format 3\0CREATE TABLE notes".into()),
    ];
    let scratch = Scratch::new();
    for (name, text) in cases {
        let paths = [scratch.input("file", text)];
        let report = import_paths(&scratch.store, &paths, true, &mut drop).unwrap();
        let failure = report.failures[0].to_string();
        assert!(failure.ends_with(&format!("file is {name}, which is not supported")), "{failure}");
    }
    assert!(!scratch.store.root().exists());
}

#[test]
fn such_files_in_a_folder_are_listed_by_format() {
    let scratch = Scratch::new();
    let kiro =
        json!({ "version": "v1", "kind": "Prompt", "data": { "message_id": "m", "content": [] } });
    let files = ["a.jsonl", "b.jsonl"].map(|name| scratch.input(name, kiro.to_string()));
    scratch.input("notes.txt", "nothing");
    scratch.input("exec.jsonl", json!({ "type": "turn.started" }).to_string());
    let report = scratch.import_all();
    assert_eq!(
        json!(report.unsupported),
        json!([{ "name": "a transcript of Kiro CLI", "hint": null, "files": files }])
    );
    assert_eq!(report.skipped_files.len(), 1);
}

#[test]
fn a_file_that_only_resembles_such_a_format_is_not_named() {
    let result =
        json!({ "type": "result", "session_id": "s", "num_turns": 1, "total_cost_usd": 0 });
    let scratch = Scratch::new();
    for records in [
        json!([{ "type": "assistant", "session_id": "s" }, result]),
        json!([{ "type": "system", "subtype": "init", "session_id": "s", "apiKeySource": "none" }]),
        json!([{ "type": "init", "session_id": "s", "model": "other", "timestamp": "" }]),
    ] {
        let path = scratch.input("file", records.to_string());
        assert!(crate::import::formats::unsupported_format(&path).is_none(), "{records}");
    }
}
