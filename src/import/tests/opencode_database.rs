//! OpenCode's database: its tables, a writer at work, and damage.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use insta::assert_snapshot;
use rusqlite::{Connection, params};
use serde_json::{Value, json};

use super::opencode::{answer, child, export, task, text, user};
use crate::import::formats::sessions_in;
use crate::import::import_paths;
use crate::testing::{Scratch, SeededRng, env_number};

const TABLES: &str = "
    PRAGMA page_size = 512;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = OFF;
    CREATE TABLE session (id PRIMARY KEY, parent_id, directory, version, time_created);
    CREATE TABLE message (id PRIMARY KEY, session_id, time_created, time_updated, data);
    CREATE TABLE part (id PRIMARY KEY, message_id, session_id, time_created, time_updated, data);
    CREATE INDEX message_session ON message (session_id, time_created, id);
    CREATE INDEX part_message ON part (message_id, id);
    CREATE INDEX part_session ON part (session_id);
";

/// Adds the rows of an exported session.
fn insert(database: &Connection, session: &Value) {
    let (id, parent) = (session["info"]["id"].as_str(), session["info"]["parentID"].as_str());
    let add_session = "INSERT OR IGNORE INTO session VALUES (?1, ?2, '/p', '1.2.0', 1)";
    database.execute(add_session, [id, parent]).unwrap();
    for message in session["messages"].as_array().unwrap() {
        let info = &message["info"];
        let (name, time) = (info["id"].as_str().unwrap(), info["time"]["created"].as_i64());
        let row = params![name, id, time, info.to_string()];
        database.execute("INSERT INTO message VALUES (?1, ?2, ?3, ?3, ?4)", row).unwrap();
        for (number, part) in message["parts"].as_array().unwrap().iter().enumerate() {
            let row = params![format!("{name}_{number}"), name, id, time, part.to_string()];
            database.execute("INSERT INTO part VALUES (?1, ?2, ?3, ?4, ?4, ?5)", row).unwrap();
        }
    }
}

fn sessions() -> [Value; 4] {
    [
        export("ses_a", &[user("a1", 10, "go"), answer("a2", 20, &[task("c", "ses_b")])]),
        child("ses_b", "ses_a", &[user("b1", 21, "look"), answer("b2", 22, &[text("seen")])]),
        export("ses_c", &[user("c1", 30, "go"), answer("c2", 40, &[text("gone")])]),
        export("ses_empty", &[]),
    ]
}

/// A database of [`sessions`], with its writer still connected.
fn database(scratch: &Scratch) -> (PathBuf, Connection) {
    let path = scratch.input("a ?#%/opencode.db", "");
    let database = Connection::open(&path).unwrap();
    database.execute_batch(TABLES).unwrap();
    sessions().iter().for_each(|session| insert(&database, session));
    (path, database)
}

