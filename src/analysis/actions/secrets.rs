//! The files that usually hold secrets, told by their names.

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

/// Whether the file at `path` usually holds secrets. A pattern that ends in `*` counts as its start.
pub(super) fn is_secret(path: &str) -> bool {
    let before_pattern = path.rsplit('/').next().and_then(|name| name.split_once(['*', '?', '[']));
    let may_match_env =
        before_pattern.is_some_and(|(start, _)| start.len() > 1 && ".env".starts_with(start));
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
        || may_match_env
        || is_among(EXTENSIONS, extension)
        || (has_secret_stem && is_among(DATA_EXTENSIONS, extension))
        || ENDINGS.iter().any(|ending| path.ends_with(ending))
        || (is_in_secret_folder && !is_among(PUBLIC_IN_FOLDERS, name))
        || (path.starts_with("//proc/") && name == "environ")
}
