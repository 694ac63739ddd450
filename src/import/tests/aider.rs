//! Aider's chat history.

use serde_json::{Value, json};

use crate::testing::Scratch;

const FILE: &str = ".aider.chat.history.md";
const SESSION: &str = "aider-20260104-120000";

// Each of these is what Aider appends at one time.

fn heading(second: u32) -> String {
    format!("\n# aider chat started at 2026-01-04 12:00:{second:02}\n\n")
}

fn notice(text: &str) -> String {
    format!("> {text}  \n")
}

fn typed(text: &str) -> String {
    format!("\n#### {}  \n", text.replace('\n', "  \n#### "))
}

fn reply(text: &str) -> String {
    format!("\n{text}\n\n")
}

fn tokens() -> String {
    notice("Tokens: 100 sent, 20 received. Cost: $0.01 message, $0.01 session.")
}

fn block(path: &str, old: &str, new: &str) -> String {
    format!("{path}\n```python\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n```\n")
}

fn start(options: &str, format: &str) -> String {
    let model = format!("Model: small with {format} edit format");
    heading(0) + &[&*format!("/bin/aider {options}"), "Aider v0.86.2", &model].map(notice).concat()
}

fn work() -> Vec<String> {
    let report = format!(
        "# 1 SEARCH/REPLACE block failed to match!\n\n## SearchReplaceNoExactMatch: in a.py\n{}\n\
         The SEARCH section must exactly match an existing block\n\n\
         # The other 1 SEARCH/REPLACE block were applied successfully.\nDon't re-send them.",
        "<<<<<<< SEARCH\nabsent\n=======\nx\n>>>>>>> REPLACE\n"
    );
    vec![
        start("", "diff"),
        typed("/add b.py"),
        notice("Added b.py to the chat"),
        typed("make a.py\n\nand run it"),
        reply(&format!("So:\n#### Plan\n\n> quoted  \n\n{}", block("a.py", "", "one\ntwo\n"))),
        tokens(),
        notice("a.py"),
        notice("Create new file? (Y)es/(N)o [Yes]: y"),
        notice("Applied edit to a.py"),
        notice("python a.py"),
        notice("Run shell command? (Y)es/(N)o/(D)on't ask again [Yes]: y"),
        notice("Running python a.py"),
        typed("change it"),
        reply(&(block("a.py", "one\n", "1\n") + &block("a.py", "absent\n", "x\n"))),
        tokens(),
        notice("The LLM did not conform to the edit format.") + &notice(&report),
        reply(&block("a.py", "two\n", "2\n")),
        notice("Tokens: 2.3k sent, 20 received."),
        notice("Applied edit to a.py"),
        notice("Commit 1234abc fix: two"),
        typed("/undo"),
        notice("Removed: 1234abc fix: two"),
        typed("/run ls"),
        typed("an essay"),
        notice("litellm.RateLimitError: slow down"),
        notice("Retrying in 0.2 seconds..."),
        notice("^C again to exit"),
        notice("^C KeyboardInterrupt"),
    ]
}

fn imported(parts: &[String]) -> Scratch {
    let scratch = Scratch::new();
    scratch.import(scratch.input(FILE, parts.concat()));
    scratch
}

/// The arguments of each call, in the form of the tool that it acts as.
fn normalized(scratch: &Scratch) -> Vec<Value> {
    let texts = scratch.texts(SESSION, "input_normalized");
    texts.iter().map(|text| serde_json::from_str(text).unwrap()).collect()
}

#[test]
fn a_session_has_its_prompts_replies_and_calls() {
    let scratch = imported(&work());
    assert_eq!(
        scratch.outline(SESSION),
        "\
line:6 context_added <
line:7 context_added < line:6
line:9 task_assigned < line:7
line:13 llm_called < line:9
call:31 edit Succeeded < line:13
call:34 shell Other < line:13 call:31
line:36 task_assigned < call:31 call:34
line:38 llm_called < line:36
call:57.1 edit Succeeded < call:31 line:38
call:57 edit Failed < line:38 call:57.1
line:72 llm_called < call:57.1 call:57
call:83 edit Succeeded < call:57.1 line:72
line:84 context_added < call:83
line:86 context_added < line:84
call:87.1 undo Succeeded < line:72 call:83 line:86
line:89 context_added < line:86 call:87.1
line:91 task_assigned < line:89
line:92 error_occurred < line:91
line:94 context_added < line:92
"
    );
    assert_eq!(
        scratch.texts(SESSION, "prompt"),
        ["make a.py\n\nand run it", "change it", "an essay"]
    );
    let kinds = ["command", "file_added", "commit", "command", "shell_command", "interruption"];
    assert_eq!(scratch.fields(SESSION, "context_type"), json!(kinds));
    let small = json!({ "input": 100, "output": 20, "estimated": true });
    let rounded = json!({ "input": 2300, "output": 20, "estimated": true });
    assert_eq!(scratch.fields(SESSION, "usage"), json!([small, small, rounded]));
    assert_eq!(
        scratch.fields(SESSION, "acts_as"),
        json!(["write", "shell", "edit", "edit", "edit", "edit"])
    );
    let replaced =
        |call: &Value| json!([call["edits"][0]["old_string"], call["edits"][0]["new_string"]]);
    let edits: Value = normalized(&scratch).iter().map(replaced).collect();
    assert_eq!(
        edits,
        json!([["one\n", "1\n"], ["absent\n", "x\n"], ["two\n", "2\n"], ["2\n", "two\n"]])
    );
    assert_eq!(
        scratch.fields(SESSION, "untimed").as_array().unwrap().len(),
        scratch.outline(SESSION).lines().count()
    );
}

