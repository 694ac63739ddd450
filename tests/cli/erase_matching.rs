//! `agentlog erase --matching`

use std::io::Read;
use std::path::Path;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;
use crate::transcript::Transcript;

const ERASE: &str = "erase --matching personxq --by dpo --reason 'request 41'";
const COMMAND: &str = "tar -cf backup.tar /home/personxq/reports /home/thirdxq";
const COPIED_COMMAND: &str = "tar -cf backup.tar /home/_ERASED_/reports /home/thirdxq";

fn transcript() -> Transcript {
    let write = |name: &str, content: &str| json!({ "file_path": format!("/home/personxq/app/{name}"), "content": content });
    Transcript::new("s", "/home/personxq/app")
        .prompt("Tidy up for PERSONXQ")
        .shell(COMMAND, "ok")
        .call("Write", write("plain.txt", "nothing personal\n"), "written")
        .call("Write", write("signed.txt", "by Personxq\n"), "written")
        .reply("Done.")
}

fn imported() -> Sandbox {
    let sandbox = Sandbox::new();
    transcript().import(&sandbox, "--content");
    sandbox
}

/// The files under `folder` that hold `name` in any case, plainly or in any gzip or zstd data.
fn files_with(name: &str, folder: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for entry in walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap) {
        let Ok(raw) = std::fs::read(entry.path()) else { continue };
        let mut all = raw.clone();
        let _ = flate2::read::GzDecoder::new(&raw[..]).read_to_end(&mut all);
        for start in memchr::memmem::find_iter(&raw, b"\x28\xb5\x2f\xfd") {
            let _ = zstd::Decoder::new(&raw[start..]).unwrap().single_frame().read_to_end(&mut all);
        }
        if memchr::memmem::find(&all.to_ascii_lowercase(), name.as_bytes()).is_some() {
            found.push(entry.path().strip_prefix(folder).unwrap().display().to_string());
        }
    }
    found
}

fn assert_gone(sandbox: &Sandbox, name: &str, folder: &str) {
    assert_eq!(files_with(name, &sandbox.path(folder)), Vec::<String>::new());
}

/// The shell command as `store` gives it, and whether that is a copy.
fn command_in(sandbox: &Sandbox, store: &str) -> (String, bool) {
    let item = sandbox.json(&format!("--store {store} cat Bash input -s s"));
    let input: Value = serde_json::from_str(item["text"].as_str().unwrap()).unwrap();
    (input["command"].as_str().unwrap().to_owned(), item["copy"].as_bool().unwrap())
}

fn assert_has_copy(sandbox: &Sandbox, store: &str) {
    assert_eq!(command_in(sandbox, store), (COPIED_COMMAND.to_owned(), true));
    assert_gone(sandbox, "personxq", store);
    let verified = sandbox.json(&format!("--store {store} verify"));
    assert_eq!((&verified["ok"], &verified["warnings"]), (&json!(true), &json!([])));
}

