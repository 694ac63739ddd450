//! Bundles the Python scanner, and compiles its watcher of native code, for the binary to embed.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

const PACKAGE: &str = "python/agentlog_scanner";
const WATCHER: &str = "python/native/watch.c";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={PACKAGE}");
    println!("cargo::rerun-if-changed={WATCHER}");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("scanner"), bundle()?)?;
    let watcher = out.join("watch.so");
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(fs::write(watcher, "")?);
    }
    let mut compiler = cc::Build::new().debug(false).opt_level(2).try_get_compiler()?.to_command();
    // The C library declares that paths are never null, and callers pass null all the same.
    compiler.args(["-shared", "-fno-delete-null-pointer-checks", WATCHER, "-ldl", "-o"]);
    if !compiler.arg(watcher).status()?.success() {
        return Err(format!("cannot compile {WATCHER}").into());
    }
    Ok(())
}

/// The name and the text of each module, each ended by a zero byte.
fn bundle() -> Result<String, Box<dyn Error>> {
    let mut bundle = String::new();
    for entry in walkdir::WalkDir::new(PACKAGE).sort_by_file_name() {
        let path = entry?.into_path();
        if path.extension().is_some_and(|it| it == "py") && !path.ends_with("boot.py") {
            let module = path.strip_prefix(Path::new("python"))?.with_extension("");
            let name: Vec<_> = module.iter().map(|part| part.to_string_lossy()).collect();
            bundle += &format!("{}\0{}\0", name.join("."), fs::read_to_string(&path)?);
        }
    }
    Ok(bundle)
}
