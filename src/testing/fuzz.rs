//! Feeds each parser mutated copies of good input. None may panic, and what one accepts must be sound.
//!
//! `ROUNDS` makes a longer run, `SEED` another one, and `CORPUS` names a folder of more transcripts.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use serde_json::{Value, json};

use super::events::{id, steps};
use super::memory::MemoryDisk;
use super::objects::MemoryObjects;
use super::random::{SeededRng, env_number};
use super::scratch::Scratch;
use crate::analysis::{assess_store, details, event_title};
use crate::event::{Chain, Checkpoint, Masker, OwnedEvent, PrivateKey, PublicKey, Timestamp};
use crate::fold::{Fold, Graph, MetricsFold, Trust};
use crate::governance::{check_proof, prove_event, prove_growth, verify_store};
use crate::import::{file_waiting_traces, import_paths, receive_traces};
use crate::ops::append::{AppendInput, AppendRequest, append};
use crate::ops::{Remarks, StoreHandle};
use crate::remote::{PullOptions, PushOptions, pull, push};
use crate::review::{Patch, Plan, summary};
use crate::store::Store;
use crate::store::archive::UnpackedArchive;
use crate::store::disk::{Disk, Mode};
use crate::value::{DataChange, Datum};

const FRAGMENTS: [&str; 18] = [
    "\"",
    "\\",
    "\n",
    "\r\n",
    "{",
    "}",
    "[",
    "]",
    ",",
    "é",
    "\u{1f600}",
    "\\ud800",
    "\0",
    "-",
    "1e999",
    "18446744073709551615",
    "password=",
    "\u{feff}",
];

/// Removes, repeats or replaces one part of `value`.
fn mutate_value(value: &mut Value, rng: &mut SeededRng) {
    let odd = [
        json!(null),
        json!(true),
        json!(-1),
        json!(0),
        json!(0.5),
        json!(9_007_199_254_740_991_u64),
        json!(u64::MAX),
        json!(i64::MIN),
        json!(""),
        json!("é".repeat(150)),
        json!("@a"),
        json!([]),
        json!({}),
        json!([[], {}]),
    ];
    match value {
        Value::Object(members) if !members.is_empty() && rng.below(12) > 0 => {
            let key = members.keys().nth(rng.below(members.len())).unwrap().clone();
            match rng.below(8) {
                0 => drop(members.remove(&key)),
                _ => mutate_value(&mut members[&key], rng),
            }
        }
        Value::Array(items) if !items.is_empty() && rng.below(12) > 0 => {
            match (rng.below(8), rng.below(items.len())) {
                (0, at) => drop(items.remove(at)),
                (1, at) => items.insert(0, items[at].clone()),
                (_, at) => mutate_value(&mut items[at], rng),
            }
        }
        _ => *value = rng.pick(&odd).clone(),
    }
}

/// A copy of `seed` with a few changes. Most keep its JSON valid, or a parser would stop at its
/// first byte.
fn mutate(seed: &[u8], rng: &mut SeededRng) -> Vec<u8> {
    let mut lines: Vec<Vec<u8>> = match serde_json::from_slice::<Value>(seed) {
        Ok(whole) => vec![whole.to_string().into()],
        Err(_) => seed.split(|byte| *byte == b'\n').map(Into::into).collect(),
    };
    for _ in 0..=rng.below(4) {
        let (other, chosen) = (rng.pick(&lines).clone(), rng.below(lines.len()));
        let line = &mut lines[chosen];
        let at = rng.below(line.len());
        match (rng.below(12), serde_json::from_slice(line)) {
            (0, _) => *line = other,
            (1, _) => line.truncate(at),
            (4.., Ok(mut value)) => {
                mutate_value(&mut value, rng);
                *line = value.to_string().into();
            }
            (choice, _) if choice % 2 == 0 && !line.is_empty() => line[at] ^= 1 << rng.below(8),
            _ => drop(
                line.splice(at..(at + rng.below(4)).min(line.len()), rng.pick(&FRAGMENTS).bytes()),
            ),
        }
    }
    lines.join(&b'\n')
}

/// Gives `parse` mutated `seeds`, and keeps any input on which it panics. A slow parser gets one
/// round in `cost`.
fn fuzz(seeds: &[Vec<u8>], cost: u64, mut parse: impl FnMut(&[u8])) {
    assert!(!seeds.is_empty());
    let mut rng = SeededRng(env_number("SEED", 0));
    for _ in 0..env_number("ROUNDS", 2000) / cost {
        let input = mutate(&seeds[rng.below(seeds.len())], &mut rng);
        if catch_unwind(AssertUnwindSafe(|| parse(&input))).is_err() {
            let (mut file, path) = tempfile::NamedTempFile::new().unwrap().keep().unwrap();
            file.write_all(&input).unwrap();
            panic!("the input is in {}", path.display());
        }
    }
}

