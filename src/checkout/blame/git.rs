//! What Git knows of commits and of the lines of files. Nothing here writes, or fetches.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use indexmap::IndexMap;

use super::replay::MAX_FILE_BYTES;
use crate::checkout::repository::{Repository, git_command, output_of};
use crate::error::{Error, Result};

/// A repository, with a process that reads its files once the first is asked for.
pub(super) struct Git {
    pub(super) top: PathBuf,
    reader: Option<ObjectReader>,
}

/// A commit. Its times are the last millisecond of the second that Git gives.
#[derive(Clone, Default)]
pub(crate) struct Commit {
    pub(crate) hash: String,
    pub(crate) subject: String,
    /// When it was first made. An amendment or a rebase keeps this.
    pub(crate) authored: i64,
    pub(crate) committed: i64,
    pub(super) parents: Vec<String>,
}

/// The lines that one commit added to one file.
#[derive(Default)]
pub(super) struct AddedLines {
    /// `None` for lines that are not committed.
    pub(super) commit: Option<Commit>,
    /// The file's path in that commit.
    pub(super) path: String,
    /// Its path before that commit, if it was there.
    pub(super) old_path: Option<String>,
    pub(super) lines: Vec<AddedLine>,
}

/// The index of a line in the commit that added it, and in the text that was asked about.
#[derive(Clone, Copy)]
pub(super) struct AddedLine {
    pub(super) then: usize,
    pub(super) now: usize,
}

/// A file as one commit left it.
pub(super) struct CommittedFile {
    pub(super) commit: String,
    pub(super) authored: i64,
    /// The id of its bytes. It is all zeros if the commit removed the file.
    pub(super) blob: String,
}

/// A running `git cat-file --batch`.
struct ObjectReader {
    process: Child,
    names: ChildStdin,
    objects: BufReader<ChildStdout>,
}

impl Git {
    /// `None` if `folder` is in no working tree, or if there is no `git`.
    pub(super) fn around(folder: &Path) -> Option<Self> {
        Some(Self { top: Repository::around(folder)?.top()?.canonicalize().ok()?, reader: None })
    }

    /// The command `git WORDS`, set so that the user's settings do not change what it prints.
    fn command(&self, words: &str) -> Command {
        let mut command = git_command(&self.top);
        command.env("GIT_NO_LAZY_FETCH", "1").env_remove("GIT_DIFF_OPTS");
        command.args(["--literal-pathspecs", "-c", "core.quotePath=false"]);
        command.args(["-c", "log.showSignature=false"]).args(words.split(' '));
        command
    }

