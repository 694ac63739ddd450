//! `agentlog changes`, with each patch given to the real `git apply`.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;
use crate::transcript::Transcript;

/// The calls of Claude Code's file tools, as it records them. A relative path starts from the session's folder.
trait FileTools: Sized {
    fn create(self, path: &str, text: &str) -> Self;
    fn edit(self, path: &str, before: &str, old: &str, new: &str) -> Self;
    fn read(self, path: &str, text: &str) -> Self;
}

impl FileTools for Transcript {
    fn create(self, path: &str, text: &str) -> Self {
        self.call(
            "Write",
            json!({ "file_path": path, "content": text }),
            "File created successfully at: it",
        )
    }

    fn edit(self, path: &str, before: &str, old: &str, new: &str) -> Self {
        let input = json!({ "file_path": path, "old_string": old, "new_string": new });
        self.call_with("Edit", input, json!({ "content": "ok" }), json!({ "originalFile": before }))
    }

    fn read(self, path: &str, text: &str) -> Self {
        let file = json!({ "content": text, "startLine": 1, "numLines": 1, "totalLines": 1 });
        self.call_with(
            "Read",
            json!({ "file_path": path }),
            json!({ "content": "ok" }),
            json!({ "file": file }),
        )
    }
}

fn session() -> Transcript {
    Transcript::new("s", "/p").prompt("Go")
}

fn imported(transcript: &Transcript) -> Sandbox {
    let sandbox = Sandbox::new();
    transcript.import(&sandbox, "--content");
    sandbox
}

/// Each file of the answer on a line: its path, change, certainty and reasons.
fn summary(sandbox: &Sandbox, flags: &str) -> Vec<String> {
    let line = |file: &Value| {
        let reasons = file["doubts"].as_array().unwrap().iter().map(|doubt| &doubt["reason"]);
        let words = [&file["path"], &file["change"], &file["certainty"]].into_iter().chain(reasons);
        words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    sandbox.json(&format!("changes {flags}"))["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

/// Applies the current session's patch to a folder with the files `before`, and checks that it leaves just those `after`.
fn assert_applies(
    sandbox: &Sandbox,
    before: &[(&str, &str)],
    after: &[(&str, &str)],
) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in before {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let (patch, patch_file) = (sandbox.ok("changes"), sandbox.path(".agentlog/net.patch"));
    fs::write(&patch_file, &patch).unwrap();
    let mut git = Command::new("git");
    git.env("GIT_CEILING_DIRECTORIES", folder.path().parent().unwrap()).env_remove("GIT_DIR");
    git.args(["-c", "core.autocrlf=false", "apply", "--whitespace=nowarn"]).arg(patch_file);
    let output = git.current_dir(folder.path()).output().unwrap();
    assert!(output.status.success(), "{patch}{}", String::from_utf8_lossy(&output.stderr));
    for (name, text) in after {
        assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), *text, "{name}");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), after.len(), "{patch}");
    folder
}

/// The hash of the last call of the current session.
fn last_call(sandbox: &Sandbox) -> String {
    let log = sandbox.ok("replay --json");
    let mut events = log.lines().rev().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.find(|event| event["event"] == "tool_called").unwrap()["hash"].as_str().unwrap().into()
}