fn files(paths: &[&str]) -> Vec<Vec<u8>> {
    let entries = paths.iter().flat_map(|path| {
        walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).sort_by_file_name()
    });
    entries
        .filter_map(|entry| fs::read(entry.unwrap().path()).ok())
        .filter(|bytes| bytes.len() < 100_000)
        .collect()
}

fn in_memory() -> (MemoryDisk, Store) {
    let disk = MemoryDisk::new();
    let store = Store::open("/store".into(), disk.files()).unwrap();
    store.create().unwrap();
    (disk, store)
}

fn assert_sound(store: &Store) {
    let damage = verify_store(store).unwrap().damage;
    assert!(damage.is_empty(), "{damage:?}");
    assess_store(store).unwrap();
}

#[test]
fn input_lines() {
    fuzz(
        &files(&["examples/pipeline.jsonl", "tests/fixtures/seeds/imports/events.jsonl"]),
        4,
        |input| {
            let store = in_memory().1;
            let request =
                AppendRequest { session: Some(id("s")), expect_head: None, is_watched: false };
            let input = AppendInput::Stream(Box::new(std::io::Cursor::new(input.to_vec())));
            let (handle, mut remarks) = (StoreHandle::of(store.reopen()), Remarks::default());
            let _ = append(&mut handle.context(&mut remarks), input, &request, &mut |_| Ok(()));
            assert_sound(&store);
        },
    );
}

#[test]
fn transcripts_and_traces() {
    let (more, folder) = (
        std::env::var("CORPUS").unwrap_or("examples/revenue".into()),
        tempfile::tempdir().unwrap(),
    );
    fuzz(&files(&["tests/fixtures/seeds/imports", &more]), 10, |input| {
        // The sessions of one file are imported side by side, and a disk in memory has no locks.
        let scratch = Scratch::new();
        scratch.store.create().unwrap();
        let (store, path) = (&scratch.store, folder.path().join("input"));
        fs::write(&path, input).unwrap();
        let again =
            [(); 2].map(|()| import_paths(store, std::slice::from_ref(&path), true, &mut drop));
        assert!(
            again[1]
                .iter()
                .flat_map(|report| &report.sessions)
                .all(|session| session.new_events == 0)
        );
        let first_line =
            String::from_utf8_lossy(input).lines().next().unwrap_or_default().to_owned();
        let _ = receive_traces(store, &first_line);
        file_waiting_traces(store, std::time::Duration::ZERO).unwrap();
        assert_sound(store);
    });
}

/// Each mutated line is given a true hash, as it would be by someone who meant harm.
#[test]
fn stored_lines() {
    fuzz(
        &files(&[
            "tests/fixtures/format-1/store/sessions/job/events.jsonl",
            "tests/fixtures/format-1/store/sessions/revenue/events.jsonl",
        ]),
        4,
        |input| {
            let (mut graph, mut metrics) = (Graph::default(), MetricsFold::default());
            for line in String::from_utf8_lossy(input).lines() {
                let Some((start, rest)) = line.split_once("\"hash\":\"") else { continue };
                let body = format!("{start}{}", rest.get(66..).unwrap_or_default());
                let line = format!(
                    "{{\"hash\":\"{}\",{}",
                    blake3::hash(body.as_bytes()),
                    body.get(1..).unwrap_or_default()
                );
                let Ok(event) = OwnedEvent::check(line.into()) else { continue };
                let event = event.get();
                let again = event.resealed(
                    &event.session_id().parse().unwrap_or(id("s")),
                    Chain::before(event),
                    &<_>::default(),
                );
                assert!(
                    event.session_id().parse::<crate::event::SessionId>().is_err()
                        || again.unwrap().get().line() == event.line(),
                    "it was not canonical"
                );
                let _ = (
                    details(event, &event.facts(), event_title(event).fields_used),
                    graph.step(event),
                );
                metrics.step(event).unwrap();
            }
            let _ = (Trust::of(&graph), metrics.finish(None));
        },
    );
}

#[test]
fn values_and_files() {
    let seeds = files(&["tests/fixtures/seeds/values", "examples/sales/orders.csv"]);
    fuzz(&seeds, 1, |input| {
        for datum in [
            Datum::of_value(input),
            Datum::of_file("a.csv", input),
            Datum::of_file("a.jsonl", input),
        ] {
            let _ = (datum.spelt(), summary(&datum));
        }
        for is_value in [false, true] {
            let _ = DataChange::between("a.csv", &seeds[0], input, is_value);
        }
    });
}

