//! The task folders of Cline's older versions.

use serde_json::{Value, json};

use crate::import::import_paths;
use crate::testing::Scratch;

const SESSION: &str = "cline-task-1767528000000";
const DETAILS: &str =
    "<environment_details>\n# Current Working Directory (/project) Files\n</environment_details>";

/// Both files of a task.
#[derive(Clone, Default)]
struct Task {
    shown: Vec<Value>,
    history: Vec<Value>,
    /// The time of the last shown message.
    time: u64,
}

impl Task {
    fn show(&mut self, how: &str, kind: &str, text: impl ToString) {
        self.time += 1;
        let (text, index) = (text.to_string(), self.history.len() as i64 - 1);
        let model = json!({ "modelId": "small", "providerId": "openai" });
        self.shown.push(json!({
            "ts": self.time, "type": how, how: kind, "text": text,
            "conversationHistoryIndex": index, "modelInfo": model,
        }));
    }

    /// Adds a request of these `parts`, and the blocks of its reply.
    fn request(&mut self, parts: &[&str], reply: Value) {
        let parts = [parts, &[DETAILS]].concat();
        let request = parts.join("\n\n");
        let details =
            json!({ "request": request, "tokensIn": 100, "tokensOut": 20, "cacheReads": 10 });
        self.show("say", "api_req_started", details);
        let blocks: Vec<_> =
            parts.iter().map(|text| json!({ "type": "text", "text": text })).collect();
        self.history.push(json!({ "role": "user", "content": blocks }));
        self.history.push(json!({ "role": "assistant", "content": reply }));
    }

    fn save(&self, scratch: &Scratch, has_shown: bool, has_history: bool) {
        for (name, messages, is_wanted) in [
            ("ui_messages", &self.shown, has_shown),
            ("api_conversation_history", &self.history, has_history),
        ] {
            if is_wanted {
                scratch.input(&format!("1767528000000/{name}.json"), json!(messages).to_string());
            }
        }
    }

    fn imported(&self, has_shown: bool, has_history: bool) -> Scratch {
        let scratch = Scratch::new();
        self.save(&scratch, has_shown, has_history);
        assert_eq!(scratch.import_all().sessions.len(), 1);
        scratch
    }
}

/// A task after each of its requests.
fn states() -> Vec<Task> {
    let (mut task, mut states) = (Task::default(), Vec::new());
    task.show("say", "text", "go");
    let write =
        "First.\n<write_to_file>\n<path>a</path>\n<content>\nx\n</content>\n</write_to_file>";
    task.request(&["<task>\ngo\n</task>"], json!(write));
    task.show("ask", "tool", json!({ "tool": "newFileCreated", "path": "a", "content": "x" }));
    states.push(task.clone());
    let saved = "The content was successfully saved to a.\n\n<final_file_content path=\"a\">\nx\n\n</final_file_content>";
    let command = json!({ "type": "tool_use", "id": "t", "name": "execute_command", "input": { "command": "b" } });
    task.request(&["[write_to_file for 'a'] Result:", saved], json!([command]));
    task.show("say", "command", "b");
    states.push(task.clone());
    let diff = "------- SEARCH\nx\n=======\ny\n+++++++ REPLACE";
    let edit =
        format!("<replace_in_file>\n<path>a</path>\n<diff>\n{diff}\n</diff>\n</replace_in_file>");
    task.request(
        &["[execute_command for 'b'] Result:\nCommand failed with exit code 3."],
        json!(edit),
    );
    task.show("ask", "tool", json!({ "tool": "editedExistingFile", "path": "a", "content": diff }));
    task.show("say", "user_feedback", "leave it");
    states.push(task.clone());
    let feedback = "The user provided the following feedback:\n<feedback>\nleave it\n</feedback>";
    let denied = "[replace_in_file for 'a'] Result:\nThe user denied this operation.";
    task.request(
        &[feedback, denied],
        json!("<attempt_completion><result>Done.</result></attempt_completion>"),
    );
    task.show("say", "completion_result", "Done.");
    states.push(task);
    states
}

fn work() -> Task {
    states().pop().unwrap()
}

#[test]
fn a_folder_gives_one_session_with_the_facts_of_both_files() {
    let scratch = work().imported(true, true);
    assert_eq!(
        scratch.outline(SESSION),
        "\
shown:1 task_assigned <
request:2:context context_added < shown:1
request:2 llm_called < request:2:context
call:2.1 write_to_file Succeeded < request:2
request:4:context context_added < call:2.1
request:4 llm_called < request:4:context
call:4.1 execute_command Failed < request:4
request:6:context context_added < call:4.1
request:6 llm_called < request:6:context
call:6.1 replace_in_file Failed < call:2.1 request:6
shown:8 task_assigned < call:6.1
request:9:context context_added < shown:8
request:9 llm_called < request:9:context
call:9.1 attempt_completion Succeeded < request:9
"
    );
    assert_eq!(
        scratch.fields(SESSION, "usage")[0],
        json!({ "input": 90, "output": 20, "cache_read": 10 })
    );
    assert_eq!(scratch.fields(SESSION, "decided_by"), json!(["person", "settings", "person"]));
    assert_eq!(scratch.fields(SESSION, "created_file"), json!([true]));
    assert_eq!(scratch.texts(SESSION, "path")[0], "/project/a");
}

