//! An agent's files as they were at a fork's boundary.
//!
//! Where the hooks took snapshots, those are the truth. Elsewhere the agent's file tools are played
//! again, and a file that a command may since have changed is marked as doubtful.

mod changes;
mod edits;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use self::changes::{Call, Seen, Snapshot};
use super::tree::{Checkout, LeftOutFile, Written, contained};
use crate::error::Result;
use crate::event::ContentRef;
use crate::fold::Seq;
use crate::session::OpenSession;
use crate::store::{Content, Store};

const NOT_STORED: &str = "was not stored";

#[derive(Clone)]
enum Body {
    Stored(ContentRef),
    Text { text: String, masked: bool },
    Absent,
    Unknown(&'static str),
}

struct File {
    body: Body,
    executable: bool,
    is_doubtful: bool,
}

struct Workspace {
    content: Content,
    files: BTreeMap<String, File>,
    /// The folder that the hooks list, once they have.
    listed: Option<String>,
    /// The files that the hooks have seen, and so do not ignore.
    watched: foldhash::HashSet<String>,
    /// The files of patches that failed since the last snapshot, as the patches name them.
    half_patched: Vec<String>,
    /// Whether a command has run since then.
    is_behind: bool,
}

/// Writes the files into `dir`, which stands for `folder`, unless the hooks name another.
pub(crate) fn check_out_workspace(
    store: &Store,
    parent: &OpenSession,
    kept: &[Seq],
    folder: Option<&str>,
    dir: &Path,
) -> Result<(Checkout, Written)> {
    let mut changes = changes::changes(parent)?;
    changes.retain(|change| change.step.is_none_or(|step| !parent.graph.is_dropped(step)));
    let is_kept = |step: Option<Seq>| step.is_none_or(|step| kept.binary_search(&step).is_ok());
    let end = changes.iter().rposition(|change| is_kept(change.step)).map_or(0, |last| last + 1);
    let mut space = Workspace {
        content: store.content(),
        files: BTreeMap::new(),
        listed: None,
        watched: <_>::default(),
        half_patched: Vec::new(),
        is_behind: false,
    };
    let mut disturbed = Vec::new();
    for change in &changes[..end] {
        if !is_kept(change.step) {
            // A kept step that ended later may have built on what this one wrote.
            let seen = change.snapshot.iter().flat_map(|it| &it.files).map(|(path, _)| path);
            disturbed.extend(seen.filter_map(|path| space.text(path).ok()).map(|it| it.0));
            continue;
        }
        let is_command = change.call.as_ref().is_none_or(|call| call.is_command);
        match (&change.call, &change.snapshot) {
            (Some(call), None) if is_command => space.run_unseen(call),
            (Some(call), _) if !is_command => space.play(call),
            _ => {}
        }
        change.snapshot.iter().for_each(|snapshot| space.overlay(snapshot, is_command));
    }
    for (_, file) in space.files.iter_mut().filter(|(path, _)| disturbed.contains(path)) {
        file.is_doubtful = true;
    }
    if space.listed.is_none() {
        space.look_ahead(changes[end..].iter().filter_map(|change| change.call.as_ref()));
    }
    let root = space
        .listed
        .clone()
        .or(folder.map(str::to_owned))
        .map_or_else(|| space.common_folder(), PathBuf::from);
    let checkout = Checkout::new(dir, &root, &[])?;
    let written = space.write(&checkout)?;
    Ok((checkout, written))
}

impl Workspace {
    /// Also says whether a secret was masked in it.
    fn text(&mut self, item: &ContentRef) -> Result<(String, bool), &'static str> {
        let bytes = self
            .content
            .exact(&ContentRef { masked: false, ..*item })
            .map_err(|_| "cannot be read")??;
        Ok((String::from_utf8(bytes).map_err(|_| "is not text")?, item.masked))
    }

