//! Keeps generated files current.

use std::fs;
use std::path::Path;

/// Checks a generated file against the committed one; with `BLESS=1`, rewrites it.
pub(crate) fn check_generated(path: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("BLESS").is_some() {
        fs::write(&path, text).unwrap();
    }
    let committed = fs::read_to_string(&path).unwrap_or_default();
    assert!(committed == text, "{} is out of date: run `BLESS=1 cargo test`", path.display());
}