#[test]
fn either_file_alone_gives_the_prompts_calls_and_outcomes() {
    for (has_shown, has_history) in [(true, true), (true, false), (false, true)] {
        let scratch = work().imported(has_shown, has_history);
        assert_eq!(scratch.texts(SESSION, "prompt"), ["go", "leave it"]);
        assert_eq!(scratch.fields(SESSION, "success"), json!([true, false, false, true]));
        assert_eq!(scratch.fields(SESSION, "exit_code"), json!([3]));
        let calls = scratch.texts(SESSION, "input_normalized");
        assert_eq!(calls[0], json!({ "content": "x\n", "file_path": "a" }).to_string());
        assert!(calls[1].contains(r#""new_string":"y\n","old_string":"x\n""#), "{calls:?}");
    }
}

#[test]
fn a_rewritten_task_adds_only_what_is_new() {
    for (has_shown, has_history) in [(true, true), (true, false), (false, true)] {
        let (whole, grown) = (work().imported(has_shown, has_history), Scratch::new());
        for task in states() {
            task.save(&grown, has_shown, has_history);
            grown.import_all();
        }
        assert_eq!(grown.outline(SESSION), whole.outline(SESSION));
        assert_eq!(grown.totals(), whole.totals());
    }
}

#[test]
fn a_restored_checkpoint_is_a_rewind_whose_deleted_tokens_count_once() {
    let mut restored = Task { time: 100, ..states().remove(1) };
    restored.show("say", "deleted_api_reqs", json!({ "tokensIn": 200, "tokensOut": 40 }));
    restored.show("say", "user_feedback", "another way");
    let followed = work().imported(true, true);
    restored.save(&followed, true, true);
    followed.import_all();
    for scratch in [followed, restored.imported(true, true)] {
        assert_eq!(scratch.import_all().sessions[0].new_events, 0);
        assert_eq!(scratch.fields(SESSION, "rewind"), json!([true]));
        assert_eq!(scratch.totals()["tokens"]["output"], 80);
    }
}

#[test]
fn failed_and_cancelled_requests_are_no_model_calls() {
    let mut task = Task::default();
    task.show("say", "task", "go");
    task.show(
        "say",
        "api_req_started",
        json!({ "cancelReason": "streaming_failed", "tokensIn": 0 }),
    );
    task.show("say", "api_req_started", json!({ "cancelReason": "user_cancelled" }));
    task.request(
        &["<task>\ngo\n</task>"],
        json!("<summarize_task><context>short</context></summarize_task>"),
    );
    task.request(&["[summarize_task] Result:\nGo on."], json!("Done."));
    task.show("say", "hologram", "");
    let scratch = task.imported(true, true);
    let totals = scratch.totals();
    assert_eq!([&totals["llm_calls"], &totals["errors"], &totals["checkpoints"]], [2, 1, 1]);
    assert!(
        scratch
            .fields(SESSION, "context_type")
            .as_array()
            .unwrap()
            .contains(&json!("interruption"))
    );
    assert_eq!(scratch.gaps(SESSION), ["record_not_understood hologram"]);
}

#[test]
fn a_task_of_roo_code_is_not_claimed() {
    let (scratch, mut task) = (Scratch::new(), Task::default());
    task.show("say", "api_req_started", json!({ "apiProtocol": "openai" }));
    let path = scratch.input("ui_messages.json", json!(task.shown).to_string());
    let report = import_paths(&scratch.store, &[path], true, &mut drop).unwrap();
    assert_eq!((report.sessions.len(), report.failures.len()), (0, 1));
}

#[test]
fn an_early_task_of_roo_code_is_told_by_its_mode() {
    let details =
        "<environment_details>\n# Current Mode\n<slug>code</slug>\n</environment_details>";
    let request = format!("<task>\ngo\n</task>\n\n{details}");
    let mut task = Task::default();
    task.show("say", "text", "go");
    task.show("say", "api_req_started", json!({ "request": request }));
    task.history.push(json!({ "role": "user", "content": request }));
    for has_shown in [true, false] {
        let scratch = Scratch::new();
        let name = if has_shown { "ui_messages" } else { "api_conversation_history" };
        let messages = if has_shown { &task.shown } else { &task.history };
        let path = scratch.input(&format!("{name}.json"), json!(messages).to_string());
        let report = import_paths(&scratch.store, &[path], true, &mut drop).unwrap();
        assert_eq!((report.sessions.len(), report.failures.len()), (0, 1));
    }
}

#[test]
fn a_call_whose_element_is_not_closed_counts_if_it_was_run() {
    let reply = "<thinking>\nWhy not.\n</thinking>\n<execute_command>\n<command>git push</command>";
    let imported = |next: &str| {
        let mut task = Task::default();
        task.request(&["<task>\ngo\n</task>"], json!(reply));
        task.request(&[next], json!("Done."));
        task.imported(false, true)
    };
    let run = imported("[execute_command for 'git push'] Result:\nCommand executed.");
    assert_eq!(run.texts(SESSION, "input"), [r#"{"command":"git push"}"#]);
    assert_eq!(run.texts(SESSION, "thinking"), ["Why not."]);
    assert!(imported("[TASK RESUMPTION] Go on.").texts(SESSION, "input").is_empty());
}
