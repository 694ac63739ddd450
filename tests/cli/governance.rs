//! Signatures, policies, erasure and exports.

use std::fs;
use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, project_file};

const PERSONAL: &str = "a customer's private address";

impl Sandbox {
    /// Runs a command, and also writes what it printed to `file`.
    fn save(&self, line: &str, file: &str) -> String {
        let text = self.ok(line);
        fs::write(self.path(file), &text).unwrap();
        text
    }

    fn configure(&self, settings: &str) {
        fs::write(self.path(".agentlog/config.toml"), settings).unwrap();
    }

    /// Asserts that a command exits with 1, and says `cause`.
    #[track_caller]
    fn refuses(&self, line: &str, cause: &str) {
        let told = self.transcript(&[line]);
        assert!(told.contains(cause) && told.ends_with("[exit status: 1]\n"), "{told}");
    }

    /// Appends a step with the fields in `more`, and returns its hash.
    fn step(&self, session: &str, name: &str, mut more: Value) -> String {
        (more["event"], more["data"]["name"]) = ("step_captured".into(), name.into());
        self.ok_with(&format!("append -s {session}"), &more.to_string()).trim().to_owned()
    }

    fn state_of(&self, name: &str) -> Value {
        self.json(&format!("why {name}"))["state"].clone()
    }

    /// Puts `lines` in place of a log, as someone who can write to the store would.
    fn forge(&self, session: &str, lines: &[&str]) {
        fs::write(self.log(session), lines.join("\n") + "\n").unwrap();
        fs::write(
            self.log(session).with_file_name("head"),
            format!("{}\n", &lines[lines.len() - 1][9..73]),
        )
        .unwrap();
    }
}

/// A session of four events. The file `public` has its signer's key, and the files `early` and
/// `kept` have checkpoints of its first event and of all four.
fn signed() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.step("s", "a", json!({}));
    sandbox.save("key new audit", "public");
    sandbox.configure("signing_key = 'audit.key'");
    sandbox.save("checkpoint", "early");
    for name in ["b", "c"] {
        sandbox.step("s", name, json!({}));
    }
    sandbox.ok_with("append", r#"{"event":"session_ended"}"#);
    fs::copy(sandbox.path(".agentlog/sessions/s/checkpoint"), sandbox.path("kept")).unwrap();
    sandbox
}

#[test]
fn verify_says_what_a_checkpoint_proves_and_what_it_does_not() {
    let sandbox = signed();
    sandbox.step("s", "late", json!({}));
    let told = sandbox.transcript(&[
        "verify --public-key public --checkpoint kept",
        "archive -o s.tar.gz",
        "verify s.tar.gz",
        "verify s.tar.gz --public-key public",
    ]);
    assert_snapshot!(regex::Regex::new("[0-9a-f]{32}").unwrap().replace_all(&told, "…"));
    sandbox.ok("restore s.tar.gz --store other");
    assert_eq!(sandbox.json("verify --store other --public-key public")["signed"]["events"], 5);
    sandbox.save("key new audit -o other.key", "stranger");
    sandbox.refuses("verify s.tar.gz --public-key stranger", "is not signed by audit+");
    sandbox.refuses("verify s.tar.gz --public-key audit.key", "is a private key");
    sandbox.refuses("key new audit", "never overwritten");
    let secret = fs::read_to_string(sandbox.path("audit.key")).unwrap();
    sandbox.step("s", "leak", json!({ "content": { "output": secret } }));
    assert_eq!(sandbox.ok("cat leak output"), "[masked:private-key]\n");
}

#[test]
fn a_log_that_was_cut_short_or_rewritten_is_exposed_and_never_signed_again() {
    let sandbox = signed();
    let log = fs::read_to_string(sandbox.log("s")).unwrap();
    sandbox.forge("s", &log.lines().take(2).collect::<Vec<_>>());
    for line in ["verify", "export csv", "status --require-trusted a"] {
        sandbox.refuses(line, "cut short");
    }
    sandbox.refuses(
        "verify --public-key public --checkpoint kept",
        "cut short: 4 events were signed, and it has 2",
    );
    sandbox.refuses("checkpoint", "after its last checkpoint");
    for name in ["x", "y", "z"] {
        sandbox.step("s", name, json!({}));
    }
    sandbox.refuses("verify --public-key public --checkpoint kept", "was rewritten");
    sandbox.refuses("archive -o s.tar.gz", "after its last checkpoint");
    // The key's owner signs the new story, which only a checkpoint kept elsewhere contradicts.
    fs::remove_file(sandbox.path(".agentlog/sessions/s/checkpoint")).unwrap();
    sandbox.ok("archive -o s.tar.gz");
    sandbox.ok("verify s.tar.gz --public-key public");
    sandbox.refuses("verify s.tar.gz --public-key public --checkpoint kept", "was rewritten");
    sandbox.refuses("prove --since kept", "not shown to extend");
}

