//! Finds the host in an address.
//!
//! An address may hold variables that were never expanded, so a strict parser of URLs would not do.

/// The host of a URL or of `[user@]host[:port][/path]`, in lower case.
///
/// One that is known only when the command runs keeps its `$`.
pub(super) fn host_of(address: &str) -> String {
    let is_scheme = |scheme: &str| !scheme.contains(['/', '?', '#', '@']);
    let after_scheme = address.split_once("://").filter(|(scheme, _)| is_scheme(scheme));
    let rest = after_scheme.map_or(address, |(_, rest)| rest);
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let host = authority.rsplit('@').next().unwrap_or_default();
    let host = match host.strip_prefix('[').filter(|_| !host.starts_with("[masked:")) {
        Some(bracketed) => bracketed.split(']').next(),
        None => host.split(':').next(),
    };
    let host = host.unwrap_or_default().trim_end_matches('.');
    if host.contains('$') { host.to_owned() } else { host.to_lowercase() }
}

/// Whether `word` is a URL of another machine, or `[user@]host:path` as `scp` and Git take it.
pub(super) fn is_remote_address(word: &str) -> bool {
    match word.split_once(':') {
        Some((before, _)) => before.len() > 1 && before != "file" && !before.contains(['/', ' ']),
        None => false,
    }
}

/// The host in the name of a repository as `gh` takes it: an address, or `[host/]owner/name`.
pub(super) fn host_of_repository(repository: &str) -> Option<String> {
    let parts: Vec<_> = repository.split('/').collect();
    let starts_with_host = matches!(parts[..], [first, _, _, ..] if first.contains(['.', '$']));
    (starts_with_host || is_remote_address(repository)).then(|| host_of(repository))
}
