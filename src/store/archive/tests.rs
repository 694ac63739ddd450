use std::fs;
use std::io::Read;
use std::path::PathBuf;

use serde_json::json;

use super::Manifest;
use super::unpack::UnpackedArchive;
use crate::error::{ErrorKind, Result};
use crate::store::content::StoredItem;
use crate::store::restore::RestoreChange;
use crate::store::sessions::SessionStorage;
use crate::testing::disk::unsynced;
use crate::testing::{Scratch, check_generated, id, step, steps};

/// The name and bytes of each file in an archive.
type Entries = Vec<(String, Vec<u8>)>;

/// Session `s`, and its fork `f`.
fn forked() -> Scratch {
    let scratch = Scratch::new();
    scratch
        .append("s", &[json!({ "event": "x", "content": { "out": "private words" } }), step("b")]);
    scratch.fork("s", 0, "f");
    scratch.append("f", &steps(1));
    scratch
}

fn archive(scratch: &Scratch, session: &str, with_content: bool) -> PathBuf {
    let history = scratch.store.history(&id(session)).unwrap();
    let path = scratch.dir.path().join(format!("{}-{with_content}.tar.gz", history.head()));
    scratch.store.archive(&history, &path, with_content).unwrap();
    path
}

fn restore(scratch: &Scratch, path: &std::path::Path) -> Result<Vec<RestoreChange>> {
    scratch.store.restore(&UnpackedArchive::read(&unsynced(), path, 1 << 30)?)
}

fn entries(path: &PathBuf) -> Entries {
    let mut tar = tar::Archive::new(flate2::read::GzDecoder::new(fs::File::open(path).unwrap()));
    let read = |mut entry: tar::Entry<'_, _>| {
        let mut bytes = Vec::new();
        entry.read_to_end(&mut bytes).unwrap();
        (entry.path().unwrap().display().to_string(), bytes)
    };
    tar.entries().unwrap().map(Result::unwrap).map(read).collect()
}

/// Packs `entries` under their exact names, and tries to restore that into a new store.
fn try_entries(
    entries: &Entries,
    last_header: impl Fn(&mut tar::Header),
) -> Result<Vec<RestoreChange>> {
    let mut tar =
        tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (index, (name, bytes)) in entries.iter().enumerate() {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(bytes.len() as u64);
        if index + 1 == entries.len() {
            last_header(&mut header);
        }
        header.set_cksum();
        tar.append(&header, bytes.as_slice()).unwrap();
    }
    try_bytes(&tar.into_inner().unwrap().finish().unwrap())
}

fn try_bytes(bytes: &[u8]) -> Result<Vec<RestoreChange>> {
    let scratch = Scratch::new();
    let path = scratch.dir.path().join("a.tar.gz");
    fs::write(&path, bytes).unwrap();
    restore(&scratch, &path).inspect_err(|error| {
        assert!(matches!(error.kind(), ErrorKind::Refused | ErrorKind::Damaged), "{error}");
        assert_eq!(fs::read_dir(scratch.dir.path()).unwrap().count(), 1, "something was created");
    })
}

#[test]
fn manifest_schema_is_current() {
    let schema = serde_json::to_string_pretty(&schemars::schema_for!(Manifest)).unwrap();
    check_generated("schemas/manifest.json", &(schema + "\n"));
}

#[test]
fn an_archive_depends_only_on_its_history() {
    let (source, other) = (forked(), Scratch::new());
    let path = archive(&source, "f", true);
    let first = fs::read(&path).unwrap();
    source.append("s", &[json!({ "event": "x", "content": { "out": "after the fork" } })]);
    assert_eq!(restore(&other, &path).unwrap(), [RestoreChange::Created; 2]);
    for store in [&source, &other] {
        assert_eq!(fs::read(archive(store, "f", true)).unwrap(), first);
    }
    other.append("f", &[json!({ "event": "x", "content": { "out": "private words" } })]);
    assert_eq!(
        other.events("f")[2]["content"],
        source.events("s")[0]["content"],
        "equal bytes, one id"
    );
}

#[test]
fn without_content_nothing_lets_it_be_guessed_and_it_can_follow_later() {
    let (source, other) = (forked(), Scratch::new());
    let bare = archive(&source, "f", false);
    let all = String::from_utf8(entries(&bare).into_iter().flat_map(|(_, bytes)| bytes).collect())
        .unwrap();
    assert!(["private", "salt", "digest"].iter().all(|word| !all.contains(word)));
    let item = serde_json::from_value(source.events("s")[0]["content"]["out"].clone()).unwrap();
    restore(&other, &bare).unwrap();
    assert_eq!(
        (other.store.content().read(&item).unwrap(), other.damage()),
        (StoredItem::NotKept, vec![])
    );
    restore(&other, &archive(&source, "f", true)).unwrap();
    assert_eq!(
        other.store.content().read(&item).unwrap(),
        StoredItem::Present("private words".into())
    );
}

#[test]
fn an_archive_without_content_does_not_hide_its_loss() {
    let scratch = forked();
    fs::remove_dir_all(scratch.path("content")).unwrap();
    restore(&scratch, &archive(&scratch, "f", false)).unwrap();
    assert!(scratch.damage()[0].contains("its content is missing"));
}