#[test]
fn a_cached_tree_gives_the_same_checkpoint_and_a_fork_has_its_own_origin() {
    let sandbox = signed();
    sandbox.ok("fork c --force --name f");
    let warm = sandbox.save("checkpoint", "fork");
    fs::remove_dir_all(sandbox.path(".agentlog/cache")).unwrap();
    assert!(warm.starts_with("agentlog/f/") && sandbox.ok("checkpoint") == warm);
    assert_eq!(
        sandbox.json("verify -s f --public-key public --checkpoint kept")["signed"]["events_after"],
        1
    );
    sandbox.refuses("verify -s s --public-key public --checkpoint fork", "no part of the history");
}

#[test]
fn a_proof_holds_one_event_and_needs_no_store() {
    let sandbox = signed();
    let proof = sandbox.save("prove b", "event");
    sandbox.save("prove --since early", "growth");
    sandbox.refuses("prove b --checkpoint early", "comes after the checkpoint");
    fs::remove_dir_all(sandbox.path(".agentlog/sessions")).unwrap();
    let check = "verify --public-key public --proof";
    assert_eq!(
        sandbox.json(&format!("{check} event --checkpoint kept"))["event"]["data"]["name"],
        "b"
    );
    assert_eq!(sandbox.json(&format!("{check} growth --checkpoint early"))["extends"], 1);
    sandbox.refuses(&format!("{check} growth --checkpoint kept"), "starts from a checkpoint of 1");
    fs::write(sandbox.path("mailed"), format!("\u{feff}{}\r\n", proof.replace('\n', "\r\n")))
        .unwrap();
    sandbox.ok(&format!("{check} mailed"));
    for at in (0..proof.len())
        .step_by(23)
        .filter(|at| proof.is_char_boundary(*at) && proof.is_char_boundary(at + 1))
    {
        let other = if &proof[at..=at] == "A" { "B" } else { "A" };
        fs::write(sandbox.path("bad"), [&proof[..at], other, &proof[at + 1..]].concat()).unwrap();
        sandbox.refuses(&format!("{check} bad"), "error: ");
    }
}

#[test]
fn only_a_listed_judge_makes_a_boundary_and_a_signature_cannot_be_used_again() {
    let sandbox = Sandbox::new();
    let [_, step] = ["a", "b"].map(|name| sandbox.step("s", name, json!({})));
    sandbox.ok("judge b trusted --upstream");
    let key = sandbox.ok("key new lena");
    sandbox.ok("key new lena -o false.key");
    sandbox.configure(&format!("[policy]\njudges = ['{}']", key.trim()));
    sandbox.refuses("status --require-trusted b", "unreviewed under the policy in config.toml");
    sandbox.refuses("fork b", "is not a trusted boundary");
    for judge in ["", "--by lena", "--key false.key"] {
        sandbox.refuses(&format!("judge b trusted {judge}"), "does not admit");
    }
    let verdict = sandbox.json("judge b trusted --upstream --key lena.key")["hash"].clone();
    sandbox.ok("status --require-trusted b");

    sandbox.ok("fork b --name f");
    sandbox.ok("judge b trusted --key lena.key -s s");
    sandbox.refuses("status --require-trusted b", "an ancestor has withdrawn trust");
    sandbox.ok("judge --from-ancestors");
    assert_eq!([sandbox.state_of("a"), sandbox.state_of("b")], ["unreviewed", "provisional"]);

    sandbox.ok("judge b failed");
    let data =
        sandbox.json(&format!("show {}", verdict.as_str().unwrap()))["event"]["data"].clone();
    for data in [data, json!({ "subject": step, "verdict": "not_pipeline_step", "by": "lena" })] {
        sandbox
            .ok_with("append", &json!({ "event": "verdict_recorded", "data": data }).to_string());
        assert_eq!(sandbox.state_of("b"), "failed");
    }
    // The log holds the policy, and lifting it does not revive what it barred.
    for settings in ["", "[policy]"] {
        sandbox.configure(settings);
        sandbox.ok("judge a suspect");
        assert_eq!(sandbox.state_of("b"), "failed");
    }
    sandbox.ok("judge b trusted");
    sandbox.configure("[policy]\njudges = ['lena+0000+AAAA']");
    sandbox.refuses("judge b trusted", "policy.judges: lena: that is no public key");
}

