//! Adds the hooks to a project's settings, and takes them out, leaving all else as it is.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::config::HookConfig;
use crate::error::{Error, Result};
use crate::import::client::Client;
use crate::store::Store;
use crate::text::decode;

/// The events at which every client calls a hook.
const COMMON_EVENTS: [&str; 6] =
    ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SessionEnd"];

/// How one client's hooks are set up.
struct ClientHooks {
    /// The file of settings, within the project.
    file: &'static str,
    /// The events that it has besides the common ones.
    extra_events: &'static [&'static str],
    /// The events at which it need not wait for the hook. Only a hook after a call has to run before
    /// the next call, so as to tell whose changes are whose.
    async_events: &'static [&'static str],
}

impl ClientHooks {
    fn of(client: Client) -> Self {
        match client {
            Client::ClaudeCode => Self {
                // The command holds this machine's paths, so it goes in the personal file.
                file: ".claude/settings.local.json",
                extra_events: &[
                    "PostToolUseFailure",
                    "PostToolBatch",
                    "SubagentStart",
                    "SubagentStop",
                    "StopFailure",
                ],
                async_events: &["PreToolUse", "PostToolBatch"],
            },
            Client::Codex => {
                Self { file: ".codex/hooks.json", extra_events: &[], async_events: &[] }
            }
        }
    }
}

/// JSON that keeps its keys in the user's order.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum OrderedJson {
    Object(OrderedObject),
    List(Vec<OrderedJson>),
    Scalar(Value),
}

/// A JSON object that keeps the order of its members.
type OrderedObject = IndexMap<String, OrderedJson>;

/// The outcome of editing a client's settings.
pub(crate) struct SettingsEdit {
    pub(crate) file: PathBuf,
    /// False if the file was as it should be already.
    pub(crate) changed: bool,
}

/// Adds a hook for each of the client's events, in place of any that an earlier install added.
///
/// It also creates the store.
pub(crate) fn install(store: &Store, config: &HookConfig) -> Result<SettingsEdit> {
    let command = shell_command(store, config)?;
    let hooks = ClientHooks::of(config.client);
    edit_hooks(config.project.join(hooks.file), |groups_by_event| {
        for event in COMMON_EVENTS.iter().chain(hooks.extra_events) {
            let groups =
                groups_by_event.entry((*event).into()).or_insert(OrderedJson::List(Vec::new()));
            let OrderedJson::List(groups) = groups else {
                return Err(Error::refused(format!("`hooks.{event}` is not a list")));
            };
            let group = hook_group(&command, hooks.async_events.contains(event));
            let old_position = groups.iter().position(|old| *old == group);
            remove_own_handlers(groups);
            groups.insert(old_position.map_or(groups.len(), |old| old.min(groups.len())), group);
        }
        store.create()
    })
}

/// Removes the hooks that [`install`] added, and each event that is then left with none.
pub(crate) fn uninstall(client: Client, project: &Path) -> Result<SettingsEdit> {
    edit_hooks(project.join(ClientHooks::of(client).file), |groups_by_event| {
        groups_by_event.retain(|_, groups| match groups {
            OrderedJson::List(groups) => !(remove_own_handlers(groups) && groups.is_empty()),
            _ => true,
        });
        Ok(())
    })
}

/// The command that the client is to run for each hook.
fn shell_command(store: &Store, config: &HookConfig) -> Result<String> {
    let command = config.shell_line(store, "record")?;
    // Exit code 2 would block the agent, and that is what a usage error gives.
    Ok(format!("{command} || exit 1"))
}

/// An entry in an event's list, with one handler that runs `command`.
fn hook_group(command: &str, is_async: bool) -> OrderedJson {
    let mut handler = OrderedObject::new();
    if is_async {
        handler.insert("async".into(), OrderedJson::Scalar(true.into()));
    }
    handler.insert("command".into(), OrderedJson::Scalar(command.into()));
    handler.insert("type".into(), OrderedJson::Scalar("command".into()));
    let handlers = OrderedJson::List(vec![OrderedJson::Object(handler)]);
    OrderedJson::Object([("hooks".into(), handlers)].into())
}

