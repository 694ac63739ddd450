//! Makes the test binary a libFuzzer, for the target that `FUZZ_TARGET` names. See `scripts/fuzz`.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use regex::Regex;

use super::mutate::mutate;
use super::{TARGETS, Target};
use crate::testing::SeededRng;

thread_local!(static TARGET: RefCell<Option<Target>> = const { RefCell::new(None) });

fuzz_target!(init: start(), |input: &[u8]| {
    TARGET.with_borrow_mut(|target| (target.as_mut().unwrap().parse)(input));
});

// libFuzzer's own changes seldom leave JSON valid, so a third are those of the seeded tests.
fuzz_mutator!(|bytes: &mut [u8], size: usize, max_size: usize, seed: u32| {
    if seed % 3 > 0 {
        return fuzzer_mutate(bytes, size, max_size);
    }
    let mutated = mutate(&bytes[..size], &mut SeededRng(seed.into()));
    let size = mutated.len().min(max_size);
    bytes[..size].copy_from_slice(&mutated[..size]);
    size
});

/// Writes the target's seeds and dictionary to the current folder. With no target, lists them all.
fn start() {
    let Ok(wanted) = std::env::var("FUZZ_TARGET") else {
        TARGETS.iter().for_each(|(name, ..)| println!("{name}"));
        std::process::exit(0);
    };
    let (_, make, sources) = TARGETS.iter().find(|(name, ..)| *name == wanted).expect("a target");
    let target = make();
    fs::create_dir_all("corpus").unwrap();
    for (number, seed) in target.seeds.iter().enumerate() {
        fs::write(format!("corpus/seed-{number}"), seed).unwrap();
    }
    fs::write("dictionary", dictionary(sources)).unwrap();
    TARGET.set(Some(target));
}

/// The short string literals of `sources` and the words in all, in libFuzzer's format.
fn dictionary(sources: &[&str]) -> String {
    let literal = Regex::new(r#""([ -~&&[^"\\]]+)""#).unwrap();
    let mut entries = BTreeSet::from([r"\x1f".to_owned()]);
    for source in sources {
        for code in super::files(&[&format!("src/{source}")]) {
            for found in literal.captures_iter(str::from_utf8(&code).unwrap()) {
                let texts = found[1].split_whitespace().chain([&found[1]]);
                entries.extend(texts.filter(|text| text.len() <= 32).map(String::from));
            }
        }
    }
    entries.iter().map(|entry| format!("\"{entry}\"\n")).collect()
}
