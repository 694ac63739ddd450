//! Bundles the Python scanner and the viewer, and compiles the two preloaded libraries, to embed them.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

const PACKAGE: &str = "python/agentlog_scanner";
const WEB: &str = "web";
const NATIVE: &str = "python/native";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={PACKAGE}");
    println!("cargo::rerun-if-changed={NATIVE}");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("scanner"), bundle()?)?;
    fs::write(out.join("viewer.js"), viewer_script()?)?;
    fs::write(out.join("viewer.css"), web_files("styles")?.concat())?;
    let is_linux = env::var("CARGO_CFG_TARGET_OS")? == "linux";
    compile_library(&out.join("watch.so"), &["watch.c", "watch_variables.c"], is_linux)?;
    let tracer = ["trace/log.c", "trace/files.c", "trace/processes.c", "trace/python.c"];
    compile_library(
        &out.join("trace.so"),
        &tracer,
        is_linux && env::var("CARGO_CFG_TARGET_ENV")? == "gnu",
    )
}

/// Compiles `sources` into `library`. Unless it `is_supported` on the target, that file is empty.
fn compile_library(
    library: &Path,
    sources: &[&str],
    is_supported: bool,
) -> Result<(), Box<dyn Error>> {
    if !is_supported {
        return Ok(fs::write(library, "")?);
    }
    let mut compiler = cc::Build::new().debug(false).opt_level(2).try_get_compiler()?.to_command();
    // The C library declares that paths are never null, and callers pass null all the same. A
    // library's calls of its own functions must not go to a program's functions of the same names.
    compiler.args(["-shared", "-fno-delete-null-pointer-checks", "-Wl,-Bsymbolic-functions"]);
    // The compilers of older systems take C to be that of 1989.
    compiler.arg("-std=gnu11");
    compiler.args(sources.iter().map(|source| Path::new(NATIVE).join(source)));
    if !compiler.args(["-ldl", "-pthread", "-o"]).arg(library).status()?.success() {
        return Err(format!("cannot compile {}", sources.join(" ")).into());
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

/// The text of each file in a folder of the viewer, by name. A browser hashes them with plain line ends.
fn web_files(folder: &str) -> Result<Vec<String>, Box<dyn Error>> {
    println!("cargo::rerun-if-changed={WEB}/{folder}");
    let files = walkdir::WalkDir::new(Path::new(WEB).join(folder)).min_depth(1).sort_by_file_name();
    let mut texts = Vec::new();
    for entry in files {
        let path = entry?.into_path();
        if path.is_file() {
            texts.push(fs::read_to_string(path)?.replace("\r\n", "\n"));
        }
    }
    Ok(texts)
}

/// The modules become one scope, so their top-level names must differ, and none may act until `start`.
fn viewer_script() -> Result<String, Box<dyn Error>> {
    // The layout library and its licence. Its source map is not shipped.
    let mut script = web_files("vendor")?.concat().replace("//# sourceMappingURL=", "// ");
    script += "(() => {\n\"use strict\";\n";
    let mut names = BTreeSet::new();
    for module in web_files("src")? {
        let mut is_import = false;
        for line in module.lines() {
            is_import |= line.starts_with("import ");
            if !is_import {
                let line = line.strip_prefix("export ").unwrap_or(line);
                if let Some(name) =
                    declared_name(line).filter(|name| !names.insert((*name).to_owned()))
                {
                    return Err(format!("two modules of the viewer declare `{name}`").into());
                }
                script += line;
                script.push('\n');
            }
            is_import &= !line.ends_with(';');
        }
    }
    Ok(script + "start();\n})();\n")
}

/// The name that a line of JavaScript declares at the top level, if it declares one.
fn declared_name(line: &str) -> Option<&str> {
    let keywords = ["function ", "async function ", "class ", "const ", "let "];
    let rest = keywords.iter().find_map(|keyword| line.strip_prefix(keyword))?;
    rest.split([' ', '(', ';']).next()
}