/// Removes agentlog's handlers, and each group that is then empty. Says whether there were any.
fn remove_own_handlers(groups: &mut Vec<OrderedJson>) -> bool {
    let mut has_removed_any = false;
    groups.retain_mut(|group| {
        let OrderedJson::Object(group) = group else { return true };
        let Some(OrderedJson::List(handlers)) = group.get_mut("hooks") else { return true };
        let had_own = handlers.extract_if(.., |handler| is_own_handler(handler)).count() > 0;
        has_removed_any |= had_own;
        !(had_own && handlers.is_empty())
    });
    has_removed_any
}

/// Whether a handler runs `PROGRAM --store DIR hook record`, wherever the program and the store are.
fn is_own_handler(handler: &OrderedJson) -> bool {
    let OrderedJson::Object(handler) = handler else { return false };
    let Some(OrderedJson::Scalar(Value::String(command))) = handler.get("command") else {
        return false;
    };
    let words = shlex::split(command).unwrap_or_default();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    matches!(words[..], [_, "--store", _, "hook", "record", ..])
}

/// Applies `change` to the `hooks` object of the settings in `file`, and saves them if it differs.
fn edit_hooks(
    file: PathBuf,
    change: impl FnOnce(&mut OrderedObject) -> Result<()>,
) -> Result<SettingsEdit> {
    let in_file = |error: Error| {
        error.at(file.display()).hint("nothing was changed; mend the file and try again")
    };
    let bytes = match fs::read(&file) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read.map_err(|cause| Error::io("read", &file, cause))?,
    };
    let mut settings = parse_settings(&bytes).map_err(in_file)?;
    let before = match settings.get("hooks") {
        None => OrderedObject::new(),
        Some(OrderedJson::Object(hooks)) => hooks.clone(),
        Some(_) => return Err(in_file(Error::refused("`hooks` is not an object"))),
    };
    let mut hooks = before.clone();
    change(&mut hooks).map_err(in_file)?;
    let changed = hooks != before;
    if changed {
        if hooks.is_empty() {
            settings.shift_remove("hooks");
        } else {
            settings.insert("hooks".into(), OrderedJson::Object(hooks));
        }
        save(&file, &settings).map_err(|cause| Error::io("write", &file, cause))?;
    }
    tracing::debug!(file = %file.display(), changed, "edited the client's settings");
    Ok(SettingsEdit { file, changed })
}

/// The settings in a file's bytes. An empty file has none.
fn parse_settings(bytes: &[u8]) -> Result<OrderedObject> {
    let text = decode(bytes);
    // Saving the text again would lose the bytes that could not be decoded.
    if text.contains(char::REPLACEMENT_CHARACTER) && str::from_utf8(bytes).is_err() {
        return Err(Error::refused("it has bytes that are not valid text"));
    }
    match text.trim_ascii() {
        "" => Ok(OrderedObject::new()),
        json => serde_json::from_str(json)
            .map_err(|cause| Error::refused(cause.to_string()).caused_by(cause)),
    }
}

/// Replaces `file` in one step, since the client may read it at any moment. A link stays a link.
///
/// With no settings left, it removes the file, and its folder unless that holds anything else.
fn save(file: &Path, settings: &OrderedObject) -> io::Result<()> {
    let real = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    let folder = real.parent().unwrap_or(".".as_ref());
    if settings.is_empty() && !file.is_symlink() {
        fs::remove_file(file)?;
        let _ = fs::remove_dir(folder);
        return Ok(());
    }
    fs::create_dir_all(folder)?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(new, "{}", serde_json::to_string_pretty(settings)?)?;
    if let Ok(old) = fs::metadata(&real) {
        new.as_file().set_permissions(old.permissions())?;
    }
    new.as_file().sync_all()?;
    new.persist(&real)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_read_in_any_encoding_but_never_with_a_loss() {
        let marked = "\u{feff}{\"a\": \"é\"}";
        let utf16: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [marked.as_bytes(), &utf16] {
            let settings = parse_settings(bytes).unwrap();
            assert_eq!(serde_json::to_string(&settings).unwrap(), r#"{"a":"é"}"#);
        }
        assert!(parse_settings(b"{\"a\": \"\xe9\"}").is_err());
    }
}