    fn ask<'a>(&self, words: &str, more: impl IntoIterator<Item = &'a str>) -> Result<String> {
        Ok(output_of(self.command(words).args(more))?.stdout)
    }

    /// The commit that `name` stands for, if there is just one.
    pub(super) fn commit(&self, name: &str) -> Option<Commit> {
        let wanted = format!("{name}^{{commit}}");
        let hash = self.ask("rev-parse --verify --quiet --end-of-options", [&*wanted]).ok()?;
        // A name such as `^main` stands for a range.
        hash.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(())?;
        let facts = self.ask("log -1 --format=%at%n%ct%n%P%n%s", [&*hash, "--"]).ok()?;
        let mut facts = facts.lines();
        Some(Commit {
            hash,
            authored: end_of_second(facts.next()?)?,
            committed: end_of_second(facts.next()?)?,
            parents: facts.next().unwrap_or_default().split_whitespace().map(Into::into).collect(),
            subject: facts.next().unwrap_or_default().to_owned(),
        })
    }

    /// Those of the commits with these abbreviated hashes that it has, without their parents.
    pub(super) fn commits(&self, hashes: &[&str]) -> Vec<Commit> {
        const MAX_ARGUMENTS: usize = 1000;
        let parse = |line: &str| {
            let mut facts = line.splitn(4, '\t');
            Some(Commit {
                hash: facts.next()?.to_owned(),
                authored: end_of_second(facts.next()?)?,
                committed: end_of_second(facts.next()?)?,
                subject: facts.next().unwrap_or_default().to_owned(),
                parents: Vec::new(),
            })
        };
        let words = "log --no-walk --ignore-missing --format=%H%x09%at%x09%ct%x09%s";
        let mut commits = Vec::new();
        for some in hashes.chunks(MAX_ARGUMENTS) {
            let listed = self.ask(words, some.iter().copied().chain(["--"])).unwrap_or_default();
            commits.extend(listed.lines().filter_map(parse));
        }
        commits
    }

    /// The folder of each working tree of the repository.
    pub(super) fn working_trees(&self) -> Vec<String> {
        let listed = self.ask("worktree list --porcelain", []).unwrap_or_default();
        listed.lines().filter_map(|line| line.strip_prefix("worktree ")).map(Into::into).collect()
    }

    /// The addresses of its remotes.
    pub(super) fn remotes(&self) -> Vec<String> {
        let listed = self.ask(r"config --get-regexp ^remote\..*\.url$", []).unwrap_or_default();
        listed.lines().filter_map(|line| Some(line.split_once(' ')?.1.to_owned())).collect()
    }

    /// Whether the file is in the index.
    pub(super) fn is_tracked(&self, path: &str) -> bool {
        self.ask("ls-files --error-unmatch --", [path]).is_ok()
    }

    /// The lines of a file, in `commit` or else on disk, by the commit that added them.
    pub(super) fn blame(&self, commit: Option<&Commit>, path: &str) -> Result<Vec<AddedLines>> {
        let more = commit.map(|commit| commit.hash.as_str()).into_iter().chain(["--", path]);
        let output = self.ask("blame --incremental --no-textconv --no-ignore-revs-file", more)?;
        let mut groups = IndexMap::<(String, String), AddedLines>::new();
        let mut commits = IndexMap::<String, Commit>::new();
        // An entry starts with its commit and lines, and ends with its file's name.
        let (mut hash, mut lines, mut old_path) = (None, Vec::new(), None);
        for line in output.lines() {
            let (key, value) = line.split_once(' ').unwrap_or((line, ""));
            let Some(current) = hash else {
                let numbers: Vec<usize> = value.split(' ').flat_map(str::parse).collect();
                let [then @ (1..), now @ (1..), count] = numbers[..] else { continue };
                let line = |offset| AddedLine { then: then - 1 + offset, now: now - 1 + offset };
                (hash, lines) = (Some(key), (0..count).map(line).collect());
                continue;
            };
            let commit = commits.entry(current.to_owned()).or_default();
            match key {
                "author-time" => commit.authored = end_of_second(value).unwrap_or_default(),
                "committer-time" => commit.committed = end_of_second(value).unwrap_or_default(),
                "previous" => old_path = value.split_once(' ').map(|(_, path)| unquoted(path)),
                "filename" => {
                    let path = unquoted(value);
                    let group = groups.entry((current.to_owned(), path.clone())).or_default();
                    let is_committed = current.bytes().any(|digit| digit != b'0');
                    let commit = Commit { hash: current.to_owned(), ..commit.clone() };
                    (group.commit, group.path) = (is_committed.then_some(commit), path);
                    group.old_path = old_path.take().or(group.old_path.take());
                    group.lines.append(&mut lines);
                    hash = None;
                }
                _ => {}
            }
        }
        Ok(groups.into_values().collect())
    }

    /// The lines of text that `commit` has and its first parent lacks, by file.
    pub(super) fn added_lines(&self, commit: &Commit) -> Result<Vec<AddedLines>> {
        let words = "diff-tree -r -p -U0 -M --root --no-prefix --no-color --ignore-submodules";
        let sides = commit.parents.first().into_iter().chain([&commit.hash]).map(String::as_str);
        let (mut files, mut is_in_header) = (Vec::<AddedLines>::new(), false);
        // Every line of a file's own text starts with `+`, `-` or `\`.
        for line in self.ask(words, sides)?.split('\n') {
            if line.starts_with("diff --git ") {
                files.push(AddedLines { commit: Some(commit.clone()), ..AddedLines::default() });
                is_in_header = true;
            }
            let Some(file) = files.last_mut() else { continue };
            match line.split_once(' ') {
                Some(("---", path)) if is_in_header && path != "/dev/null" => {
                    file.old_path = Some(unquoted(path));
                }
                Some(("+++", path)) if is_in_header => file.path = unquoted(path),
                Some(("@@", ranges)) => {
                    is_in_header = false;
                    let added = added_range(ranges).unwrap_or_default();
                    file.lines.extend(added.map(|index| AddedLine { then: index, now: index }));
                }
                _ => {}
            }
        }
        files.retain(|file| !file.lines.is_empty());
        Ok(files)
    }

    /// What the file at `path` in `commit` has been since the time `since`, latest first.
    pub(super) fn file_history(
        &self,
        commit: Option<&Commit>,
        path: &str,
        since: i64,
    ) -> Vec<CommittedFile> {
        let since = format!("--max-age={}", (since / 1000 - 1).max(0));
        let start = commit.map_or("HEAD", |commit| &commit.hash);
        let words = "log --follow --topo-order --raw --root --no-abbrev --no-color --format=%H/%at";
        let listed = self.ask(words, [&since, start, "--", path]).unwrap_or_default();
        let (mut history, mut current) = (Vec::new(), None);
        for line in listed.lines() {
            if !line.starts_with(':') {
                current = line.split_once('/').or(current);
            } else if let (Some((commit, time)), Some(blob)) = (current, line.split(' ').nth(3)) {
                let authored = end_of_second(time).unwrap_or_default();
                history.push(CommittedFile { commit: commit.into(), authored, blob: blob.into() });
            }
        }
        history
    }

    /// The bytes of a file, named as `COMMIT:PATH` or by its id. `None` if there is none, or it is
    /// too large.
    pub(super) fn file(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        if name.contains(['\n', '\r']) {
            return Ok(None);
        }
        let failed = |cause| Error::io("read from", "git".as_ref(), cause);
        let reader = match self.reader.take() {
            Some(reader) => reader,
            None => ObjectReader::start(self.command("cat-file --batch")).map_err(failed)?,
        };
        self.reader.insert(reader).read(name).map_err(failed)
    }
}

