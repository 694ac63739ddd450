//! Tells the programs that load the library and yet go past it, by asking the kernel directly.

use std::fs::File;

use elf::ElfStream;
use elf::endian::AnyEndian;

/// A section that such programs have, and why their files are then not seen.
const RUNTIMES: [(&str, &str); 2] = [
    (".go.buildinfo", "it is written in Go, which opens files without the C library"),
    (".bun", "it runs on Bun, which opens files without the C library"),
];

/// Why the library will not see what the program in the file `path` opens. `None` if it should.
pub(super) fn why_unseen(path: &str) -> Option<&'static str> {
    let mut program = ElfStream::<AnyEndian, _>::open_stream(File::open(path).ok()?).ok()?;
    let mut has =
        |section| program.section_header_by_name(section).is_ok_and(|found| found.is_some());
    RUNTIMES.into_iter().find(|(section, _)| has(section)).map(|(_, reason)| reason)
}
