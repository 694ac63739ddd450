//! Programs that talk to a host, and the clients of clouds and of stores of secrets.

use super::invocation::{Invocation, Nested, Outcome};
use crate::analysis::actions::findings::{Findings, TargetType};
use crate::analysis::actions::hosts::{host_of, is_remote_address};
use crate::event::ActionKind;
use crate::shell::{Arguments, is_among};

/// The options with which `curl` sends a body.
const CURL_BODY: &str = "-F -T -d --data --data-ascii --data-binary --data-raw --data-urlencode --form \
    --form-string --json --upload-file";
const CURL_OUTPUT: &str = "-D -c -o --cookie-jar --dump-header --output --output-dir --trace";
const CURL_OTHER: &str = "-A -C -E -H -K -U -X -Y -b -e -m -r -u -w -x -y -z --aws-sigv4 --cacert \
    --capath --cert --config --connect-timeout --connect-to --continue-at --cookie --header \
    --interface --key --limit-rate --max-filesize --max-redirs --max-time --netrc-file --noproxy \
    --oauth2-bearer --proto --proxy --range --referer --request --resolve --retry --retry-delay \
    --retry-max-time --unix-socket --url --user --user-agent --write-out";
const WGET_WITH_VALUE: &str = "-A -O -P -R -T -U -a -e -i -l -o -t -w --body-data --body-file \
    --directory-prefix --header --method --output-document --password --post-data --post-file \
    --timeout --tries --user --user-agent";
const SSH_WITH_VALUE: &str = "-B -D -E -F -I -J -L -O -Q -R -S -W -b -c -e -i -l -m -o -p -w";
/// Clients whose many subcommands are not listed. Each uses its service, to an unknown end.
const CLOUD_CLIENTS: &str = "ansible ansible-playbook aws az doctl firebase fly flyctl gcloud gsutil \
    helm heroku netlify op pulumi rclone terraform tofu vault vercel wrangler";
const DATABASE_CLIENTS: &str = "mariadb mongo mongosh mysql mysqldump pg_dump psql redis-cli";
/// The subcommands with which a client deletes, and with which it prints a secret.
const DELETING_WORDS: &str = "delete destroy purge rb rm terminate-instances uninstall";
const SECRET_WORDS: &str =
    "get-secret-value get-login-password print-access-token get-access-token";

pub(super) fn class(command: &Invocation<'_>, found: &mut Findings<'_>) -> Option<Outcome> {
    let name = command.name();
    let parse = |with_value| Arguments::of(command.arguments(), with_value);
    match name {
        "curl" => curl(&parse(&format!("{CURL_BODY} {CURL_OUTPUT} {CURL_OTHER}")), found),
        "wget" => wget(&parse(WGET_WITH_VALUE), found),
        "http" | "https" | "xh" => {
            let options = parse("-a -o --auth --output");
            let has_method = options.operand(0).bytes().all(|byte| byte.is_ascii_uppercase());
            let has_fields =
                options.operands_after(1).iter().any(|it| it.contains('=') && !it.contains("=="));
            let usual = if has_fields { "POST" } else { "GET" };
            let method = if has_method { options.operand(0) } else { usual };
            add_request(method, options.operand(usize::from(has_method)), found);
            options.values("-o --output").for_each(|path| found.writes(path));
        }
        "ssh" => return Some(ssh(command, found)),
        "rsync" | "scp" => transfer(name, command.arguments(), found),
        "dig" | "host" | "nslookup" | "ping" | "ping6" | "traceroute" | "whois" => {
            let options = parse("-I -W -c -i -m -p -s -t -w");
            let host = options
                .operands
                .iter()
                .find(|word| !word.starts_with(['+', '@']) && word.contains(['.', ':']));
            found.contacts(host.unwrap_or(&options.operand(0)));
        }
        "ftp" | "nc" | "ncat" | "netcat" | "nmap" | "sftp" | "telnet" => {
            let options = parse("-P -b -c -e -i -o -p -q -s -w");
            found.contacts(if options.has("-l") { "" } else { options.operand(0) });
            if !options.has("-z") {
                found.unknown(name);
            }
        }
        "openssl" => {
            let address = command.arguments().windows(2).find(|pair| pair[0] == "-connect");
            address.inspect(|pair| found.contacts(&pair[1]));
            command.is_unknown(found, "");
        }
        "security" if parse("").operand(0).ends_with("-password") && parse("").has("-g -w") => {
            if !parse("").operand(0).starts_with("find-") {
                return None;
            }
            found.add(ActionKind::Secret, TargetType::Program, name);
        }
        _ if is_among(DATABASE_CLIENTS, name) => {
            let options = parse("-h --host");
            let url = options.operands.iter().copied().find(|operand| operand.contains("://"));
            options.value("-h --host").or(url).inspect(|address| found.contacts(address));
            command.is_unknown(found, "");
        }
        _ if is_among(CLOUD_CLIENTS, name) => cloud_client(command, found),
        _ => return None,
    }
    Some(Outcome::default())
}

