//! The importers, on small transcripts written for these tests.

mod aider;
mod claude;
mod claude_details;
mod claude_stream;
mod cline;
mod cline_tasks;
mod codex;
mod copilot;
mod cursor;
mod documents;
mod gemini_cli;
mod messages;
mod opencode;
mod opencode_database;
mod others;
mod otlp;
mod pi;
mod script;
mod unsupported;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{ImportReport, import_paths};
use crate::analysis::assess_store;
use crate::testing::Scratch;

fn jsonl(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

fn time(second: u32) -> String {
    format!("2026-01-04T12:{:02}:{:02}.000Z", second / 60, second % 60)
}

impl Scratch {
    fn input(&self, name: &str, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir.path().join("in").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn import(&self, path: PathBuf) -> ImportReport {
        let report = import_paths(&self.store, &[path], true, &mut drop).unwrap();
        assert!(report.failures.is_empty(), "{:?}", report.failures);
        report
    }

    fn import_all(&self) -> ImportReport {
        self.import(self.dir.path().join("in"))
    }

    fn totals(&self) -> Value {
        json!(assess_store(&self.store).unwrap().metrics)
    }

    /// Each live step as `key name outcome < the keys it follows`.
    fn outline(&self, session_id: &str) -> String {
        let session = self.open(session_id);
        let key = |step| {
            session.event(step).unwrap().get().to_value()["data"]["source_ids"][0]
                .as_str()
                .unwrap()
                .to_owned()
        };
        let line = |step| {
            let outcome = session
                .graph
                .outcome(step)
                .map_or(String::new(), |outcome| format!(" {outcome:?}"));
            let upstream: String =
                session.graph.upstream(step).map(|(up, _)| format!(" {}", key(up))).collect();
            format!("{} {}{outcome} <{upstream}\n", key(step), session.graph.name(step))
        };
        session.graph.live().map(line).collect()
    }

    /// Each open gap, as `cause about`.
    fn gaps(&self, session: &str) -> Vec<String> {
        let graph = self.open(session).graph;
        graph.gaps().map(|(cause, about)| format!("{cause} {about}").trim().to_owned()).collect()
    }

    /// Each value of `field` in the data of an event, in log order.
    fn fields(&self, session: &str, field: &str) -> Value {
        let events = self.events(session).into_iter();
        events.filter_map(|event| event["data"].get(field).cloned()).collect()
    }

    /// The text of every item of content called `name`, in log order.
    fn texts(&self, session: &str, name: &str) -> Vec<String> {
        let mut content = self.store.content();
        let items = self
            .events(session)
            .into_iter()
            .filter_map(|event| serde_json::from_value(event["content"][name].clone()).ok());
        items
            .map(|item| match content.read(&item).unwrap() {
                crate::store::StoredItem::Present(bytes) => String::from_utf8(bytes).unwrap(),
                other => format!("{other:?}"),
            })
            .collect()
    }
}

/// Imports `text` as it grows, cut in and after every line, and compares that with one import.
fn check_growth(session: &str, text: &str) {
    let (whole, grown) = (Scratch::new(), Scratch::new());
    whole.import(whole.input("t.jsonl", text));
    let line_ends = text.match_indices('\n').map(|(at, _)| at + 1);
    for cut in line_ends.flat_map(|end| [end - 5, end]).skip(1) {
        grown.import(grown.input("t.jsonl", &text.as_bytes()[..cut]));
    }
    assert_eq!(grown.outline(session), whole.outline(session));
    assert_eq!(grown.totals(), whole.totals());
    for scratch in [whole, grown] {
        assert_eq!(scratch.import_all().sessions[0].new_events, 0);
        assert_eq!(scratch.damage(), [""; 0]);
    }
}