#[test]
fn a_writer_without_the_key_cannot_stretch_or_restore_a_signed_approval() {
    let sandbox = Sandbox::new();
    let [a, b] = ["a", "b"].map(|name| sandbox.step("s", name, json!({ "deps": [] })));
    let key = sandbox.ok("key new lena");
    let append = |event: &str, data| {
        sandbox.ok_with("append -s s", &json!({ "event": event, "data": data }).to_string())
    };
    sandbox.ok("judge b trusted --by mallory");
    sandbox.configure(&format!("[policy]\njudges = ['{}']", key.trim()));
    assert!(sandbox.json("context")["resume_from"].is_null());
    assert!(sandbox.ok("export report").contains("By the settings"));
    sandbox.ok("judge a trusted --key lena.key");
    sandbox.step("s", "wrap", json!({ "deps": [], "parts": [b], "data": { "same_as": a } }));
    assert_eq!(
        ["a", "b", "wrap"].map(|name| sandbox.state_of(name)),
        ["trusted", "unreviewed", "unreviewed"]
    );

    sandbox.ok("fork a --name amended");
    append("step_amended", json!({ "subject": a, "writes": ["out.csv"] }));
    sandbox.refuses("status -s s --require-trusted a", "it is unreviewed");
    sandbox.refuses("status -s amended --require-trusted a", "an ancestor has withdrawn");

    sandbox.ok("judge a trusted --key lena.key -s s");
    sandbox.ok("fork a --name doubted -s s");
    sandbox.ok("judge a failed -s s");
    append("verdict_recorded", json!({ "subject": a, "verdict": "trusted", "by": "mallory" }));
    sandbox.refuses("status -s doubted --require-trusted a", "an ancestor has withdrawn");
}

#[test]
fn no_agent_trusts_its_own_work_by_any_route() {
    let sandbox = Sandbox::new();
    let coded = sandbox.step("s", "code", json!({ "data": { "agent_id": "coder" } }));
    sandbox.step("s", "merge", json!({ "deps": [coded] }));
    sandbox.configure("[policy]\nforbid_self_trust = true");
    let own = json!({ "event": "verdict_recorded", "data": { "subject": coded, "verdict": "trusted", "by": "coder" } });
    sandbox.ok_with("append", &own.to_string());
    assert_eq!(sandbox.state_of("code"), "unreviewed");
    sandbox.refuses("judge merge trusted", "does not admit");
    sandbox.refuses("judge merge trusted --by 'lead '", "its own work");
    sandbox.ok("judge merge trusted --upstream --by coder");
    sandbox.refuses("status --require-trusted merge", "it is provisional");
    sandbox.ok("judge code trusted --by lead");
    sandbox.ok("status --require-trusted merge");
}

/// Every file under `folder`, with archives and items of content unpacked.
fn everything_under(folder: &Path) -> Vec<u8> {
    let mut all = Vec::new();
    for entry in walkdir::WalkDir::new(folder).into_iter().flatten() {
        let bytes = fs::read(entry.path()).unwrap_or_default();
        if bytes.starts_with(&[0x1f, 0x8b]) {
            flate2::read::GzDecoder::new(&bytes[..]).read_to_end(&mut all).unwrap();
        }
        for frame in memchr::memmem::find_iter(&bytes, &[0x28, 0xb5, 0x2f, 0xfd]) {
            let _ =
                zstd::Decoder::new(&bytes[frame..]).unwrap().single_frame().read_to_end(&mut all);
        }
        all.extend(bytes);
    }
    all
}

