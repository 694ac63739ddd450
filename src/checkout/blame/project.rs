//! The project on this machine whose files are asked about.

use std::path::{Path, PathBuf};

use super::git::{Commit, Git};
use super::paths::normalised;
use super::replay::MAX_FILE_BYTES;
use crate::error::{Error, Result, excerpt};
use crate::text::paths::last_part;
use crate::text::{decode_utf8, size_limit};

/// A project's files, on disk or in one commit.
pub(crate) struct Project {
    /// Its top folder, with no link in its path.
    root: PathBuf,
    pub(super) git: Option<Git>,
    /// The commit whose files are meant. `None` for those on disk.
    pub(super) commit: Option<Commit>,
}

/// A file of a [`Project`].
pub(crate) struct ProjectFile {
    /// From the project's top, with forward slashes.
    pub(crate) path: String,
    pub(crate) text: String,
}

impl Project {
    /// The project of `file`, and that file as it is in the commit `revision`, or else on disk.
    ///
    /// Outside a repository, the project is the first of `store_project`, the current folder and the
    /// file's own folder that holds the file.
    pub(crate) fn with_file(
        file: &Path,
        revision: Option<&str>,
        store_project: Option<PathBuf>,
    ) -> Result<(Self, ProjectFile)> {
        let whole = without_links(file)?;
        let folder = whole.ancestors().skip(1).find(|folder| folder.is_dir()).unwrap_or(&whole);
        let git = Git::around(folder).filter(|git| whole.starts_with(&git.top));
        let here = Path::new(".").canonicalize().ok();
        let mut roots = [git.as_ref().map(|git| git.top.clone()), store_project, here].into_iter();
        let root = roots.find_map(|root| root.filter(|root| folder.starts_with(root)));
        let root = root.unwrap_or_else(|| folder.to_owned());
        let commit = revision.map(|name| {
            git.as_ref().and_then(|git| git.commit(name)).ok_or_else(|| {
                Error::not_found(format!(
                    "no repository around the file has a commit `{}`",
                    excerpt(name)
                ))
                .hint("`git log` lists the commits; leave out --rev for the file on disk")
            })
        });
        let path = normalised(None, &whole.strip_prefix(&root).unwrap_or(&whole).to_string_lossy());
        let mut project = Self { root, commit: commit.transpose()?, git };
        let Some(text) = project.text_of(&path)? else {
            let place =
                revision.map_or("on disk".to_owned(), |name| format!("in {}", excerpt(name)));
            let limit = size_limit(MAX_FILE_BYTES);
            return Err(Error::not_found(format!(
                "there is no text file {} {place}",
                file.display()
            ))
            .hint(format!(
                "give one file of text, of at most {limit}; --rev reads it from a commit"
            )));
        };
        Ok((project, ProjectFile { path, text }))
    }

    /// The project as it is in the commit `name` of the repository around `folder`, if there is one.
    pub(crate) fn at_commit(folder: &Path, name: &str) -> Option<Self> {
        let git = Git::around(folder)?;
        Some(Self { root: git.top.clone(), commit: Some(git.commit(name)?), git: Some(git) })
    }

    pub(crate) fn commit(&self) -> Option<&Commit> {
        self.commit.as_ref()
    }

    /// Whether it looks like a repository, and `git` is missing or will not read it.
    pub(super) fn is_refused_by_git(&self) -> bool {
        self.git.is_none() && self.root.join(".git").exists()
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    /// The text of the file at `path`. `None` if there is none, or it is too large or no text.
    pub(super) fn text_of(&mut self, path: &str) -> Result<Option<String>> {
        if let Some(commit) = &self.commit {
            let name = format!("{}:{path}", commit.hash);
            return self.text_in_git(&name);
        }
        let file = self.root.join(path);
        if !file.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_FILE_BYTES) {
            return Ok(None);
        }
        std::fs::read(&file).map(as_text).map_err(|cause| Error::io("read", &file, cause))
    }

    /// Like [`Project::text_of`], for a file that is named as `COMMIT:PATH` or by its id.
    pub(super) fn text_in_git(&mut self, name: &str) -> Result<Option<String>> {
        Ok(self.git.as_mut().map(|git| git.file(name)).transpose()?.flatten().and_then(as_text))
    }

    /// The folders on this machine that hold its files.
    pub(super) fn own_folders(&self) -> Vec<PathBuf> {
        let trees = self.git.iter().flat_map(Git::working_trees).map(PathBuf::from);
        trees.chain([self.root.clone()]).collect()
    }

    /// The names that a folder with a copy of it is likely to have.
    pub(super) fn names(&self) -> Vec<String> {
        let folders = self.own_folders().into_iter().map(|it| it.to_string_lossy().into_owned());
        let name = |place: String| {
            last_part(&normalised(None, &place.replace(':', "/")))
                .trim_end_matches(".git")
                .to_owned()
        };
        folders.chain(self.git.iter().flat_map(Git::remotes)).map(name).collect()
    }
}

fn as_text(bytes: Vec<u8>) -> Option<String> {
    (!bytes.contains(&0)).then(|| decode_utf8(&bytes).into_owned())
}

/// The whole path of `file`, with the links followed in as much of it as exists.
pub(crate) fn without_links(file: &Path) -> Result<PathBuf> {
    if file.as_os_str().is_empty() {
        return Err(Error::usage("the file's name is empty").hint("give its path"));
    }
    let whole = std::path::absolute(file).map_err(|cause| Error::io("find", file, cause))?;
    let resolved = whole.ancestors().find_map(|start| {
        let rest = whole.strip_prefix(start).ok()?;
        Some(start.canonicalize().ok()?.components().chain(rest.components()).collect())
    });
    Ok(resolved.unwrap_or(whole))
}
