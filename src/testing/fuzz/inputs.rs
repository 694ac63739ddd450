//! The targets for what users and agents write: events, transcripts, commands, values and settings.

use std::fs;
use std::time::Duration;

use serde_json::json;

use super::stored::{assert_sound, in_memory};
use super::{SEPARATOR, Target, files};
use crate::analysis::actions::{Classifier, ProjectFolder, Surroundings};
use crate::analysis::signals;
use crate::event::{Checkpoint, Masker, PrivateKey, PublicKey, Timestamp};
use crate::governance::{check_proof, prove_event, prove_growth};
use crate::import::{file_waiting_traces, import_paths, receive_traces};
use crate::ops::append::{AppendInput, AppendRequest, append};
use crate::ops::audit::{AuditRequest, audit};
use crate::ops::changes::{ChangesRequest, changes};
use crate::ops::diagnose::{DiagnoseRequest, diagnose};
use crate::ops::{Remarks, SessionChoice, SessionFilter, StoreHandle};
use crate::review::{Patch, Plan, summary};
use crate::store::Store;
use crate::testing::{Scratch, id, steps};
use crate::value::{DataChange, Datum};
use crate::{checkout, import};

pub(super) fn input_lines() -> Target {
    let seeds = files(&["examples/pipeline.jsonl", "tests/fixtures/seeds/imports/events.jsonl"]);
    Target::new(seeds, 4, |input| {
        let store = in_memory().1;
        let request =
            AppendRequest { session: Some(id("s")), expect_head: None, is_watched: false };
        let input = AppendInput::Stream(Box::new(std::io::Cursor::new(input.to_vec())));
        let (handle, mut remarks) = (StoreHandle::of(store.reopen()), Remarks::default());
        let _ = append(&mut handle.context(&mut remarks), input, &request, &mut |_| Ok(()));
        assert_sound(&store);
    })
}

/// Every importer, and the receiver of spans. A second import of one file must add nothing.
pub(super) fn transcripts() -> Target {
    let seeds = files(&["tests/fixtures/seeds/imports", "examples/revenue"]);
    let folder = tempfile::tempdir().unwrap();
    Target::new(seeds, 20, move |input| {
        // The sessions of one file are imported side by side, and a disk in memory has no locks.
        let scratch = Scratch::new();
        scratch.store.create().unwrap();
        let (store, path) = (&scratch.store, folder.path().join("input"));
        fs::write(&path, input).unwrap();
        let import = || {
            let report = import_paths(store, std::slice::from_ref(&path), true, &mut drop);
            report.map(|report| report.sessions).unwrap_or_default()
        };
        import();
        // A result that stands before its call is a gap, which the second import fills.
        let again = import();
        assert!(again.iter().all(|session| session.new_steps == 0));
        if again.iter().any(|session| session.new_events > 0) {
            assert!(import().iter().all(|session| session.new_events == 0));
        }
        let text = String::from_utf8_lossy(input);
        let _ = receive_traces(store, text.lines().next().unwrap_or_default());
        file_waiting_traces(store, Duration::ZERO).unwrap();
        assert_sound(store);
        ask_about_content(store);
    })
}

/// Asks the questions that parse the content of an agent's calls.
fn ask_about_content(store: &Store) {
    let (handle, mut remarks) = (StoreHandle::of(store.reopen()), Remarks::default());
    let context = &mut handle.context(&mut remarks);
    for session in store.sessions().unwrap().into_iter().map(SessionChoice::Only) {
        changes(context, &ChangesRequest { session: session.clone(), root: None }).unwrap();
        diagnose(context, &DiagnoseRequest { session, fail_on: Vec::new() }).unwrap();
    }
    let filter = SessionFilter::default();
    let _ = audit(context, &AuditRequest { filter, kinds: Vec::new(), approvals: Vec::new() });
}

/// Every reader of shell commands.
pub(super) fn commands() -> Target {
    let seeds = files(&["tests/fixtures/seeds/commands"]);
    let scripts = seeds.iter().flat_map(|seed| str::from_utf8(seed).unwrap().split("\n\n"));
    let mut classifier = Classifier::default();
    Target::of_text(scripts, 2, move |command| {
        let surroundings = Surroundings {
            folder: Some("/shop/src"),
            project: Some(ProjectFolder::at("/shop")),
            erased_project: None,
            extra_secrets: None,
        };
        let input = json!({ "command": command }).to_string();
        for tool in ["Bash", "PowerShell"] {
            classifier.call(tool, Some(&input), surroundings);
        }
        signals::fuzz::read_call("Bash", &input);
        checkout::fuzz::read_command(command, &input);
        import::fuzz::read_command(command);
    })
}

