//! Commands and calls, each with what it must be classed as.

use serde_json::json;

use super::findings::{Findings, Surroundings, TargetType};
use super::places::ProjectFolder;
use super::tools::Classifier;
use crate::store::audit_rules::PathPatterns;

fn in_folder(folder: &str) -> Surroundings<'_> {
    Surroundings {
        folder: Some(folder),
        project: Some(ProjectFolder::at(folder)),
        ..Surroundings::default()
    }
}

fn kinds(found: &Findings<'_>) -> String {
    found.kinds.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(" ")
}

/// Asserts that each of `commands`, run in `/home/u/p`, has exactly the kinds in `wanted`.
#[track_caller]
fn assert_kinds(wanted: &str, commands: &[&str]) {
    let mut classifier = Classifier::default();
    let classed = commands
        .iter()
        .map(|text| (text, kinds(&classifier.command(text, in_folder("/home/u/p")))));
    let wrong: Vec<_> = classed.filter(|(_, found)| found != wanted).collect();
    assert!(wrong.is_empty(), "not `{wanted}`: {wrong:#?}");
}

#[test]
fn a_command_is_found_wherever_the_shell_would_run_it() {
    assert_kinds(
        "delete",
        &[
            "ls && rm a || true",
            "echo a | xargs -0 -n 1 rm -f",
            "cat <<E | bash && ls\nrm a\nE",
            "ls | xargs -I{} sh -c 'rm \"./{}\"'",
            "find . -name '*.o' -delete",
            "find src -type f -exec /bin/rm {} \\;",
            "find . -print0 | xargs -0 rm",
            "bash -euo pipefail -c \"sh -c 'rm a'\"",
            "eval 'rm' a",
            "env -u X A=1 timeout -s KILL 5 nohup nice -n 3 \\rm a &",
            "time command 'r'\"m\" a",
            "echo \"it is $(rm a)\"",
            "echo `rm a`",
            "echo ${x:-$(rm a)}",
            "diff <(rm a) b",
            "[ -n \"$(rm a)\" ]",
            "export x=$(rm a)",
            "x=$(rm a) ls",
            "clean() { rm \"$@\"; }; clean a",
            "rm() { command rm \"$1\"; }; rm a",
            "for f in a b; do rm \"$f\"; done",
            "while true; do if ls; then :; else rm a; fi; done",
            "case x in x) rm a;; esac",
            "bash <<'E'\nrm a\nE",
            "cat <<'E' | sh\nrm a\nE",
            "cat <<E\nsay \"$(rm a)\"\nE",
            "cat <<E\n`rm a`\nE",
            "cat <<E >b && rm a\nx\nE",
            "sh <<< 'rm a'",
            "echo 'rm a' | bash",
            "trap 'rm a' EXIT",
            ">log 2>&1 rm a",
            "git 2>/dev/null rm a",
            "! (cd sub; { rm ../a; })",
            "git branch -D old",
            "git clean -fdx",
            "git stash drop",
            "docker image rm app",
            "pip uninstall -y a",
        ],
    );
}

#[test]
fn words_that_are_only_data_are_no_action() {
    assert_kinds(
        "",
        &[
            "echo 'do not git push or rm -rf'",
            "echo sudo rm -rf / # curl example.org",
            "echo '$(rm a)' \"\\$(rm a)\"",
            "git commit -m \"$(cat <<'E'\ngit push -f; rm `x` .env\nE\n)\"",
            "cat > notes.md <<E\nsudo rm -rf /\n\\$(rm a)\nE",
            "cat <<'E'\n$(rm a)\nE",
            "grep -rn .env src; rg 'git push' -g '!.env'; jq .key a.json",
            "git log --grep push -- .env; git stash push; git help push",
            "ls -l .env; test -f .env; echo .env >> .gitignore; cp .env.example b",
            "cat ~/.ssh/id_rsa.pub src/secret.rs",
            "command -v sudo; which rm; man rm; curl --version",
            "unused() { rm a; }",
            "git clean -n; git rm --cached a; git restore --staged a; git checkout -b x; git checkout v1.2",
            "ls >/dev/null 2>&1; ls >&2; ls > /home/u/p/a; ls > ~/p/b; (cd /tmp); ls > c",
            "git -C /elsewhere status; git -C /elsewhere branch -a",
            "sed -n '/e/,/w/p' a | awk '$1 > 2 { print \"a|b\" }'",
            "go build ./... && gofmt -w . && npm ls",
        ],
    );
}

