use std::fs;

use serde_json::{Value, json};

use crate::event::{ContentRef, Digest};
use crate::store::RecorderState;
use crate::store::content::StoredItem;
use crate::testing::{Scratch, drafts, id};

fn holding(text: impl Into<Value>) -> Value {
    json!({ "event": "x", "content": { "out": text.into() } })
}

fn items(scratch: &Scratch) -> Vec<ContentRef> {
    let item = |event: &Value| serde_json::from_value(event["content"]["out"].clone()).unwrap();
    scratch.events("s").iter().map(item).collect()
}

fn read(scratch: &Scratch, item: &ContentRef) -> StoredItem {
    scratch.store.content().read(item).unwrap()
}

fn packed(scratch: &Scratch) -> Vec<u8> {
    scratch.files("content").iter().flat_map(|pack| fs::read(pack).unwrap()).collect()
}

#[test]
fn equal_bytes_get_one_id_in_a_store_and_another_elsewhere() {
    let (scratch, other) = (Scratch::new(), Scratch::new());
    scratch.append("s", &[holding("yes"), holding("yes"), holding(json!({ "b": 1.0, "a": [] }))]);
    let size = packed(&scratch).len();
    scratch.append("s", &[holding("yes")]);
    other.append("s", &[holding("yes")]);
    let [first, second, json, later] = items(&scratch)[..] else { panic!() };
    assert_eq!((first, first, packed(&scratch).len()), (second, later, size));
    assert_ne!(first.id, items(&other)[0].id);
    assert_eq!(read(&scratch, &first), StoredItem::Present("yes".into()));
    assert_eq!(read(&scratch, &json), StoredItem::Present(r#"{"a":[],"b":1}"#.into()));
    assert!(
        !fs::read_to_string(scratch.log("s")).unwrap().contains(&Digest::of(b"yes").to_string())
    );
}

#[test]
fn masked_content_is_flagged() {
    let (scratch, key) = (Scratch::new(), format!("ghp_{}", "a1B2".repeat(9)));
    scratch.append(
        "s",
        &[
            holding(format!("use {key}")),
            holding(json!({ "password": "open sesame" })),
            holding("plain"),
        ],
    );
    let found: Vec<_> =
        items(&scratch).iter().map(|item| (item.masked, read(&scratch, item))).collect();
    let expected = [
        (true, "use [masked:github-token]"),
        (true, r#"{"password":"[masked:credential]"}"#),
        (false, "plain"),
    ];
    assert_eq!(found, expected.map(|(masked, text)| (masked, StoredItem::Present(text.into()))));
}

#[test]
fn masking_keeps_the_shape_of_data() {
    let (scratch, odd_key) = (Scratch::new(), "$serde_json::private::RawValue");
    scratch.append("s", &[json!({ "event": "x", "data": { odd_key: "\"password=hunter2222\"" } })]);
    assert!(
        fs::read_to_string(scratch.log("s"))
            .unwrap()
            .contains(&format!("{{\"{odd_key}\":\"\\\"password=[masked"))
    );
    assert_eq!(scratch.damage(), [""; 0]);
}

#[test]
fn content_that_was_not_kept_can_be_filled_in() {
    let scratch = Scratch::new();
    let mut draft = drafts(&[holding("private")]).remove(0);
    let payload = draft.links_mut().content[0].clone();
    draft.links_mut().content[0].keep = false;
    scratch.store.writer(&id("s")).append(&[draft]).unwrap();
    let item = items(&scratch)[0];
    assert_eq!((read(&scratch, &item), scratch.damage()), (StoredItem::NotKept, vec![]));
    assert_eq!(memchr::memmem::find(&packed(&scratch), b"private"), None);

    let wrong = drafts(&[holding("other")]).remove(0).links_mut().content.remove(0);
    assert_eq!(
        scratch.store.content().fill_in(&[(item.id, wrong), (item.id, payload)]).unwrap().added,
        1
    );
    assert_eq!(read(&scratch, &item), StoredItem::Present("private".into()));
}

#[test]
fn a_refused_line_stores_no_content() {
    let scratch = Scratch::new();
    let mut too_long = holding("refused");
    too_long["data"] = json!({ "a": "a".repeat(1 << 20) });
    assert!(scratch.try_append("s", &[holding("kept"), too_long, holding("later")]).is_err());
    let has = |text: &str| memchr::memmem::find(&packed(&scratch), text.as_bytes()).is_some();
    assert_eq!(["kept", "refused", "later"].map(has), [true, false, false]);
}

#[test]
fn damage_to_any_byte_of_a_pack_costs_only_its_item_and_heals() {
    let scratch = Scratch::new();
    let texts = ["first", "second", "third"];
    scratch.append("s", &texts.map(holding));
    let (items, pack) = (items(&scratch), scratch.files("content").remove(0));
    let whole = fs::read(&pack).unwrap();
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x41;
        fs::write(&pack, flipped).unwrap();
        let found: Vec<_> = items.iter().map(|item| read(&scratch, item)).collect();
        let lost: Vec<_> = (0..3)
            .filter(|index| found[*index] != StoredItem::Present(texts[*index].into()))
            .collect();
        assert!(
            matches!(lost[..], [index] if found[index] == StoredItem::Missing),
            "flip at {at}: {found:?}"
        );
        assert!(
            scratch.damage()[0].contains(&format!("line {}: its content is missing", lost[0] + 1))
        );
    }
    scratch.append("s", &[holding("third")]);
    assert_eq!(scratch.damage(), [""; 0]);
}

#[test]
fn a_torn_pack_is_left_and_a_new_one_begun() {
    let scratch = Scratch::new();
    scratch.append("s", &[holding("before")]);
    let pack = scratch.files("content").remove(0);
    let whole = fs::read(&pack).unwrap();
    for cut in 1..whole.len() {
        fs::write(&pack, [&whole, &whole[..cut]].concat()).unwrap();
        scratch.append("t", &[holding(cut)]);
        assert_eq!(fs::read(&pack).unwrap().len(), whole.len() + cut);
        assert_eq!((scratch.files("content").len(), scratch.damage()), (2, vec![]), "cut at {cut}");
        fs::remove_file(scratch.files("content").remove(1)).unwrap();
        fs::remove_dir_all(scratch.path("sessions/t")).unwrap();
    }
}

/// Texts of both size classes, of which each is found in no other.
fn many_texts() -> Vec<String> {
    (0..12).map(|number| format!("<item {number}>").repeat(1 + number % 2 * 12)).collect()
}

fn append_texts(scratch: &Scratch, session: &str, texts: &[String]) {
    scratch.append(session, &texts.iter().map(|text| holding(text.as_str())).collect::<Vec<_>>());
}

fn purge(scratch: &Scratch, item: &ContentRef) {
    let (mut content, erased) = (scratch.store.content(), [(item.id, item.size)].into());
    content.write_tombstones(&erased).unwrap();
    content.purge(&erased).unwrap();
}

/// What every zstd frame in the packs unpacks to, whether or not a record leads to it.
fn unpacked_frames(scratch: &Scratch) -> String {
    let packs = packed(scratch);
    let mut all = Vec::new();
    for start in memchr::memmem::find_iter(&packs, &[0x28, 0xb5, 0x2f, 0xfd]) {
        let mut frame = zstd::Decoder::new(&packs[start..]).unwrap().single_frame();
        let _ = std::io::Read::read_to_end(&mut frame, &mut all);
    }
    String::from_utf8_lossy(&all).into_owned()
}

#[test]
fn a_store_stays_in_format_1_until_its_first_block() {
    let scratch = Scratch::new();
    let format = || fs::read_to_string(scratch.path("format")).unwrap();
    scratch.append("t", &["one", "two", "three"].map(holding));
    assert_eq!(format(), "1");
    let texts = many_texts();
    append_texts(&scratch, "s", &texts);
    assert_eq!((format(), scratch.damage()), ("2".into(), vec![]));
    for (item, text) in items(&scratch).iter().zip(texts) {
        assert_eq!(read(&scratch, item), StoredItem::Present(text.into()));
    }
}

#[test]
fn what_is_local_stays_so_in_format_2_and_in_no_copy() {
    let scratch = Scratch::new();
    scratch.append("t", &[holding("one")]);
    scratch.store.mark_local(&[1; 32]).unwrap();
    let _recording = scratch.store.mark_recording("run").unwrap();
    append_texts(&scratch, "s", &many_texts());
    assert_eq!(fs::read_to_string(scratch.path("format")).unwrap(), "2");
    assert!(scratch.store.is_local(&[1; 32]).unwrap());
    assert_eq!(scratch.store.recorder_of("run").unwrap(), RecorderState::Running);

    let copy = Scratch::new();
    fs::create_dir_all(copy.path("local")).unwrap();
    fs::copy(scratch.path("format"), copy.path("format")).unwrap();
    for file in fs::read_dir(scratch.path("local")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.path("local").join(file.file_name())).unwrap();
    }
    assert!(!copy.store.is_local(&[1; 32]).unwrap());
}

#[test]
fn items_that_repeat_each_other_are_stored_about_once() {
    let scratch = Scratch::new();
    let file: String = (0..7_u8).map(|line| Digest::of(&[line]).to_string()).collect();
    let versions: Vec<_> = (0..4).map(|edit| format!("{file}{edit}")).collect();
    append_texts(&scratch, "s", &versions);
    let headers = 124 * (versions.len() + 1);
    assert!(packed(&scratch).len() - headers < file.len());
}

#[test]
fn damage_to_any_byte_of_a_block_gives_no_wrong_item_and_heals() {
    let (scratch, texts) = (Scratch::new(), &many_texts()[..8]);
    append_texts(&scratch, "s", texts);
    let (items, pack) = (items(&scratch), scratch.files("content").remove(0));
    let whole = fs::read(&pack).unwrap();
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x41;
        fs::write(&pack, flipped).unwrap();
        let mut content = scratch.store.content();
        let mut lost = 0;
        for (item, text) in items.iter().zip(texts) {
            let found = content.read(item).unwrap();
            lost += usize::from(found == StoredItem::Missing);
            assert!(
                [StoredItem::Missing, StoredItem::Present(text.clone().into())].contains(&found)
            );
        }
        assert!(lost <= texts.len() / 2, "a flip at {at} reached both blocks");
        assert_eq!(scratch.damage().is_empty(), lost == 0, "flip at {at}");
    }
    let mut in_first_frame = whole;
    in_first_frame[124] ^= 0x41;
    fs::write(&pack, in_first_frame).unwrap();
    assert_eq!(scratch.damage().len(), 1);
    append_texts(&scratch, "s", texts);
    assert_eq!(scratch.damage(), [""; 0]);
}

