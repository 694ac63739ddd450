//! Holds the imports to the table in `docs/development.md`.

use std::path::Path;

/// From the bottom up. A module may import those in earlier rows, and no other of its own row.
const LAYERS: &[&[&str]] = &[
    &["error"],
    &["text"],
    &["event"],
    &["value"],
    &["fold", "store"],
    &["session"],
    &["analysis", "checkout", "governance"],
    &["import", "run"],
    &["export", "remote"],
    &["review"],
    &["ops"],
    &["serve"],
    &["cli"],
];
/// What a pure module has no business with.
const IMPURE: [&str; 6] =
    ["std::fs", "std::env", "std::thread", "std::process", "std::net", "Instant"];

#[test]
fn imports_point_only_downward() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let row_of = |module: &str| LAYERS.iter().position(|row| row.contains(&module));
    let (import, mut faults) = (regex::Regex::new(r"\bcrate::(\w+|\{)").unwrap(), Vec::new());
    for file in walkdir::WalkDir::new(&root).into_iter().flatten().filter(|it| it.path().is_file())
    {
        let path = file.path().strip_prefix(&root).unwrap().with_extension("");
        let names: Vec<_> = path.iter().map(|name| name.to_str().unwrap()).collect();
        if ["lib", "main", "testing"].contains(&names[0]) || names.contains(&"tests") {
            continue;
        }
        let (text, own) = (std::fs::read_to_string(file.path()).unwrap(), names[0]);
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let row = row_of(own).unwrap_or_else(|| panic!("{own} has no layer"));
        let used = import.captures_iter(code).map(|it| it.get(1).unwrap().as_str());
        let upward = used
            .filter(|it| ![own, "testing"].contains(it) && row_of(it).is_none_or(|its| its >= row));
        let impure =
            IMPURE.into_iter().filter(|it| ["event", "fold"].contains(&own) && code.contains(it));
        faults.extend(upward.chain(impure).map(|it| format!("{} uses {it}", path.display())));
    }
    assert_eq!(faults, [""; 0]);
}