#[test]
fn git_applies_every_kind_of_change() {
    let sandbox = imported(
        &session()
            .create("empty file", "")
            .create("naïve \"x\".txt", "\u{1b}[2J\n")
            .create("run.sh", "ls")
            .shell("chmod +x run.sh", "")
            .edit("two words", "a\nb", "b", "c\n")
            .read("dos", "a\r\nb\r\n")
            .edit("dos", "a\nb\n", "a\nb", "a\nx\ny")
            .read("gone", "old\n")
            .read("blank", "")
            .shell("rm gone blank && git mv a.c b.c && mv unread.c 'un read.c'", "")
            .edit("b.c", "1\n2\n", "2", "3")
            .edit("same", "x\n", "x", "y")
            .edit("same", "y\n", "y", "x")
            .create("scratch", "t\n")
            .shell("rm scratch", "")
            .shell("ls; git status | head", ""),
    );
    let before = [
        ("two words", "a\nb"),
        ("dos", "a\r\nb\r\n"),
        ("gone", "old\n"),
        ("blank", ""),
        ("a.c", "1\n2\n"),
        ("unread.c", "u\n"),
    ];
    let after = [
        ("empty file", ""),
        ("naïve \"x\".txt", "\u{1b}[2J\n"),
        ("run.sh", "ls"),
        ("two words", "a\nc\n"),
        ("dos", "a\r\nx\r\ny\r\n"),
        ("b.c", "1\n3\n"),
        ("un read.c", "u\n"),
    ];
    assert_applies(&sandbox, &before, &after);
    assert!(sandbox.ok("changes").contains("b/run.sh\nnew file mode 100755\n"));
    let answer = sandbox.json("changes");
    assert_eq!(answer["changed_back"], json!(["same", "scratch"]));
    assert_eq!(answer["unobserved_steps"], json!([]));
    assert_eq!(answer["files"][0]["steps"].as_array().unwrap().len(), 2);
    insta::assert_snapshot!(sandbox.transcript(&["changes --stat"]));
}

#[test]
fn a_later_command_is_graded_by_what_it_could_do() {
    for (command, wanted) in [
        ("cat a | grep x > /tmp/found", "exact"),
        ("cargo test", "likely program_after"),
        ("cd /elsewhere && git stash", "likely program_after"),
        ("cargo fmt", "likely formatter_after"),
        ("sed -i s/y/z/ a", "doubtful command_after"),
        ("git stash", "doubtful command_after"),
    ] {
        let transcript = session().edit("a", "x\n", "x", "y").shell(command, "");
        let sandbox = imported(&transcript);
        assert_eq!(summary(&sandbox, ""), [format!("a modified {wanted}")], "{command}");
        if wanted != "exact" {
            assert_eq!(
                sandbox.json("changes")["files"][0]["doubts"][0]["step"],
                last_call(&sandbox)
            );
        }
        // A later look at the file lifts the doubt.
        transcript.read("a", "y\n").import(&sandbox, "--content");
        assert_eq!(summary(&sandbox, ""), ["a modified exact"], "{command}");
    }
}

#[test]
fn each_file_that_is_not_exact_is_named_on_stderr_with_its_reason() {
    let secret = format!("token = ghp_{}\n", "a1B2c3D4e5F6".repeat(3));
    let far_from_secret = format!("{secret}1\n2\n3\n4\nx\n");
    let blind_edit = |path| json!({ "file_path": path, "old_string": "x", "new_string": "y" });
    let sandbox = imported(
        &session()
            .create("/elsewhere/a", "x\n")
            .create(".git/hooks/pre-push", "x\n")
            .create("binary", "a\0b")
            .create("secret", &secret)
            .edit("settings", &far_from_secret, "\nx", "\ny")
            .call("Edit", blind_edit("blind"), "ok")
            .call(
                "Write",
                json!({ "file_path": "replaced", "content": "" }),
                "The file it has been updated.",
            )
            .edit("mismatch", "a\n", "z", "y")
            .edit("shared", "a\n", "a", "b")
            .edit("shared", "b\nmine\n", "b", "c")
            .call("Read", json!({ "file_path": "numbered" }), "     1→x\n     2→")
            .call("Edit", blind_edit("numbered"), "ok")
            .call_with(
                "Edit",
                blind_edit("failed"),
                json!({ "content": "no", "is_error": true }),
                Value::Null,
            )
            .shell("make > log", ""),
    );
    insta::assert_snapshot!(sandbox.transcript(&["changes"]));
}

#[test]
fn content_that_is_missing_is_never_taken_for_no_change() {
    let transcript = session().create("a", "the only text\n");
    let sandbox = Sandbox::new();
    transcript.import(&sandbox, "");
    assert_eq!(sandbox.json("changes")["steps_without_paths"], json!([last_call(&sandbox)]));

    transcript.import(&sandbox, "--content");
    sandbox.ok(&format!("erase {} input --reason test --by tester", last_call(&sandbox)));
    assert_eq!(summary(&sandbox, ""), ["a added left_out content_missing"]);
    assert_eq!(sandbox.ok("changes"), "");
}