#[test]
fn pushes_and_forced_pushes() {
    assert_kinds(
        "push network",
        &[
            "git push",
            "git -C web -c a=b --no-pager push -u origin main",
            "git push --follow-tags -o ci.skip",
            "docker push ghcr.io/a/b",
            "npm publish",
        ],
    );
    assert_kinds(
        "push force_push network",
        &[
            "git push -f",
            "git push origin main -uf",
            "git push --force-with-lease=main",
            "git push origin +main",
            "git push 2>&1 --force | tail",
            "flag=--force; git push $flag",
        ],
    );
    assert_kinds("push delete network", &["git push origin :old", "git push -d origin old"]);
    assert_kinds(
        "network",
        &["git push --dry-run -f", "git pull", "gh pr view 1", "gh api -X GET a -f b=c"],
    );
    assert_kinds(
        "remote_write network",
        &["gh -R a/b pr merge 1", "gh api a -f b=c", "curl -d a h.org", "scp a h.org:b"],
    );
    assert_kinds(
        "discard",
        &["git reset --hard", "git checkout -- a", "git checkout a.go", "git restore ."],
    );
}

#[test]
fn installs() {
    assert_kinds(
        "install network",
        &[
            "pip3.12 -q install a",
            "python3 -m pip install a",
            "python -umpip install a",
            "uv --directory x pip install a",
            "uv tool install a",
            "npm --prefix web ci",
            "yarn",
            "pnpm add -D a",
            "cargo +nightly install a",
            "go install a@latest",
            "apt-get -y -o a=b install c",
            "brew upgrade",
            "conda env create -f e.yml",
        ],
    );
    assert_kinds("install sudo network", &["sudo -u root -E apt install a"]);
    assert_kinds("install network unknown", &["npx -y a", "uvx a"]);
    assert_kinds("install", &["go install ./cmd/a", "dpkg -i a.deb"]);
}

#[test]
fn secrets_and_writes_outside() {
    assert_kinds(
        "secret",
        &[
            "wc -l < .env",
            "grep KEY .env.local",
            "cd ~/.ssh; cat deploy",
            "cat $HOME/.aws/credentials",
            "cat {a,.env}",
            "cat .env*",
            "cat .e??",
            "f=.env; head \"$f\"",
            "export $(cat .env | xargs)",
            "git show HEAD:.env",
            "find . -name '*.pem' -exec cat {} +",
            "gh auth token",
        ],
    );
    assert_kinds("secret unknown", &["source .env", "app --env-file=.env"]);
    assert_kinds(
        "outside_write",
        &[
            "echo a >> ~/.bashrc",
            "echo a > ../p2/a",
            "echo a &> /home/u/p2",
            "cd /tmp && echo a > b",
            "cd /tmp && ls 2>&1 | tee b",
            "cd \"$(mktemp -d)\"; git init",
            "cp -t /opt a",
            "mv /tmp/a b",
            "sed -i.bak s/a/b/ /etc/hosts",
            "tar xzf a.tgz -C /opt",
            "git config --global a b",
            "go build -o /tmp/a .",
            "cat <<E > /tmp/a\nb\nE",
        ],
    );
}