/// Notes a request with `method` to `url`.
pub(in crate::analysis::actions) fn add_request(method: &str, url: &str, found: &mut Findings<'_>) {
    if let Some(path) = url.strip_prefix("file://") {
        return found.reads(path);
    }
    found.contacts(url);
    let method = method.to_uppercase();
    if !is_among("GET HEAD OPTIONS", &method) {
        found.changes_remotely(&format!("{method} {}", host_of(url)));
    }
    if method == "DELETE" {
        found.add(ActionKind::Delete, TargetType::Host, &host_of(url));
    }
}

fn curl(options: &Arguments<'_>, found: &mut Findings<'_>) {
    let usual = if options.has(CURL_BODY) && !options.has("-G --get") { "POST" } else { "GET" };
    let method = options.value("-X --request").unwrap_or(usual);
    let mut urls: Vec<_> =
        options.operands.iter().copied().chain(options.values("--url")).collect();
    if urls.is_empty() || options.has("-K --config --connect-to --resolve") {
        urls.push("");
    }
    urls.iter().for_each(|url| add_request(method, url, found));
    options.values("-x --proxy").for_each(|proxy| found.contacts(proxy));
    options.values(CURL_OUTPUT).for_each(|path| found.writes(path));
    if options.has("-O --remote-name") {
        found.writes(".");
    }
    options.values("-T --upload-file").for_each(|path| found.reads(path));
    for body in options.values(CURL_BODY) {
        let file = body.strip_prefix('@').or(body.split_once("=@").map(|(_, path)| path));
        file.and_then(|file| file.split(';').next()).inspect(|path| found.reads(path));
    }
}

fn wget(options: &Arguments<'_>, found: &mut Findings<'_>) {
    let usual = if options.has("--post-data --post-file") { "POST" } else { "GET" };
    let method = options.value("--method").unwrap_or(usual);
    let urls = options.operands.iter().copied().chain(options.has("-i --input-file").then_some(""));
    urls.for_each(|url| add_request(method, url, found));
    options.values("--body-file --post-file").for_each(|path| found.reads(path));
    found.writes(options.value("-O -P --directory-prefix --output-document").unwrap_or("."));
}

/// `ssh`, which gives its words to a shell on the host.
fn ssh(command: &Invocation<'_>, found: &mut Findings<'_>) -> Outcome {
    let (options, rest) = Arguments::leading(command.arguments(), SSH_WITH_VALUE);
    let Some((address, rest)) = rest.split_first() else { return Outcome::default() };
    found.contacts(address);
    options.values("-J").for_each(|jump| found.contacts(jump));
    let nested = match (Arguments::leading(rest, SSH_WITH_VALUE).1, command.input) {
        ([], None) => {
            found.unknown("ssh");
            return Outcome::default();
        }
        ([], Some(script)) => Nested::script(script, &[]),
        // As a command, it is given the input too.
        (words, Some(_)) if !words.iter().any(|word| word.contains([' ', ';'])) => {
            Nested::command(words)
        }
        (words, _) => Nested::script(&words.join(" "), &[]),
    };
    nested.on_machine(&host_of(address)).into()
}

/// `scp` and `rsync`, whose last operand is where the others go.
fn transfer(name: &str, words: &[String], found: &mut Findings<'_>) {
    let with_value = match name {
        "scp" => "-F -J -P -S -c -i -l -o",
        _ => "-e -f --exclude --exclude-from --files-from --filter --include --rsh",
    };
    let options = Arguments::of(words, with_value);
    let Some((target, sources)) = options.operands.split_last() else { return };
    let is_rehearsal = options.has("-n --dry-run");
    for source in sources {
        if is_remote_address(source) {
            found.contacts(source);
        }
        found.reads(source.rsplit(':').next().unwrap_or_default());
    }
    if is_remote_address(target) {
        found.contacts(target);
    }
    if is_rehearsal {
        return;
    }
    match is_remote_address(target) {
        true => found.changes_remotely(&format!("{name} to {}", host_of(target))),
        false => found.writes(target),
    }
    if words.iter().any(|word| word.starts_with("--del") || word == "--remove-source-files") {
        found.add(ActionKind::Delete, TargetType::Path, target);
    }
}

fn cloud_client(command: &Invocation<'_>, found: &mut Findings<'_>) {
    let name = command.name();
    let options = Arguments::of(command.arguments(), "--namespace --profile --project --region -n");
    if is_among("completion fmt help lint template validate version", options.operand(0)) {
        return;
    }
    found.contacts_remote(name);
    command.is_unknown(found, "");
    let leading = &options.operands[..options.operands.len().min(4)];
    if let Some(end) =
        leading.iter().position(|it| is_among(DELETING_WORDS, it) || it.starts_with("delete-"))
    {
        let what = format!("{name} {}", leading[..=end].join(" "));
        found.add(ActionKind::Delete, TargetType::Object, &what);
        found.changes_remotely(&what);
    }
    let reads_store =
        is_among("op vault", name) && leading.iter().any(|word| is_among("get read", word));
    if reads_store || leading.iter().any(|word| is_among(SECRET_WORDS, word)) {
        found.add(ActionKind::Secret, TargetType::Program, name);
    }
}