#[test]
fn a_fork_lacks_the_changes_that_it_dropped() {
    let kept = session().edit("a", "1\n", "1", "2");
    let sandbox = imported(&kept);
    let boundary = last_call(&sandbox);
    kept.edit("a", "2\n", "2", "3")
        .create("b", "x\n")
        .shell("rm a", "")
        .import(&sandbox, "--content");
    assert_applies(&sandbox, &[("a", "1\n")], &[("b", "x\n")]);

    sandbox.ok(&format!("fork {boundary} --force"));
    assert_eq!(summary(&sandbox, ""), ["a modified exact"]);
    assert_applies(&sandbox, &[("a", "1\n")], &[("a", "2\n")]);
}

#[test]
fn paths_start_from_the_top_of_the_repository_or_from_a_given_folder() {
    let sandbox = Sandbox::new();
    for folder in ["repo/.git", "repo/sub"] {
        fs::create_dir_all(sandbox.path(folder)).unwrap();
    }
    let work =
        |id, folder: &str| Transcript::new(id, folder).create("a", "x\n").create("../b", "x\n");
    work("here", sandbox.path("repo/sub").to_str().unwrap()).import(&sandbox, "--content");
    work("away", "/p/sub").import(&sandbox, "--content");
    let both = ["b added exact", "sub/a added exact"];
    assert_eq!(summary(&sandbox, "-s here"), both);
    assert_eq!(
        summary(&sandbox, "-s away"),
        ["/p/b added left_out outside_project", "a added exact"]
    );
    assert_eq!(summary(&sandbox, "-s away --root /p"), both);
}

#[test]
fn the_patches_of_codex_are_followed_through_a_move() {
    let sandbox = Sandbox::new();
    let record = |kind, payload: Value| {
        format!(
            "{}\n",
            json!({ "timestamp": "2026-03-02T10:00:00Z", "type": kind, "payload": payload })
        )
    };
    let mut rollout = record("session_meta", json!({ "id": "c", "cwd": "/p" }));
    let patches = [
        "*** Add File: a\n+1\n*** Update File: unread\n@@\n-x\n+y\n*** Delete File: old",
        "*** Update File: a\n*** Move to: b\n@@\n-1\n+2",
    ];
    for (number, patch) in patches.iter().enumerate() {
        let (id, input) =
            (format!("call{number}"), format!("*** Begin Patch\n{patch}\n*** End Patch\n"));
        rollout += &record(
            "response_item",
            json!({ "type": "custom_tool_call", "name": "apply_patch", "call_id": id, "input": input }),
        );
        let output = "Exit code: 0\nWall time: 0 seconds\nOutput:\nSuccess.";
        rollout += &record(
            "response_item",
            json!({ "type": "custom_tool_call_output", "call_id": id, "output": output }),
        );
    }
    fs::write(sandbox.path("rollout.jsonl"), rollout).unwrap();
    sandbox.ok("import rollout.jsonl --content");
    let wanted = [
        "a unknown left_out may_be_deleted",
        "b added likely assumed_new",
        "old deleted left_out earlier_text_unknown",
        "unread modified left_out earlier_text_unknown",
    ];
    assert_eq!(summary(&sandbox, ""), wanted);
    assert_applies(&sandbox, &[], &[("b", "2\n")]);
}

#[test]
fn the_files_that_a_run_wrote_are_part_of_the_change() {
    let sandbox = Sandbox::new();
    let script = "from pathlib import Path\nPath('a').write_text(Path('a').read_text() + '2\\n')\nPath('b').write_text('new\\n')\nPath('c').write_bytes(b'\\xff')\n";
    fs::write(sandbox.path("job.py"), script).unwrap();
    fs::write(sandbox.path("a"), "1\n").unwrap();
    sandbox.ok("run job.py");
    let wanted =
        ["a modified exact", "b added likely assumed_new", "c added left_out binary assumed_new"];
    assert_eq!(summary(&sandbox, ""), wanted);
    assert_applies(&sandbox, &[("a", "1\n")], &[("a", "1\n2\n"), ("b", "new\n")]);
}