fn refusal(sandbox: &Sandbox, line: &str) -> String {
    let output = sandbox.call(line, b"");
    assert!(!output.status.success(), "{line}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn the_text_goes_and_each_reader_gives_a_labelled_copy() {
    let sandbox = imported();
    let planned = sandbox.json("erase --matching personxq --dry-run");
    assert_eq!(command_in(&sandbox, ".agentlog"), (COMMAND.to_owned(), false));
    assert_eq!(files_with("personxq", &sandbox.path(".agentlog")), ["content/000001.pack"]);

    let output = sandbox.call("-vv erase --matching - --by dpo --reason r --json", b"Personxq\n");
    assert!(!String::from_utf8_lossy(&output.stderr).to_lowercase().contains("personxq"));
    let erased: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(erased["items"], planned["items"]);
    assert_has_copy(&sandbox, ".agentlog");
    let copied = erased["matching"]["copied"].as_array().unwrap().len();
    assert_eq!(erased["items"].as_object().unwrap().len(), copied);
    assert_eq!(sandbox.json("verify")["content"]["copied"], copied);

    let replayed = sandbox.ok("replay --full");
    assert!(replayed.contains(COPIED_COMMAND) && replayed.contains("input (copy, text erased)"));
    assert!(sandbox.ok("show Bash").contains("erased; this is a copy without the text"));
    let content = &sandbox.json("show Bash")["content"];
    assert_eq!(content["input"]["state"], "erased");
    assert!(content["input"]["copy"]["id"].is_string() && content["output"]["copy"].is_null());
    let exported = sandbox.ok("export csv --content");
    assert!(exported.contains(COPIED_COMMAND) && exported.contains(r#"""erased"":true"#));
    assert!(exported.contains(r#"""copy"":true"#));
    assert_eq!(sandbox.json(ERASE)["items"], json!({}));
}

#[test]
fn a_checkout_is_exact_only_where_the_text_was_in_the_path_alone() {
    let sandbox = imported();
    sandbox.ok(ERASE);
    sandbox.ok("fork Write --force --checkout out");
    let read = |name: &str| std::fs::read_to_string(sandbox.path("out").join(name)).ok();
    assert_eq!(read("plain.txt").as_deref(), Some("nothing personal\n"));
    assert_eq!(read("signed.txt"), None);
    assert_eq!(read("signed.txt.masked").as_deref(), Some("by _ERASED_\n"));
}

#[test]
fn the_text_is_refused_where_it_would_be_stored_and_a_hold_blocks() {
    let sandbox = imported();
    for words in ["--by Personxq --reason r", "--by dpo --reason 'for PERSONXQ'"] {
        let message = refusal(&sandbox, &format!("erase --matching personxq {words}"));
        assert!(message.contains("must not hold the text"), "{message}");
    }
    assert!(refusal(&sandbox, &format!("{ERASE} -s s")).contains("cannot be used with"));
    sandbox.ok("hold -s s --by court --reason case");
    assert!(refusal(&sandbox, ERASE).contains("legal hold"));
    assert_eq!(command_in(&sandbox, ".agentlog"), (COMMAND.to_owned(), false));
}

#[test]
fn it_names_what_remains_and_cleans_its_own_notes() {
    let sandbox = imported();
    let line = json!({ "event": "tool_called", "data": { "tool_name": "ask_Personxq" } });
    let hash = sandbox.ok_with("append -s for-personxq", &line.to_string());
    sandbox.ok("archive -s s -o personxq.tgz");
    sandbox.ok("restore personxq.tgz");
    std::fs::write(sandbox.path(".agentlog/sessions/s/summary.md"), "# For Personxq").unwrap();
    std::fs::write(sandbox.path(".agentlog/sessions/s/torn-1.bin"), "Personxq").unwrap();
    let erased = sandbox.json(ERASE);
    let matching = &erased["matching"];
    assert_eq!(matching["remains_in_session_ids"], json!(["for-personxq"]));
    let event =
        json!({ "session_id": "for-personxq", "hash": hash.trim(), "fields": ["data.tool_name"] });
    assert_eq!(matching["remains_in_events"], json!([event]));
    assert!(matching["remains_in_files"][0].as_str().unwrap().ends_with("torn-1.bin"));
    assert!(erased["out_of_reach"].to_string().contains("personxq.tgz"));
    let mut left = files_with("personxq", &sandbox.path(".agentlog"));
    left.retain(|path| path != "current");
    left.sort();
    assert_eq!(left, ["sessions/for-personxq/events.jsonl", "sessions/s/torn-1.bin"]);
    let summary = std::fs::read_to_string(sandbox.path(".agentlog/sessions/s/summary.md"));
    assert_eq!(summary.unwrap(), "# For _ERASED_");
}

#[test]
fn a_second_name_and_then_the_whole_item_can_be_erased() {
    let sandbox = imported();
    sandbox.ok(ERASE);
    sandbox.ok("erase --matching thirdxq --by dpo --reason r");
    let expected = COPIED_COMMAND.replace("thirdxq", "_ERASED_");
    assert_eq!(command_in(&sandbox, ".agentlog"), (expected.clone(), true));
    assert_gone(&sandbox, "thirdxq", ".agentlog");
    sandbox.ok("archive -s s -o a.tgz");
    sandbox.ok("--store other restore a.tgz");
    assert_eq!(command_in(&sandbox, "other"), (expected, true));

    sandbox.ok("erase Bash input --by dpo --reason r");
    assert!(refusal(&sandbox, "cat Bash input").contains("was erased"));
    assert_gone(&sandbox, "tar -cf", ".agentlog");
    sandbox.ok("verify");
    sandbox.ok("--store other remove -s s --by dpo --reason r");
    assert_gone(&sandbox, "nothing personal", "other");
}

#[test]
fn neither_an_import_nor_an_older_archive_brings_the_text_back() {
    let sandbox = imported();
    sandbox.ok("archive -s s -o old.tgz");
    sandbox.ok(ERASE);
    transcript().import(&sandbox, "--content");
    sandbox.ok("restore old.tgz");
    assert_has_copy(&sandbox, ".agentlog");
}

#[test]
fn an_archived_session_gets_its_copies() {
    let sandbox = imported();
    sandbox.ok("archive --older-than 0s --unended");
    assert!(!sandbox.log("s").exists());
    sandbox.ok(ERASE);
    assert!(!sandbox.log("s").exists());
    assert_has_copy(&sandbox, ".agentlog");
}

#[test]
fn a_remote_and_other_stores_follow() {
    let sandbox = imported();
    sandbox.ok("push personxq-remote --all");
    sandbox.ok("--store had pull personxq-remote");
    sandbox.ok("--store had fork Bash -s s --force --name local");
    sandbox.ok(ERASE);
    sandbox.ok("push personxq-remote --all");
    assert_gone(&sandbox, "personxq", "personxq-remote");
    for store in ["had", "fresh"] {
        sandbox.ok(&format!("--store {store} pull personxq-remote"));
        assert_has_copy(&sandbox, store);
    }
    // A session that the remote lacks records the copies itself, so its archive has them.
    sandbox.ok("--store had archive -s local -o local.tgz");
    sandbox.ok("--store third restore local.tgz");
    assert!(sandbox.ok("--store third cat Bash input -s local").contains(COPIED_COMMAND));
}

#[test]
fn the_digests_of_a_scanned_run_go_with_the_text() {
    let sandbox = Sandbox::new();
    let step = |run: &str, name: &str, content: Value| {
        let data = json!({ "name": name, "run_id": run });
        format!("{}\n", json!({ "event": "noted", "data": data, "content": content }))
    };
    let lines = step("one", "load", json!({ "result": "Personxq", "record": "first" }))
        + &step("one", "count", json!({ "result": "8", "record": "second" }))
        + &step("two", "other", json!({ "result": "9", "record": "third" }));
    sandbox.ok_with("append -s s", &lines);
    assert_eq!(sandbox.json(ERASE)["matching"]["digests"].as_array().unwrap().len(), 2);
    assert!(refusal(&sandbox, "cat s@1 record").contains("was erased"));
    assert_eq!([sandbox.ok("cat s@1 result"), sandbox.ok("cat s@2 record")], ["8", "third"]);
}

#[test]
fn verify_finds_a_copy_that_no_log_records() {
    let sandbox = imported();
    let files =
        ["events.jsonl", "head"].map(|name| sandbox.path(".agentlog/sessions/s").join(name));
    let before = files.each_ref().map(|path| std::fs::read(path).unwrap());
    sandbox.ok(ERASE);
    files.iter().zip(before).for_each(|(path, bytes)| std::fs::write(path, bytes).unwrap());
    assert!(refusal(&sandbox, "verify").contains("no log says so"));
}

/// The path and the bytes of the first pack.
fn first_pack(sandbox: &Sandbox) -> (std::path::PathBuf, Vec<u8>) {
    let path = sandbox.path(".agentlog/content/000001.pack");
    let bytes = std::fs::read(&path).unwrap();
    (path, bytes)
}

/// Enough items for a block, of which the first has the name.
const ITEMS: &str = r#"{"event":"x","content":{"a":"for personxq","b":"2","c":"3","d":"4"}}"#;

#[test]
fn the_text_goes_from_a_block_whose_records_were_never_written() {
    let (sandbox, other) = (Sandbox::new(), Sandbox::new());
    sandbox.ok_with("append -s s", r#"{"event":"x","content":{"a":"stays"}}"#);
    other.ok_with("append -s s", ITEMS);
    let ((path, pack), (_, block)) = (first_pack(&sandbox), first_pack(&other));
    let first_record = memchr::memmem::find_iter(&block, b"ALC1").nth(1).unwrap();
    std::fs::write(path, [&pack, &block[..first_record]].concat()).unwrap();
    assert_eq!(files_with("personxq", &sandbox.path(".agentlog")).len(), 1);
    sandbox.ok(ERASE);
    assert_gone(&sandbox, "personxq", ".agentlog");
    assert_eq!(sandbox.ok("cat s@0 a"), "stays");
}

#[test]
fn an_item_whose_record_is_damaged_is_erased_all_the_same() {
    let sandbox = Sandbox::new();
    sandbox.ok_with("append -s s", ITEMS);
    sandbox.ok("archive -o before.tar.gz");
    let (path, mut pack) = first_pack(&sandbox);
    let first_record = memchr::memmem::find_iter(&pack, b"ALC1").nth(1).unwrap();
    pack[first_record + 10] ^= 1;
    std::fs::write(path, pack).unwrap();
    assert!(sandbox.ok("erase s@0 a --by dpo --reason asked").starts_with("Erased 1 item"));
    sandbox.ok("restore before.tar.gz");
    assert_gone(&sandbox, "personxq", ".agentlog");
    assert_eq!(sandbox.ok("cat s@0 b"), "2");
    sandbox.ok("verify");
}

#[test]
fn an_item_whose_pack_is_lost_is_erased_from_the_stores_archives() {
    let sandbox = Sandbox::new();
    sandbox.ok_with("append -s s", ITEMS);
    sandbox.ok("archive --older-than 0s --unended");
    std::fs::remove_file(first_pack(&sandbox).0).unwrap();
    sandbox.ok("erase --all -s s --by dpo --reason asked");
    assert_gone(&sandbox, "personxq", ".agentlog");
}
