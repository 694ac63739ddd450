//! `-v` and `AGENTLOG_LOG`.

use crate::sandbox::{Sandbox, project_file};

fn stderr_with(sandbox: &Sandbox, filter: &str, line: &str) -> String {
    let output = sandbox.command(line).env("AGENTLOG_LOG", filter).output().unwrap();
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn diagnostics_go_to_stderr_only_when_they_are_asked_for() {
    let sandbox = Sandbox::new();
    sandbox.ok_with("append -s s", r#"{"event":"plan"}"#);
    assert_eq!(stderr_with(&sandbox, "", "status --json"), "");
    assert_eq!(sandbox.ok("status --json -v"), sandbox.ok("status --json"));
    for (filter, line) in
        [("", "-v status"), ("debug", "status"), ("agentlog::session=debug", "status")]
    {
        assert!(
            stderr_with(&sandbox, filter, line).contains("DEBUG agentlog::session"),
            "{filter}"
        );
    }
    assert!(!stderr_with(&sandbox, "agentlog::remote=debug", "status").contains("DEBUG"));
    assert!(
        stderr_with(&sandbox, "store=loud", "status").contains("AGENTLOG_LOG: `store=loud` is not")
    );
}

#[test]
fn diagnostics_hold_no_content_and_no_secret() {
    const PRIVATE: &str = "a customer's private address";
    let sandbox = Sandbox::new();
    let line = serde_json::json!({ "event": "plan", "content": { "prompt": PRIVATE } });
    std::fs::write(sandbox.path("lines.jsonl"), line.to_string()).unwrap();
    let lines = [
        "append -s s lines.jsonl".to_owned(),
        "key new auditor".to_owned(),
        format!("judge plan trusted --key auditor.key --reason \"{PRIVATE}\""),
        "cat plan".to_owned(),
        "export csv --content".to_owned(),
        "archive".to_owned(),
        "restore s.tar.gz".to_owned(),
        "push remote".to_owned(),
        format!("import '{}' --content", project_file("examples/revenue")),
    ];
    let said: String = lines.iter().map(|line| stderr_with(&sandbox, "trace", line)).collect();
    assert!(said.contains("committed") && !said.contains("error:"), "{said}");
    let key = std::fs::read_to_string(sandbox.path("auditor.key")).unwrap();
    let prompt = sandbox.ok("cat task_assigned prompt");
    for private in [PRIVATE, &key.trim()[key.trim().len() - 20..], &prompt[..20]] {
        assert!(!said.contains(private), "{private}");
    }
}