#[test]
fn an_erasure_takes_an_item_out_of_its_block_and_keeps_the_others() {
    let (scratch, texts) = (Scratch::new(), many_texts());
    append_texts(&scratch, "s", &texts);
    let items = items(&scratch);
    for (erased, item) in items.iter().enumerate() {
        assert!(unpacked_frames(&scratch).contains(&texts[erased]));
        purge(&scratch, item);
        assert!(!unpacked_frames(&scratch).contains(&format!("<item {erased}>")));
        for (item, text) in items.iter().zip(&texts).skip(erased + 1) {
            assert_eq!(read(&scratch, item), StoredItem::Present(text.clone().into()));
        }
    }
}

#[test]
fn an_erasure_finds_an_item_whose_record_was_torn_off_its_block() {
    let texts: Vec<_> = (0..5).map(|number| format!("<item {number}>")).collect();
    for torn_bytes in [1, 124, 125, 5 * 124] {
        let scratch = Scratch::new();
        append_texts(&scratch, "lost", &texts);
        let pack = scratch.files("content").remove(0);
        let whole = fs::read(&pack).unwrap();
        fs::write(&pack, &whole[..whole.len() - torn_bytes]).unwrap();
        append_texts(&scratch, "s", &texts[4..]);
        purge(&scratch, &items(&scratch)[0]);
        assert!(!unpacked_frames(&scratch).contains(&texts[4]), "{torn_bytes} bytes were torn");
    }
}

#[test]
fn an_erasure_leaves_a_corrupt_item_of_the_same_block_corrupt_and_mendable() {
    let (scratch, texts) = (Scratch::new(), many_texts());
    append_texts(&scratch, "s", &texts);
    let (items, pack) = (items(&scratch), scratch.files("content").remove(0));
    let mut flipped = fs::read(&pack).unwrap();
    flipped[124] ^= 0x41;
    fs::write(&pack, flipped).unwrap();
    purge(&scratch, &items[0]);
    assert_eq!(read(&scratch, &items[2]), StoredItem::Missing);
    append_texts(&scratch, "t", &texts[2..3]);
    assert_eq!(read(&scratch, &items[2]), StoredItem::Present(texts[2].clone().into()));
}
