//! Package managers, and the build tools that are one too.
//!
//! An install is taken to use the manager's registry. A build may fetch what it lacks, which its
//! command does not show.

use super::invocation::{Invocation, Nested, Outcome};
use crate::analysis::actions::findings::{Findings, TargetType};
use crate::event::ActionKind;
use crate::shell::{Arguments, is_among};

/// The subcommands of some managers that are alike. Each list is parted by spaces.
struct Manager {
    names: &'static str,
    /// The options that take a value, besides [`WITH_VALUE`].
    with_value: &'static str,
    installs: &'static str,
    removes: &'static str,
    /// Those that ask the registry, and install nothing.
    queries: &'static str,
    /// Those that do nothing of note, and run none of the project's code.
    harmless: &'static str,
}

const REGISTRY_OPTIONS: &str = "--extra-index-url --git --index --index-url --registry";
const WITH_VALUE: &str = "--cache-dir --config --cwd --dir --directory --extra-index-url --filter --git \
    --index --index-url --prefix --project --python --registry";
const NONE: Manager =
    Manager { names: "", with_value: "", installs: "", removes: "", queries: "", harmless: "" };

const MANAGERS: [Manager; 11] = [
    Manager {
        names: "bun npm pnpm yarn",
        with_value: "-C -F --loglevel --package --tag --workspace",
        installs: "add ci clean-install i in install install-test up update upgrade",
        removes: "prune r remove rm un uninstall",
        queries: "audit info outdated ping search show view whoami",
        harmless: "bin explain list ll ls prefix root why",
    },
    Manager {
        names: "pip pipenv pipx",
        with_value: "-c -e -f -i -r -t --constraint --editable --find-links --proxy --requirement --spec --target",
        installs: "inject install reinstall sync update upgrade upgrade-all",
        removes: "uninstall",
        queries: "download index lock search",
        harmless: "check debug freeze graph inspect list show",
    },
    Manager {
        names: "hatch pdm poetry rye uv",
        with_value: "-C -G -c -e -i -p -r --env-file --extra --from --group --package --with",
        installs: "add install sync update upgrade",
        removes: "remove uninstall",
        queries: "compile lock search",
        harmless: "check dir export find freeze list show tree version",
    },
    Manager {
        names: "conda mamba micromamba",
        with_value: "-c -f -n -p -r --channel --file --name",
        installs: "create install update upgrade",
        removes: "remove uninstall",
        queries: "search",
        harmless: "activate deactivate export info list",
    },
    Manager {
        names: "cargo",
        with_value: "-F -Z -j -p --branch --features --manifest-path --path --rev --tag --version",
        installs: "add binstall install",
        removes: "uninstall",
        queries: "fetch info search update vendor",
        harmless: "fmt init locate-project metadata new pkgid remove tree version",
    },
    Manager {
        names: "go",
        with_value: "-C -gcflags -ldflags -mod -modfile -o -tags -count -coverprofile -timeout",
        installs: "get install",
        queries: "download tidy vendor",
        harmless: "build doc edit env fmt graph init list verify version vet why",
        ..NONE
    },
    Manager {
        names: "apk apt apt-cache apt-get aptitude dnf microdnf yum zypper",
        with_value: "-o -t",
        installs: "add build-dep dist-upgrade full-upgrade groupinstall in install reinstall upgrade",
        removes: "autoremove del erase purge remove rm",
        queries: "check-update download makecache refresh update",
        harmless: "depends info list madison policy search show",
    },
    Manager {
        names: "brew choco flatpak port scoop snap winget",
        installs: "bundle install reinstall tap upgrade",
        removes: "autoremove cleanup remove rm uninstall untap zap",
        queries: "fetch info outdated search update",
        harmless: "config deps doctor leaves list ls",
        ..NONE
    },
    Manager {
        names: "bundle composer dotnet gem",
        with_value: "-v --version",
        installs: "add install require restore update",
        removes: "remove uninstall",
        queries: "outdated search",
        harmless: "env info list show which",
    },
    Manager {
        names: "asdf fnm mise nvm pyenv rbenv rustup",
        with_value: "-C --cd --profile --toolchain",
        installs: "add i install up update upgrade",
        removes: "remove uninstall",
        queries: "latest ls-remote outdated",
        harmless: "current list ls show version versions where which",
    },
    Manager { names: "flit twine", ..NONE },
];

