//! The command-line clients of GitHub and GitLab.

use super::invocation::{Invocation, Outcome};
use crate::analysis::actions::findings::{Findings, TargetType};
use crate::event::ActionKind;
use crate::shell::{Arguments, is_among};

const WITH_VALUE: &str = "-F -H -R -X -b -f -q -t --body --body-file --field --header --hostname \
    --input --jq --json --method --raw-field --repo --template --title";
const READING_VERBS: &str =
    "check checkout checks clone diff download get list ls status verify view watch";
const WRITING_VERBS: &str = "add approve archive cancel close comment create disable edit enable fork \
    lock merge note pin ready rename reopen rerun review run set sync transfer unlock update \
    update-branch upload";

pub(super) fn class(command: &Invocation<'_>, found: &mut Findings<'_>) -> Option<Outcome> {
    let name = Some(command.name()).filter(|name| is_among("gh glab", name))?;
    let options = Arguments::of(command.arguments(), WITH_VALUE);
    let (group, verb) = (options.operand(0), options.operand(1));
    let what = format!("{name} {group} {verb}");
    if is_among("completion config help version", group)
        || group.is_empty()
        || options.has("--help")
    {
        return Some(Outcome::default());
    }
    if group == "auth" && (verb == "token" || options.has("-t --show-token")) {
        found.add(ActionKind::Secret, TargetType::Program, &what);
        return Some(Outcome::default());
    }
    // Its server is that of the repository's remote, which need not be the public one.
    let url = options.operands.iter().take(3).find(|operand| operand.starts_with("https://"));
    match options.value("--hostname").or(url.copied()) {
        Some(address) => found.contacts(address),
        None => found.contacts_remote(name),
    }
    options.values("--body-file --input").for_each(|path| found.reads(path));
    match (group, verb) {
        ("api", _) => api(&options, found),
        ("browse" | "search" | "status", _) => {}
        ("extension", "install" | "upgrade") => {
            found.add_all(ActionKind::Install, TargetType::Package, options.operands_after(2));
        }
        ("repo", "clone") => found.writes(options.operands.get(3).unwrap_or(&".")),
        _ if is_among(READING_VERBS, verb) => {}
        (_, "delete" | "delete-asset" | "remove") => {
            found.changes_remotely(&what);
            found.add(ActionKind::Delete, TargetType::Object, &what);
        }
        _ if is_among(WRITING_VERBS, verb) => {
            found.changes_remotely(&what);
            if is_among("gist release", group) {
                options.operands_after(2).iter().for_each(|path| found.reads(path));
            }
            if is_among("close merge", verb) && options.has("-d --delete-branch") {
                found.add(ActionKind::Delete, TargetType::Object, "its branch");
            }
            if group == "repo" && options.has("--push") {
                found.add(ActionKind::Push, TargetType::Remote, name);
            }
        }
        _ => command.is_unknown(found, group),
    }
    Some(Outcome::default())
}

/// `gh api`, whose method is POST if it is given fields and no method.
fn api(options: &Arguments<'_>, found: &mut Findings<'_>) {
    let fields = "-F -f --field --input --raw-field";
    let usual = if options.has(fields) { "POST" } else { "GET" };
    let method = options.value("-X --method").unwrap_or(usual).to_uppercase();
    let endpoint = options.operand(1);
    if endpoint == "graphql" {
        match options.values(fields).find_map(|field| field.strip_prefix("query=")).map(str::trim) {
            Some(query) if query.starts_with('{') || query.starts_with("query") => {}
            Some(query) if query.starts_with("mutation") => {
                found.changes_remotely("GraphQL mutation")
            }
            _ => found.unknown("gh api graphql"),
        }
    } else if !is_among("GET HEAD", &method) {
        found.changes_remotely(&format!("{method} {endpoint}"));
        if method == "DELETE" {
            found.add(ActionKind::Delete, TargetType::Object, endpoint);
        }
    }
}
