//! A repair that the user wrote, as a unified diff.

use std::collections::BTreeMap;
use std::path::Path;

use diffy::patch_set::{FileOperation, ParseOptions, PatchSet};

use crate::error::{Error, Result};
use crate::store::read_start;

const MAX_BYTES: u64 = 4 << 20;

/// The texts of source files, by their names in the log.
pub(super) type Sources = BTreeMap<String, String>;

/// A unified diff that changes one or more sources.
#[derive(Clone)]
pub(crate) struct Patch {
    /// The name of its file.
    pub(super) name: String,
    pub(super) text: String,
}

/// The part of a patch that is for one file.
struct FilePatch<'a> {
    new_name: String,
    old_name: String,
    hunks: diffy::Patch<'a, str>,
}

impl Patch {
    /// Reads a patch, and refuses one that could never apply.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let refused = |problem: String| {
            Error::refused(problem)
                .at(path.display())
                .hint("give a unified diff, as `git diff` or `diff -u` prints")
        };
        let bytes = read_start(path, MAX_BYTES + 1)
            .map_err(|cause| refused(cause.to_string()).caused_by(cause))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(refused("the file is past the limit of 4 MiB".into()));
        }
        let mut text = crate::text::decode(&bytes).replace("\r\n", "\n");
        if !text.ends_with('\n') {
            text.push('\n');
        }
        let patch =
            Self { name: path.file_name().unwrap_or_default().to_string_lossy().into(), text };
        patch.files().map_err(refused)?;
        Ok(patch)
    }

    /// What its author wrote above the diff.
    pub(super) fn preamble(&self) -> String {
        let is_prose =
            |line: &&str| !["--- ", "diff ", "Index: "].iter().any(|start| line.starts_with(start));
        self.text.lines().take_while(is_prose).collect::<Vec<_>>().join("\n").trim().into()
    }

    fn files(&self) -> Result<Vec<FilePatch<'_>>, String> {
        let mut files = Vec::new();
        for file in PatchSet::parse(&self.text, ParseOptions::unidiff()) {
            let file = file.map_err(|error| error.to_string())?;
            let (FileOperation::Modify { original, modified }, Some(hunks)) =
                (file.operation(), file.patch().as_text())
            else {
                return Err("a repair can change sources, but not add or remove them".into());
            };
            files.push(FilePatch {
                new_name: modified.to_string(),
                old_name: original.to_string(),
                hunks: hunks.clone(),
            });
        }
        if files.is_empty() { Err("it changes no file".into()) } else { Ok(files) }
    }

    /// The new text of each of `sources` that it changes, or why it does not apply.
    pub(super) fn apply(&self, sources: &Sources) -> Result<Sources, String> {
        let mut changed = Sources::new();
        for FilePatch { new_name, old_name, hunks } in self.files()? {
            let path =
                source_named(&new_name, sources).or_else(|| source_named(&old_name, sources));
            let path =
                path.ok_or_else(|| format!("{new_name} is not one source that the run loaded"))?;
            let before = changed.get(path).unwrap_or(&sources[path]);
            let is_crlf = before.contains("\r\n")
                && before.matches('\n').count() == before.matches("\r\n").count();
            let before = if is_crlf { before.replace("\r\n", "\n") } else { before.clone() };
            let after =
                diffy::apply(&before, &hunks).map_err(|error| format!("in {path}, {error}"))?;
            changed.insert(path.clone(), if is_crlf { after.replace('\n', "\r\n") } else { after });
        }
        changed.retain(|path, after| sources[path] != *after);
        if changed.is_empty() { Err("it changes nothing".into()) } else { Ok(changed) }
    }
}

/// The one source that shares the longest end with `name`, which may start from any folder.
fn source_named<'a>(name: &str, sources: &'a Sources) -> Option<&'a String> {
    let likeness = |path: &str| {
        let shared = path.rsplit('/').zip(name.rsplit('/')).take_while(|(a, b)| a == b).count();
        let is_whole_path = shared == path.split('/').count();
        (shared, is_whole_path)
    };
    let best = sources.keys().map(|path| likeness(path)).max().filter(|(shared, _)| *shared > 0)?;
    let mut matching = sources.keys().filter(|path| likeness(path) == best);
    matching.next().filter(|_| matching.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_finds_its_file_from_any_folder_and_keeps_line_ends() {
        let sources = BTreeMap::from([
            ("x/a.py".into(), "n = 1\r\n".into()),
            ("y/a.py".into(), "n = 1\n".into()),
        ]);
        let apply = |name: &str, old: &str| {
            let text = format!("diff --git\n--- {name}\n+++ {name}\n@@ -1 +1 @@\n-{old}\n+n = 2\n");
            Patch { name: String::new(), text }.apply(&sources).map(Vec::from_iter)
        };
        assert_eq!(
            apply("b/repo/x/a.py", "n = 1"),
            Ok(vec![("x/a.py".into(), "n = 2\r\n".into())])
        );
        assert_eq!(
            apply("a.py", "n = 1"),
            Err("a.py is not one source that the run loaded".into())
        );
        assert!(apply("y/a.py", "n = 3").unwrap_err().starts_with("in y/a.py, "));
    }
}