fn files_beside(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = path.parent().unwrap().read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
fn a_session_counts_once_from_the_database_and_its_export() {
    let scratch = Scratch::new();
    let (path, _writer) = database(&scratch);
    let exported = scratch.input("a.json", format!("{:#}", sessions()[0]));
    assert_eq!(scratch.import(path).sessions.len(), 2);
    let outline = scratch.outline("ses_a");
    assert_snapshot!(outline, @r"
    a1.u10 task_assigned <
    a2.a20 llm_called < a1.u10
    call:a2.a20:c task Succeeded < a2.a20
    call:a2.a20:c:agent general < call:a2.a20:c
    b1 task_assigned < call:a2.a20:c:agent
    b2 llm_called < b1
    call:a2.a20:c:returned result_received Succeeded < b2
    ");
    assert_eq!(scratch.import(exported).sessions[0].new_events, 0);

    let together = Scratch::new();
    together.import(scratch.dir.path().join("in"));
    assert_eq!(together.outline("ses_a"), outline);
    for scratch in [scratch, together] {
        assert_eq!(scratch.token_counts(), json!([270, 60, 30]));
        assert_eq!(scratch.gaps("ses_a"), [""; 0]);
    }
}

#[test]
fn no_file_is_made_or_changed_whichever_of_them_were_left() {
    let source = Scratch::new();
    let (path, writer) = database(&source);
    let open = files_beside(&path);
    let mut without_index = open.clone();
    without_index.retain(|path, _| !path.ends_with("opencode.db-shm"));
    drop(writer);
    let states = [open, without_index, files_beside(&path)];
    assert_eq!(states.each_ref().map(BTreeMap::len), [3, 2, 1]);
    for files in states {
        let scratch = Scratch::new();
        for (path, bytes) in files {
            scratch.input(path.file_name().unwrap().to_str().unwrap(), bytes);
        }
        let path = scratch.dir.path().join("in/opencode.db");
        let before = files_beside(&path);
        scratch.import(path.clone());
        assert_eq!(scratch.token_counts(), json!([270, 60, 30]));
        assert!(files_beside(&path) == before);
    }
}

#[test]
fn only_what_a_writer_has_committed_is_read() {
    let scratch = Scratch::new();
    let (path, writer) = database(&scratch);
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    insert(&writer, &export("ses_c", &[answer("c3", 50, &[])]));
    scratch.import(path.clone());
    assert_eq!(scratch.token_counts(), json!([270, 60, 30]));
    writer.execute_batch("COMMIT").unwrap();
    scratch.import(path);
    assert_eq!(scratch.token_counts(), json!([360, 80, 40]));
}

#[test]
fn a_revision_changes_with_its_session_or_a_child() {
    let scratch = Scratch::new();
    let (path, writer) = database(&scratch);
    let revisions =
        || sessions_in(&path).unwrap().unwrap().into_iter().map(|file| file.revision.unwrap());
    for change in [
        "UPDATE part SET data = data || ' ' WHERE id = 'b2_1'",
        "UPDATE message SET time_updated = 99 WHERE id = 'a2'",
        "DELETE FROM part WHERE id = 'a2_2'",
        "DELETE FROM message WHERE id = 'a2'",
    ] {
        let before = revisions();
        writer.execute_batch(change).unwrap();
        let changed: Vec<_> = before.zip(revisions()).map(|(old, new)| old != new).collect();
        assert_eq!(changed, [true, false], "{change}");
    }
}

#[test]
fn a_subagent_whose_call_was_reverted_is_not_added_again() {
    let scratch = Scratch::new();
    let (path, writer) = database(&scratch);
    scratch.import(path.clone());
    let revert = "DELETE FROM part WHERE session_id = 'ses_a'; DELETE FROM message WHERE session_id = 'ses_a'";
    writer.execute_batch(revert).unwrap();
    insert(&writer, &export("ses_a", &[user("a3", 50, "instead")]));
    let report = scratch.import(path);
    assert_eq!(report.sessions.iter().map(|session| session.new_steps).sum::<u64>(), 1);
    assert!(scratch.outline("ses_a").ends_with("<\n"));
    assert_eq!(scratch.fields("ses_a", "rewind"), json!([true]));
}

#[test]
fn a_session_goes_on_in_the_newer_tables() {
    let scratch = Scratch::new();
    let (path, writer) = database(&scratch);
    let tables = "CREATE TABLE session_v2 AS SELECT * FROM session;
        CREATE TABLE session_message (id, session_id, type, seq, time_created, time_updated, data)";
    writer.execute_batch(tables).unwrap();
    let tokens = json!({ "input": 1, "output": 2, "reasoning": 1 });
    let call = |id: &str, mut state: Value| {
        state["input"] = json!({ "command": "make" });
        json!({ "type": "tool", "id": id, "name": "shell", "state": state })
    };
    let content = [
        call("x", json!({ "status": "completed", "metadata": { "exit": 1 } })),
        call("y", json!({ "status": "error", "error": { "type": "permission.rejected" } })),
    ];
    let messages = [
        ("c2", 40, "assistant", json!({ "tokens": tokens })),
        ("notice", 45, "system", json!({ "text": "the tools have changed" })),
        ("c3", 50, "user", json!({ "text": "more" })),
        (
            "c4",
            60,
            "assistant",
            json!({ "model": { "id": "n" }, "content": content, "tokens": tokens }),
        ),
        ("c5", 70, "shell", json!({ "command": "ls", "output": { "output": "a" } })),
        (
            "c6",
            80,
            "compaction",
            json!({ "reason": "manual", "summary": "so far", "tokens": tokens }),
        ),
        ("c7", 90, "idle", json!({})),
        ("c8", 95, "hologram", json!({})),
    ];
    for (id, time, kind, mut data) in messages {
        data["time"] = json!({ "created": time, "completed": time });
        let add = "INSERT INTO session_message VALUES (?1, 'ses_c', ?2, ?3, ?3, ?3, ?4)";
        writer.execute(add, params![id, kind, time, data.to_string()]).unwrap();
    }
    scratch.import(path);
    assert_snapshot!(scratch.outline("ses_c"), @r"
    c1.u30 task_assigned <
    c2.a40 llm_called < c1.u30
    notice.u45 context_added < c2.a40
    c3.u50 task_assigned < notice.u45
    c4.a60 llm_called < c3.u50
    call:c4.a60:x shell Failed < c4.a60
    call:c4.a60:y shell Failed < c4.a60 call:c4.a60:x
    c5.u70 context_added < call:c4.a60:x call:c4.a60:y
    c6.u80 llm_called < c5.u70
    c6.u80:compaction checkpoint_saved < c6.u80
    c6.u80:compaction:summary context_added < c6.u80:compaction
    ");
    assert_eq!(scratch.token_counts(), json!([272, 66, 30]));
    assert_eq!(scratch.gaps("ses_c"), ["record_not_understood hologram"]);
}

#[test]
fn a_damaged_row_is_a_gap_in_its_own_session() {
    let scratch = Scratch::new();
    let (path, writer) = database(&scratch);
    writer.execute_batch("UPDATE part SET data = x'7bff' WHERE id = 'c2_1'").unwrap();
    let report = scratch.import(path);
    assert!(report.warnings[0].message.starts_with("session ses_c: skipped part c2_1"));
    assert_eq!(scratch.gaps("ses_c"), ["record_skipped part c2_1"]);
    assert_eq!(scratch.gaps("ses_a"), [""; 0]);
    assert_eq!(scratch.token_counts(), json!([270, 60, 30]));
}

#[test]
fn a_view_is_not_run_and_a_broken_file_is_named() {
    let scratch = Scratch::new();
    let (path, writer) = database(&scratch);
    let view = "DROP TABLE message; CREATE VIEW message AS
        WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n)
        SELECT id, 'ses_a' session_id, 1 time_created, 1 time_updated, '{}' data FROM n";
    writer.execute_batch(view).unwrap();
    drop(writer);
    assert!(sessions_in(&path).unwrap().is_none());
    fs::write(&path, &fs::read(&path).unwrap()[..200]).unwrap();
    let error = sessions_in(&path).unwrap_err().to_string();
    assert!(error.contains("opencode.db: cannot read the database"), "{error}");
}

#[test]
fn damaged_rows_and_bytes_leave_the_store_sound() {
    const COLUMNS: [(&str, &str); 8] = [
        ("session", "parent_id"),
        ("session", "time_created"),
        ("message", "data"),
        ("message", "session_id"),
        ("message", "time_created"),
        ("part", "data"),
        ("part", "message_id"),
        ("part", "session_id"),
    ];
    const VALUES: [&str; 9] = [
        "NULL",
        "-1",
        "9223372036854775807",
        "x'ff00'",
        "'ses_a'",
        "'ses_b'",
        "'a1'",
        "'[]'",
        r#"'{"type":"tool","tool":"task","role":"user","state":{"metadata":{"sessionId":"ses_a"}}}'"#,
    ];
    let mut imported = 0;
    for seed in 0..env_number("ROUNDS", 40) {
        let (scratch, mut random) = (Scratch::new(), SeededRng(seed));
        let (path, writer) = database(&scratch);
        for _ in 0..random.below(5) {
            let ((table, column), value) = (random.pick(&COLUMNS), random.pick(&VALUES));
            let row = random.below(4);
            let damage = format!("UPDATE {table} SET {column} = {value} WHERE rowid % 4 = {row}");
            writer.execute_batch(&damage).unwrap();
        }
        drop(writer);
        let mut bytes = fs::read(&path).unwrap();
        for _ in 0..random.below(3) * random.below(20) {
            let at = random.below(bytes.len());
            bytes[at] = random.next_u64() as u8;
        }
        fs::write(&path, &bytes).unwrap();
        let [first, again] = [(); 2].map(|()| {
            import_paths(&scratch.store, std::slice::from_ref(&path), true, &mut drop).unwrap()
        });
        imported += first.sessions.len();
        assert!(again.sessions.iter().all(|session| session.new_events == 0), "seed {seed}");
        assert!(first.sessions.is_empty() || scratch.damage().is_empty(), "seed {seed}");
        assert!(!first.sessions.is_empty() || !first.failures.is_empty(), "seed {seed}");
        assert!(files_beside(&path) == BTreeMap::from([(path, bytes)]), "seed {seed}");
    }
    assert!(imported > 0);
}