/// The managers that `python -m` can run.
const PYTHON_MODULES: &str = "pip pipx poetry twine uv";
/// Words before the real subcommand, as in `uv pip install` and `go mod tidy`.
const GROUPS: &str = "component global mod pip plugin python target toolchain";

pub(super) fn class(command: &Invocation<'_>, found: &mut Findings<'_>) -> Option<Outcome> {
    let name = command.name().trim_end_matches(|last: char| last.is_ascii_digit() || last == '.');
    let arguments = command.arguments();
    match name {
        "python" | "py" => {
            let (options, _) = Arguments::leading(arguments, "-W -X -c -m");
            let module =
                options.values("-m").next().filter(|module| is_among(PYTHON_MODULES, module))?;
            let start = arguments.iter().position(|word| word.ends_with(module))?;
            let words = [&[module.to_owned()], &arguments[start + 1..]].concat();
            return Some(Nested::command(&words).into());
        }
        "bunx" | "npx" | "pnpx" | "uvx" => return Some(fetch_and_run(command, arguments, found)),
        "dpkg" | "pacman" | "rpm" => return by_flags(name, arguments, found),
        _ => {}
    }
    let manager = MANAGERS.iter().find(|manager| is_among(manager.names, name))?;
    let with_value = format!("{WITH_VALUE} {}", manager.with_value);
    let (global, mut rest) = Arguments::leading(arguments, &with_value);
    let mut is_tool = false;
    while let Some((word, after)) = rest.split_first() {
        let is_group = is_among(GROUPS, word)
            || word.starts_with('+')
            || (word == "env" && is_among("conda mamba micromamba", name))
            || (word == "tool" && name != "go");
        if word == "workspace" && name == "yarn" {
            rest = after.get(1..).unwrap_or_default();
        } else if is_group {
            is_tool |= word == "tool";
            rest = Arguments::leading(after, &with_value).1;
        } else {
            break;
        }
    }
    let (verb, words) = match rest.split_first() {
        Some((verb, words)) => (verb.as_str(), words),
        None if is_among("bundle yarn", name) && !global.has("-h -v --help --version") => {
            ("install", rest)
        }
        None => return Some(Outcome::default()),
    };
    let options = Arguments::of(words, &with_value);
    match verb {
        "dlx" => return Some(fetch_and_run(command, words, found)),
        "run" if is_tool || name == "pipx" => return Some(fetch_and_run(command, words, found)),
        "exec" | "x" if is_among("bun npm", name) => {
            return Some(fetch_and_run(command, words, found));
        }
        "exec" | "run" | "x" if runs_program(name, verb) => {
            let (own, inner) = Arguments::leading(words, &with_value);
            own.values("--env-file").for_each(|path| found.reads(path));
            own.values("--with")
                .for_each(|it| found.add(ActionKind::Install, TargetType::Package, it));
            // It may be a script of the project that has the name of a program.
            found.unknown(&format!("{name} {verb}"));
            let start = inner.iter().position(|word| word == "--").filter(|_| name == "mise");
            return Some(Nested::command(&inner[start.map_or(0, |start| start + 1)..]).into());
        }
        _ if words.iter().any(|word| word == "--help") && verb != "run" => {}
        "build" if name == "go" => go_output(words, found),
        "env" if name == "go" && options.has("-w") => found.writes("~/.config/go/env"),
        "use" if name == "mise" => install(name, &options, found),
        _ if is_among(manager.installs, verb) => install(name, &options, found),
        _ if is_among(manager.removes, verb) => {
            found.add_all(ActionKind::Delete, TargetType::Package, &options.operands);
        }
        "audit" if options.operand(0) == "fix" => install(name, &Arguments::default(), found),
        _ if is_among(manager.queries, verb) => contact_registry(name, &options, found),
        "publish" | "push" | "upload" => {
            contact_registry(name, &options, found);
            if !options.has("--dry-run") {
                found.add(ActionKind::Push, TargetType::Remote, name);
            }
        }
        "clean" if is_among("cargo go", name) => {
            found.add(ActionKind::Delete, TargetType::Object, "build cache")
        }
        _ if is_among(manager.harmless, verb) || verb == "help" => {}
        _ => command.is_unknown(found, verb),
    }
    global.values(REGISTRY_OPTIONS).for_each(|address| found.contacts(address));
    Some(Outcome::default())
}