    fn text_of(&mut self, path: &str) -> Result<(String, bool), &'static str> {
        match self.files.get(path).map(|file| file.body.clone()) {
            Some(Body::Stored(item)) => self.text(&item),
            Some(Body::Text { text, masked }) => Ok((text, masked)),
            Some(Body::Unknown(reason)) => Err(reason),
            Some(Body::Absent) | None => Err("was changed, but what it held before was not stored"),
        }
    }

    fn paths(&mut self, call: &Call) -> Vec<String> {
        call.paths.iter().filter_map(|path| Some(self.text(path).ok()?.0)).collect()
    }

    fn set(&mut self, path: &str, body: Body) {
        let executable = self.files.get(path).is_some_and(|file| file.executable);
        self.files.insert(path.to_owned(), File { body, executable, is_doubtful: false });
    }

    /// Changes a file's text, which stays as doubtful as it was.
    fn change(
        &mut self,
        from: &str,
        to: &str,
        is_masked: bool,
        edit: impl FnOnce(String) -> Option<String>,
    ) {
        let is_doubtful = self.files.get(from).is_some_and(|file| file.is_doubtful);
        let body = self.text_of(from).and_then(|(text, masked)| {
            let text = edit(text).ok_or("was changed in a way that cannot be repeated")?;
            Ok(Body::Text { text, masked: masked || is_masked })
        });
        self.set(from, Body::Absent);
        self.set(to, body.unwrap_or_else(Body::Unknown));
        self.files.entry(to.to_owned()).and_modify(|file| file.is_doubtful = is_doubtful);
    }

    /// A command can hold a patch too, as Codex's scripts do.
    fn run_unseen(&mut self, call: &Call) {
        self.files.values_mut().for_each(|file| file.is_doubtful = true);
        self.is_behind = true;
        self.play(call);
    }

    fn play(&mut self, call: &Call) {
        let paths = self.paths(call);
        if !call.worked {
            return self.note_failed_patch(call);
        }
        let Some(path) = paths.first() else { return };
        // What the hooks do not keep is left out on purpose.
        if self.listed.is_some() && call.tool.ends_with("Read") {
            return;
        }
        // A snapshot has the very bytes, where a tool reports only their text.
        let is_exact = |file: &File| !file.is_doubtful && matches!(file.body, Body::Stored(_));
        if let Some(before) = call.before.filter(|_| !self.files.get(path).is_some_and(is_exact)) {
            self.set(path, Body::Stored(before));
        }
        let input = call.input.ok_or(NOT_STORED).and_then(|input| self.text(&input));
        let (input, masked) = input.unwrap_or_default();
        let fields: Value = serde_json::from_str(&input).unwrap_or_default();
        match call.tool.as_str() {
            "Read" | "NotebookRead" if self.files.contains_key(path) => {}
            "Read" | "NotebookRead" => {
                self.set(path, Body::Unknown("was read, but not stored whole"))
            }
            "Write" => {
                let text =
                    fields["content"].as_str().map(|text| Body::Text { text: text.into(), masked });
                self.set(path, text.unwrap_or(Body::Unknown(NOT_STORED)));
            }
            "Edit" | "MultiEdit" => {
                if fields["old_string"] == "" {
                    self.set(path, Body::Text { text: String::new(), masked });
                }
                self.change(path, path, masked, |text| edits::edited(text, &fields));
            }
            _ => self.patch(&paths, &input, masked),
        }
    }

    /// A patch can fail halfway, and the client then calls no hook.
    fn note_failed_patch(&mut self, call: &Call) {
        let input =
            call.input.filter(|_| call.tool == "apply_patch").and_then(|it| self.text(&it).ok());
        for patch in input.iter().flat_map(|(input, _)| edits::patches_in(input)) {
            self.half_patched.extend(edits::sections(&patch).iter().map(|it| it.path.to_owned()));
        }
    }

    fn patch(&mut self, paths: &[String], input: &str, masked: bool) {
        // The importer has already worked out where each of the patch's own paths leads.
        let full = |name: &str| {
            let ends_so = |path: &&String| Path::new(path).ends_with(name.trim_start_matches("./"));
            paths.iter().filter(ends_so).min_by_key(|path| path.len())
        };
        let mut unexplained: Vec<_> = paths.iter().collect();
        for patch in edits::patches_in(input) {
            for section in edits::sections(&patch) {
                let Some((from, to)) =
                    full(section.path).zip(full(section.moved_to.unwrap_or(section.path)))
                else {
                    continue;
                };
                unexplained.retain(|path| *path != from && *path != to);
                if section.action == "Add" {
                    self.set(from, Body::Text { text: String::new(), masked });
                }
                match section.action {
                    "Delete" => self.set(from, Body::Absent),
                    _ => self.change(from, to, masked, |text| section.applied_to(&text)),
                }
            }
        }
        for path in unexplained {
            self.set(path, Body::Unknown("was changed in a way that cannot be repeated"));
        }
    }

    /// A file tool changes only the files that it names, so after one, nothing else is in doubt.
    fn overlay(&mut self, snapshot: &Snapshot, is_command: bool) {
        if let Some(folder) = snapshot.folder {
            self.listed = self.text(&folder).ok().map(|it| it.0);
            (self.files, self.watched) = Default::default();
        }
        // Had anything changed a watched file unseen, this snapshot would list it.
        (self.half_patched, self.is_behind) = (Vec::new(), false);
        for (path, file) in &mut self.files {
            file.is_doubtful = !self.watched.contains(path);
        }
        for (path, seen) in &snapshot.files {
            let Ok((path, _)) = self.text(path) else { continue };
            let body = match seen {
                Seen::Unsettled if !is_command && snapshot.folder.is_none() => {
                    self.files.entry(path).and_modify(|file| file.is_doubtful = false);
                    continue;
                }
                Seen::Unsettled => Body::Unknown("changed again before it could be read"),
                Seen::Skipped => {
                    Body::Unknown("is a link, a file of secrets, ignored, too large or unreadable")
                }
                Seen::Absent => Body::Absent,
                Seen::As { bytes, .. } => Body::Stored(*bytes),
            };
            let executable = matches!(seen, Seen::As { executable: true, .. });
            self.watched.insert(path.clone());
            self.files.insert(path, File { body, executable, is_doubtful: false });
        }
    }

    /// What a later call is the first to find in a file was there already, unless a command came between.
    fn look_ahead<'a>(&mut self, later: impl Iterator<Item = &'a Call>) {
        let (mut touched, mut is_doubtful) = (foldhash::HashSet::default(), false);
        for call in later {
            is_doubtful |= call.is_command;
            for path in self.paths(call).into_iter().filter(|_| call.worked) {
                let known = self.files.get(&path);
                let is_sure =
                    known.is_some_and(|it| !it.is_doubtful && !matches!(it.body, Body::Unknown(_)));
                let is_first = touched.insert(path.clone());
                if let Some(before) = call
                    .before
                    .filter(|_| is_first && !is_sure && (known.is_none() || !is_doubtful))
                {
                    self.files.insert(
                        path,
                        File { body: Body::Stored(before), executable: false, is_doubtful },
                    );
                }
            }
        }
    }

    fn common_folder(&self) -> PathBuf {
        let mut folders =
            self.files.keys().filter_map(|path| Some(contained(Path::new(path).parent()?)));
        let mut common = folders.next().unwrap_or_default();
        for folder in folders {
            while !folder.starts_with(&common) && common.pop() {}
        }
        Path::new("/").join(common)
    }

    fn write(mut self, checkout: &Checkout) -> Result<Written> {
        let mut written =
            Written { is_partial: self.listed.is_none() || self.is_behind, ..Written::default() };
        written.left_out.extend(self.half_patched.into_iter().map(|path| LeftOutFile {
            path,
            reason: "may have been changed by a patch that failed",
        }));
        for (name, file) in self.files {
            let (bytes, is_masked) = match file.body {
                Body::Absent => continue,
                Body::Unknown(reason) => (Err(reason), false),
                Body::Text { text, masked } => (Ok(text.into_bytes()), masked),
                Body::Stored(item) => {
                    (self.content.exact(&ContentRef { masked: false, ..item })?, item.masked)
                }
            };
            let Some(path) =
                written.place(checkout.path_for(&name, is_masked), &name, bytes, is_masked)?
            else {
                continue;
            };
            #[cfg(unix)]
            if file.executable {
                let mode = std::os::unix::fs::PermissionsExt::from_mode(0o755);
                std::fs::set_permissions(&path, mode)
                    .map_err(|cause| crate::error::Error::io("write", &path, cause))?;
            }
            written.doubtful.extend(file.is_doubtful.then_some(path));
        }
        Ok(written)
    }
}
