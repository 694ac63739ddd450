//! Environment variables: those that send a program to a host, and those that hold secrets.

use super::invocation::Invocation;
use crate::analysis::actions::findings::{Findings, TargetType};
use crate::analysis::actions::hosts::host_of_repository;
use crate::analysis::actions::secrets::{is_secret_variable, secret_variables_in};
use crate::analysis::actions::variables::Environment;
use crate::event::ActionKind;
use crate::shell::{Arguments, is_among};

/// How many variables are kept, and how long a value may be. A step with more is `unknown`.
const MAX_VARIABLES: usize = 64;
const MAX_VALUE_BYTES: usize = 2048;
/// The variables that any program may take its proxy from.
const PROXIES: &str = "ALL_PROXY FTP_PROXY HTTPS_PROXY HTTP_PROXY";
/// How the name of a variable ends if it holds an address, even one with no scheme.
const ADDRESS_ENDINGS: &str =
    "ADDR DOMAIN ENDPOINT GH_REPO HOST INDEX MIRROR PROXY REGISTRY SERVER URL";
/// Some programs, and how the names of their variables start if not with the program's own name.
const PREFIXES: [(&str, &str); 10] = [
    ("bun bunx npm npx pnpm pnpx yarn", "BUN_ COREPACK_ NPM_ PNPM_ YARN_"),
    ("hatch pdm pip pipenv pipx poetry rye uv uvx", "PIP_ UV_"),
    ("conda mamba micromamba", "CONDA_ MAMBA_"),
    ("go", "GOPROXY GOSUMDB"),
    ("brew", "HOMEBREW_"),
    ("glab", "GITLAB_ GL_"),
    ("docker-compose podman", "CONTAINER_HOST DOCKER_"),
    ("pg_dump psql", "PGHOST"),
    ("gcloud gsutil", "CLOUDSDK_"),
    ("kubectl oc", "KUBERNETES_"),
];
/// Variables with which a program that otherwise stays on this machine uses another.
const SERVERS: &str = "CONTAINER_HOST DOCKER_HOST MYSQL_HOST PGHOST";

/// Keeps the variable `name` in `environment`, if it may tell a program where to go.
pub(in crate::analysis::actions) fn set_in_environment(
    environment: &mut Environment,
    name: &str,
    value: &str,
    found: &mut Findings<'_>,
) {
    if name.starts_with("GIT_CONFIG") && !is_among("/dev/null 1", value) {
        found.unknown(name);
    }
    environment.remove(name);
    let is_wanted = is_among("GIT_DIR GIT_WORK_TREE", name) || holds_address(name, value);
    if is_wanted && environment.len() < MAX_VARIABLES && value.len() <= MAX_VALUE_BYTES {
        environment.insert(name.to_owned(), value.to_owned());
    } else if is_wanted {
        found.past_limit();
    }
}

fn holds_address(name: &str, value: &str) -> bool {
    let name = name.to_uppercase();
    let lists_exceptions = name.ends_with("NO_PROXY") || name.ends_with("NOPROXY");
    value.contains("://")
        || (!lists_exceptions && ADDRESS_ENDINGS.split(' ').any(|ending| name.ends_with(ending)))
}

/// Adds the hosts to which its environment sends `command`.
pub(super) fn add_hosts(command: &Invocation<'_>, uses_network: bool, found: &mut Findings<'_>) {
    let program =
        command.name().trim_end_matches(|last: char| last.is_ascii_digit() || last == '.');
    let listed = PREFIXES.iter().find(|(programs, _)| is_among(programs, program));
    let prefixes = listed.map_or("", |(_, prefixes)| *prefixes);
    for (name, value) in command.environment {
        let name = name.to_uppercase();
        let is_own = name.starts_with(&format!("{}_", program.to_uppercase()))
            || prefixes.split_whitespace().any(|prefix| name.starts_with(prefix));
        let applies = match uses_network {
            true => is_own || is_among(PROXIES, &name),
            false => is_own && is_among(SERVERS, &name),
        };
        if !applies || !holds_address(&name, value) {
            continue;
        }
        if name == "GH_REPO" {
            host_of_repository(value).inspect(|host| found.contacts(host));
            continue;
        }
        let is_local = |address: &str| {
            is_among("0 1 direct false off true", address)
                || address.starts_with(['/', '.', '~'])
                || ["file:", "unix:"].iter().any(|scheme| address.starts_with(scheme))
        };
        let addresses = value.split([' ', ',', '|']).filter(|it| !it.is_empty() && !is_local(it));
        addresses.for_each(|address| found.contacts(address));
    }
}

/// Adds the secret variables that `command` prints.
pub(super) fn add_printed_secrets(command: &Invocation<'_>, found: &mut Findings<'_>) {
    let name = command.name();
    let texts: Vec<&str> = match name {
        "echo" | "printf" => command.arguments().iter().map(String::as_str).collect(),
        "base64" | "cat" | "tee" => command.input.into_iter().collect(),
        "set" if command.arguments().is_empty() => return found.unknown(name),
        "printenv" => {
            let variables = Arguments::of(command.arguments(), "").operands;
            if variables.is_empty() || variables.iter().any(|variable| variable.contains('$')) {
                found.unknown(name);
            }
            for variable in variables.into_iter().filter(|it| is_secret_variable(it)) {
                found.add(ActionKind::Secret, TargetType::Object, variable);
            }
            return;
        }
        _ => return,
    };
    for variable in texts.into_iter().flat_map(secret_variables_in) {
        if command.expanded_secrets.contains(variable) {
            found.add(ActionKind::Secret, TargetType::Object, variable);
        }
    }
}