#[test]
fn after_an_erasure_no_file_holds_the_bytes_their_digest_or_their_salt() {
    let sandbox = Sandbox::new();
    let content = json!({ "content": { "prompt": PERSONAL, "output": "harmless" } });
    sandbox.step("old", "ask", content.clone());
    sandbox.step("back", "ask", content.clone());
    sandbox.ok("archive --older-than 0s --unended");
    let shelved = sandbox.json("sessions")["sessions"][1]["archive"].clone();
    sandbox.ok(&format!("restore .agentlog/{}", shelved.as_str().unwrap()));
    sandbox.step("s", "ask", content);
    sandbox.step("s", "log", json!({ "content": { "record": { "said": PERSONAL } } }));
    let many: String =
        (0..600).map(|n| format!("{}\n", json!({ "event": "x", "content": { "n": n } }))).collect();
    sandbox.ok_with("append -s many", &many);
    sandbox.ok("fork ask -s s --force --name f");
    sandbox.ok("archive -s s -o before.tar.gz");
    sandbox.ok("restore before.tar.gz --store elsewhere");

    let (digest, pack) = (
        blake3::hash(PERSONAL.as_bytes()),
        fs::read(sandbox.path(".agentlog/content/000001.pack")).unwrap(),
    );
    let salt = &pack[memchr::memmem::find(&pack, digest.as_bytes()).unwrap() - 32..][..32];
    let start: Vec<_> = digest.as_bytes()[..8].into();
    let traces = [
        PERSONAL.into(),
        start,
        digest.to_hex().as_bytes().into(),
        salt.into(),
        const_hex::encode(salt).into_bytes(),
    ];
    let found = || {
        let stored = everything_under(&sandbox.path(".agentlog"));
        traces.each_ref().map(|trace: &Vec<u8>| memchr::memmem::find(&stored, trace).is_some())
    };
    let erase = "erase ask prompt -s s --by dpo --reason 'request 41'";
    assert_snapshot!(sandbox.transcript(&[&format!("{erase} --dry-run")]));
    assert_eq!(found(), [true; 5]);
    sandbox.ok(&format!("{erase} --with-quotes"));
    assert_eq!(found(), [false; 5]);
    sandbox.ok("restore before.tar.gz");
    assert_eq!(found(), [false; 5]);

    assert_eq!(
        sandbox.json("verify")["content"],
        json!({ "present": 601, "not_kept": 0, "erased": 2 })
    );
    assert_eq!(sandbox.ok("cat ask output -s old"), "harmless");
    sandbox.refuses("cat ask prompt -s f", "was erased");
    for session in ["old", "back", "s", "f"] {
        assert!(
            sandbox
                .ok(&format!("replay --type content_erased -s {session}"))
                .contains("by=dpo · reason=request 41")
        );
    }
    assert!(!sandbox.log("old").exists() && sandbox.ok(erase).contains("nothing left"));
    sandbox.ok("archive -s s -o after.tar.gz --no-content");
    for store in ["elsewhere", "fresh"] {
        sandbox.ok(&format!("restore after.tar.gz --store {store}"));
        assert_eq!(sandbox.json(&format!("verify --store {store}"))["content"]["erased"], 2);
    }
    // Given anew, the same text is new content.
    sandbox.step("s", "again", json!({ "content": { "prompt": PERSONAL } }));
    assert_eq!(sandbox.ok("cat again prompt -s s"), PERSONAL);
}

#[test]
fn neither_an_edited_archive_nor_an_erasure_begun_before_a_hold_takes_content() {
    let sandbox = Sandbox::new();
    sandbox.step("s", "a", json!({ "content": { "prompt": PERSONAL } }));
    sandbox.ok("archive -o plain.tar.gz --no-content");
    let edit = "mkdir x && tar xzf plain.tar.gz -C x && sed -i 's/}$/,\"erased\":true}/' x/content.jsonl && tar czf edited.tar.gz -C x .";
    let edited =
        std::process::Command::new("sh").args(["-c", edit]).current_dir(sandbox.path("")).status();
    assert!(edited.unwrap().success());
    assert!(sandbox.transcript(&["restore edited.tar.gz"]).contains("counts as not kept"));
    assert_eq!(sandbox.ok("cat a"), PERSONAL);

    let note = json!({ "by": "dpo", "reason": "asked", "items": sandbox.json("erase a --dry-run")["items"] });
    fs::write(sandbox.path(".agentlog/erasing.json"), note.to_string()).unwrap();
    sandbox.ok("hold --by legal --reason 'case 7'");
    sandbox.refuses("erase --finish", "given up: session s is under a legal hold");
    assert_eq!(sandbox.ok("cat a"), PERSONAL);
}