#[test]
fn a_restored_session_keeps_its_own_ids_in_a_store_that_had_the_same_bytes() {
    let (source, other) = (forked(), Scratch::new());
    let line = [json!({ "event": "x", "content": { "out": "private words" } })];
    other.append("local", &line);
    restore(&other, &archive(&source, "f", true)).unwrap();
    other.append("f", &line);
    other.append("local", &line);
    assert_eq!(other.events("f")[2]["content"], source.events("s")[0]["content"]);
    assert_eq!(other.events("local")[1]["content"], other.events("local")[0]["content"]);
}

#[test]
fn an_ancestor_is_read_only_until_all_of_it_arrives() {
    let (source, other) = (forked(), Scratch::new());
    let fork = archive(&source, "f", true);
    restore(&other, &fork).unwrap();
    assert_eq!(other.store.storage_of(&id("s")).unwrap(), Some(SessionStorage::Prefix));
    assert!(other.try_append("s", &steps(1)).unwrap_err().to_string().contains("read-only"));
    source.append("s", &steps(2));
    assert_eq!(restore(&other, &archive(&source, "s", true)).unwrap(), [RestoreChange::Extended]);
    other.append("s", &steps(1));
    assert_eq!(restore(&other, &fork).unwrap(), [RestoreChange::Unchanged; 2]);
    assert_eq!((other.hashes("s").unwrap().len(), other.damage()), (5, vec![]));
}

#[test]
fn a_different_history_is_never_overwritten() {
    let (source, other) = (forked(), Scratch::new());
    restore(&other, &archive(&source, "f", true)).unwrap();
    other.append("f", &[step("here")]);
    source.append("f", &[json!({ "event": "there", "content": { "new": "item" } })]);
    source.fork("f", 0, "g");
    let before: Vec<_> = ["sessions", "content"]
        .iter()
        .flat_map(|dir| other.files(dir))
        .map(|path| fs::read(path).unwrap())
        .collect();
    let error = restore(&other, &archive(&source, "g", true)).unwrap_err();
    assert_eq!(error.to_string(), "this store has a different session f: the two part at line 3");
    let after: Vec<_> = ["sessions", "content"]
        .iter()
        .flat_map(|dir| other.files(dir))
        .map(|path| fs::read(path).unwrap())
        .collect();
    assert_eq!(before, after);
}

#[test]
fn a_cut_or_changed_file_is_refused() {
    let source = forked();
    let whole = fs::read(archive(&source, "f", true)).unwrap();
    for cut in (0..whole.len()).step_by(13).chain(whole.len() - 9..whole.len()) {
        assert!(try_bytes(&whole[..cut]).is_err(), "cut at {cut}");
    }
    assert!(try_bytes(&[&whole, &b"more"[..]].concat()).is_err());
}

#[test]
fn no_entry_can_be_changed_dropped_or_repeated() {
    let source = forked();
    let good = entries(&archive(&source, "f", true));
    assert!(try_entries(&good.iter().rev().cloned().collect(), |_| {}).is_ok(), "order is free");
    for index in 0..good.len() {
        let mut cases = [(); 4].map(|()| good.clone());
        cases[0].remove(index);
        cases[1].push(good[index].clone());
        cases[2][index].1.extend(b"x");
        let digit = good[index].1.iter().position(u8::is_ascii_digit).unwrap_or(0);
        cases[3][index].1[digit] ^= 1;
        for (case, entries) in cases.iter().enumerate() {
            assert!(try_entries(entries, |_| {}).is_err(), "case {case} of {}", good[index].0);
        }
    }
}

#[test]
fn hostile_entries_are_refused_by_name() {
    let source = forked();
    let good = entries(&archive(&source, "f", true));
    let with =
        |name: &str, bytes: &[u8]| [good.clone(), vec![(name.to_owned(), bytes.to_vec())]].concat();
    let message = |entries: Entries, header: fn(&mut tar::Header)| {
        try_entries(&entries, header).unwrap_err().to_string()
    };
    for name in [
        "../x",
        "/tmp/x",
        "sessions/../../x/head",
        "sessions/s/../head",
        "config.toml",
        "content/x",
    ] {
        assert!(message(with(name, b""), |_| {}).contains("is outside the paths"), "{name}");
    }
    let other = "sessions/t/events.jsonl";
    assert!(
        message(with(other, b""), |header| header.set_entry_type(tar::EntryType::Symlink))
            .contains("is a link")
    );
    assert!(
        message(with(other, b""), |header| header.set_entry_type(tar::EntryType::Link))
            .contains("is a link")
    );
    assert!(
        message(with(other, b""), |header| header.set_size(1 << 40))
            .contains("more than the limit")
    );
    assert!(message(with(other, &vec![0; 3 << 20]), |_| {}).contains("past the limit of 1 MiB"));
    assert!(message(with(other, b""), |_| {}).contains("does not describe"));
    assert!(
        message(with("name", &vec![b'a'; 1 << 20]), |header| header
            .set_entry_type(tar::EntryType::GNULongName))
        .contains("too long")
    );
}