#[test]
fn keys_checkpoints_proofs_times_and_secrets() {
    let (scratch, key) = (Scratch::new(), PrivateKey::new("acme", &[7; 32]).unwrap());
    let sign = || {
        scratch.append("s", &steps(5));
        scratch.store.sign(&scratch.store.history(&id("s")).unwrap(), &key).unwrap()
    };
    let ([old, new], session) = ([sign(), sign()], scratch.open("s"));
    let proof = prove_event(&session.history, &session.event(3).unwrap(), &new).unwrap();
    let others = [
        "2026-01-04 12:00:00+01:00",
        "1767528000.5",
        "curl -u me:hunter22 https://a:bcdefgh@c --token abcdefgh",
    ];
    let seeds = [
        proof,
        prove_growth(&session.history, &old, &new).unwrap(),
        key.secret_text(),
        key.public.to_string(),
        new.text.clone(),
    ];
    let (seeds, masker) = (
        seeds.into_iter().chain(others.map(Into::into)).map(String::into_bytes).collect::<Vec<_>>(),
        Masker::default(),
    );
    fuzz(&seeds, 2, |input| {
        let text = String::from_utf8_lossy(input);
        if let Ok((_, proved)) = check_proof(&text, &key.public, Some(&old))
            .or_else(|_| check_proof(&text, &key.public, None))
        {
            assert_eq!(proved.tree(), new.tree());
        }
        let _ = (
            Checkpoint::parse(&text),
            PrivateKey::parse(&text).is_ok(),
            text.parse::<PublicKey>().is_ok(),
        );
        let _ = (Timestamp::parse(&text), masker.mask(&text));
    });
}

#[test]
fn settings_plans_and_patches() {
    let scratch = Scratch::new();
    scratch.store.create().unwrap();
    let mut seeds = files(&[
        "examples/market/jobs.toml",
        "examples/market/fix.patch",
        "benches/pipelines/invoices/review.toml",
    ]);
    seeds.push(
        b"secret_patterns = ['a+']\n[run]\nmax_value_size = '8M'\n[retention]\nkeep_for = '9d'\n"
            .into(),
    );
    fuzz(&seeds, 2, |input| {
        let path = scratch.path("config.toml");
        fs::write(&path, input).unwrap();
        let _ = (
            scratch.store.config().is_ok(),
            Plan::load(&scratch.store, Some(&path)).is_ok(),
            Patch::read(&path).is_ok(),
        );
    });
}

#[test]
fn archives_packs_and_remotes() {
    let (mut tar, file) = (Vec::new(), Path::new("/a.tar.gz"));
    let archive = files(&["tests/fixtures/format-1/kept.tar.gz"]).remove(0);
    flate2::read::GzDecoder::new(&archive[..]).read_to_end(&mut tar).unwrap();
    let put = |disk: &MemoryDisk, path: &Path, bytes: &[u8]| {
        let file = disk.open(path, Mode::Write).unwrap();
        file.set_len(0).and_then(|()| file.write_at(0, bytes)).unwrap();
    };
    let restore = |archive: &[u8]| {
        let (disk, store) = in_memory();
        put(&disk, file, archive);
        let _ = UnpackedArchive::read(&disk.files(), file, 1 << 30)
            .and_then(|unpacked| store.restore(&unpacked));
        (disk, store)
    };
    fuzz(&[tar], 20, |input| {
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
        packed.write_all(input).unwrap();
        assert_sound(&restore(&packed.finish().unwrap()).1);
    });

    let ((disk, store), remote, pack) =
        (restore(&archive), MemoryObjects::default(), Path::new("/store/content/000001.pack"));
    push(
        &store,
        &remote.remote(),
        &store.sessions().unwrap(),
        PushOptions::default(),
        &mut |_, _, _| {},
    )
    .unwrap();
    fuzz(&[disk.read(pack).unwrap()], 10, |input| {
        put(&disk, pack, input);
        verify_store(&store).unwrap();
    });
    let whole: BTreeMap<_, _> = remote.held().objects.clone();
    for (name, bytes) in &whole {
        fuzz(std::slice::from_ref(bytes), 20 * whole.len() as u64, |input| {
            remote.held().objects = whole.clone();
            remote.held().objects.insert(name.clone(), input.into());
            let (store, request) =
                (in_memory().1, PullOptions { session: None, with_content: true, move_mine: None });
            let _ = pull(&store, &remote.remote(), &request, &mut |_, _, _| {});
            assert_sound(&store);
        });
    }
}
