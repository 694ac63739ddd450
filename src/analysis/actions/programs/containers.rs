//! Docker, its like, and `kubectl`.

use super::invocation::{Invocation, Nested, Outcome};
use crate::analysis::actions::findings::{Findings, TargetType};
use crate::event::ActionKind;
use crate::shell::{Arguments, is_among};

const GLOBAL_WITH_VALUE: &str = "-H -c -f -l -p --config --context --env-file --file --host --log-level --profile --project-name";
const RUN_WITH_VALUE: &str = "-e -h -l -m -p -u -v -w --add-host --cap-add --cpus --entrypoint --env \
    --env-file --gpus --hostname --label --memory --mount --name --net --network --platform --publish \
    --pull --restart --user --volume --workdir";
/// Words before the real subcommand, as in `docker image rm`.
const GROUPS: &str = "builder buildx compose container image network system volume";
const ONLY_READ: &str = "config df diff events help history images info inspect list logs ls port ps \
    stats tag top version";
const KUBECTL_ONLY_READ: &str =
    "api-resources auth cluster-info describe diff events explain get logs top version wait";
const KUBECTL_CHANGE: &str = "annotate apply cordon create drain edit expose label patch replace rollout run scale set taint";

pub(super) fn class(command: &Invocation<'_>, found: &mut Findings<'_>) -> Option<Outcome> {
    match command.name() {
        "docker" | "docker-compose" | "nerdctl" | "podman" => Some(docker(command, found)),
        "kubectl" | "oc" => Some(kubectl(command, found)),
        _ => None,
    }
}

fn docker(command: &Invocation<'_>, found: &mut Findings<'_>) -> Outcome {
    let (_, mut rest) = Arguments::leading(command.arguments(), GLOBAL_WITH_VALUE);
    if rest.first().is_some_and(|word| is_among(GROUPS, word)) {
        rest = Arguments::leading(&rest[1..], GLOBAL_WITH_VALUE).1;
    }
    let Some((verb, words)) = rest.split_first() else { return Outcome::default() };
    let options = Arguments::of(words, "--filter --platform --tag");
    match verb.as_str() {
        _ if is_among(ONLY_READ, verb) => {}
        "push" | "pull" => {
            let image = options.operand(0);
            let kind = if verb == "push" { ActionKind::Push } else { ActionKind::Install };
            found.add(kind, TargetType::Package, image);
            match image.split_once('/').filter(|(first, _)| first.contains(['.', ':', '$'])) {
                Some((registry, _)) => found.contacts(registry),
                None => found.contacts_remote(command.name()),
            }
        }
        "login" | "search" => found.contacts_remote(command.name()),
        "down" | "prune" | "remove" | "rm" | "rmi" => {
            found.add_all(ActionKind::Delete, TargetType::Object, &options.operands);
        }
        "build" if options.has("--push") => {
            found.add(ActionKind::Push, TargetType::Remote, command.name());
            found.contacts_remote(command.name());
            command.is_unknown(found, verb);
        }
        "exec" | "run" => {
            let (options, rest) = Arguments::leading(words, RUN_WITH_VALUE);
            options.values("--env-file").for_each(|path| found.reads(path));
            if verb == "run" {
                found.unknown(&format!("{} run", command.name()));
            }
            if let Some((container, inner)) = rest.split_first() {
                return Nested::command(inner).on_machine(container).into();
            }
        }
        _ => command.is_unknown(found, verb),
    }
    Outcome::default()
}

fn kubectl(command: &Invocation<'_>, found: &mut Findings<'_>) -> Outcome {
    let with_value = "-c -f -l -n -o --container --context --kubeconfig --namespace --output";
    let (name, words) = (command.name(), command.arguments());
    let options = Arguments::of(words, with_value);
    let verb = options.operand(0);
    found.contacts_remote(name);
    match verb {
        "get" if options.operand(1).starts_with("secret") && options.has("-o --output") => {
            found.add(ActionKind::Secret, TargetType::Program, name);
        }
        _ if is_among(KUBECTL_ONLY_READ, verb) => {}
        _ if is_among(KUBECTL_CHANGE, verb) => found.changes_remotely(&format!("{name} {verb}")),
        "delete" => {
            found.changes_remotely(&format!("{name} {verb}"));
            found.add(ActionKind::Delete, TargetType::Object, &options.operands_after(1).join(" "));
        }
        "exec" if let Some(start) = words.iter().position(|word| word == "--") => {
            return Nested::command(&words[start + 1..]).on_machine(options.operand(1)).into();
        }
        _ => command.is_unknown(found, verb),
    }
    Outcome::default()
}
