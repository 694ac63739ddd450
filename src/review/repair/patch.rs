//! A repair that the user wrote, as a unified diff.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use diffy::patch_set::{FileOperation, ParseOptions, PatchSet};

use crate::error::{Error, Result};

const MAX_BYTES: u64 = 4 << 20;

/// The two names that a patch gives a file, and its hunks.
type FilePatch<'a> = ([String; 2], diffy::Patch<'a, str>);

#[derive(Clone)]
pub(crate) struct Patch {
    pub(super) name: String,
    pub(super) text: String,
}

impl Patch {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let refused = |problem: String| {
            Error::refused(problem)
                .at(path.display())
                .hint("give a unified diff, as `git diff` or `diff -u` prints")
        };
        let mut bytes = Vec::new();
        let read =
            std::fs::File::open(path).and_then(|it| it.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|cause| refused(cause.to_string()))? as u64 > MAX_BYTES {
            return Err(refused("the file is past the limit of 4 MiB".into()));
        }
        let text = crate::text::decode(&bytes).replace("\r\n", "\n");
        let name = path.file_name().unwrap_or_default().to_string_lossy().into();
        let patch = Self { name, text: if text.ends_with('\n') { text } else { text + "\n" } };
        patch.files().map(drop).map_err(refused).map(|()| patch)
    }

    /// What its author wrote above the diff.
    pub(super) fn preamble(&self) -> String {
        let is_prose =
            |line: &&str| !["--- ", "diff ", "Index: "].iter().any(|it| line.starts_with(it));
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
            files.push(([modified.to_string(), original.to_string()], hunks.clone()));
        }
        if files.is_empty() { Err("it changes no file".into()) } else { Ok(files) }
    }

    /// The new text of each of `sources` that it changes, or why it does not apply.
    pub(super) fn apply(
        &self,
        sources: &BTreeMap<String, String>,
    ) -> Result<BTreeMap<String, String>, String> {
        let mut changed = BTreeMap::new();
        for (names, hunks) in self.files()? {
            let path = names.iter().find_map(|name| meant(name, sources));
            let path =
                path.ok_or_else(|| format!("{} is not one source that the run loaded", names[0]))?;
            let before: &String = changed.get(path).unwrap_or(&sources[path]);
            let has_returns = before.contains("\r\n")
                && before.matches('\n').count() == before.matches("\r\n").count();
            let before = if has_returns { before.replace("\r\n", "\n") } else { before.clone() };
            let after =
                diffy::apply(&before, &hunks).map_err(|error| format!("in {path}, {error}"))?;
            changed.insert(
                path.clone(),
                if has_returns { after.replace('\n', "\r\n") } else { after },
            );
        }
        changed.retain(|path, after| sources[path] != *after);
        if changed.is_empty() { Err("it changes nothing".into()) } else { Ok(changed) }
    }
}

/// The one source that shares the longest end with `name`, which may start from any folder.
fn meant<'a>(name: &str, sources: &'a BTreeMap<String, String>) -> Option<&'a String> {
    let shared =
        |path: &str| path.rsplit('/').zip(name.rsplit('/')).take_while(|(a, b)| a == b).count();
    let score = |path: &str| (shared(path), shared(path) == path.split('/').count());
    let best = sources.keys().map(|it| score(it)).max().filter(|it| it.0 > 0)?;
    let mut matching = sources.keys().filter(|it| score(it) == best);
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
