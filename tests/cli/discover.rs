//! `import --discover` and `--watch`, in a scratch home folder.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use serde_json::{Value, json};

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

#[test]
fn a_clients_variable_moves_its_folder() {
    let mut user = User::new();
    let folder = user.folder();
    user.save_claude("usual", &folder, 1);
    user.save("c/projects/p/moved.jsonl", Transcript::new("moved", &folder).prompt("hi").lines());
    user.save("x/sessions/rollout-a.jsonl", rollout(json!({ "id": "a", "cwd": folder }), 1));
    user.variables =
        vec![("CLAUDE_CONFIG_DIR", user.home.path().join("c")), ("CODEX_HOME", "~/x".into())];
    assert_eq!(user.discover(""), json!({ "moved": 1, "a": 1 }));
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
struct Watch(Child);

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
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
        let mut watch =
            Watch(user.command(&format!("import {source} --watch --json")).spawn().unwrap());
        let mut lines = BufReader::new(watch.0.stdout.take().unwrap()).lines();
        let mut next = || gains(&serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap());
        assert_eq!(next(), json!({ "one": 2 }));
        // The client is in the middle of a line.
        let grown =
            Transcript::new("one", &user.folder()).prompt("go on").reply("done").prompt("more");
        let replace = |text: String| fs::rename(user.save("new", text), &path).unwrap();
        replace(grown.lines() + "{\"type\":");
        assert_eq!(next(), json!({ "one": 1 }));
        replace(grown.reply("done").lines());
        assert_eq!(next(), json!({ "one": 1 }));
        let two = user.save("new", Transcript::new("two", &user.folder()).prompt("hi").lines());
        fs::rename(two, path.with_file_name("two.jsonl")).unwrap();
        assert_eq!(next(), json!({ "two": 1 }));
        drop(watch);
        assert_eq!(user.project.json("status")["session_id"], "one");
        assert_eq!(user.project.json("verify")["ok"], true);
    }
}
