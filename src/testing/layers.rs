//! Holds the imports to the map in `docs/development.md`.

use std::collections::BTreeMap;
use std::path::Path;

use petgraph::algo::tarjan_scc;
use petgraph::graph::DiGraph;
use regex::Regex;

/// From the bottom up. A folder may import those in earlier rows, and no other of its own row.
const LAYERS: &[&[&str]] = &[
    &["error"],
    &["text", "unified_diff"],
    &["event"],
    &["shell", "value"],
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

/// Some code that only certain folders may hold, and why.
struct Restriction {
    patterns: &'static [&'static str],
    is_allowed_in: fn(&str) -> bool,
    reason: &'static str,
}

const RESTRICTIONS: [Restriction; 5] = [
    Restriction {
        patterns: &["std::fs", "std::env", "std::thread", "std::process", "std::net", "Instant"],
        is_allowed_in: |folder| !["text", "event", "shell", "value", "fold"].contains(&folder),
        reason: "this folder is pure",
    },
    Restriction {
        patterns: &["crate::store", "crate::session"],
        is_allowed_in: |folder| !["cli", "serve"].contains(&folder),
        reason: "a front end reaches the store only through an operation",
    },
    Restriction {
        patterns: &["Trust::of("],
        is_allowed_in: |folder| ["fold", "session"].contains(&folder),
        reason: "trust comes from `OpenSession::trust`",
    },
    Restriction {
        patterns: &[".writer("],
        is_allowed_in: |folder| ["store", "session"].contains(&folder),
        reason: "events are appended through `SessionWriter`",
    },
    Restriction {
        patterns: &["encoding_rs", "\\u{feff}'"],
        is_allowed_in: |folder| folder == "text",
        reason: "`text::decode` turns bytes into text",
    },
];

/// A module's path below the crate, such as `["ops", "fork"]`.
type ModulePath = Vec<String>;

/// The code of each module, without comments and tests.
fn modules() -> BTreeMap<ModulePath, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut modules = BTreeMap::new();
    for file in walkdir::WalkDir::new(&root).into_iter().flatten() {
        let path = file.path().strip_prefix(&root).unwrap().with_extension("");
        let mut module: ModulePath = path.iter().map(|name| name.display().to_string()).collect();
        module.pop_if(|name| name == "mod");
        let is_left_out =
            |name: &String| ["fuzz", "lib", "main", "testing", "tests"].contains(&&**name);
        if file.path().is_file() && !module.iter().any(is_left_out) {
            let text = std::fs::read_to_string(file.path()).unwrap();
            let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            let code = lines.filter(|line| !line.trim_start().starts_with("//"));
            // A visibility names a module, and imports nothing.
            let code = code.collect::<Vec<_>>().join("\n").replace("pub(in crate::", "pub(in_");
            modules.insert(module, code);
        }
    }
    modules
}

/// Each path that a `use` tree such as `a::{b, c::{d, e}}` stands for.
fn expand(tree: &str) -> Vec<String> {
    let Some(close) = tree.find('}') else {
        return tree.split(',').map(|path| path.trim().to_owned()).collect();
    };
    let open = tree[..close].rfind('{').unwrap();
    let start = tree[..open].rfind(['{', ',']).map_or(0, |at| at + 1);
    let items = tree[open + 1..close].split(',').map(str::trim).filter(|item| !item.is_empty());
    let paths: Vec<_> = items.map(|item| format!("{}{item}", tree[start..open].trim())).collect();
    expand(&format!("{}{}{}", &tree[..start], paths.join(","), &tree[close + 1..]))
}

/// Each module, and the other modules of the crate that it names.
fn imports(modules: &BTreeMap<ModulePath, String>) -> Vec<(&ModulePath, &ModulePath)> {
    let used =
        Regex::new(r"(?m)^ *(?:pub\S* )?use ([^;]+);|\b((?:crate|super)(?:::\w+)+)").unwrap();
    let mut imports = Vec::new();
    for (module, code) in modules {
        let trees = used.captures_iter(code).map(|found| found.extract::<1>().1[0]);
        for path in trees.flat_map(expand) {
            let mut target = module.clone();
            for name in path.split(" as ").next().unwrap().split("::") {
                match name {
                    "crate" => target.clear(),
                    "super" => drop(target.pop()),
                    "self" => {}
                    name => target.push(name.to_owned()),
                }
            }
            let prefixes = (1..=target.len()).rev().map(|length| &target[..length]);
            let named = prefixes.filter_map(|prefix| modules.get_key_value(prefix)).next();
            imports.extend(
                named.filter(|(named, _)| *named != module).map(|(named, _)| (module, named)),
            );
        }
    }
    imports
}

#[test]
fn a_use_tree_gives_each_of_its_paths() {
    assert_eq!(expand("a::{b, c::{self, e as f},\n}"), ["a::b", "a::c::self", "a::c::e as f"]);
}

#[test]
fn imports_point_only_downward() {
    let row = |module: &ModulePath| {
        let row = LAYERS.iter().position(|row| row.contains(&&*module[0]));
        row.unwrap_or_else(|| panic!("{} has no layer", module[0]))
    };
    let modules = modules();
    let imports = imports(&modules);
    assert!(imports.iter().any(|(from, to)| from[0] == "cli" && to[0] == "ops"));
    let upward = imports.iter().filter(|(from, to)| from[0] != to[0] && row(to) >= row(from));
    let faults: Vec<_> =
        upward.map(|(from, to)| format!("{} uses {}", from.join("/"), to[0])).collect();
    assert_eq!(faults, [""; 0]);
}

#[test]
fn no_files_import_each_other() {
    let (modules, mut graph) = (modules(), DiGraph::<String, ()>::new());
    let nodes: BTreeMap<_, _> =
        modules.keys().map(|module| (module, graph.add_node(module.join("/")))).collect();
    graph.extend_with_edges(imports(&modules).iter().map(|(from, to)| (nodes[from], nodes[to])));
    let cycles: Vec<_> = tarjan_scc(&graph)
        .into_iter()
        .filter(|files| files.len() > 1)
        .map(|files| files.iter().map(|file| &*graph[*file]).collect::<Vec<_>>().join(", "))
        .collect();
    assert_eq!(cycles, [""; 0]);
}

#[test]
fn each_folder_keeps_to_its_job() {
    let mut faults = Vec::new();
    for (module, code) in modules() {
        for rule in RESTRICTIONS.iter().filter(|rule| !(rule.is_allowed_in)(&module[0])) {
            let found = rule.patterns.iter().filter(|pattern| code.contains(**pattern));
            faults.extend(
                found.map(|found| format!("{} has `{found}`: {}", module.join("/"), rule.reason)),
            );
        }
    }
    assert_eq!(faults, [""; 0]);
}