#[test]
fn a_growing_history_gives_the_steps_of_a_whole_one() {
    let (parts, grown) = (work(), Scratch::new());
    for count in 1..=parts.len() {
        grown.import(grown.input(FILE, parts[..count].concat()));
    }
    let whole = imported(&parts);
    assert_eq!(grown.outline(SESSION), whole.outline(SESSION));
    assert_eq!(grown.totals(), whole.totals());
    let next = [heading(9), typed("more")].concat();
    let report = grown.import(grown.input(FILE, parts.concat() + &next));
    assert_eq!(report.sessions.iter().map(|it| it.new_steps).collect::<Vec<_>>(), [0, 1]);
}

#[test]
fn a_history_that_was_saved_in_another_way_gives_the_same_steps() {
    let (text, expected) = (work().concat(), imported(&work()).outline(SESSION));
    let trimmed: String = text.lines().flat_map(|line| [line.trim_end(), "\n"]).collect();
    let packed = zstd::encode_all(text.as_bytes(), 1).unwrap();
    for saved in [
        text.replace('\n', "\r\n").into(),
        format!("\u{feff}{text}").into(),
        trimmed.into(),
        packed,
    ] {
        let scratch = Scratch::new();
        scratch.import(scratch.input("any name", saved));
        assert_eq!(scratch.outline(SESSION), expected);
    }
}

#[test]
fn a_copy_of_a_project_adds_nothing_and_another_chat_of_that_second_stands_alone() {
    let scratch = imported(&work());
    let copy = scratch.import(scratch.input(&format!("copy/{FILE}"), work().concat()));
    assert_eq!((copy.sessions[0].session_id.as_str(), copy.sessions[0].new_events), (SESSION, 0));
    let other = [start("", "diff"), typed("something else")].concat();
    let other = scratch.import(scratch.input(&format!("other/{FILE}"), other));
    assert!(other.sessions[0].created);
}

#[test]
fn each_edit_format_gives_what_was_written() {
    let applied = |format, text: &str| {
        let scratch = imported(&[
            start("", format),
            typed("go"),
            reply(text),
            tokens(),
            notice("Applied edit to src/a.py"),
        ]);
        let input = serde_json::from_str(&scratch.texts(SESSION, "input")[0]).unwrap();
        (scratch.fields(SESSION, "acts_as")[0].clone(), normalized(&scratch).pop().unwrap_or(input))
    };
    let whole =
        applied("whole", "<think>src/a.py\n```\nno\n```</think>\n**src/a.py**\n```py\nx\n\ny\n```");
    assert_eq!(whole, (json!("write"), json!({ "file_path": "src/a.py", "content": "x\n\ny\n" })));
    let diff =
        applied("udiff", "```diff\n--- a/src/a.py\n+++ b/src/a.py\n@@ ... @@\n x\n-y\n+z\n```");
    assert_eq!(diff.1["edits"][0]["old_string"], "x\ny\n");
    assert_eq!(diff.1["edits"][0]["new_string"], "x\nz\n");
    // The text that it adds to is not known, so this must not pass for all of the file.
    let (tool, added) = applied("diff", &block("src/a.py", "", "x\n"));
    assert_eq!(
        (tool, &added["content"], &added["edits"]),
        (json!("edit"), &Value::Null, &Value::Null)
    );
}