/// All that reads a tool's output, a prompt or a reply.
pub(super) fn outputs() -> Target {
    let seeds = files(&["tests/fixtures/seeds/outputs"]);
    let texts = seeds.iter().flat_map(|seed| str::from_utf8(seed).unwrap().split("\n\n"));
    let masker = Masker::default();
    Target::of_text(texts, 2, move |text| {
        signals::fuzz::read_text(text);
        import::fuzz::read_text(text);
        masker.mask(text);
    })
}

/// The tools that edit files. An input is a tool's input, and then the file's text.
pub(super) fn edits() -> Target {
    let patch = "*** Begin Patch\n*** Add File: n\n+é\n*** Update File: a\n*** Move to: b\n@@ one\n-two\n+2\n@@\n three\n+four\n*** End of File\n*** Delete File: c\n*** End Patch";
    let edit =
        json!({ "file_path": "a", "old_string": "two", "new_string": "2", "replace_all": true });
    let inputs = [
        patch.to_owned(),
        json!({ "command": ["apply_patch", patch] }).to_string(),
        format!("await tools.apply_patch({})", json!(patch)),
        edit.to_string(),
        json!({ "file_path": "a", "edits": [edit] }).to_string(),
        json!({ "file_path": "a", "content": "new\n" }).to_string(),
        "edit 1:2\nnew\nend_of_edit".to_owned(),
        "str_replace_editor str_replace a --old_str 'two' --new_str '2'".to_owned(),
    ];
    let read = format!(r#"{{"file_path":"a"}}{SEPARATOR}     1→one{}     2→two"#, '\n');
    let seeds = inputs.map(|input| format!("{input}{SEPARATOR}one\ntwo\nthree\n"));
    Target::of_text(seeds.into_iter().chain([read]), 1, |text| {
        let (input, file) = text.split_once(SEPARATOR).unwrap_or((text, ""));
        checkout::fuzz::read_edit(input, file);
    })
}

pub(super) fn values() -> Target {
    let seeds = files(&["tests/fixtures/seeds/values", "examples/sales/orders.csv"]);
    let first = seeds[0].clone();
    Target::new(seeds, 1, move |input| {
        let as_files = ["a.csv", "a.jsonl", "a.parquet"].map(|name| Datum::of_file(name, input));
        for datum in as_files.into_iter().chain([Datum::of_value(input)]) {
            let _ = (datum.spelt(), summary(&datum));
        }
        for is_value in [false, true] {
            let _ = DataChange::between("a.csv", &first, input, is_value);
        }
    })
}

/// No spoilt proof may prove anything but the truth. Times are read here too.
pub(super) fn keys_and_proofs() -> Target {
    let (scratch, key) = (Scratch::new(), PrivateKey::new("acme", &[7; 32]).unwrap());
    let sign = || {
        scratch.append("s", &steps(5));
        scratch.store.sign(&scratch.store.history(&id("s")).unwrap(), &key).unwrap()
    };
    let ([old, new], session) = ([sign(), sign()], scratch.open("s"));
    let seeds = [
        prove_event(&session.history, &session.event(3).unwrap(), &new).unwrap(),
        prove_growth(&session.history, &old, &new).unwrap(),
        key.secret_text(),
        key.public.to_string(),
        new.text.clone(),
        "2026-01-04 12:00:00+01:00".to_owned(),
        "1767528000.5".to_owned(),
    ];
    Target::of_text(seeds, 2, move |text| {
        if let Ok((_, proved)) = check_proof(text, &key.public, Some(&old))
            .or_else(|_| check_proof(text, &key.public, None))
        {
            assert_eq!(proved.tree(), new.tree());
        }
        let _ = (Checkpoint::parse(text), PrivateKey::parse(text).is_ok());
        let _ = (text.parse::<PublicKey>().is_ok(), Timestamp::parse(text));
    })
}

/// The store's settings, a review's plan, and a patch.
pub(super) fn settings() -> Target {
    let scratch = Scratch::new();
    scratch.store.create().unwrap();
    let seeds = files(&[
        "examples/market/jobs.toml",
        "examples/market/fix.patch",
        "benches/pipelines/invoices/review.toml",
        "tests/fixtures/seeds/config.toml",
    ]);
    Target::new(seeds, 2, move |input| {
        let path = scratch.path("config.toml");
        fs::write(&path, input).unwrap();
        let _ = (scratch.store.config().is_ok(), Patch::read(&path).is_ok());
        let _ = Plan::load(&scratch.store, Some(&path));
    })
}