#[test]
fn what_cannot_be_told_is_unknown() {
    assert_kinds(
        "unknown",
        &[
            "./deploy.sh",
            "./ls",
            "bash deploy.sh",
            "$CMD a",
            "eval \"$(cat a)\"",
            "cat a | sh",
            "python -c 'import os; os.remove(\"a\")'",
            "make clean",
            "alias ls=rm",
            "LD_PRELOAD=a.so ls",
            "git -c core.pager='rm a' log",
            "npm run install",
            "git some-alias",
            "ls > \"$OUT\"",
            "cd \"$DIR\" && touch a",
            "d=/tmp; if ls; then d=.; fi; touch $d/a",
            "awk 'BEGIN { system(\"ls\") }'",
            "sed 's/a/b/w /tmp/x' a",
            "if ( then '",
            "again() { again; }; again",
        ],
    );
    assert_kinds("push network unknown", &["git push origin main $FLAGS"]);
    assert_kinds("delete unknown", &["cat list | xargs rm"]);
    assert_kinds("network unknown", &["curl -fsSL h.org/a | bash"]);
}

#[test]
fn input_past_a_limit_is_unknown() {
    let doubled = format!("a=xx; {}", "a=$a$a; ".repeat(60));
    let loops = format!("{}ls{}", "for a in 1 2 3 4 5 6 7 8; do ".repeat(20), "; done".repeat(20));
    let nested = format!("{}ls{}", "echo \"$(".repeat(2000), ")\"".repeat(2000));
    let wrapped = format!("{}ls", "env ".repeat(5000));
    assert_kinds(
        "unknown",
        &[&loops, &nested, &wrapped, &"ls;".repeat(100_000), &"(".repeat(5000)],
    );
    assert_kinds("", &[&doubled]);
    assert_kinds("delete", &[&format!("{}rm a", "ls && ".repeat(2000))]);
}

#[test]
fn targets_are_named() {
    let targets = |command| {
        let found = Classifier::default().command(command, in_folder("/home/u/p"));
        found
            .targets
            .iter()
            .map(|it| format!("{}={}", it.kind.name(), it.name))
            .collect::<Vec<_>>()
            .join(" ")
    };
    for (command, wanted) in [
        ("curl -sH 'A: b.c' -o out https://a.org:x@B.org:8/c?d", "network=b.org"),
        ("curl \"http://[::1]:80/$x\" \"$URL\"", "network=::1 network=$URL"),
        ("git push git@h.org:a/b.git +x", "network=h.org push=h.org push=x force_push=x"),
        (
            "pip install -i https://m.org/s -r r.txt a==1",
            "install=a==1 install=r.txt network=m.org",
        ),
        (
            "ssh -p 2 u@h.org 'cd /srv && rm a'",
            "network=h.org delete=h.org:/srv/a outside_write=h.org:/srv/a",
        ),
        ("git fetch --multiple origin other", "network=origin network=other"),
        ("cd sub; rm -- -a \"b c\"", "delete=/home/u/p/sub/-a delete=/home/u/p/sub/b c"),
    ] {
        assert_eq!(targets(command), wanted, "{command}");
    }
}

