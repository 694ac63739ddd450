//! `blame`, `why FILE:LINE`, `why COMMIT` and `export agent-trace`.

use std::process::Command;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;
use crate::transcript::Transcript;

/// A scratch project, whose folder sessions work in.
struct Project {
    sandbox: Sandbox,
    folder: String,
}

impl Project {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        let folder = sandbox.path("").canonicalize().unwrap().display().to_string();
        Self { sandbox, folder }
    }

    /// A session in this folder, on that day of March 2026.
    fn session(&self, id: &str, day: u32) -> Transcript {
        Transcript::new(id, &self.folder)
            .on(&format!("2026-03-{day:02}"))
            .prompt(&format!("Task {id}"))
    }

    fn import(&self, session: Transcript) {
        session.import(&self.sandbox, "--content");
    }

    fn save(&self, name: &str, text: &str) {
        let path = self.sandbox.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    fn git(&self, words: &[&str], time: &str) -> String {
        let mut git = Command::new("git");
        git.current_dir(&self.folder).args(["-c", "user.name=t", "-c", "user.email=t@example.com"]);
        git.envs([("GIT_AUTHOR_DATE", time), ("GIT_COMMITTER_DATE", time)]);
        let output = git.env("GIT_CONFIG_GLOBAL", "/dev/null").args(words).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Commits the file at noon on that day of March 2026, after any session of the day.
    fn commit(&self, day: u32, name: &str, text: &str) -> String {
        let time = format!("2026-03-{day:02}T12:00:00Z");
        self.save(name, text);
        self.git(&["init", "-q"], &time);
        self.git(&["add", name], &time);
        self.git(&["commit", "-qam", "Change it"], &time);
        self.git(&["rev-parse", "HEAD"], &time)
    }

    /// The session of each line that `blame ARGUMENTS` gives, or `-`.
    fn blame(&self, arguments: &str) -> String {
        column(&self.sandbox.json(&format!("blame {arguments}"))["lines"], "session_id")
    }
}

fn column(rows: &Value, field: &str) -> String {
    let cells = rows.as_array().unwrap().iter().map(|row| row[field].as_str().unwrap_or("-"));
    cells.collect::<Vec<_>>().join(" ")
}

/// The file tools, as Claude Code records them.
trait FileTools {
    fn create(self, file: &str, text: &str) -> Self;
    fn overwrite(self, file: &str, before: Option<&str>, text: &str) -> Self;
    fn edit(self, file: &str, before: Option<&str>, old: &str, new: &str) -> Self;
}

impl FileTools for Transcript {
    fn create(self, file: &str, text: &str) -> Self {
        self.call(
            "Write",
            json!({ "file_path": file, "content": text }),
            "File created successfully",
        )
    }

    fn overwrite(self, file: &str, before: Option<&str>, text: &str) -> Self {
        let input = json!({ "file_path": file, "content": text });
        let result = json!({ "content": "The file has been updated." });
        self.call_with("Write", input, result, json!({ "originalFile": before }))
    }

    fn edit(self, file: &str, before: Option<&str>, old: &str, new: &str) -> Self {
        let input = json!({ "file_path": file, "old_string": old, "new_string": new });
        self.call_with("Edit", input, json!({ "content": "ok" }), json!({ "originalFile": before }))
    }
}

#[test]
fn each_line_gets_its_step_session_prompt_and_state() {
    let project = Project::new();
    project
        .import(project.session("a", 1).create("t.py", "def total(rows):\n  return sum(rows)\n"));
    let second = project.session("b", 2).reply("Yes").prompt("Round it");
    project.import(second.edit("t.py", None, "sum(rows)", "round(sum(rows))").prompt("Thanks"));
    project.save("t.py", "# mine\r\ndef total(rows):\r\n\treturn  round(sum(rows))\r\n");
    project.sandbox.ok("judge Edit failed -s b");

    let lines = &project.sandbox.json("blame t.py")["lines"];
    assert_eq!(column(lines, "session_id"), "- a b");
    assert_eq!(column(lines, "state"), "- unreviewed failed");
    assert_eq!(column(lines, "prompt"), "- Task a Round it");
    assert_eq!(column(lines, "matched"), "- exact reformatted");
    assert_eq!(lines[2]["hash"], project.sandbox.json("why Edit -s b")["hash"]);
    assert_eq!(project.blame("t.py -L 1 -L 3,+5"), "- b");
    assert_eq!(project.blame("t.py --since 2026-03-02"), "- - -");

    let line = project.sandbox.json("why t.py:3");
    assert_eq!(
        (&line["hash"], &line["producer"]["verdict"]),
        (&lines[2]["hash"], &json!("failed"))
    );
    assert_eq!(project.sandbox.json("why t.py:1")["producer"], Value::Null);
    for refused in
        ["blame t.py -L 4", "blame t.py -L 3,2", "why t.py:0", "blame .", "blame t.py --rev x"]
    {
        assert!(!project.sandbox.call(refused, b"").status.success(), "{refused}");
    }
}

#[test]
fn a_step_gets_no_line_that_it_only_kept_moved_or_failed_to_write() {
    let project = Project::new();
    let failed = json!({ "content": "String not found", "is_error": true });
    let input = json!({ "file_path": "f", "old_string": "one", "new_string": "one\ntried" });
    let edits = json!([{ "old_string": "one", "new_string": "one\nnew" }, { "old_string": "added", "new_string": "more" }]);
    let session = (project.session("a", 1))
        .overwrite("f", Some("one\ntwo\nthree\n"), "three\none\ntwo\nadded\n")
        .call("MultiEdit", json!({ "file_path": "f", "edits": edits }), "ok")
        .call_with("Edit", input, failed, Value::Null)
        .overwrite("g", None, "mine or not\n");
    project.import(session);
    project.save("f", "three\none\ntried\nnew\ntwo\nmore\n");
    assert_eq!(project.blame("f"), "- - - a - a");

    project.save("g", "mine or not\n");
    assert_eq!(project.blame("g"), "-");
    assert_eq!(column(&project.sandbox.json("blame g")["limits"], "kind"), "earlier_text_missing");
}

#[test]
fn a_brace_or_a_blank_line_needs_its_neighbours() {
    let project = Project::new();
    project.import(
        project.session("a", 1).create("f.c", "f() {\n  a();\n}\n\ng() {\n  b();\n}\n\nh();\n"),
    );
    project.save("f.c", "f() {\n  a();\n}\n\nmine() {\n  c();\n}\n\nend();\n");
    assert_eq!(project.blame("f.c"), "a a a a - - - - -");
}

#[test]
fn a_line_that_a_person_put_back_is_theirs() {
    let project = Project::new();
    project.import(project.session("a", 1).create("f", "x = 1\ny = 1\n"));
    project.import(project.session("b", 2).edit("f", None, "x = 1", "x = 2"));
    project.save("f", "x = 1\ny = 1\n");
    assert_eq!(project.blame("f"), "- a");

    // Here only Git shows that it was gone.
    project.import(project.session("c", 3).create("g", "x = 1\ny = 1\n"));
    project.commit(3, "g", "x = 1\ny = 1\n");
    project.commit(4, "g", "x = 2\ny = 1\n");
    project.save("g", "x = 1\ny = 1\n");
    assert_eq!(project.blame("g"), "- c");
    project.commit(5, "g", "x = 1\ny = 1\n");
    assert_eq!(project.blame("g"), "- c");
    assert_eq!(project.blame("g --rev HEAD~2"), "c c");
}

#[test]
fn a_commit_names_its_steps_and_its_call_and_no_later_edit() {
    let project = Project::new();
    let first = project.commit(1, "old", "alpha\nbeta\ngamma\n");
    let second = project.commit(2, "old", "alpha\nbeta\ngamma\nagent\nperson\n");
    let session = (project.session("a", 2))
        .edit("old", Some("alpha\nbeta\ngamma\n"), "gamma", "gamma\nagent")
        .shell("git log -1", &format!("[main {second:.7}] Change it"))
        .prompt("Commit")
        .shell("git commit -am 'Change it'", &format!("[main {second:.7}] Change it"));
    project.import(session);
    project.import(project.session("late", 3).create("old", "alpha\nbeta\ngamma\nagent\nperson\n"));
    project.git(&["mv", "old", "new name"], "2026-03-04T12:00:00Z");
    project.commit(4, "new name", "alpha\nbeta\ngamma\nagent\nperson\n");
    assert_eq!(project.blame("'new name'"), "- - - a -");

    let why = project.sandbox.json(&format!("why {second:.10}"));
    assert_eq!((&why["added_lines"], &why["lines_without_step"]), (&json!(2), &json!(1)));
    assert_eq!(why["sessions"], json!([{ "session_id": "a", "lines": 1 }]));
    assert_eq!(why["steps"][0]["prompt"]["text"], "Task a");
    assert_eq!(why["made_by"]["prompt"]["text"], "Commit");
    let why = project.sandbox.json(&format!("why {first}"));
    assert_eq!((&why["lines_without_step"], &why["made_by"]), (&json!(3), &Value::Null));

    // An event's hash comes before a name that Git knows.
    let step = project.sandbox.json("why Edit -s a")["hash"].as_str().unwrap()[..8].to_owned();
    project.git(&["tag", &step], "2026-03-04T12:00:00Z");
    assert_eq!(project.sandbox.json(&format!("why {step}"))["name"], "Edit");
}

#[test]
fn a_copy_of_the_project_counts_and_another_project_does_not() {
    let project = Project::new();
    let before = "alpha\nbeta\ngamma\n";
    let in_folder = |id, folder| Transcript::new(id, folder).prompt("Go");
    project.import(in_folder("copy", r"C:\work\x").edit(
        r"src\f",
        Some(before),
        "beta",
        "beta\nours",
    ));
    project
        .import(in_folder("other", "/srv/other").create("src/f", "import os\nelse\nwhere\nfar\n"));
    project
        .import(project.session("below", 3).create("vendor/src/f", "alpha\nbeta\nours\ngamma\n"));
    project.save("src/f", "import os\nalpha\nbeta\nours\ngamma\n");
    project.save("vendor/src/f", "alpha\nbeta\nours\ngamma\n");
    assert_eq!(project.blame("src/f"), "- - - copy -");
    assert_eq!(column(&project.sandbox.json("blame src/f")["limits"], "kind"), "other_folder");
    assert_eq!(project.blame("src/f --project /srv/other"), "other - - - -");
}

#[test]
fn a_session_with_no_recorded_folder_is_known_by_its_files() {
    let project = Project::new();
    let before = "alpha\nbeta\ngamma\n";
    let session = Transcript::new("a", ".").prompt("Go");
    project.import(session.edit("f", Some(before), "beta", "beta\nours"));
    project.save("f", "alpha\nbeta\nours\ngamma\n");
    assert_eq!(project.blame("f"), "- - a -");
    project.save("f", "ours\nin\nanother\nproject\n");
    assert_eq!(project.blame("f"), "- - - -");
}

#[test]
fn a_forks_distrust_is_shown_and_its_dropped_steps_are_marked() {
    let project = Project::new();
    project.import(
        project.session("a", 1).create("f", "x = 1\ny = 1\n").edit("f", None, "y = 1", "y = 2"),
    );
    project.sandbox.ok("judge Write trusted --upstream -s a");
    project.sandbox.ok("fork Write --name b -s a");
    project.save("f", "x = 1\ny = 1\n");
    assert_eq!(project.blame("f"), "a a");

    project.save("f", "x = 1\ny = 2\n");
    project.sandbox.ok("judge Write failed -s b");
    let found = project.sandbox.json("blame f");
    assert_eq!(column(&found["lines"], "session_id"), "b a");
    assert_eq!(column(&found["lines"], "state"), "failed unreviewed");
    assert_eq!(column(&found["steps"][0]["elsewhere"], "state"), "trusted");
    assert_eq!(found["steps"][1]["elsewhere"][0]["live"], false);
    assert_eq!(
        column(&project.sandbox.json("blame f -s a")["lines"], "state"),
        "trusted unreviewed"
    );
    assert_eq!(project.sandbox.json("blame f -s b")["steps"][1]["live"], false);
}

#[test]
fn here_documents_and_patches_are_read() {
    let project = Project::new();
    let script = "mkdir d; cd d; cat > f <<E\none\n$HOME\nE\ncat >> f <<'E'\ntwo\nE";
    project.import(project.session("a", 1).shell(script, ""));
    let patch = "*** Begin Patch\n*** Update File: d/f\n@@\n two\n+three\n mine\n*** End Patch";
    let records = [
        ("session_meta", json!({ "id": "codex", "cwd": project.folder })),
        (
            "response_item",
            json!({ "type": "custom_tool_call", "name": "apply_patch", "call_id": "c", "input": patch }),
        ),
        (
            "response_item",
            json!({ "type": "custom_tool_call_output", "call_id": "c", "output": "Success. Updated" }),
        ),
    ];
    let line = |(kind, payload)| json!({ "timestamp": "2026-03-02T10:00:00Z", "type": kind, "payload": payload });
    project.save("rollout.jsonl", &records.map(|record| format!("{}\n", line(record))).concat());
    project.sandbox.ok("import rollout.jsonl --content");
    project.save("d/f", "one\n$HOME\ntwo\nthree\nmine\n");
    assert_eq!(project.blame("d/f"), "a - a codex -");
}

#[test]
fn a_program_writes_what_it_did_not_find_there() {
    let project = Project::new();
    let step = |name: &str, before: Option<&str>, after: &str| {
        let reads: Vec<_> =
            before.iter().map(|_| json!({ "path": "f", "content": "old" })).collect();
        let data =
            json!({ "name": name, "reads": reads, "writes": [{ "path": "f", "content": "new" }] });
        let content = json!({ "old": before.unwrap_or_default(), "new": after });
        let event = json!({ "event": "step_captured", "data": data, "content": content });
        project.sandbox.ok_with(&format!("append -s {name}"), &event.to_string());
    };
    step("make", None, "a,1\n");
    step("extend", Some("a,1\nmine\n"), "a,1\nmine\nb,2\n");
    project.save("f", "a,1\nmine\nb,2\n");
    assert_eq!(project.blame("f"), "make - extend");
}

#[test]
fn a_read_shows_the_rest_of_a_line_that_an_edit_changed_in_part() {
    let project = Project::new();
    let read = "    10→first\n    11→x = f(a) + 1\n";
    let session = project.session("a", 1).call("Read", json!({ "file_path": "f" }), read);
    project.import(session.edit("f", None, "f(a)", "f(a, b)"));
    project.save("f", "first\nx = f(a, b) + 1\n");
    assert_eq!(project.blame("f"), "- a");
}

#[test]
fn a_snapshot_credits_a_command_but_no_formatter_or_checkout() {
    let project = Project::new();
    let path = format!("{}/f", project.folder);
    let call = |tool: &str, input: Value, after: &str| {
        let data = json!({ "tool_name": tool, "success": true });
        let call = json!({ "event": "tool_called", "mark": "call", "data": data, "content": { "input": input } });
        let writes = json!([{ "path_in": "path", "content": "file" }]);
        let data = json!({ "subject": "@call", "files_seen": true, "writes": writes });
        let seen = json!({ "event": "step_amended", "data": data, "content": { "path": path, "file": after } });
        let appended = project.sandbox.ok_with("append -s a", &format!("{call}\n{seen}\n"));
        appended.lines().next().unwrap().to_owned()
    };
    let shell = |command: &str, after| call("Bash", json!({ "command": command }), after);
    call("Grep", json!({}), "mine\n");
    let script = shell("./generate", "mine\nmade\n");
    shell("format f", " mine\n made\n");
    shell("git pull", " mine\n made\ntheirs\n");
    project.save("f", " mine\n made\ntheirs\n");
    let lines = &project.sandbox.json("blame f")["lines"];
    assert_eq!(column(lines, "hash"), format!("- {script} -"));
    assert_eq!(
        (&lines[1]["matched"], &lines[1]["from_snapshot"]),
        (&json!("reformatted"), &json!(true))
    );
}

#[test]
fn why_finds_the_last_writer_in_the_store() {
    let project = Project::new();
    project.import(project.session("late", 2).create("f.txt", "two\n"));
    project.import(project.session("early", 1).create("f.txt", "one\n"));
    assert_eq!(project.sandbox.json("why f.txt")["session_id"], "late");
    assert_eq!(project.sandbox.json("why f.txt -s early")["session_id"], "early");
    project.import(project.session("idle", 3).reply("Hello"));
    assert_eq!(project.sandbox.json("why f.txt")["session_id"], "late");
}

#[test]
fn why_does_not_take_a_file_of_another_project_for_the_one_here() {
    let project = Project::new();
    project.import(project.session("ours", 1).create("README.md", "Our shop\n"));
    let other = Transcript::new("other", "/srv/other").prompt("Go").create("README.md", "Far\n");
    project.import(other.create("NOTES", "Theirs\n").create("gone.md", "Gone\n"));
    project.commit(1, "README.md", "Our shop\n");
    project.save("NOTES", "Mine\n");
    project.save("docs/README.md", "Mine\n");
    for name in ["README.md", "./README.md", "docs/../README.md"] {
        assert_eq!(project.sandbox.json(&format!("why {name}"))["session_id"], "ours", "{name}");
    }
    for (folder, name) in [("", "NOTES"), ("docs", "README.md")] {
        let mut why = project.sandbox.command(&format!("why {name}"));
        let output = why.current_dir(project.sandbox.path(folder)).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(said.contains("error: no step of any session"), "{said}");
        assert!(said.contains(&format!("a step wrote /srv/other/{name}")), "{said}");
    }
    for question in ["why gone.md", "why /srv/other/README.md", "why README.md -s other"] {
        assert_eq!(project.sandbox.json(question)["session_id"], "other", "{question}");
    }
}

#[test]
fn why_and_blame_agree_on_a_here_document() {
    let project = Project::new();
    let session = (project.session("a", 1).create("g.txt", "first\n"))
        .shell("cat > g.txt <<E\nsecond\nE\ncat > h.txt <<E\nsecond\nE", "")
        .shell("false && cat > z.txt <<E\nsecond\nE\ntrue", "");
    project.import(session);
    for name in ["g.txt", "h.txt", "z.txt"] {
        project.save(name, "second\n");
    }
    let step = project.sandbox.json("blame h.txt")["lines"][0]["hash"].take();
    assert!(step.is_string());
    for question in ["why g.txt", "why h.txt", "why h.txt -s a"] {
        assert_eq!(project.sandbox.json(question)["producer"]["hash"], step, "{question}");
    }
    project.import(project.session("idle", 2).reply("Hello"));
    assert_eq!(project.sandbox.json("why h.txt")["producer"]["hash"], step);
    assert_eq!(project.blame("z.txt"), "-");
    assert!(!project.sandbox.call("why z.txt", b"").status.success());
}

#[test]
fn an_erased_word_in_a_line_or_a_files_name_is_a_limit() {
    let project = Project::new();
    let files = [("f", "by Otherxq\nplain\n"), ("otherxq.txt", "plain\n"), ("g", "plain\n")];
    let mut session = project.session("a", 1);
    for (name, text) in files {
        session = session.create(name, text);
        project.save(name, &format!("{text}mine\n"));
    }
    project.import(session);
    project.sandbox.ok("erase --matching otherxq --by dpo --reason asked");
    assert_eq!(project.blame("f"), "- a -");
    for (name, kinds) in [("f", "erased"), ("otherxq.txt", "erased"), ("g", "")] {
        let limits = &project.sandbox.json(&format!("blame {name}"))["limits"];
        assert_eq!(column(limits, "kind"), kinds, "{name}");
    }
}

#[test]
fn a_session_keeps_its_file_when_its_folder_is_erased() {
    let project = Project::new();
    let path = format!("{}/otherxq/g", project.folder);
    let write = |name: &str, text: &str| {
        let data = json!({ "name": name, "writes": [{ "path_in": "path", "content": "file" }] });
        let content = json!({ "path": path, "file": text });
        let event = json!({ "event": "step_captured", "data": data, "content": content });
        project.sandbox.ok_with("append -s a", &event.to_string()).trim().to_owned()
    };
    let before = write("before", "one\n");
    project.sandbox.ok("erase --matching otherxq --by dpo --reason asked");
    let after = write("after", "two\n");
    project.save("otherxq/g", "two\n");
    assert_eq!(column(&project.sandbox.json("blame otherxq/g")["lines"], "hash"), after);
    let why = project.sandbox.json("why otherxq/g");
    assert_eq!((&why["producer"]["hash"], &why["file"]), (&json!(after), &json!(path)));
    assert_eq!(why["other_writers"], json!([before]));
}

#[test]
fn the_first_command_after_a_folder_is_erased_is_named_as_a_limit() {
    let project = Project::new();
    let folder = format!("{}/otherxq", project.folder);
    let hook = |name: &str, call: &str| {
        let event = json!({
            "session_id": "live", "cwd": folder, "hook_event_name": name, "prompt": "Go",
            "tool_name": "Bash", "tool_use_id": call, "tool_input": { "command": call },
            "tool_response": { "stdout": "" },
        });
        let record = format!("hook record claude-code --content --project {folder}");
        project.sandbox.ok_with(&record, &event.to_string());
        project.sandbox.ok("sessions");
    };
    let run = |command: &str, text: &str| {
        hook("PreToolUse", command);
        project.save("otherxq/g", text);
        hook("PostToolUse", command);
    };
    project.save("otherxq/g", "mine\n");
    hook("SessionStart", "");
    hook("UserPromptSubmit", "");
    run("first", "mine\none\n");
    project.sandbox.ok("erase --matching otherxq --by dpo --reason asked");
    run("second", "mine\none\ntwo\n");
    run("third", "mine\none\ntwo\nthree\n");
    let found = project.sandbox.json("blame otherxq/g");
    assert_eq!(column(&found["lines"], "session_id"), "- live - live");
    assert_eq!(found["limits"][0]["kind"], "erased");
}

#[test]
fn without_content_the_answer_says_so() {
    let project = Project::new();
    project.session("a", 1).create("f", "one\n").import(&project.sandbox, "");
    project.save("f", "one\n");
    let found = project.sandbox.json("blame f");
    assert_eq!(column(&found["lines"], "hash"), "-");
    assert_eq!(column(&found["limits"], "kind"), "path_missing");
    project.session("idle", 2).reply("Hello").import(&project.sandbox, "");
    assert_eq!(project.sandbox.json("why ./f")["session_id"], "a");
}

#[test]
fn agent_trace_has_the_ranges_of_each_conversation() {
    let project = Project::new();
    project.import(project.session("a", 1).create("src/f", "one\ntwo\nthree\n"));
    let commit = project.commit(1, "src/f", "one\ntwo\nmine\nthree\n");
    let export = |subject: &str| -> Value {
        serde_json::from_str(&project.sandbox.ok(&format!("export agent-trace {subject}"))).unwrap()
    };
    let trace = export("HEAD");
    let step = project.sandbox.json("why Write")["hash"].as_str().unwrap().to_owned();
    assert_eq!(
        (&trace["version"], &trace["timestamp"]),
        (&json!("0.1.0"), &json!("2026-03-01T12:00:00.000Z"))
    );
    assert_eq!(trace["vcs"], json!({ "type": "git", "revision": commit }));
    assert_eq!(
        (trace["id"].as_str().unwrap().len(), &trace["files"][0]["path"]),
        (36, &json!("src/f"))
    );
    let conversation = &trace["files"][0]["conversations"][0];
    assert_eq!(conversation["url"], "urn:agentlog:session:a");
    assert_eq!(
        conversation["contributor"],
        json!({ "type": "ai", "model_id": "anthropic/claude-sonnet-4-5" })
    );
    assert_eq!(
        conversation["ranges"],
        json!([{ "start_line": 1, "end_line": 2 }, { "start_line": 4, "end_line": 4 }])
    );
    assert_eq!(
        conversation["related"][1],
        json!({ "type": "step", "url": format!("urn:agentlog:event:{step}") })
    );
    assert_eq!(export("HEAD"), trace);

    assert_eq!(
        (&export("src/f")["files"], &export("src/f")["vcs"]),
        (&trace["files"], &trace["vcs"])
    );
    project.save("src/f", "changed\n");
    assert_eq!(export("src/f").get("vcs"), None);
}

#[test]
fn aiders_steps_are_dated_by_its_commits_in_any_zone() {
    let project = Project::new();
    let versions = ["let first = 1;\n", "let second = 2;\n", "let first = 1;\n"];
    let mut history = "# aider chat started at 2026-03-01 20:00:00\n\n\
        > Model: gpt-4o with whole edit format  \n> a.rs  \n"
        .to_owned();
    let mut commits = Vec::new();
    for (day, text) in (1..).zip(versions) {
        let hash = project.commit(day, "a.rs", text);
        history += &format!(
            "\n#### Task {day}  \n\na.rs\n```\n{text}```\n\n> Tokens: 9 sent, 2 received.  \n\
             > Applied edit to a.rs  \n> Commit {hash:.7} Change it  \n"
        );
        commits.push(hash);
    }
    history += "> Commit 0000000 One that is gone  \n";
    project.save(".aider.chat.history.md", &history);
    // West of UTC, the session seems to begin after its first commit.
    let mut import = project.sandbox.command("import --content .aider.chat.history.md");
    assert!(import.env("TZ", "WEST+6").output().unwrap().status.success());
    for (day, hash) in (1..).zip(&commits) {
        let told = project.sandbox.ok(&format!("why {hash}"));
        assert_eq!(told.matches(&format!("Task {day}")).count(), 2, "{told}");
        assert!(told.contains("1 by recorded steps") && told.contains("has its hash"), "{told}");
    }
    if cfg!(unix) {
        assert!(project.sandbox.ok("sessions --since 2026-03-02").contains("2026-03-02 02:00 UTC"));
        assert!(project.sandbox.ok("cost --by day").contains("2026-03-02"));
    }
}

/// Saves as `cursor.jsonl` a transcript with no times or outcomes, which leaves `t.py` as [`TOTAL`].
fn save_cursor_transcript(project: &Project) {
    let path = format!("{}/t.py", project.folder);
    let message = |role, block| json!({ "role": role, "message": { "content": [block] } });
    let text = |role, text| message(role, json!({ "type": "text", "text": text }));
    let call = |name, input| {
        message("assistant", json!({ "type": "tool_use", "name": name, "input": input }))
    };
    let records = [
        text("user", "<user_query>Sum them</user_query>"),
        call("Write", json!({ "path": path, "contents": "def total(rows):\n  return 0\n" })),
        call("StrReplace", json!({ "path": path, "old_string": "0", "new_string": "sum(rows)" })),
        text("assistant", "Done"),
    ];
    project.save("cursor.jsonl", &records.map(|record| format!("{record}\n")).concat());
}

const TOTAL: &str = "def total(rows):\n  return sum(rows)\n";

#[test]
fn calls_with_no_outcome_give_lines_and_a_doubtful_change() {
    let project = Project::new();
    save_cursor_transcript(&project);
    project.sandbox.ok("import --content cursor.jsonl");
    project.save("t.py", TOTAL);

    let lines = &project.sandbox.json("blame t.py")["lines"];
    assert_eq!(lines[0]["hash"], project.sandbox.json("why Write")["hash"]);
    assert_eq!(lines[1]["hash"], project.sandbox.json("why StrReplace")["hash"]);
    let file = &project.sandbox.json("changes")["files"][0];
    assert_eq!([&file["path"], &file["certainty"]], ["t.py", "doubtful"]);
    assert_eq!(file["doubts"][0]["reason"], "outcome_unknown");
    assert!(project.sandbox.ok("changes").contains("+  return sum(rows)\n"));
}

#[test]
fn a_step_with_no_time_is_before_a_commit_only_if_its_transcript_is() {
    // 2026-03-01 and 2026-03-03.
    for (seconds, sessions, limit) in [
        (1_772_323_200, "cursor cursor", Value::Null),
        (1_772_496_000, "- -", json!("time_missing")),
    ] {
        let project = Project::new();
        save_cursor_transcript(&project);
        let file = std::fs::File::options().append(true).open(project.sandbox.path("cursor.jsonl"));
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds);
        file.unwrap().set_modified(time).unwrap();
        project.sandbox.ok("import --content cursor.jsonl");
        project.commit(2, "t.py", TOTAL);
        assert_eq!(project.blame("t.py"), sessions);
        assert_eq!(project.sandbox.json("blame t.py")["limits"][0]["kind"], limit);
    }
}