/// Whether the words after `verb` are a command, and not the name of one of the project's tasks.
fn runs_program(manager: &str, verb: &str) -> bool {
    match verb {
        "run" => is_among("conda hatch mamba micromamba pdm pipenv poetry rye uv", manager),
        _ => is_among("asdf bundle mise pnpm yarn", manager),
    }
}

fn go_output(words: &[String], found: &mut Findings<'_>) {
    let separate = words.windows(2).filter(|pair| pair[0] == "-o").map(|pair| pair[1].as_str());
    let attached = words.iter().filter_map(|word| word.strip_prefix("-o="));
    separate.chain(attached).for_each(|path| found.writes(path));
}

fn install(manager: &str, options: &Arguments<'_>, found: &mut Findings<'_>) {
    if !options.has("--dry-run --simulate") {
        found.add_all(ActionKind::Install, TargetType::Package, &options.operands);
        for source in options.values("-e -r --editable --git --path --requirement") {
            found.add(ActionKind::Install, TargetType::Package, source);
        }
        options
            .values("--prefix --target")
            .filter(|_| manager != "cargo")
            .for_each(|path| found.writes(path));
    }
    for address in options.operands.iter().filter(|operand| operand.contains("://")) {
        found.contacts(address.rsplit_once(" @ ").map_or(address, |(_, url)| url));
    }
    let is_local = manager == "go" && options.operands.iter().all(|path| path.starts_with('.'));
    if !is_local && !options.has("--no-index --offline") {
        contact_registry(manager, options, found);
    }
}

fn contact_registry(manager: &str, options: &Arguments<'_>, found: &mut Findings<'_>) {
    let names = format!("{REGISTRY_OPTIONS} -f -i --find-links --repository-url");
    options
        .values(&names)
        .filter(|value| value.contains("://"))
        .for_each(|url| found.contacts(url));
    if options.value("-i --index-url --registry").is_none_or(|value| !value.contains("://")) {
        found.contacts_remote(manager);
    }
}

/// `npx` and its like, which run a package and fetch it if need be.
fn fetch_and_run(command: &Invocation<'_>, words: &[String], found: &mut Findings<'_>) -> Outcome {
    let (options, inner) =
        Arguments::leading(words, "-c -p --from --package --python --spec --with");
    let Some(program) = inner.first() else {
        found.unknown(command.name());
        return Nested::script(options.value("-c").unwrap_or_default(), &[]).into();
    };
    // Without one of these signs, the package is usually one that the project has already.
    let has_version = program.rfind('@').is_some_and(|at| at > 0);
    let prefers_project = is_among("bun bunx npm npx", command.name());
    if !prefers_project || has_version || options.has("-p -y --package --yes") {
        let package = options.value("-p --from --package --spec").unwrap_or(program);
        found.add(ActionKind::Install, TargetType::Package, package);
        found.contacts_remote(command.name());
    }
    found.unknown(command.name());
    Nested::command(inner).into()
}

/// The managers that are told what to do by an option.
fn by_flags(name: &str, words: &[String], found: &mut Findings<'_>) -> Option<Outcome> {
    let options = Arguments::of(words, "");
    let (queries, installs, removes) = match name {
        "dpkg" => {
            ("-L -S -l -s --list --print-architecture", "-i --install", "-P -r --purge --remove")
        }
        "rpm" => ("-q --query", "-U -i --install --upgrade", "-e --erase"),
        _ => ("-Q -i", "-S -U --sync", "-R --remove"),
    };
    if options.has(queries) || (options.has("-S") && options.has("-s")) {
    } else if options.has(installs) {
        found.add_all(ActionKind::Install, TargetType::Package, &options.operands);
        if options.has("-S --sync") {
            found.contacts_remote(name);
        }
    } else if options.has(removes) {
        found.add_all(ActionKind::Delete, TargetType::Package, &options.operands);
    } else {
        return None;
    }
    Some(Outcome::default())
}
