//! Adds the hooks to a project's settings, and takes them out, leaving all else as it is.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::HookConfig;
use crate::error::{Error, Result};
use crate::import::live::Client;
use crate::store::Store;

const EVENTS: [&str; 6] =
    ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SessionEnd"];
const CLAUDE_EVENTS: [&str; 5] =
    ["PostToolUseFailure", "PostToolBatch", "SubagentStart", "SubagentStop", "StopFailure"];

/// JSON that keeps its keys in the user's order.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Node {
    Object(IndexMap<String, Node>),
    List(Vec<Node>),
    Other(Value),
}

pub(crate) struct SettingsEdit {
    pub(crate) file: PathBuf,
    pub(crate) changed: bool,
}

pub(crate) fn install(store: &Store, hook: &HookConfig) -> Result<SettingsEdit> {
    let words = hook.words(store, "record")?;
    let words = words.iter().map(|word| word.to_str()).collect::<Option<Vec<_>>>();
    let command = words.and_then(|words| shlex::try_join(words).ok()).ok_or_else(|| {
        Error::refused("a path that is not UTF-8 cannot go into the client's settings")
            .hint("rename the project's folder, or give another --store")
    })?;
    // Exit code 2 would block the agent, and that is what a usage error gives.
    let command = format!("{command} || exit 1");
    let group_for = |event: &str| {
        let mut handler = json!({ "type": "command", "command": command });
        // Only a hook after a call has to run before the next one, so as to tell whose changes are whose.
        if hook.client == Client::ClaudeCode && ["PreToolUse", "PostToolBatch"].contains(&event) {
            handler["async"] = true.into();
        }
        serde_json::from_value::<Node>(json!({ "hooks": [handler] })).map_err(Error::encoding)
    };
    let more = if hook.client == Client::ClaudeCode { &CLAUDE_EVENTS[..] } else { &[] };
    edit(hook.client, &hook.project, |events| {
        for event in EVENTS.iter().chain(more) {
            let Node::List(groups) =
                events.entry((*event).into()).or_insert(Node::List(Vec::new()))
            else {
                return Err(Error::refused(format!("`hooks.{event}` is not a list")));
            };
            let group = group_for(event)?;
            let place = groups.iter().position(|old| *old == group);
            remove_ours(groups);
            groups.insert(place.unwrap_or(usize::MAX).min(groups.len()), group);
        }
        store.create()
    })
}

pub(crate) fn uninstall(client: Client, project: &Path) -> Result<SettingsEdit> {
    edit(client, project, |events| {
        events.retain(|_, groups| match groups {
            Node::List(groups) => !(remove_ours(groups) && groups.is_empty()),
            _ => true,
        });
        Ok(())
    })
}

/// Says whether there were any.
fn remove_ours(groups: &mut Vec<Node>) -> bool {
    let is_ours = |handler: &Node| {
        let Node::Object(handler) = handler else { return false };
        let Some(Node::Other(Value::String(command))) = handler.get("command") else {
            return false;
        };
        let words = shlex::split(command).unwrap_or_default();
        matches!(&words[..], [_, store, _, hook, record, ..] if [store, hook, record] == ["--store", "hook", "record"])
    };
    let mut found = false;
    groups.retain_mut(|group| {
        let Node::Object(group) = group else { return true };
        let Some(Node::List(handlers)) = group.get_mut("hooks") else { return true };
        let had_ours = handlers.extract_if(.., |handler| is_ours(handler)).count() > 0;
        found |= had_ours;
        !(had_ours && handlers.is_empty())
    });
    found
}

fn edit(
    client: Client,
    project: &Path,
    change: impl FnOnce(&mut IndexMap<String, Node>) -> Result<()>,
) -> Result<SettingsEdit> {
    // The command holds this machine's paths, so for Claude Code it goes in the personal file.
    let file = project.join(match client {
        Client::ClaudeCode => ".claude/settings.local.json",
        Client::Codex => ".codex/hooks.json",
    });
    let refuse = |error: Error| {
        error.at(file.display()).hint("nothing was changed; mend the file and try again")
    };
    let bytes = match fs::read(&file) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read.map_err(|cause| Error::io("read", &file, cause))?,
    };
    let mut settings = match bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes).trim_ascii() {
        [] => IndexMap::<String, Node>::new(),
        json => serde_json::from_slice(json)
            .map_err(|cause| refuse(Error::refused(cause.to_string())))?,
    };
    let before = match settings.get("hooks") {
        None => IndexMap::new(),
        Some(Node::Object(events)) => events.clone(),
        Some(_) => return Err(refuse(Error::refused("`hooks` is not an object"))),
    };
    let mut events = before.clone();
    change(&mut events).map_err(refuse)?;
    if events == before {
        return Ok(SettingsEdit { file, changed: false });
    }
    match events.is_empty() {
        true => settings.shift_remove("hooks"),
        false => settings.insert("hooks".into(), Node::Object(events)),
    };
    save(&file, &settings).map_err(|cause| Error::io("write", &file, cause))?;
    Ok(SettingsEdit { file, changed: true })
}

/// The client may read the file at any moment, so it is replaced in one step. A link stays a link.
fn save(file: &Path, settings: &IndexMap<String, Node>) -> io::Result<()> {
    let real = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    let folder = real.parent().unwrap_or(".".as_ref());
    if settings.is_empty() && !file.is_symlink() {
        // The folder goes too, unless it holds anything else.
        return fs::remove_file(file).map(|()| drop(fs::remove_dir(folder)));
    }
    fs::create_dir_all(folder)?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(new, "{}", serde_json::to_string_pretty(settings)?)?;
    if let Ok(old) = fs::metadata(&real) {
        new.as_file().set_permissions(old.permissions())?;
    }
    new.as_file().sync_all()?;
    new.persist(&real).map(drop).map_err(Into::into)
}
