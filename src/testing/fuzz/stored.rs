//! The targets for what agentlog stored, and someone else may have changed: logs, packs, archives and remotes.

use std::io::{Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use super::{Target, files};
use crate::analysis::{assess_store, details, event_title};
use crate::event::{Chain, OwnedEvent, SessionId};
use crate::fold::{Fold, Graph, MetricsFold, Trust};
use crate::governance::verify_store;
use crate::remote::{PullOptions, PushOptions, pull, push};
use crate::store::Store;
use crate::store::archive::UnpackedArchive;
use crate::store::disk::{Disk, Mode};
use crate::testing::memory::MemoryDisk;
use crate::testing::objects::MemoryObjects;

const ARCHIVES: [&str; 2] =
    ["tests/fixtures/format-1/kept.tar.gz", "tests/fixtures/format-2/imported.tar.gz"];

pub(super) fn in_memory() -> (MemoryDisk, Store) {
    let disk = MemoryDisk::new();
    let store = Store::open("/store".into(), disk.files()).unwrap();
    store.create().unwrap();
    (disk, store)
}

pub(super) fn assert_sound(store: &Store) {
    let damage = verify_store(store).unwrap().damage;
    assert!(damage.is_empty(), "{damage:?}");
    assess_store(store).unwrap();
}

fn overwrite(disk: &MemoryDisk, path: &Path, bytes: &[u8]) {
    let file = disk.open(path, Mode::Write).unwrap();
    file.set_len(0).and_then(|()| file.write_at(0, bytes)).unwrap();
}

/// A new store, with whatever a restore accepts of `archive`.
fn restored(archive: &[u8]) -> (MemoryDisk, Store) {
    let ((disk, store), path) = (in_memory(), Path::new("/a.tar.gz"));
    overwrite(&disk, path, archive);
    let _ = UnpackedArchive::read(&disk.files(), path, 1 << 30)
        .and_then(|unpacked| store.restore(&unpacked));
    (disk, store)
}

/// Each mutated line is given a true hash, as it would be by someone who meant harm.
pub(super) fn stored_lines() -> Target {
    let logs = files(&[
        "tests/fixtures/format-1/store/sessions/job/events.jsonl",
        "tests/fixtures/format-1/store/sessions/revenue/events.jsonl",
        "tests/fixtures/format-2/store/sessions",
    ]);
    Target::of_text(logs.into_iter().filter(|log| log.starts_with(b"{")), 8, |text| {
        let (mut graph, mut metrics) = (Graph::default(), MetricsFold::default());
        for event in text.lines().filter_map(with_true_hash) {
            let event = event.get();
            if let Ok(session) = event.session_id().parse::<SessionId>() {
                let again = event.resealed(&session, Chain::before(event), &<_>::default());
                assert_eq!(again.unwrap().get().line(), event.line(), "it was not canonical");
            }
            details(event, &event.facts(), event_title(event).fields_used);
            let _ = graph.step(event);
            metrics.step(event).unwrap();
        }
        let _ = (Trust::of(&graph), metrics.finish(None));
    })
}

/// The event that `line` is once its hash is corrected. `None` if it is none.
fn with_true_hash(line: &str) -> Option<OwnedEvent> {
    let (start, rest) = line.split_once("\"hash\":\"")?;
    let body = format!("{start}{}", rest.get(66..)?);
    let line = format!("{{\"hash\":\"{}\",{}", blake3::hash(body.as_bytes()), body.get(1..)?);
    OwnedEvent::check(line.into()).ok()
}

/// The input is the tar file, since spoilt gzip would stop at its checksum.
pub(super) fn archives() -> Target {
    let unpacked = |archive: Vec<u8>| {
        let mut tar = Vec::new();
        GzDecoder::new(&archive[..]).read_to_end(&mut tar).unwrap();
        tar
    };
    Target::new(files(&ARCHIVES).into_iter().map(unpacked), 20, |tar| {
        let mut packed = GzEncoder::new(Vec::new(), Compression::none());
        packed.write_all(tar).unwrap();
        assert_sound(&restored(&packed.finish().unwrap()).1);
    })
}

/// Each header is given a true checksum.
pub(super) fn packs() -> Target {
    const CHECKED_BYTES: usize = 120;
    let (disk, store) = restored(&files(&ARCHIVES)[1]);
    let path = Path::new("/store/content/000001.pack");
    Target::new(disk.read(path), 10, move |input| {
        let mut pack = input.to_vec();
        for start in memchr::memmem::find_iter(input, b"ALC1") {
            if let Some(header) = pack.get_mut(start..start + CHECKED_BYTES + 4) {
                let (fields, checksum) = header.split_at_mut(CHECKED_BYTES);
                checksum.copy_from_slice(&crc32fast::hash(fields).to_le_bytes());
            }
        }
        overwrite(&disk, path, &pack);
        verify_store(&store).unwrap();
    })
}

/// The first byte of an input chooses an object of the remote, and the rest replace it.
pub(super) fn remotes() -> Target {
    let (store, remote) = (restored(&files(&ARCHIVES)[0]).1, MemoryObjects::default());
    let sessions = store.sessions().unwrap();
    push(&store, &remote.remote(), &sessions, PushOptions::default(), &mut |_, _, _| {}).unwrap();
    let whole = remote.held().objects.clone();
    let seeds: Vec<_> =
        (0..).zip(whole.values()).map(|(number, bytes)| [&[number], &bytes[..]].concat()).collect();
    Target::new(seeds, 20, move |input| {
        let Some((number, bytes)) = input.split_first() else { return };
        let name = whole.keys().nth(usize::from(*number) % whole.len()).unwrap();
        let remote = MemoryObjects::default();
        remote.held().objects = whole.clone();
        remote.held().objects.insert(name.clone(), bytes.into());
        let store = in_memory().1;
        let request = PullOptions { session: None, with_content: true, move_mine: None };
        let _ = pull(&store, &remote.remote(), &request, &mut |_, _, _| {});
        assert_sound(&store);
    })
}
