//! `append` as a process: its input, its acknowledgements, and other processes beside it.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};

use insta::assert_snapshot;

use crate::sandbox::Sandbox;

const CALL: &str =
    r#"{"event":"tool_called","timestamp":"2026-10-02T09:00:00.000Z","data":{"tool_name":"réad"}}"#;

fn calls(count: usize) -> String {
    format!("{CALL}\n").repeat(count)
}

fn stored_hashes(sandbox: &Sandbox, session: &str) -> BTreeSet<String> {
    fs::read_to_string(sandbox.log(session))
        .unwrap()
        .lines()
        .map(|line| line[9..73].to_owned())
        .collect()
}

#[test]
fn a_bad_line_is_named_and_what_came_before_is_kept() {
    let deep = format!(r#"{{"event":"x","data":{{"a":{}}}}}"#, "[".repeat(100_000));
    let large = format!(r#"{{"event":"x","data":{{"a":"{}"}}}}"#, "a".repeat(1 << 20));
    let mut messages = String::new();
    for bad in [
        &b"{\"event\":"[..],
        b"[1]",
        b"{\"event\":\"x\"} oops",
        b"{\"event\":\"caf\xe9\"}",
        br#"{"data":{}}"#,
        br#"{"event":"x","event":"y"}"#,
        br#"{"event":"x","dep":[]}"#,
        br#"{"event":"x","seq":1}"#,
        br#"{"event":"x","data":[]}"#,
        br#"{"event":"x","data":{"a":9007199254740993}}"#,
        br#"{"event":"x","data":{"a":"\ud83d"}}"#,
        br#"{"event":"x","timestamp":"01/02/2026"}"#,
        br#"{"event":"x","session_id":"../up"}"#,
        br#"{"event":"x","deps":["abcd"]}"#,
        br#"{"event":"x","deps":["@nobody"]}"#,
        br#"{"event":"step_captured"}"#,
        br#"{"event":"tool_called","data":{"reads":[{"path":"a","content":"absent"}]}}"#,
        br#"{"event":"verdict_recorded","data":{"subject":"@a","verdict":"great"}}"#,
        br#"{"event":"step_amended","data":{"subject":"@a"},"deps":["@a"]}"#,
        br#"{"event":"session_ended","parts":["@a"]}"#,
        br#"{"event":"agentlog.policy"}"#,
        br#"{"event":"session_forked"}"#,
        br#"{"event":"content_erased"}"#,
        deep.as_bytes(),
        large.as_bytes(),
    ] {
        let sandbox = Sandbox::new();
        let output = sandbox
            .call("append -s s", &[calls(2).as_bytes(), bad, b"\n", CALL.as_bytes()].concat());
        let acknowledged: BTreeSet<_> =
            String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect();
        assert_eq!((output.status.code(), acknowledged.len()), (Some(1), 2));
        assert_eq!(acknowledged, stored_hashes(&sandbox, "s"));
        messages += &format!("{}\n", String::from_utf8(output.stderr).unwrap());
    }
    assert_snapshot!(messages);
}

#[test]
fn however_it_was_saved_the_hashes_are_the_same() {
    let clean = calls(3);
    let expected = Sandbox::new().ok_with("append -s s", &clean);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(clean.as_bytes()).unwrap();
    let pretty = format!("{:#}\n", serde_json::from_str::<serde_json::Value>(CALL).unwrap());
    for saved in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n")).into_bytes(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("[{CALL},\n{CALL},{CALL}]").into_bytes(),
        CALL.repeat(3).into_bytes(),
        pretty.repeat(3).into_bytes(),
        clean.replace("T09:00:00.000Z", " 11:00:00+02:00").into_bytes(),
        clean.replace("\"2026-10-02T09:00:00.000Z\"", "1790931600").into_bytes(),
        gzip.finish().unwrap(),
        zstd::encode_all(clean.as_bytes(), 1).unwrap(),
    ] {
        assert_eq!(
            String::from_utf8(Sandbox::new().call("append -s s", &saved).stdout).unwrap(),
            expected
        );
    }
}

#[test]
fn sessions_heads_and_settings() {
    let sandbox = Sandbox::new();
    let two_sessions = r#"append <<< {"event":"x","session_id":"alpha"} {"event":"x","session_id":"beta"} {"event":"y"}"#;
    let mut shown = sandbox.transcript(&[
        two_sessions,
        r#"append -s alpha <<< {"event":"x","session_id":"beta"}"#,
        r#"append -s alpah <<< {"event":"x"}"#,
        r#"append -s alpha --expect-head none <<< {"event":"x"}"#,
        "append -s beta --expect-head none",
        "sessions --json",
    ]);
    for config in ["\u{feff}secret_patterns = ['acme-\\d+']\r\n", "content = true\ncontnet = 1\n"] {
        fs::write(sandbox.path(".agentlog/config.toml"), config).unwrap();
        shown += "\n";
        shown += &sandbox.transcript(&[
            r#"append -s beta <<< {"event":"x","data":{"a":"acme-1"}}"#,
            "replay -s beta --from @2",
        ]);
    }
    assert_snapshot!(shown);
}

#[test]
fn the_store_is_private_and_found_from_below() {
    let sandbox = Sandbox::new();
    sandbox.ok_with("append", CALL);
    fs::create_dir_all(sandbox.path("a/b")).unwrap();
    assert!(
        sandbox
            .command("verify")
            .current_dir(sandbox.path("a/b"))
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(fs::read_to_string(sandbox.path(".agentlog/.gitattributes")).unwrap(), "* -text\n");
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&sandbox.path(".agentlog").metadata().unwrap())
            & 0o777,
        0o700
    );
    assert_eq!(
        sandbox.call("append --store a", CALL.as_bytes()).status.code(),
        Some(1),
        "it is no store"
    );
    fs::write(sandbox.path(".agentlog/format"), "3").unwrap();
    assert!(sandbox.transcript(&["sessions"]).contains("has format `3`"));
}

