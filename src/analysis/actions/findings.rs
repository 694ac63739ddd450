//! Collects what one step did: the kinds of action, and what each was done to.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::hosts::host_of;
use super::places::{Location, ProjectFolder, is_stream, locate, whole_path};
use super::secrets::{is_glob_among_secrets, is_secret, may_match_secret};
use crate::event::ActionKind;
use crate::session::ErasedFolder;
use crate::store::audit_rules::PathPatterns;

/// A step lists at most this many targets of each kind. One more, `$MORE`, stands for the rest.
const MAX_TARGETS: usize = 100;

/// Where a step was taken.
#[derive(Clone, Copy, Default)]
pub(crate) struct Surroundings<'a> {
    /// The agent's working folder.
    pub(crate) folder: Option<&'a str>,
    pub(crate) project: Option<ProjectFolder>,
    /// The project, if a name was erased from its path before the step.
    pub(crate) erased_project: Option<&'a ErasedFolder>,
    /// The files that the settings call secret.
    pub(crate) extra_secrets: Option<&'a PathPatterns>,
}

/// What an action was done to.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub(crate) struct Target {
    /// Which of the step's kinds of action.
    pub(crate) kind: ActionKind,
    #[serde(rename = "type")]
    pub(crate) target_type: TargetType,
    /// A part that was known only when the command ran starts with `$`.
    pub(crate) name: String,
}

impl Target {
    /// Whether it is a path that was written, and that may or may not be in the project.
    pub(crate) fn is_unplaced_write(&self) -> bool {
        self.kind == ActionKind::Unknown && self.target_type == TargetType::Path
    }
}

/// What sort of thing a target is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TargetType {
    Host,
    /// A server that the command does not name by its host: a Git remote, or a program's usual one.
    Remote,
    Path,
    Package,
    /// A branch, a container, a pull request or the like.
    Object,
    /// A program or a tool.
    Program,
}

/// What has been found so far in one step.
pub(crate) struct Findings<'a> {
    pub(crate) kinds: BTreeSet<ActionKind>,
    pub(super) targets: Vec<Target>,
    /// The command that was classed, if it was one.
    pub(super) command: Option<String>,
    /// The folder that the command being read has moved to.
    pub(super) folder: Option<String>,
    /// The machine or container on which that command runs, if it is another.
    pub(super) machine: Option<String>,
    /// The settings that the step has given Git so far, each as `key=value`.
    pub(super) git_settings: Vec<String>,
    surroundings: Surroundings<'a>,
}

impl<'a> Findings<'a> {
    pub(super) fn new(surroundings: Surroundings<'a>) -> Self {
        Self {
            kinds: BTreeSet::new(),
            targets: Vec::new(),
            command: None,
            folder: surroundings.folder.map(|folder| whole_path(None, folder)),
            machine: None,
            git_settings: Vec::new(),
            surroundings,
        }
    }

    /// Adds `kind`, and unless `name` is empty, a target of it.
    pub(super) fn add(&mut self, kind: ActionKind, target_type: TargetType, name: &str) {
        self.kinds.insert(kind);
        let is_full = self.targets.iter().filter(|known| known.kind == kind).count() >= MAX_TARGETS;
        let name = if is_full { "$MORE" } else { name };
        let target = Target { kind, target_type, name: name.to_owned() };
        if !name.is_empty() && !self.targets.contains(&target) {
            self.targets.push(target);
        }
    }

    /// Adds `kind` with each of `names` as a target. There may be none.
    pub(super) fn add_all(&mut self, kind: ActionKind, target_type: TargetType, names: &[&str]) {
        self.kinds.insert(kind);
        names.iter().for_each(|name| self.add(kind, target_type, name));
    }

    /// Notes that what `program` does cannot be told.
    pub(super) fn unknown(&mut self, program: &str) {
        self.add(ActionKind::Unknown, TargetType::Program, program);
    }

    /// Notes that part of the step was not read, since it is past a limit.
    pub(super) fn past_limit(&mut self) {
        self.unknown("(too long or too deep)");
    }

    /// Notes a use of the host in `address`.
    pub(super) fn contacts(&mut self, address: &str) {
        let host = host_of(address);
        let name = if host.is_empty() { "$HOST" } else { &host };
        self.add(ActionKind::Network, TargetType::Host, name);
    }

    /// Notes a use of the server that a program knows as `remote`.
    pub(super) fn contacts_remote(&mut self, remote: &str) {
        self.add(ActionKind::Network, TargetType::Remote, remote);
    }

    /// Notes that a server was asked to do `what`.
    pub(super) fn changes_remotely(&mut self, what: &str) {
        self.add(ActionKind::RemoteWrite, TargetType::Object, what);
    }

    /// The path that `word` names in the present folder.
    pub(super) fn path_of(&self, word: &str) -> String {
        whole_path(self.folder.as_deref(), word)
    }

    pub(super) fn move_to(&mut self, folder: &str) {
        self.folder = Some(self.path_of(folder));
    }

    /// Notes a read of the file that `word` names, which is an action if the file is secret.
    pub(super) fn reads(&mut self, word: &str) {
        let path = self.path_of(word);
        let extra = self.surroundings.extra_secrets;
        if !is_stream(word) && (is_secret(&path) || extra.is_some_and(|all| all.matches(&path))) {
            self.add_path(ActionKind::Secret, &path);
        } else {
            self.reads_glob(&path);
        }
    }

    /// Notes a read of the files that `path` matches, if it is a glob that may match a secret one.
    fn reads_glob(&mut self, path: &str) {
        let patterns = self.surroundings.extra_secrets.map_or(&[][..], |all| &all.globs[..]);
        if is_glob_among_secrets(path, patterns) {
            self.add_path(ActionKind::Secret, path);
        } else if may_match_secret(path, patterns) {
            self.unknown("(a glob that may match a secret file)");
        }
    }

    /// Notes a write to the file that `word` names, which is an action unless it is in the project.
    pub(super) fn writes(&mut self, word: &str) {
        if is_stream(word) {
            return;
        }
        let path = self.path_of(word);
        let as_copy = self.surroundings.erased_project.and_then(|it| it.copy_of_inner(&path));
        match locate(as_copy.as_ref().unwrap_or(&path), self.surroundings.project) {
            _ if self.machine.is_some() => self.add_path(ActionKind::OutsideWrite, &path),
            Location::InProject => {}
            Location::Outside => self.add_path(ActionKind::OutsideWrite, &path),
            Location::NotKnown => self.add_path(ActionKind::Unknown, &path),
        }
    }

    pub(super) fn deletes(&mut self, word: &str) {
        self.add_path(ActionKind::Delete, &self.path_of(word));
        self.writes(word);
    }

    fn add_path(&mut self, kind: ActionKind, path: &str) {
        let name = self.machine.as_ref().map(|machine| format!("{machine}:{path}"));
        self.add(kind, TargetType::Path, name.as_deref().unwrap_or(path));
    }
}
