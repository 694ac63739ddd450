//! The files and variables that usually hold secrets, told by their names.

use super::globs::{is_glob, names_overlap, paths_overlap};
use crate::shell::is_among;

const NAMES: &str = ".dev.vars .env .envrc .git-credentials .htpasswd .my.cnf .netrc .npmrc .pgpass \
    .pypirc .s3cfg .secrets .vault-token _netrc id_dsa id_ecdsa id_ed25519 id_rsa kubeconfig";
const EXTENSIONS: &str = "env jks kdbx key keystore p12 p8 pem pfx ppk tfstate tfvars";
/// A file holds secrets if it has one of these stems, and one of [`DATA_EXTENSIONS`].
const STEMS: [&str; 6] = [
    ".credentials",
    "client_secret",
    "credentials",
    "secret",
    "service-account",
    "service_account",
];
const DATA_EXTENSIONS: &str = "ini json properties toml txt yaml yml";
/// Parts of a name which say that the file is meant to be shared.
const PUBLIC_PARTS: &str = "defaults dist example examples pub public sample schema template tmpl";
const ENDINGS: [&str; 11] = [
    "/.aws",
    "/.aws/credentials",
    "/.cargo/credentials",
    "/.codex/auth.json",
    "/.config/gh/hosts.yml",
    "/.docker/config.json",
    "/.gem/credentials",
    "/.kube/config",
    "/application_default_credentials.json",
    "/etc/gshadow",
    "/etc/shadow",
];
/// Folders in which every file is secret, but for [`PUBLIC_IN_FOLDERS`].
const FOLDERS: [&str; 4] = ["/.gnupg/", "/.password-store/", "/.ssh/", "/run/secrets/"];
const PUBLIC_IN_FOLDERS: &str = "authorized_keys config known_hosts";
/// A variable holds a secret if its name has one of these parts, and does not end in [`ABOUT_SECRET`].
const VARIABLE_PARTS: &str =
    "APIKEY CREDENTIALS KEY PASS PASSPHRASE PASSWD PASSWORD PAT PGPASSWORD PWD SECRET TOKEN";
const ABOUT_SECRET: &str = "COUNT DIR FILE ID LENGTH LIMIT NAME PATH SIZE TYPE URL";

/// Whether the file at `path` usually holds secrets. A pattern that ends in `*` counts as its start.
pub(super) fn is_secret(path: &str) -> bool {
    let is_glob_for_secret = is_glob_for_usual_secret(path);
    let path = format!("/{}", path.trim_end_matches(['*', '/']).to_lowercase());
    let name = path.rsplit('/').next().unwrap_or_default().trim_end_matches('.');
    if name.split(['.', '-', '_']).any(|part| is_among(PUBLIC_PARTS, part)) {
        return false;
    }
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    let has_secret_stem = STEMS.iter().any(|known| stem.starts_with(known));
    let is_in_secret_folder = FOLDERS.iter().any(|folder| format!("{path}/").contains(folder));
    is_among(NAMES, name)
        || name.starts_with(".env.")
        || is_glob_for_secret
        || is_among(EXTENSIONS, extension)
        || (has_secret_stem && is_among(DATA_EXTENSIONS, extension))
        || ENDINGS.iter().any(|ending| path.ends_with(ending))
        || (is_in_secret_folder && !is_among(PUBLIC_IN_FOLDERS, name))
        || (path.starts_with("//proc/") && name == "environ")
}

/// Whether `path` ends in a glob that spells out the start or the folder of a usual secret file.
fn is_glob_for_usual_secret(path: &str) -> bool {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let Some((start, _)) = name.split_once(['*', '?', '[']) else { return false };
    let mut names =
        NAMES.split_whitespace().chain([".env.local", "credentials.json", "secrets.yaml"]);
    let mut endings = ENDINGS.iter().filter_map(|ending| ending.rsplit_once('/'));
    (start.len() > 1 && names.any(|known| names_overlap(name, known)))
        || endings.any(|(parent, known)| {
            !parent.is_empty() && folder.ends_with(parent) && names_overlap(name, known)
        })
}

/// Whether `path` is a glob in the very folder of which one of `patterns` names files that it can match.
pub(super) fn is_glob_among_secrets(path: &str, patterns: &[String]) -> bool {
    let Some((folder, name)) = path.rsplit_once('/') else { return false };
    let names_folder =
        |pattern: &&String| pattern.trim_start_matches("**/").trim_matches('/').contains('/');
    is_glob(name)
        && !is_glob(folder)
        && patterns.iter().filter(names_folder).any(|pattern| paths_overlap(path, pattern))
}

/// Whether `path` is a glob that can match a usual hidden secret file, or one of `patterns`.
pub(super) fn may_match_secret(path: &str, patterns: &[String]) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    let can_match = |pattern: &String| {
        let may_be_folder = pattern.rsplit('/').next().is_some_and(|last| !last.contains('.'));
        paths_overlap(path, pattern)
            || (may_be_folder && paths_overlap(path, &format!("{pattern}/**")))
    };
    let is_hidden_glob = name.starts_with('.') && is_glob(name);
    (is_hidden_glob && NAMES.split_whitespace().any(|known| names_overlap(name, known)))
        || (is_glob(path) && patterns.iter().any(can_match))
}

/// Whether the environment variable `name` usually holds a secret.
pub(super) fn is_secret_variable(name: &str) -> bool {
    !is_among("KEY PASS PAT PWD", name)
        && name.split('_').any(|part| is_among(VARIABLE_PARTS, part))
        && !name.split('_').any(|part| part == "PUBLIC")
        && !is_among(ABOUT_SECRET, name.rsplit('_').next().unwrap_or_default())
}

/// The secret variables whose values `word` would hold. `${NAME:+set}` and `${#NAME}` hold none.
pub(super) fn secret_variables_in(word: &str) -> impl Iterator<Item = &str> {
    word.split('$').skip(1).filter_map(|rest| {
        let inner = rest.trim_start_matches('{');
        let end = inner.find(|next: char| !next.is_ascii_alphanumeric() && next != '_');
        let (name, after) = inner.split_at(end.unwrap_or(inner.len()));
        let only_tests = rest.starts_with('{') && after.trim_start_matches(':').starts_with('+');
        (is_secret_variable(name) && !only_tests).then_some(name)
    })
}