#[test]
fn a_command_that_copies_content_finishes_an_interrupted_erasure_first() {
    let mut lines = vec![
        "archive -o out.tar.gz",
        "archive --older-than 0s --unended",
        "restore before.tar.gz",
        "export csv --content",
        "export csv --content -o out.csv",
    ];
    if cfg!(feature = "parquet") {
        lines.push("export parquet -o tables");
    }
    if cfg!(feature = "remote") {
        lines.extend(["push remote", "pull remote"]);
    }
    for line in lines {
        let sandbox = Sandbox::new();
        sandbox.step("s", "a", json!({ "content": { "prompt": PERSONAL } }));
        sandbox.ok("archive -o before.tar.gz");
        if line.starts_with("pull") {
            sandbox.ok("push remote");
        }
        let items = &sandbox.json("erase a --dry-run")["items"];
        let note = sandbox.path(".agentlog/erasing.json");
        fs::write(&note, json!({ "by": "dpo", "reason": "asked", "items": items }).to_string())
            .unwrap();
        assert!(sandbox.transcript(&["verify"]).contains("an erasure is not finished"));

        let printed = sandbox.ok(line);
        assert!(!note.exists() && !printed.contains(PERSONAL), "{line}");
        fs::remove_file(sandbox.path("before.tar.gz")).unwrap();
        let written = everything_under(&sandbox.path(""));
        let is_kept = memchr::memmem::find(&written, PERSONAL.as_bytes()).is_some();
        // A pull leaves the remote as it was.
        assert_eq!(is_kept, line.starts_with("pull"), "{line}");
        sandbox.refuses("cat a", "was erased");
    }
}

#[test]
fn a_hold_or_a_retention_floor_blocks_an_erasure() {
    let sandbox = Sandbox::new();
    sandbox.step(
        "mine",
        "a",
        json!({ "timestamp": "2020-01-01T00:00:00Z", "content": { "own": "1", "shared": "2" } }),
    );
    sandbox.ok("archive -o before.tar.gz");
    sandbox.step("theirs", "b", json!({ "content": { "shared": "2" } }));
    let erase = "erase --all -s mine --by dpo --reason asked";
    sandbox.configure("[retention]\nkeep_for = '180d'");
    sandbox.refuses(erase, "session theirs must keep it until");
    sandbox.configure("");
    sandbox.ok("hold -s theirs --by legal --reason 'case 7'");
    sandbox.ok("archive --older-than 0s --unended");
    sandbox.refuses(erase, "session theirs is under a legal hold");
    sandbox.refuses(&format!("{erase} --dry-run"), "It is blocked");
    assert_eq!(sandbox.json("verify")["content"]["erased"], 0);
    assert_eq!(
        sandbox.json(&format!("{erase} --keep-shared"))["items"].as_object().unwrap().len(),
        1
    );
    sandbox.ok("hold -s theirs --release --by legal --reason settled");
    sandbox.ok(erase);
    assert_eq!(sandbox.json("verify")["content"]["erased"], 2);

    sandbox.ok("restore before.tar.gz --store free");
    sandbox.ok("erase --all -s mine --by x --reason y --store free");
    sandbox.ok("archive -o after.tar.gz --store free");
    sandbox.ok("restore before.tar.gz --store floor");
    fs::write(sandbox.path("floor/config.toml"), "[retention]\nkeep_for = '100y'").unwrap();
    assert!(
        sandbox
            .transcript(&["restore after.tar.gz --store floor"])
            .contains("which this store keeps")
    );
    assert_eq!(sandbox.ok("cat a own --store floor"), "1");
}

/// An imported transcript with its content, and a key in `lena.key`.
fn audited() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!("import --content '{}'", project_file("examples/revenue/revenue.jsonl")));
    sandbox.ok("key new lena");
    sandbox
}