#[test]
fn a_line_is_acknowledged_and_followed_while_the_input_stays_open() {
    let sandbox = Sandbox::new();
    let first = sandbox.ok_with("append -s s", CALL);
    let mut writer = sandbox.command("append -s s").spawn().unwrap();
    let mut follower = sandbox.command("replay -s s --follow --json").spawn().unwrap();
    let mut followed = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut acknowledged = BufReader::new(writer.stdout.take().unwrap()).lines();
    assert!(followed.next().unwrap().unwrap().contains(first.trim()));
    for _ in 0..2 {
        writeln!(writer.stdin.as_ref().unwrap(), "{CALL}").unwrap();
        let hash = acknowledged.next().unwrap().unwrap();
        assert!(followed.next().unwrap().unwrap().contains(&hash));
    }
    follower.kill().unwrap();
    follower.wait().unwrap();
    assert!(writer.wait().unwrap().success());
}

#[test]
fn processes_that_race_to_make_a_store_share_one_chain() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("in.jsonl"), calls(50)).unwrap();
    let writers: Vec<_> =
        (0..12).map(|_| sandbox.command("append -s s in.jsonl").spawn().unwrap()).collect();
    let outputs = writers
        .into_iter()
        .map(|writer| String::from_utf8(writer.wait_with_output().unwrap().stdout).unwrap());
    let acknowledged: BTreeSet<_> =
        outputs.collect::<String>().lines().map(str::to_owned).collect();
    assert_eq!((acknowledged.len(), acknowledged), (600, stored_hashes(&sandbox, "s")));
    sandbox.ok("verify");
}

#[test]
fn a_killed_writer_loses_nothing_that_it_acknowledged() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("in.jsonl"), calls(40_000)).unwrap();
    let mut writer = sandbox.command("append -s s in.jsonl").spawn().unwrap();
    let mut hashes = BufReader::new(writer.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut acknowledged: BTreeSet<_> = hashes.by_ref().take(6000).collect();
    writer.kill().unwrap();
    acknowledged.extend(hashes.filter(|hash| hash.len() == 64));
    writer.wait().unwrap();
    sandbox.ok_with("append -s s", CALL);
    sandbox.ok("verify");
    assert!(acknowledged.is_subset(&stored_hashes(&sandbox, "s")));
}

#[test]
fn a_closed_pipe_stops_a_reader_but_not_a_writer() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("in.jsonl"), calls(8000)).unwrap();
    for line in ["append -s s in.jsonl", "replay -s s"] {
        let mut child = sandbox.command(line).spawn().unwrap();
        drop(child.stdout.take());
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]), "{line}");
    }
    assert_eq!(stored_hashes(&sandbox, "s").len(), 8000);
}
