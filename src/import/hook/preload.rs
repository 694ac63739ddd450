//! Has a client preload a library into its agent's commands, without changing those commands.
//!
//! Claude Code takes variables from a file that a hook writes as a session starts. Codex takes them
//! from the project's settings.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use toml_edit::{DocumentMut, Item, Table};

use crate::error::{Error, Result};
use crate::import::client::Client;
use crate::text::shell_word;

/// Codex's settings, within the project.
const CODEX_SETTINGS: &str = ".codex/config.toml";
/// The table of those that holds `set`, the variables for commands.
const POLICY: &str = "shell_environment_policy";
const VARIABLE: &str = "LD_PRELOAD";
/// How the path of any such library ends.
const LIBRARY_END: &str = "/agentlog-trace.so";

/// Gives `library` to the commands of the Claude Code session that is starting. Another client's
/// hook has no file for that.
pub(crate) fn preload_in_session(library: &Path) -> Result<()> {
    let Some(path) = std::env::var_os("CLAUDE_ENV_FILE") else { return Ok(()) };
    let library = shell_word(&library.to_string_lossy());
    // The file is read again before each command, and a session that is resumed adds to it.
    let line = format!(
        "case \"${VARIABLE}\" in *{LIBRARY_END}*) ;; *) if [ -r {library} ]; then export {VARIABLE}={library}\"${{{VARIABLE}:+:${VARIABLE}}}\"; fi ;; esac\n"
    );
    let file = OpenOptions::new().create(true).append(true).open(&path);
    file.and_then(|mut file| file.write_all(line.as_bytes()))
        .map_err(|cause| Error::io("write", path.as_ref(), cause))
}

/// Puts `library` into the settings of `client` in `project`, or with `None` takes it out.
///
/// Returns whether that changed them. All else in the file stays as it is written.
pub(crate) fn preload_in_settings(
    client: Client,
    project: &Path,
    library: Option<&Path>,
) -> Result<bool> {
    let path = project.join(CODEX_SETTINGS);
    let old = match fs::read_to_string(&path) {
        _ if client != Client::Codex => return Ok(false),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => String::new(),
        read => read.map_err(|cause| Error::io("read", &path, cause))?,
    };
    if library.is_none() && !old.contains(LIBRARY_END) {
        return Ok(false);
    }
    let in_file =
        |error: Error| error.at(path.display()).hint("mend the file, or leave out --scan");
    let new = with_library(&old, library.and_then(Path::to_str)).map_err(in_file)?;
    let saved = match new.trim() {
        _ if new == old => return Ok(false),
        "" => fs::remove_file(&path),
        _ => fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, new)),
    };
    saved.map(|()| true).map_err(|cause| Error::io("write", &path, cause))
}

/// The text of Codex's `settings`, with `library` in place of any such that they preload.
fn with_library(settings: &str, library: Option<&str>) -> Result<String> {
    let mut document: DocumentMut =
        settings.parse().map_err(|cause| Error::refused("it is not TOML").caused_by(cause))?;
    let new_table = || {
        let mut table = Table::new();
        table.set_implicit(true);
        Item::Table(table)
    };
    let no_table = || Error::refused(format!("`{POLICY}.set` is not a table"));
    let policy = document
        .entry(POLICY)
        .or_insert_with(new_table)
        .as_table_like_mut()
        .ok_or_else(no_table)?;
    let variables =
        policy.entry("set").or_insert_with(new_table).as_table_like_mut().ok_or_else(no_table)?;
    let old = variables.get(VARIABLE).and_then(Item::as_str).unwrap_or_default().to_owned();
    let others = old.split(':').filter(|it| !it.is_empty() && !it.ends_with(LIBRARY_END));
    match library.into_iter().chain(others).collect::<Vec<_>>().join(":") {
        libraries if libraries.is_empty() => variables.remove(VARIABLE),
        libraries => variables.insert(VARIABLE, toml_edit::value(libraries)),
    };
    if variables.is_empty() {
        policy.remove("set");
    }
    Ok(document.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_library_comes_and_goes_and_the_rest_stays() {
        let ours = "/c/agentlog-trace.so";
        for settings in [
            "",
            "# mine\nmodel = 'm'\n",
            "[shell_environment_policy.set]\nA = '1' # why\nLD_PRELOAD = \"/own.so\"\n",
        ] {
            let added = with_library(settings, Some(ours)).unwrap();
            let read: toml::Table = added.parse().unwrap();
            assert!(read[POLICY]["set"][VARIABLE].as_str().unwrap().starts_with(ours));
            assert_eq!(with_library(&added, Some(ours)).unwrap(), added);
            assert_eq!(with_library(&added, None).unwrap(), settings);
        }
        assert!(with_library("shell_environment_policy = 1", Some(ours)).is_err());
    }
}