#[test]
fn an_answer_is_a_persons_only_if_no_setting_could_have_given_it() {
    let answered = |options, answer: &str| {
        let scratch = imported(&[
            start(options, "diff"),
            typed("go"),
            reply(&block("a.py", "", "x\n")),
            notice("a.py"),
            notice(&format!("Create new file? (Y)es/(N)o [Yes]: {answer}")),
            notice(if answer == "y" { "Applied edit to a.py" } else { "Skipping edits to a.py" }),
            notice("ls"),
            notice("Run shell command? (Y)es/(N)o [Yes]: n"),
        ]);
        (scratch.fields(SESSION, "decided_by"), scratch.fields(SESSION, "status"))
    };
    assert_eq!(answered("", "y"), (json!([]), json!(["denied"])));
    assert_eq!(answered("", "n"), (json!(["person"]), json!(["denied", "denied"])));
    assert_eq!(answered("--yes-always", "y"), (json!(["mode", "mode"]), json!(["denied"])));
}

#[test]
fn an_architects_plan_goes_to_the_editor_and_is_no_prompt() {
    let scratch = imported(&[
        start("", "architect"),
        notice("Editor model: quick with editor-diff edit format"),
        typed("go"),
        reply("Change x.\n\nKeep y."),
        tokens(),
        typed("Change x.\n\nKeep y."),
        reply(&block("a.py", "x\n", "z\n")),
        tokens(),
        notice("Applied edit to a.py"),
    ]);
    assert_eq!(scratch.texts(SESSION, "prompt"), ["go"]);
    assert_eq!(scratch.fields(SESSION, "model"), json!(["small", "quick"]));
}

#[test]
fn notices_that_make_no_step_are_kept() {
    let scratch = imported(&[start("", "diff"), typed("/new"), notice("Something new")]);
    assert_eq!(scratch.texts(SESSION, "record").last().unwrap(), "Something new");
}

#[test]
fn a_reply_that_was_cut_off_does_not_take_in_the_next_prompt() {
    let scratch = imported(&[
        start("", "diff"),
        typed("first"),
        notice("^C again to exit"),
        reply("Well"),
        notice("Something new"),
        typed("second"),
        reply("Done."),
        tokens(),
    ]);
    assert_eq!(scratch.texts(SESSION, "prompt"), ["first", "second"]);
    assert_eq!(scratch.texts(SESSION, "text"), ["^C again to exit", "Well", "Done."]);
}

#[test]
fn a_history_that_a_formatter_has_spread_out_keeps_its_prompts() {
    let text = "# aider chat started at 2026-01-04 12:00:00\n\n> aider  \n> Aider v0.50.0\n\n\
        #### /add a.py\n\n> Added a.py to the chat\n\n#### two\n\n#### lines\n\nDone.\n\n\
        > Tokens: 1,200 sent, 5 received.\n\n#### more\n";
    let scratch = imported(&[text.to_owned()]);
    assert_eq!(scratch.texts(SESSION, "prompt"), ["two\nlines", "more"]);
    assert_eq!(
        scratch.fields(SESSION, "usage"),
        json!([{ "input": 1200, "output": 5, "estimated": true }])
    );
    assert_eq!(scratch.totals()["llm_calls"], 1);
}

#[test]
fn a_mistyped_answer_is_not_the_command_that_was_asked_about() {
    let scratch = imported(&[
        start("", "diff"),
        typed("go"),
        reply("Run it."),
        tokens(),
        notice("git push"),
        notice("Please answer with one of: yes, no"),
        notice("Run shell command? (Y)es/(N)o [Yes]: n"),
    ]);
    assert_eq!(scratch.texts(SESSION, "input"), [r#"{"command":"git push"}"#]);
}

#[test]
fn the_pages_that_help_adds_are_no_part_of_the_prompt() {
    let asked = typed("# Question: how?\n\n# Relevant docs:\n/ask why\nSo.");
    let text = [start("", "diff"), typed("/help how?"), asked].concat();
    let spread_out = text.replace("  \n#", "\n\n#").replace("  \n", "\n");
    for text in [text, spread_out] {
        assert_eq!(imported(&[text]).texts(SESSION, "prompt"), ["how?"]);
    }
}

#[test]
fn a_file_has_one_path_whichever_slashes_name_it() {
    let edit = |name: &str| {
        let applied = notice(&format!("Applied edit to {name}"));
        [typed("go"), reply(&block(name, "x\n", "y\n")), tokens(), applied].concat()
    };
    let scratch = imported(&[start("", "diff"), edit("src\\a.py"), edit("src/a.py")]);
    let paths: Vec<_> = normalized(&scratch).iter().map(|it| it["file_path"].clone()).collect();
    assert_eq!(paths, ["src/a.py", "src/a.py"]);
}

#[test]
fn a_notice_of_tokens_that_has_no_count_is_not_imported_again() {
    let no_count = notice("Tokens: some sentences received.");
    let scratch = imported(&[start("", "diff"), typed("first"), reply("Done."), no_count]);
    assert_eq!(scratch.import_all().sessions[0].new_events, 0);
}
