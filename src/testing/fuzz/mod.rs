//! Feeds each parser spoilt input. None may panic, and what one accepts must be sound.
//!
//! Each [`Target`] is a test, which mutates its seeds in the same way at every run. `ROUNDS` makes that
//! longer, and `SEED` different. `scripts/fuzz` gives the same targets to libFuzzer.

#[cfg(fuzzing)]
mod guided;
mod inputs;
mod mutate;
mod stored;

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use self::mutate::mutate;
use super::random::{SeededRng, env_number};

/// Where a target takes several texts, this stands between them.
pub(crate) const SEPARATOR: char = '\u{1f}';

/// Some parsers, and good input for them.
pub(crate) struct Target {
    seeds: Vec<Vec<u8>>,
    /// How slow it is. Its test makes one round in this many.
    cost: u64,
    parse: Box<Parse>,
}

type Parse = dyn FnMut(&[u8]);

impl Target {
    pub(crate) fn new(
        seeds: impl IntoIterator<Item = impl Into<Vec<u8>>>,
        cost: u64,
        parse: impl FnMut(&[u8]) + 'static,
    ) -> Self {
        Self { seeds: seeds.into_iter().map(Into::into).collect(), cost, parse: Box::new(parse) }
    }

    /// A target whose parsers take text, and not bytes.
    pub(crate) fn of_text(
        seeds: impl IntoIterator<Item = impl Into<Vec<u8>>>,
        cost: u64,
        mut parse: impl FnMut(&str) + 'static,
    ) -> Self {
        Self::new(seeds, cost, move |input| parse(&String::from_utf8_lossy(input)))
    }

    /// Parses the seeds and mutated copies of them, and keeps any input that makes it panic.
    fn run_seeded(mut self) {
        assert!(!self.seeds.is_empty());
        let mut rng = SeededRng(env_number("SEED", 0));
        let rounds = 0..env_number("ROUNDS", 2000) / self.cost;
        let mutated = rounds.map(|_| mutate(&self.seeds[rng.below(self.seeds.len())], &mut rng));
        for input in self.seeds.iter().cloned().chain(mutated) {
            if catch_unwind(AssertUnwindSafe(|| (self.parse)(&input))).is_err() {
                let (mut file, path) = tempfile::NamedTempFile::new().unwrap().keep().unwrap();
                file.write_all(&input).unwrap();
                panic!("the input is in {}", path.display());
            }
        }
    }
}

/// The bytes of each small file in or under `paths`, which start from the root of the project.
pub(crate) fn files(paths: &[&str]) -> Vec<Vec<u8>> {
    let entries = paths.iter().flat_map(|path| {
        walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).sort_by_file_name()
    });
    entries
        .filter_map(|entry| std::fs::read(entry.unwrap().path()).ok())
        .filter(|bytes| bytes.len() < 100_000)
        .collect()
}

/// Lists each target, with the code in `src/` whose strings make libFuzzer's dictionary for it.
macro_rules! targets {
    ($($name:ident: $make:path, $sources:expr;)*) => {
        #[cfg(fuzzing)]
        const TARGETS: &[(&str, fn() -> Target, &[&str])] =
            &[$((stringify!($name), $make, &$sources)),*];

        $(#[test]
        fn $name() {
            $make().run_seeded();
        })*
    };
}

targets! {
    input_lines: inputs::input_lines, ["event", "ops/append"];
    transcripts: inputs::transcripts, ["import/formats", "import/input"];
    commands: inputs::commands, ["analysis/actions", "analysis/signals", "checkout", "import/evidence", "shell"];
    outputs: inputs::outputs, ["analysis/signals", "event/secret_rules.rs", "import/evidence"];
    edits: inputs::edits, ["checkout/workspace"];
    values: inputs::values, ["value"];
    keys_and_proofs: inputs::keys_and_proofs, ["event/key.rs", "event/timestamp.rs", "governance/proof.rs"];
    settings: inputs::settings, ["review/plan", "review/patch.rs", "store/audit_rules.rs", "store/config.rs", "store/prices.rs"];
    model_replies: crate::run::fuzz::model_replies, ["run/models"];
    model_requests: crate::run::fuzz::model_requests, ["run/models"];
    scanner_messages: crate::run::fuzz::scanner_messages, ["run/message.rs"];
    process_traces: crate::run::fuzz::process_traces, ["run/trace"];
    stored_lines: stored::stored_lines, ["event", "fold"];
    archives: stored::archives, ["store/archive"];
    packs: stored::packs, ["store/content"];
    remotes: stored::remotes, ["remote"];
}