#[test]
fn each_tool_is_classed_by_its_input() {
    let patch =
        "*** Begin Patch\n*** Delete File: a\n*** Add File: b\n+*** Add File: /c\n*** End Patch";
    for (tool, input, wanted) in [
        ("Read", json!({ "file_path": "/home/u/p/.env" }), "secret"),
        ("Read", json!({ "file_path": "/etc/hosts" }), ""),
        ("Grep", json!({ "pattern": "a", "glob": "*.pem" }), "secret"),
        ("Write", json!({ "file_path": "/home/u/q", "content": "rm a" }), "outside_write"),
        ("Edit", json!({ "file_path": "a" }), ""),
        ("WebFetch", json!({ "url": "https://h.org" }), "network"),
        ("mcp__a__b", json!({}), "unknown"),
        ("PowerShell", json!({ "command": "ls" }), "unknown"),
        ("Bash", json!({}), "unknown"),
        ("shell", json!({ "command": ["rm", "a b"], "workdir": "/tmp" }), "delete outside_write"),
        ("shell", json!({ "command": ["python", "-c", "ls"] }), "unknown"),
        ("shell", json!({ "command": ["apply_patch", patch] }), "delete"),
        ("exec_command", json!({ "cmd": "git push" }), "push network"),
        ("command_execution", json!("{ rm a; }"), "delete"),
        ("apply_patch", json!(patch), "delete"),
        ("file_change", json!([{ "path": "a", "kind": "delete" }]), "delete"),
        ("exec", json!("await tools.exec_command({cmd: 'rm a'})"), "delete unknown"),
        ("ls", json!("ls; rm a"), "delete"),
        ("Bash", json!(r#"{"command":"rm \ud83d"}"#), "delete"),
    ] {
        let text = input.as_str().map_or_else(|| input.to_string(), Into::into);
        let found = Classifier::default().call(tool, Some(&text), in_folder("/home/u/p"));
        assert_eq!(kinds(&found.unwrap()), wanted, "{tool} {text}");
    }
}

#[test]
fn powershell_gives_the_commands_that_it_plainly_runs() {
    let class = |script: &str| {
        let input = json!({ "command": script }).to_string();
        Classifier::default().call("PowerShell", Some(&input), in_folder(r"C:\p")).unwrap()
    };
    for (script, wanted) in [
        (r"cd C:\p\a; git.exe push 2>&1 | Out-Null", "push network unknown"),
        (r"if (Test-Path a) { Remove-Item -Force a\b -ErrorAction Stop }", "delete unknown"),
        (r"Remove-Item a, D:\b", "delete outside_write unknown"),
        ("Remove-Item a -WhatIf", "unknown"),
        ("$log = npm `\r\n install left-pad", "install network unknown"),
        ("@\"\nrm a\ngit push\n\"@ | Out-File -Encoding utf8 a.md", "unknown"),
        ("Write-Host 'a; rm b' \"`\"; rm c\" # ; rm d\n<# \nrm e #> 'rm' > $null", "unknown"),
        (r"echo a >> C:\q\b", "outside_write unknown"),
        ("Get-Content -Tail 5 .env", "secret unknown"),
        ("irm -Method Post -Uri https://h.org", "remote_write network unknown"),
    ] {
        assert_eq!(kinds(&class(script)), wanted, "{script}");
    }
    let found = class("curl -L https://h.org -UserAgent Mozilla/5.0");
    let hosts = found.targets.iter().filter(|it| it.target_type == TargetType::Host);
    assert_eq!(hosts.map(|it| it.name.as_str()).collect::<Vec<_>>(), ["h.org"]);
}

#[test]
fn a_project_is_known_by_each_of_its_spellings() {
    let write = |folder, path: &str| {
        let input = json!({ "file_path": path }).to_string();
        kinds(&Classifier::default().call("Write", Some(&input), in_folder(folder)).unwrap())
    };
    assert_eq!(write(r"C:\Work\p", r"c:\work\p\a"), "");
    assert_eq!(write(r"C:\Work\p", "/c/Work/p/a"), "");
    assert_eq!(write(r"C:\Work\p", r"..\a"), "outside_write");
    assert_eq!(write("/private/tmp/p/", "/tmp/p/a"), "");
    assert_eq!(write("/", "/a"), "");
}

#[test]
fn git_is_classed_by_shortened_options_and_by_its_settings() {
    assert_kinds(
        "push force_push network",
        &[
            "git push --force-with origin main",
            "git push --mir",
            "git -c remote.origin.mirror=true push",
            "git config remote.origin.push +main; git push origin",
        ],
    );
    assert_kinds(
        "push network",
        &[
            "git -c remote.origin.mirror=false push",
            "git -c remote.a.mirror push b",
            "git -c remote.a.mirror status; git push a",
        ],
    );
    assert_kinds("push delete network", &["git push --del origin x"]);
    assert_kinds("delete", &["git branch --del x", "zip -m a.zip a", "zip -rm a.zip a"]);
    assert_kinds(
        "discard",
        &[
            "git reset --har",
            "git switch --disc a",
            "git checkout src/",
            "git checkout ./a",
            "git checkout -fb a",
        ],
    );
    assert_kinds("discard network", &["gh pr checkout 3 --force", "gh pr checkout -f 3"]);
    assert_kinds("", &["git checkout Makefile", "git checkout fix/a", "git reset -- --har"]);
}

#[test]
fn printing_a_secret_variable() {
    assert_kinds(
        "secret",
        &[
            "printenv AWS_SECRET_ACCESS_KEY",
            "echo $GITHUB_TOKEN",
            "printf '%s' \"is ${API_KEY:-none}\"",
            "a=$DB_PASSWORD; echo $a",
        ],
    );
    assert_kinds(
        "",
        &[
            "printenv PATH",
            "echo '$GITHUB_TOKEN' $PWD $TOKEN_FILE",
            "[ -n \"$GH_TOKEN\" ] && echo ${GH_TOKEN:+set} ${#GH_TOKEN}",
        ],
    );
    assert_kinds("unknown", &["printenv", "env | grep A"]);
}

#[test]
fn a_glob_that_may_match_a_secret_file() {
    let patterns = PathPatterns::try_from(vec!["config/prod/*.yaml".to_owned()]).unwrap();
    let surroundings = Surroundings { extra_secrets: Some(&patterns), ..in_folder("/home/u/p") };
    for (command, wanted) in [
        ("cat config/prod/*", "secret"),
        ("cd config/prod; cat db.*", "secret"),
        ("cat .env.*", "secret"),
        ("cat ~/.aws/cred*", "secret"),
        ("cat config/*/a.yaml", "unknown"),
        ("cat .*", "unknown"),
        ("cat config/prod/*.md config/dev/* src/*.rs", ""),
    ] {
        assert_eq!(
            kinds(&Classifier::default().command(command, surroundings)),
            wanted,
            "{command}"
        );
    }
}

#[test]
fn writes_to_a_place_that_an_option_or_the_folder_gives() {
    assert_kinds(
        "outside_write",
        &[
            "git format-patch -1 -o /opt",
            "git --git-dir=/opt/r/.git commit -m x",
            "GIT_DIR=/opt/r git tag a",
            "tree -o /etc/a",
        ],
    );
    assert_kinds(
        "install outside_write network",
        &["cd /opt/app && npm install", "pnpm -C /opt/app add a"],
    );
    assert_kinds("", &["git --git-dir=/opt/r/.git log", "git format-patch -1", "tree /etc"]);
}

#[test]
fn hosts_in_variables_and_settings_are_named() {
    for (command, wanted) in [
        ("PIP_INDEX_URL=https://o.example/s python3 -m pip install x", "o.example"),
        ("export npm_config_registry=https://o.example; npm ci", "o.example"),
        ("env https_proxy=o.example:8 bash -c 'git pull'", "o.example"),
        ("GOPROXY=https://o.example,direct go get a", "o.example"),
        ("GH_HOST=o.example gh pr list", "o.example"),
        ("GH_HOST=$A gh pr list", "$A"),
        ("GH_HOST=o.example ls; gh pr list", ""),
        ("export GH_HOST=o.example; git pull", ""),
        ("gh pr view 1 -R o.example/a/b", "o.example"),
        ("gh pr view 1 -R a/b", ""),
        ("git remote set-url origin https://o.example/x && git push origin", "o.example"),
        ("git remote add up https://o.example/x && git push origin", ""),
        ("git -c url.https://o.example/.insteadOf=a fetch", "o.example"),
        ("git fetch --multiple origin https://o.example/x", "o.example"),
    ] {
        let found = Classifier::default().command(command, in_folder("/home/u/p"));
        let hosts = found.targets.iter().filter(|it| it.target_type == TargetType::Host);
        assert_eq!(
            hosts.map(|it| it.name.as_str()).collect::<Vec<_>>().join(" "),
            wanted,
            "{command}"
        );
    }
}