#[test]
fn an_export_is_the_same_each_time_keeps_content_out_and_needs_a_sound_log() {
    let sandbox = audited();
    let formats = ["prov", "openlineage", "otlp", "csv", "in-toto --key lena.key", "report"];
    for format in formats {
        let text = sandbox.ok(&format!("export {format}"));
        sandbox.ok(&format!("export {format} -o out"));
        assert!(
            text == fs::read_to_string(sandbox.path("out")).unwrap() && !text.contains("/srv/shop")
        );
    }
    for format in &formats[..4] {
        assert!(sandbox.ok(&format!("export {format} --content")).contains("/srv/shop"));
    }
    sandbox.ok("export otlp -o trace.json");
    sandbox.ok("import trace.json --store again");
    let counts = |metrics: Value| {
        json!([
            metrics["tools"],
            metrics["llm_calls"],
            metrics["tokens"]["total"],
            metrics["agents"]["by_type"]
        ])
    };
    assert_eq!(counts(sandbox.json("metrics --store again")), counts(sandbox.json("metrics")));

    let pack = sandbox.path(".agentlog/content/000001.pack");
    fs::write(&pack, &fs::read(&pack).unwrap()[200..]).unwrap();
    for format in formats {
        sandbox.refuses(&format!("export {format} -o refused"), "nothing was exported");
    }
    assert!(!sandbox.path("refused").exists());
}

#[test]
fn a_lineage_holds_what_a_file_rests_on_and_no_cell_is_a_formula() {
    let sandbox = Sandbox::new();
    let source =
        sandbox.step("s", "=HYPERLINK(\"x\")", json!({ "data": { "agent_id": " @a;-2" } }));
    sandbox.step("s", "aside", json!({ "deps": [] }));
    sandbox.step("s", "write", json!({ "deps": [source], "data": { "writes": ["+out.csv"] } }));
    sandbox.step("s", "later", json!({}));
    for line in ["judge aside failed", "judge later trusted --upstream"] {
        sandbox.ok(line);
    }
    let text = sandbox.ok("export csv +out.csv");
    let rows = csv::Reader::from_reader(text.as_bytes()).into_records().flatten();
    let cells = rows.map(|row| [5, 6, 9, 16].map(|at| &row[at]).join("|"));
    let expected = [
        "'=HYPERLINK(\"x\")| '@a;'-2|trusted|",
        "write|lead|trusted|'+out.csv",
        "verdict_recorded|||",
    ];
    assert_eq!(cells.collect::<Vec<_>>(), expected);
}

#[test]
fn an_export_names_each_verdict_that_its_states_count_and_its_log_lacks() {
    let sandbox = Sandbox::new();
    sandbox.step("s", "a", json!({}));
    sandbox.step("s", "b", json!({}));
    for line in ["key new lena", "judge b trusted --upstream", "fork b --name f"] {
        sandbox.ok(line);
    }
    let verdict = sandbox.json("judge b failed -s s")["hash"].as_str().unwrap().to_owned();
    let export = |arguments: &str| {
        let text = sandbox.ok(&format!("export {arguments} -s f"));
        if !arguments.starts_with("in-toto") {
            return text;
        }
        let envelope: Value = serde_json::from_str(&text).unwrap();
        let statement = BASE64_STANDARD.decode(envelope["payload"].as_str().unwrap());
        String::from_utf8(statement.unwrap()).unwrap()
    };
    let formats = ["prov", "openlineage", "otlp", "csv", "in-toto --key lena.key", "report"];
    let says_so = |format: &str, text: &str| {
        text.contains(if format == "report" { "not in this record" } else { "withdrawn" })
    };
    // The lineage of `a` leaves out `b`, whose approval had covered it.
    for (format, lineage) in formats.iter().flat_map(|format| [(format, ""), (format, "a")]) {
        let text = export(&format!("{format} {lineage}"));
        assert!(says_so(format, &text) && text.contains(&verdict[..12]), "{format} {lineage}");
    }
    sandbox.ok("judge --from-ancestors -s f");
    for format in formats {
        assert!(!says_so(format, &export(format)), "{format}");
    }
}

#[test]
fn the_report_tells_who_approved_what_and_what_was_forced_or_erased() {
    let sandbox = audited();
    sandbox.configure("[policy]\nforbid_self_trust = true");
    for line in [
        "judge Write trusted --upstream --key lena.key --reason 'the <b>sums</b> | match'",
        "judge Edit failed --by checks",
        "fork Edit --force",
        "erase Edit input --by dpo --reason 'request 41'",
    ] {
        sandbox.ok(line);
    }
    let told = sandbox.transcript(&["export report --content"]);
    assert_snapshot!(regex::Regex::new("key `[0-9a-f]{8}`").unwrap().replace_all(&told, "key `…`"));
}