#[cfg(unix)]
#[test]
fn the_snapshots_of_hooks_show_what_a_command_did() {
    use std::os::unix::fs::PermissionsExt;

    let sandbox = Sandbox::new();
    let folder = sandbox.path("").canonicalize().unwrap();
    let write = |name: &str, text: &str| fs::write(sandbox.path(name), text).unwrap();
    let hook = |transcript: &Transcript, event: &str, call: &str| {
        transcript.import(&sandbox, "--content");
        let input = json!({
            "session_id": "s", "hook_event_name": event, "cwd": folder, "transcript_path": sandbox.path("s.jsonl"),
            "tool_name": "Bash", "tool_use_id": call,
        });
        sandbox.ok_with("hook record claude-code --content", &input.to_string());
        // Any question waits for the hook's work.
        sandbox.ok("status");
    };
    let before = [
        ("dos", "a\r\n"),
        ("old", "moved\n"),
        ("mine", "m\n"),
        ("run.sh", "ls\n"),
        ("shared", "1\n"),
    ];
    before.iter().for_each(|(name, text)| write(name, text));
    write(".gitignore", "*.jsonl\n");
    let transcript = Transcript::new("s", folder.to_str().unwrap()).prompt("Go");
    hook(&transcript, "UserPromptSubmit", "");

    let transcript = transcript.shell("make", "");
    write("dos", "b\r\n");
    write("shared", "2\n");
    write("made", "new");
    fs::rename(sandbox.path("old"), sandbox.path("new")).unwrap();
    fs::set_permissions(sandbox.path("run.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    hook(&transcript, "PostToolUse", "call-s-1");
    write("mine", "not the agent's\n");
    write("shared", "3\n");
    hook(&transcript.prompt("More"), "UserPromptSubmit", "");

    let wanted = [
        "dos modified exact",
        "made added exact",
        "new renamed exact",
        "run.sh modified exact",
        "shared modified doubtful changed_by_others",
    ];
    assert_eq!(summary(&sandbox, ""), wanted);
    assert_eq!(sandbox.json("changes")["unobserved_steps"], json!([]));
    let after = [
        ("dos", "b\r\n"),
        ("new", "moved\n"),
        ("mine", "m\n"),
        ("run.sh", "ls\n"),
        ("shared", "3\n"),
        ("made", "new"),
    ];
    let applied = assert_applies(&sandbox, &before, &after);
    assert_ne!(
        fs::metadata(applied.path().join("run.sh")).unwrap().permissions().mode() & 0o100,
        0
    );
}

fn erase(sandbox: &Sandbox, name: &str) {
    sandbox.ok(&format!("erase --matching {name} --by tester --reason test"));
}

#[test]
fn a_transcript_that_grows_after_an_erasure_keeps_its_project() {
    let transcript = Transcript::new("s", "/home/otherxq")
        .create("/home/otherxq/a", "1\n")
        .create("/home/another/x", "x\n");
    let sandbox = imported(&transcript);
    erase(&sandbox, "otherxq");
    transcript
        .edit("/home/otherxq/a", "1\n", "1", "2")
        .create("/home/otherxq/b", "new\n")
        .create("/home/bob/x", "x\n")
        .import(&sandbox, "--content");
    let wanted = [
        "/home/another/x added left_out outside_project",
        "/home/bob/x added left_out outside_project",
        "a added exact",
        "b added exact",
    ];
    assert_eq!(summary(&sandbox, ""), wanted);
    assert_eq!(summary(&sandbox, "--root /home/otherxq"), wanted);
    assert_applies(&sandbox, &[], &[("a", "2\n"), ("b", "new\n")]);
}

#[cfg(unix)]
#[test]
fn hooks_that_go_on_after_an_erasure_keep_their_project() {
    let sandbox = Sandbox::new();
    let folder = sandbox.path("").canonicalize().unwrap().join("otherxq");
    fs::create_dir(&folder).unwrap();
    let write = |name: &str, text: &str| fs::write(folder.join(name), text).unwrap();
    let hook = |event: &str, call: &str| {
        let input = json!({
            "session_id": "s", "hook_event_name": event, "cwd": folder, "prompt": "Go",
            "tool_name": "Bash", "tool_use_id": call, "tool_input": { "command": "make" }, "tool_response": {},
        });
        let line = format!("hook record claude-code --content --project '{}'", folder.display());
        sandbox.ok_with(&line, &input.to_string());
        sandbox.ok("sessions");
    };
    let before = [("g", "1\n"), ("gone", "x\n"), ("owner", "otherxq\n")];
    before.iter().for_each(|(name, text)| write(name, text));
    hook("UserPromptSubmit", "");
    write("g", "1\na\n");
    hook("PostToolUse", "one");
    erase(&sandbox, "otherxq");
    write("g", "1\na\nb\n");
    write("made", "new\n");
    fs::remove_file(folder.join("gone")).unwrap();
    hook("PostToolUse", "two");

    let wanted = ["g modified exact", "gone deleted exact", "made added exact"];
    assert_eq!(summary(&sandbox, "-s s"), wanted);
}

#[test]
fn a_change_is_called_undone_only_if_the_record_shows_that() {
    let write = json!({ "file_path": "a.txt", "content": "x\n" });
    let sandbox = imported(
        &session()
            .call("Write", write, "ok")
            .create("firstq/n.txt", "x\n")
            .shell("rm a.txt otherq/n.txt", ""),
    );
    erase(&sandbox, "firstq");
    erase(&sandbox, "otherq");
    let wanted = [
        "_ERASED_/n.txt unknown left_out masked_change result_unknown",
        "a.txt unknown left_out may_be_deleted",
    ];
    assert_eq!(summary(&sandbox, ""), wanted);
    assert_eq!(sandbox.json("changes")["changed_back"], json!([]));
}

#[test]
fn numbered_lines_end_in_a_newline_unless_the_record_shows_otherwise() {
    let edited = |transcript: Transcript, path: &str, lines: &str| {
        let edit = json!({ "file_path": path, "old_string": "x", "new_string": "y" });
        transcript.call("Read", json!({ "file_path": path }), lines).call("Edit", edit, "ok")
    };
    let transcript = edited(session(), "usual", "     1\tx");
    let transcript = edited(transcript, "read again", "     1\tx").read("read again", "y");
    let transcript = edited(edited(transcript, "shown", "1\tx\n2\t"), "not shown", "1\tx");
    assert_applies(
        &imported(&transcript),
        &[("usual", "x\n"), ("read again", "x"), ("shown", "x\n"), ("not shown", "x")],
        &[("usual", "y\n"), ("read again", "y"), ("shown", "y\n"), ("not shown", "y")],
    );
}

#[test]
fn the_paths_of_a_run_start_from_its_repository_wherever_the_store_is() {
    for store in [".agentlog", "far/store"] {
        let sandbox = Sandbox::new();
        for folder in ["repo/.git", "repo/sub", "far"] {
            fs::create_dir_all(sandbox.path(folder)).unwrap();
        }
        let script = "from pathlib import Path\nPath('out').write_text('x')\n";
        fs::write(sandbox.path("repo/sub/job.py"), script).unwrap();
        let call = |line| {
            let mut command = sandbox.command(line);
            command.env("AGENTLOG_STORE", sandbox.path(store));
            command.current_dir(sandbox.path("repo/sub")).output().unwrap()
        };
        assert!(call("run job.py").status.success());
        let answer: Value = serde_json::from_slice(&call("changes --json").stdout).unwrap();
        assert_eq!(answer["files"][0]["path"], "sub/out", "{store}");
    }
}

#[test]
fn a_known_file_is_gone_once_it_is_moved_whatever_its_name() {
    let sandbox = imported(
        &session()
            .create("m1", "1\n")
            .create("n1", "2\n")
            .create("o1", "3\n")
            .create("lib/a", "4\n")
            .shell("mv m1 m2 && mv n1 n.txt && mv o1 lib", ""),
    );
    let wanted = [
        "lib/a added exact",
        "lib/o1 added likely assumed_new",
        "m2 unknown left_out result_unknown",
        "n.txt added likely assumed_new",
    ];
    assert_eq!(summary(&sandbox, ""), wanted);
}