impl ObjectReader {
    fn start(mut command: Command) -> std::io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn()?;
        let pipes = process.stdin.take().zip(process.stdout.take());
        let (names, objects) = pipes.ok_or(std::io::ErrorKind::BrokenPipe)?;
        Ok(Self { process, names, objects: BufReader::new(objects) })
    }

    fn read(&mut self, name: &str) -> std::io::Result<Option<Vec<u8>>> {
        self.names.write_all(format!("{name}\n").as_bytes())?;
        let mut header = String::new();
        self.objects.read_line(&mut header)?;
        // It is `ID TYPE SIZE`, or else the name and a word such as `missing`.
        let mut words = header.trim_end().rsplit(' ');
        let Some(size) = words.next().and_then(|size| size.parse::<u64>().ok()) else {
            return Ok(None);
        };
        let mut object = (&mut self.objects).take(size + 1);
        if words.next() != Some("blob") || size > MAX_FILE_BYTES {
            return std::io::copy(&mut object, &mut std::io::sink()).map(|_| None);
        }
        let mut bytes = Vec::new();
        object.read_to_end(&mut bytes)?;
        bytes.pop();
        Ok(Some(bytes))
    }
}

impl Drop for ObjectReader {
    fn drop(&mut self) {
        // It only reads, and may have ended already.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn end_of_second(seconds: &str) -> Option<i64> {
    seconds.parse::<i64>().ok()?.checked_mul(1000)?.checked_add(999)
}

/// The indexes of the new lines of a hunk, from a header such as `-1,2 +3,4 @@`.
fn added_range(ranges: &str) -> Option<std::ops::Range<usize>> {
    let added = ranges.split(' ').nth(1)?.strip_prefix('+')?;
    let (first, count) = added.split_once(',').unwrap_or((added, "1"));
    let start = first.parse::<usize>().ok()?.checked_sub(1)?;
    Some(start..start + count.parse::<usize>().ok()?)
}

/// A path as Git prints it: plain, with a tab after it, or quoted as in C.
fn unquoted(path: &str) -> String {
    let path = path.trim_end_matches('\t');
    // JSON has the escapes for a quote, a backslash, a tab and a line end.
    let quoted = path.starts_with('"').then(|| serde_json::from_str(path).ok());
    quoted.flatten().unwrap_or_else(|| path.to_owned())
}
