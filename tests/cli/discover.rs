//! `import --discover` and `--watch`, in a scratch home folder.

use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::sandbox::Sandbox;
use crate::transcript::Transcript;

/// A project, and a home folder with no variables but those given.
struct User {
    project: Sandbox,
    home: tempfile::TempDir,
    variables: Vec<(&'static str, PathBuf)>,
}

impl User {
    fn new() -> Self {
        Self { project: Sandbox::new(), home: tempfile::tempdir().unwrap(), variables: Vec::new() }
    }

    fn folder(&self) -> String {
        self.project.path("").canonicalize().unwrap().display().to_string()
    }

    fn save(&self, name: &str, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    /// Saves a session of Claude Code with so many prompts.
    fn save_claude(&self, id: &str, folder: &str, prompts: usize) -> PathBuf {
        let turn = |session: Transcript, _| session.prompt("go on").reply("done");
        let session = (0..prompts).fold(Transcript::new(id, folder), turn);
        self.save(&format!(".claude/projects/p/{id}.jsonl"), session.lines())
    }

    /// Puts `text` in place of the file `name` at one stroke, so that a watch sees all of it or none.
    fn replace(&self, name: &str, text: String) {
        fs::rename(self.save("new", text), self.home.path().join(name)).unwrap();
    }

    fn watch(&self, source: &str) -> Watch {
        let mut child = self.command(&format!("import {source} --watch --json")).spawn().unwrap();
        Watch { reports: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.project.command(line);
        command.env_clear().env("HOME", self.home.path()).envs(self.variables.iter().cloned());
        command
    }

    /// What `import --discover` prints with these `flags`, and its exit code.
    fn printed(&self, flags: &str) -> String {
        let output = self.command(&format!("import --discover {flags}")).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let text = text.replace(&self.home.path().display().to_string(), "~");
        format!("{}[{}]", self.project.normalise(&text), output.status.code().unwrap())
    }

    /// The sessions that `import --discover` reads, each with how many steps it gains.
    fn discover(&self, flags: &str) -> Value {
        let output = self.command(&format!("import --discover --json {flags}")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        gains(&serde_json::from_slice(&output.stdout).unwrap())
    }
}

fn gains(report: &Value) -> Value {
    let sessions = report["sessions"].as_array().unwrap().iter();
    sessions.map(|it| (it["session_id"].as_str().unwrap(), it["new_steps"].clone())).collect()
}

fn rollout(header: Value, prompts: usize) -> String {
    let record = |kind, payload| {
        format!(
            "{}\n",
            json!({ "timestamp": "2026-03-02T10:00:00Z", "type": kind, "payload": payload })
        )
    };
    let id = header["id"].clone();
    let prompt = |number| {
        let content = json!([{ "type": "input_text", "text": format!("task {number} of {id}") }]);
        record("response_item", json!({ "type": "message", "role": "user", "content": content }))
    };
    std::iter::once(record("session_meta", header)).chain((0..prompts).map(prompt)).collect()
}

fn all_files(folder: &Path) -> Vec<(PathBuf, std::time::SystemTime)> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().map(Result::unwrap);
    entries
        .map(|entry| (entry.path().into(), entry.metadata().unwrap().modified().unwrap()))
        .collect()
}

#[test]
fn it_imports_this_projects_sessions_and_says_what_it_left_out() {
    let user = User::new();
    let folder = user.folder();
    user.save_claude("here", &folder, 1);
    user.save_claude("below", &format!("{folder}/src"), 1);
    user.save_claude("beside", &format!("{folder}-old"), 1);
    user.save(
        ".codex/sessions/2026/03/02/rollout-a.jsonl",
        rollout(json!({ "id": "a", "cwd": folder }), 1),
    );
    user.save(".codex/archived_sessions/rollout-b.jsonl", rollout(json!({ "id": "b" }), 1));
    user.save(".codex/sessions/auth.json", "{ not to be opened");
    let before = all_files(user.home.path());
    let printed = ["--content", "--content", "--all"].map(|flags| user.printed(flags));
    insta::assert_snapshot!(printed.join("\n"), @r"
    claude-code  2 sessions in ~/.claude/projects: 2 new
    codex        1 session in ~/.codex/sessions: 1 new
    note: left out 1 session of other projects; --all imports those too
    note: left out 1 session of no known project; --all imports those too
    hint: `agentlog sessions` lists them
    [0]
    claude-code  2 sessions in ~/.claude/projects: nothing new
    codex        1 session in ~/.codex/sessions: nothing new
    note: left out 1 session of other projects; --all imports those too
    note: left out 1 session of no known project; --all imports those too
    [0]
    claude-code  3 sessions in ~/.claude/projects: 1 new
    codex        2 sessions in ~/.codex/archived_sessions and 1 more place: 1 new
    note: prompts, arguments and outputs were not kept; import again with --content to add them
    hint: `agentlog sessions` lists them
    [0]
    ");
    assert_eq!(all_files(user.home.path()), before);
}

#[test]
fn with_nothing_to_find_it_says_so_and_makes_no_store() {
    let user = User::new();
    assert_eq!(user.printed(""), "note: found no session that began in .\n[0]");
    assert_eq!(fs::read_dir(user.project.path(".agentlog")).unwrap().count(), 0);
}

/// A file that holds one prompt, in a session that began in `folder`. `name` is its agent's, or `cline-task`.
fn small_session(name: &str, folder: &str) -> Vec<u8> {
    let time = "2026-03-02T10:00:00Z";
    let text = match name {
        "claude-code" => Transcript::new(name, folder).prompt("hi").lines(),
        "codex" => rollout(json!({ "id": name, "cwd": folder }), 1),
        "copilot-cli" => lines([
            json!({ "type": "session.start", "id": "a", "data": { "sessionId": name, "context": { "cwd": folder } } }),
            json!({ "type": "user.message", "id": "b", "data": { "content": "hi" } }),
        ]),
        "pi" => lines([
            json!({ "type": "session", "version": 3, "id": name, "timestamp": time, "cwd": folder }),
            json!({ "type": "message", "id": "a", "parentId": null, "message": { "role": "user", "content": "hi", "timestamp": 1 } }),
        ]),
        "gemini-cli" => gemini_chat(name, folder),
        "cursor" => lines([
            json!({ "role": "user", "message": { "content": [{ "type": "text", "text": "hi" }] } }),
        ]),
        "cline" => lines([json!({
            "version": 1, "updated_at": time, "agent": "lead", "sessionId": name,
            "messages": [{ "id": "a", "role": "user", "content": "hi", "ts": 1 }],
        })]),
        "cline-task" => {
            let details = format!(
                "<environment_details>\n# Current Working Directory ({folder}) Files\n</environment_details>"
            );
            let parts = ["<task>\nhi\n</task>", &details]
                .map(|text| json!({ "type": "text", "text": text }));
            lines([json!([{ "role": "user", "content": parts }])])
        }
        "aider" => format!(
            "# aider chat started at 2026-03-02 10:00:00\n\n> Git working dir: {folder}\n\n#### hi\n"
        ),
        "opencode" => return opencode_database(folder),
        _ => unreachable!("no session of {name}"),
    };
    text.into_bytes()
}

fn lines<const N: usize>(records: [Value; N]) -> String {
    records.map(|record| format!("{record}\n")).concat()
}

fn gemini_chat(id: &str, folder: &str) -> String {
    lines([
        json!({ "sessionId": id, "projectHash": const_hex::encode(Sha256::digest(folder)) }),
        json!({ "id": "a", "type": "user", "content": "hi" }),
    ])
}

fn opencode_database(folder: &str) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let script = format!(
        r#"
        CREATE TABLE session (id, parent_id, directory, version, time_created);
        CREATE TABLE message (id, session_id, time_created, time_updated, data);
        CREATE TABLE part (id, message_id, session_id, time_created, time_updated, data);
        INSERT INTO session VALUES ('ses_a', NULL, '{folder}', '1.2.0', 1);
        INSERT INTO message VALUES ('msg_a', 'ses_a', 1, 1, '{{"role": "user", "time": {{"created": 1}}}}');
        INSERT INTO part VALUES ('prt_a', 'msg_a', 'ses_a', 1, 1, '{{"type": "text", "text": "hi"}}');
        "#
    );
    rusqlite::Connection::open(file.path()).unwrap().execute_batch(&script).unwrap();
    fs::read(file.path()).unwrap()
}

fn dashed(folder: &str) -> String {
    folder.replace(|it: char| !it.is_ascii_alphanumeric(), "-")
}

#[test]
fn each_agent_is_found_in_its_usual_place_and_where_its_variables_say() {
    // Each row has a variable, the path that it stands for, and the rest of a transcript's path.
    #[rustfmt::skip]
    let mut places = vec![
        ("aider", "AIDER_CHAT_HISTORY_FILE", "PROJECT/.aider.chat.history.md", ""),
        ("claude-code", "CLAUDE_CONFIG_DIR", ".claude", "/projects/p/s.jsonl"),
        ("cline", "CLINE_DIR", ".cline", "/data/sessions/s/s.messages.json"),
        ("cline", "CLINE_DATA_DIR", ".cline/data", "/sessions/s/s.messages.json"),
        ("cline", "CLINE_SESSION_DATA_DIR", ".cline/data/sessions", "/s/s.messages.json"),
        ("cline-task", "CLINE_DIR", ".cline", "/data/tasks/1/api_conversation_history.json"),
        ("codex", "CODEX_HOME", ".codex", "/sessions/2026/03/02/rollout-s.jsonl"),
        ("copilot-cli", "COPILOT_HOME", ".copilot", "/session-state/s/events.jsonl"),
        ("cursor", "CURSOR_DATA_DIR", ".cursor", "/projects/DASHED/agent-transcripts/s/s.jsonl"),
        ("gemini-cli", "GEMINI_CLI_HOME", ".", "/.gemini/tmp/p/chats/session-s.jsonl"),
        ("opencode", "XDG_DATA_HOME", ".local/share", "/opencode/opencode.db"),
        ("opencode", "OPENCODE_DB", ".local/share/opencode/opencode.db", ""),
        ("pi", "PI_CODING_AGENT_DIR", ".pi/agent", "/sessions/p/s.jsonl"),
        ("pi", "PI_CODING_AGENT_SESSION_DIR", ".pi/agent/sessions/p", "/s.jsonl"),
    ];
    if cfg!(target_os = "linux") {
        let task =
            "/Code/User/globalStorage/saoudrizwan.claude-dev/tasks/1/api_conversation_history.json";
        places.push(("cline-task", "XDG_CONFIG_HOME", ".config", task));
    }
    for (name, variable, usual, rest) in places {
        for is_moved in [false, true] {
            let mut user = User::new();
            let folder = user.folder();
            let path = format!("{}{rest}", if is_moved { "moved" } else { usual });
            let path = path.replace("PROJECT", &folder).replace("DASHED", &dashed(&folder));
            user.save(&path, small_session(name, &folder));
            if name == "cline" {
                user.save(&path.replace(".messages", ""), lines([json!({ "cwd": folder })]));
            }
            user.variables.extend(is_moved.then(|| (variable, user.home.path().join("moved"))));
            let printed = user.printed("");
            let found = format!("{}  1 session in ", name.trim_end_matches("-task"));
            assert!(
                printed.starts_with(&found) && printed.contains(": 1 new\n"),
                "{path}: {printed}"
            );
            assert!(user.project.ok("replay --json").contains("task_assigned"), "{path}");
        }
    }
}

#[test]
fn a_variable_hides_the_usual_place_and_may_start_with_a_tilde() {
    let mut user = User::new();
    user.save_claude("usual", &user.folder(), 1);
    user.save(
        "c/projects/p/s.jsonl",
        Transcript::new("moved", &user.folder()).prompt("hi").lines(),
    );
    user.variables = vec![("CLAUDE_CONFIG_DIR", "~/c".into())];
    assert_eq!(user.discover(""), json!({ "moved": 1 }));
}

#[cfg(unix)]
#[test]
fn a_project_is_known_through_a_link_a_digest_or_dashes() {
    let user = User::new();
    // The names of the usual scratch folders start with a dot, which hides them.
    let outer = tempfile::Builder::new().prefix("code").tempdir().unwrap();
    let outer = outer.path().canonicalize().unwrap();
    for name in ["my app/.git", "my app/src", "my app/old", "my-app-old", "my-app-new"] {
        fs::create_dir_all(outer.join(name)).unwrap();
    }
    std::os::unix::fs::symlink("my app", outer.join("link")).unwrap();
    let path = |name: &str| outer.join(name).display().to_string();
    user.save_claude("linked", &path("link/src/"), 1);
    for (id, name) in [("below", "my app/src"), ("beside", "my-app-new")] {
        user.save(&format!(".gemini/tmp/p/chats/{id}.jsonl"), gemini_chat(id, &path(name)));
    }
    for (id, name) in [("in", "my app/src"), ("out", "my-app-new"), ("either", "my-app-old")] {
        let file = format!(".cursor/projects/{}/agent-transcripts/{id}.jsonl", dashed(&path(name)));
        user.save(&file, small_session("cursor", ""));
    }
    let mut command = user.command("import --discover --json");
    command.current_dir(path("my app")).env("AGENTLOG_STORE", user.project.path(".agentlog"));
    let report: Value = serde_json::from_slice(&command.output().unwrap().stdout).unwrap();
    assert_eq!(gains(&report), json!({ "linked": 2, "below": 1, "in": 1 }));
    let left_out = ["in_other_projects", "in_unknown_projects"].map(|it| &report["discovered"][it]);
    assert_eq!(left_out, [2, 1]);
}

#[test]
fn a_store_with_another_name_does_not_make_its_folder_the_project() {
    let user = User::new();
    fs::create_dir(user.project.path("app")).unwrap();
    user.save_claude("here", &format!("{}/app", user.folder()), 1);
    user.save_claude("beside", &format!("{}/other", user.folder()), 1);
    let mut command = user.command("--store ../logs import --discover --json");
    let output = command.current_dir(user.project.path("app")).output().unwrap();
    assert_eq!(gains(&serde_json::from_slice(&output.stdout).unwrap()), json!({ "here": 2 }));
}

#[test]
fn a_session_that_the_store_did_not_take_is_not_called_old() {
    let user = User::new();
    user.save_claude("one", &user.folder(), 1);
    user.discover("");
    user.save_claude("one", &user.folder(), 2);
    fs::write(user.project.path(".agentlog/sessions/one/events.jsonl"), "damaged\n").unwrap();
    let printed = user.printed("");
    assert!(printed.contains("1 session in ~/.claude/projects: 1 not imported\n"), "{printed}");
}

#[test]
fn only_what_has_changed_is_read_again() {
    let user = User::new();
    user.save_claude("one", &user.folder(), 1);
    user.save_claude("two", &user.folder(), 1);
    assert_eq!(user.discover(""), json!({ "one": 2, "two": 2 }));
    assert_eq!(user.discover(""), json!({}));
    user.save_claude("two", &user.folder(), 3);
    assert_eq!(user.discover(""), json!({ "two": 4 }));
    // The content is still to be added, and a lost session to be imported again.
    assert_eq!(user.discover("--content"), json!({ "one": 0, "two": 0 }));
    assert!(user.project.ok("replay -s one").contains("go on"));
    fs::remove_dir_all(user.project.path(".agentlog/sessions/one")).unwrap();
    assert_eq!(user.discover("--content"), json!({ "one": 2 }));
    let cache = all_files(&user.project.path(".agentlog/cache/seen-files"));
    let texts = cache.iter().filter_map(|(path, _)| fs::read(path).ok());
    assert!(
        texts
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .all(|it| !it.contains(".claude"))
    );
}

#[test]
fn a_subagent_that_has_grown_is_read_with_its_unchanged_parents() {
    let user = User::new();
    let child_of = |id: &str, parent: &str| json!({ "id": id, "source": { "subagent": { "thread_spawn": { "parent_thread_id": parent } } } });
    let save = |id, header, prompts| {
        user.save(&format!(".codex/sessions/rollout-{id}.jsonl"), rollout(header, prompts))
    };
    save("root", json!({ "id": "root", "cwd": user.folder() }), 1);
    save("child", child_of("child", "root"), 1);
    save("grandchild", child_of("grandchild", "child"), 1);
    assert_eq!(user.discover(""), json!({ "root": 5 }));
    save("grandchild", child_of("grandchild", "child"), 2);
    assert_eq!(user.discover(""), json!({ "root": 1 }));
}

#[test]
fn a_removed_session_is_not_brought_back() {
    let user = User::new();
    user.save_claude("private", &user.folder(), 1);
    user.discover("");
    user.project.ok("remove -s private --by dpo --reason asked");
    let left_out = "left out 1 session removed from this store";
    assert!(user.printed("").contains(left_out));
    user.save_claude("private", &user.folder(), 2);
    assert!(user.printed("").contains(left_out));
    assert_eq!(user.project.json("sessions")["sessions"], json!([]));
}

#[test]
fn a_damaged_file_does_not_stop_the_others() {
    let user = User::new();
    user.save(".claude/projects/p/bad.jsonl", "{\"type\":\"user\",\n\0\0");
    user.save(".claude/projects/p/empty.jsonl", "");
    user.save_claude("good", &user.folder(), 1);
    let printed = user.printed("");
    assert!(
        printed.starts_with("claude-code  1 session in ~/.claude/projects: 1 new"),
        "{printed}"
    );
    assert!(printed.contains("warning: ~/.claude/projects/p/bad.jsonl: passed over"), "{printed}");
}

/// Ends a watch, even if its test fails.
struct Watch {
    child: Child,
    reports: Lines<BufReader<ChildStdout>>,
}

impl Watch {
    /// The sessions in its next report, each with how many steps it gained.
    fn next(&mut self) -> Value {
        gains(&serde_json::from_str(&self.reports.next().unwrap().unwrap()).unwrap())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
fn a_watch_adds_each_change_and_leaves_the_current_session_alone() {
    for by_path in [false, true] {
        let user = User::new();
        let path = user.save_claude("one", &user.folder(), 1);
        let source = if by_path {
            path.parent().unwrap().display().to_string()
        } else {
            "--discover".into()
        };
        let mut watch = user.watch(&source);
        assert_eq!(watch.next(), json!({ "one": 2 }));
        // The client is in the middle of a line.
        let grown =
            Transcript::new("one", &user.folder()).prompt("go on").reply("done").prompt("more");
        let replace = |text| user.replace(".claude/projects/p/one.jsonl", text);
        replace(grown.lines() + "{\"type\":");
        assert_eq!(watch.next(), json!({ "one": 1 }));
        replace(grown.reply("done").lines());
        assert_eq!(watch.next(), json!({ "one": 1 }));
        let two = Transcript::new("two", &user.folder()).prompt("hi");
        user.replace(".claude/projects/p/two.jsonl", two.lines());
        assert_eq!(watch.next(), json!({ "two": 1 }));
        drop(watch);
        assert_eq!(user.project.json("status")["session_id"], "one");
        assert_eq!(user.project.json("verify")["ok"], true);
    }
}

#[test]
fn a_watch_outlasts_a_file_that_is_gone() {
    let user = User::new();
    let [one, two] = ["one", "two"].map(|id| user.save_claude(id, &user.folder(), 1));
    let mut watch = user.watch(&format!("{} {}", one.display(), two.display()));
    assert_eq!(watch.next(), json!({ "one": 2, "two": 2 }));
    fs::remove_file(one).unwrap();
    let grown = Transcript::new("two", &user.folder()).prompt("go on").reply("done").prompt("more");
    user.replace(".claude/projects/p/two.jsonl", grown.lines());
    assert_eq!(watch.next(), json!({ "two": 1 }));
}

#[test]
fn a_watch_waits_for_what_an_edit_of_gemini_cli_did() {
    const CHAT: &str = ".gemini/tmp/p/chats/session-s.jsonl";
    let user = User::new();
    let chat_with = |status: &str, display: Value| {
        let arguments = json!({ "file_path": "a.txt", "content": "asked" });
        let call = json!({ "id": "c", "name": "write_file", "args": arguments, "status": status, "resultDisplay": display });
        let response =
            json!({ "id": "b", "type": "gemini", "content": "Yes.", "toolCalls": [call] });
        gemini_chat("s", &user.folder()) + &lines([response])
    };
    let path = user.save(CHAT, chat_with("scheduled", Value::Null));
    // A person has been asked, and has not answered for a minute.
    let asked =
        fs::metadata(&path).unwrap().modified().unwrap() - std::time::Duration::from_secs(60);
    fs::File::options().write(true).open(path).unwrap().set_modified(asked).unwrap();
    let mut watch = user.watch("--discover --content");
    assert_eq!(watch.next(), json!({ "s": 2 }));
    user.replace(CHAT, chat_with("success", json!({ "newContent": "as changed by the person" })));
    assert_eq!(watch.next(), json!({ "s": 1 }));
    assert!(user.project.ok("changes").contains("+as changed by the person"));
}

#[test]
fn a_watch_waits_while_cline_rewrites_a_document() {
    let user = User::new();
    let lead =
        user.save(".cline/data/sessions/cline/cline.messages.json", small_session("cline", ""));
    let mut watch = user.watch("--discover --all");
    assert_eq!(watch.next(), json!({ "cline": 1 }));
    user.save(".cline/data/sessions/cline/agent.messages.json", "");
    let mut document: Value = serde_json::from_slice(&fs::read(lead).unwrap()).unwrap();
    let reply = json!({ "id": "b", "role": "assistant", "content": "done", "ts": 2 });
    document["messages"].as_array_mut().unwrap().push(reply);
    let written = std::time::Instant::now();
    user.replace(".cline/data/sessions/cline/cline.messages.json", lines([document]));
    // A document that stays empty holds nothing up once the agent is idle.
    assert_eq!(watch.next(), json!({ "cline": 1 }));
    assert!(written.elapsed().as_secs() >= 2);
}
