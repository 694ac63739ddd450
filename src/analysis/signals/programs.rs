//! What a simple command is for: a check of the work, a look at something, or an action.

use super::answer::CheckKind;
use super::extent::{Extent, LeftOut, language_of_program};
use crate::shell;

/// Commands that run the rest of their line in a project's environment.
const LAUNCHERS: &str = "npx, bunx, uvx, pnpx, uv run, poetry run, pipenv run, pdm run, hatch run, \
    pipx run, conda run, bundle exec, pnpm exec, pnpm dlx, npm exec, yarn exec, yarn dlx, mise exec, \
    mise x, python -m, py -m, coverage run, go tool, agentlog run, xcrun";
const TESTS: &str = "pytest, py.test, unittest, nose, tox, nox, python manage.py test, jest, vitest, \
    mocha, ava, karma, playwright test, cypress run, node --test, deno test, ng test, go test, \
    gotestsum, ginkgo, cargo test, cargo t, cargo nextest run, cargo nextest, rspec, rails test, \
    phpunit, pest, php artisan test, dotnet test, swift test, ctest, meson test, mix test, dart test, \
    flutter test, zig test, zig build test, bazel test, cabal test, stack test, bats, prove";
const LINTERS: &str = "ruff check, ruff format --check, flake, pylint, black --check, eslint, \
    biome check, biome lint, oxlint, stylelint, prettier --check, deno lint, golangci-lint run, \
    staticcheck, go vet, cargo clippy, cargo fmt --check, rubocop, phpstan, phpcs, psalm, shellcheck, \
    hadolint, yamllint, actionlint, swiftlint, ktlint, clang-tidy, mix credo, dart analyze, \
    flutter analyze, pre-commit run, terraform validate";
const BUILDS: &str = "go build, cargo build, cargo check, rustc, tsc, vue-tsc, mypy, pyright, \
    py_compile, deno check, vite build, next build, webpack, gcc, g++, cc, c++, clang, clang++, javac, \
    kotlinc, cmake --build, ninja, dotnet build, swift build, zig build, bazel build, mix compile, \
    cabal build, stack build";
/// Programs whose arguments name tasks of the project.
const TASK_RUNNERS: &str = "npm, pnpm, yarn, bun, deno, make, just, task, mise, rake, turbo, nx, \
    composer, mvn, mvnw, gradle, gradlew, sbt, xcodebuild";
const INTERPRETERS: &str = "bash, sh, zsh, python, node, ruby, perl, php, tsx";
/// Commands that change nothing, and whose failure is an answer.
const LOOKUPS: &str = "[, [[, ack, ag, awk, basename, cat, cd, cmp, column, comm, command, cut, date, \
    df, diff, dirname, du, echo, egrep, env, export, fd, fgrep, file, find, grep, head, \
    hexdump, jq, less, ls, lsof, nl, od, pgrep, printenv, printf, ps, pwd, readlink, realpath, rg, sed, \
    set, sleep, sort, stat, strings, tail, tee, test, tr, tree, true, type, uniq, wc, whereis, which, \
    xxd, yq, git blame, git branch, git cat-file, git check-ignore, git config, git describe, git diff, \
    git grep, git log, git ls-files, git ls-remote, git ls-tree, git merge-base, git reflog, \
    git remote, git rev-list, git rev-parse, git show, git show-ref, git status, git symbolic-ref, \
    gh issue list, gh issue view, gh pr checks, gh pr diff, gh pr list, gh pr view, gh repo view, \
    gh run list, gh run view, gh search, go doc, go env, go list, npm ls, npm view, pip list, pip show";
/// Programs whose first argument says what they do.
const WITH_SUBCOMMANDS: &str =
    "git, gh, go, cargo, npm, pnpm, yarn, pip, uv, docker, kubectl, helm, terraform";
/// Flags whose value chooses tests by name.
const FILTER_FLAGS: &str =
    "-run, -k, -t, -g, --grep, --filter, --tests, --testNamePattern, --test-name-pattern, -Dtest";
/// Flags with which a command only tells something, and checks nothing.
const ASKING_FLAGS: &str = "--help, --version, --collect-only, --collectonly, --co, --list, -list, \
    --listTests, --list-tests, --dry-run, --just-print, --fixtures, --markers, --setup-only, \
    --setup-plan, --show-only, --showConfig";
/// Commands that do the same.
const ASKING_COMMANDS: &str =
    "vitest list, cargo nextest list, ctest -N, make -n, go test -n, pytest -h";
/// Arguments with which a test runner builds the tests, and runs none.
const BUILD_ONLY_ARGUMENTS: &str =
    "--no-run, ^$, -DskipTests, -DskipTests=true, -Dmaven.test.skip, -Dmaven.test.skip=true";
/// Other flags whose value is no target.
const VALUE_FLAGS: &str = "-C, -c, -o, -tags, -timeout, -count, --config, --features, --tb, --with, \
    --reporter, --color, --prefix, --cwd, --project, --python, --manifest-path, --extra, --group, \
    --dir, --directory";

/// What a simple command is for.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Purpose {
    Check(Check),
    Lookup,
    /// Code given in the command itself, which is mostly written to find something out.
    Experiment,
    /// Anything else, with a name that a second try at it would share, such as `git push`.
    Action(String),
}

/// A run of tests, a linter or a build.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Check {
    pub(super) kind: CheckKind,
    /// The files, folders and packages that it is limited to.
    pub(super) targets: Vec<String>,
    /// The names of the tests that it is limited to.
    pub(super) filters: Vec<String>,
    pub(super) extent: Extent,
}

impl Purpose {
    /// The purpose of the command that has these `words`, the first of which is its program.
    pub(super) fn of(words: &[String]) -> Self {
        let all: Vec<_> = words.iter().map(String::as_str).collect();
        let mut words = &all[..];
        while let Some(rest) = arguments_after(LAUNCHERS, words) {
            words = from_first_operand(rest);
        }
        let Some((program, arguments)) = words.split_first() else { return Self::Lookup };
        let only_asks = arguments.iter().any(|word| {
            is_listed(ASKING_FLAGS, word.split_once('=').map_or(*word, |(flag, _)| flag))
        });
        if only_asks || arguments_after(ASKING_COMMANDS, words).is_some() {
            return Self::Lookup;
        }
        if let Some(mut check) = Check::of(words) {
            check.extent.language = language_of_program(plain_name(program));
            if check.kind == CheckKind::Test && only_builds(plain_name(program), arguments) {
                check.kind = CheckKind::Build;
            }
            return Self::Check(check);
        }
        let (name, operands) = (plain_name(program), from_first_operand(arguments));
        let plain: Vec<_> = [name].into_iter().chain(operands.iter().copied()).collect();
        let writes = match name {
            "sed" => arguments.iter().any(|word| word.starts_with("-i")),
            "gh" => arguments.iter().any(|word| is_listed("-X, --method, -f, -F, --input", word)),
            _ => false,
        };
        let is_lookup =
            arguments_after(LOOKUPS, &plain).is_some() || plain.starts_with(&["gh", "api"]);
        match operands.first() {
            _ if is_lookup && !writes => Self::Lookup,
            Some(action) if is_listed(WITH_SUBCOMMANDS, name) => {
                Self::Action(format!("{name} {action}"))
            }
            Some(script) if is_listed(INTERPRETERS, name) && is_script(script) => {
                Self::Action(plain_name(script).to_owned())
            }
            _ if is_listed(INTERPRETERS, name) && !arguments.contains(&"-m") => Self::Experiment,
            _ => Self::Action(name.to_owned()),
        }
    }
}

impl Check {
    fn of(words: &[&str]) -> Option<Self> {
        let known =
            [(CheckKind::Test, TESTS), (CheckKind::Lint, LINTERS), (CheckKind::Build, BUILDS)];
        for (kind, commands) in known {
            if let Some(arguments) = arguments_after(commands, words) {
                return Some(Self::limited_by(kind, arguments));
            }
        }
        let (program, arguments) = words.split_first()?;
        let name = plain_name(program);
        if is_listed(TASK_RUNNERS, name) {
            return Self::of_tasks(name, arguments);
        }
        let (script, arguments) = match from_first_operand(arguments).split_first() {
            Some((script, rest)) if is_listed(INTERPRETERS, name) && is_script(script) => {
                (script, rest)
            }
            _ if program.contains('/') && is_project_script(program) => (program, arguments),
            _ => return None,
        };
        Some(Self::limited_by(kind_by_name(plain_name(script))?, arguments))
    }

    /// The check that a task runner is asked for. Of several, that is the tests.
    fn of_tasks(runner: &str, arguments: &[&str]) -> Option<Self> {
        let operands = from_first_operand(arguments);
        if operands.first().is_some_and(|word| is_listed("install, i, add, remove, ci, view", word))
            && is_listed("npm, pnpm, yarn, bun, composer", runner)
        {
            return None;
        }
        let kinds = || {
            operands.iter().enumerate().filter_map(|(at, word)| {
                let by_runner = || Self::of(&[word]).map(|check| check.kind);
                let is_task = !word.starts_with('-') && !word.contains(['/', '.', '=']);
                Some((at, is_task.then(|| kind_by_name(word).or_else(by_runner))??))
            })
        };
        match kinds().find(|(_, kind)| *kind == CheckKind::Test).or_else(|| kinds().next()) {
            Some((at, kind)) => Some(Self::limited_by(kind, &operands[at + 1..])),
            None if runner == "make" && matches!(operands, [] | ["all"]) => {
                Some(Self::limited_by(CheckKind::Build, &[]))
            }
            None => None,
        }
    }

    /// A check with the targets and filters that `arguments` give.
    fn limited_by(kind: CheckKind, arguments: &[&str]) -> Self {
        let mut check =
            Self { kind, targets: Vec::new(), filters: Vec::new(), extent: Extent::default() };
        let mut before = "";
        for word in arguments {
            let (flag, value) = word.split_once('=').unwrap_or((before, word));
            before = word;
            if let Some(tests) = LeftOut::by(flag, value) {
                check.extent.left_out.extend((kind == CheckKind::Test).then_some(tests));
                let chosen = value.split_once("not ").filter(|_| flag == "-k");
                check.filters.extend(names_in(chosen.map_or("", |(chosen, _)| chosen)));
            } else if is_listed(FILTER_FLAGS, flag) {
                check.filters.extend(names_in(value));
            } else if !word.starts_with('-') && !word.contains('=') && !is_listed(VALUE_FLAGS, flag)
            {
                let target = word.trim_matches(['.', '/', '*']);
                let limits_it = target.contains(char::is_alphabetic)
                    && !is_listed("run, discover, test, tests, spec, src", target);
                check.targets.extend(limits_it.then(|| target.to_owned()));
            }
        }
        check
    }

    /// Whether this run takes in what failed in an earlier one, whose command and failing lines are
    /// `mentions`.
    pub(super) fn covers(&self, mentions: &str) -> bool {
        let limits = if self.filters.is_empty() { &self.targets } else { &self.filters };
        limits.is_empty() || limits.iter().any(|limit| mentions.contains(limit))
    }
}

/// The names of tests in the value of a filter. Very short ones would match by chance.
fn names_in(filter: &str) -> impl Iterator<Item = String> {
    let names = filter.split(|it: char| !it.is_alphanumeric() && it != '_');
    names.filter(|name| name.len() > 3).map(str::to_owned)
}

/// Whether a test runner is told to build the tests, and to run none.
fn only_builds(program: &str, arguments: &[&str]) -> bool {
    arguments.iter().any(|word| is_listed(BUILD_ONLY_ARGUMENTS, word.trim_start_matches("-run=")))
        || (program == "go" && arguments.contains(&"-c"))
        || (program.starts_with("gradle") && arguments.windows(2).any(|it| it == ["-x", "test"]))
}

/// The kind of check that a task or a script is, going by the words in its name.
fn kind_by_name(name: &str) -> Option<CheckKind> {
    let kind = |word: &str| match word.to_ascii_lowercase().as_str() {
        "test" | "tests" | "runtests" | "spec" | "e2e" | "verify" | "ci" => Some(CheckKind::Test),
        "lint" | "clippy" | "vet" | "check" => Some(CheckKind::Lint),
        "build" | "compile" | "typecheck" | "assemble" | "package" => Some(CheckKind::Build),
        _ => None,
    };
    name.split(|it: char| !it.is_ascii_alphanumeric()).find_map(kind)
}

/// The program's name without its folder or its version: `python` for `/usr/bin/python3.12`.
fn plain_name(program: &str) -> &str {
    shell::program_name(program).trim_end_matches(|it: char| it.is_ascii_digit() || it == '.')
}

fn is_script(word: &str) -> bool {
    word.contains(['.', '/']) && !word.contains([' ', '(', '\n'])
}

/// Whether a program with this path belongs to the project, and is not one that was just built.
fn is_project_script(path: &str) -> bool {
    !path.starts_with('/') || path.ends_with(".sh")
}

/// Whether `word` is in `list`, whose entries are parted by commas.
fn is_listed(list: &str, word: &str) -> bool {
    // As in `is_among`, `contains` rules out most words sooner than splitting does.
    list.contains(word) && list.split(", ").any(|entry| entry == word)
}

/// `words` without the flags at their start.
fn from_first_operand<'a>(mut words: &'a [&'a str]) -> &'a [&'a str] {
    while let Some(flag) = words.first().filter(|word| word.starts_with(['-', '+'])) {
        words = words.get(1 + usize::from(is_listed(VALUE_FLAGS, flag))..).unwrap_or_default();
    }
    words
}

/// The rest of `words`, if they start with one of `commands`, which are parted by commas.
fn arguments_after<'a>(commands: &str, words: &'a [&'a str]) -> Option<&'a [&'a str]> {
    let (program, arguments) = words.split_first()?;
    let name = plain_name(program);
    // Most programs are in no list, and this tells so without splitting it.
    if !commands.contains(name) {
        return None;
    }
    commands.split(", ").find_map(|command| {
        let mut wanted = command.split(' ');
        (wanted.next() == Some(name)).then_some(())?;
        wanted.try_fold(arguments, |rest, word| {
            let rest = if word.starts_with('-') { rest } else { from_first_operand(rest) };
            rest.split_first().filter(|(first, _)| **first == word).map(|(_, rest)| rest)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn purpose(command: &str) -> Purpose {
        Purpose::of(&shlex::split(command).unwrap())
    }

    fn check(command: &str) -> Option<Check> {
        match purpose(command) {
            Purpose::Check(check) => Some(check),
            _ => None,
        }
    }

    #[test]
    fn checks_are_known_through_launchers_tasks_and_scripts() {
        let tests = "pytest -x; uv run --with x python3.12 -m pytest; npx vitest run; npm test; \
            pnpm run test:unit; yarn jest; cargo +nightly test; ./gradlew clean test; mvn -q verify; \
            bundle exec rspec; make lint test; bash scripts/run_tests.sh; vendor/bin/phpunit; \
            python test_parser.py; go test ./...; dotnet test";
        let linters = "ruff check .; flake8; npm run lint; cargo clippy; go vet; mise run lint:go";
        let builds = "npx tsc --noEmit; make -j4; g++ a.cc; cargo check; mvn package; mypy src";
        let others = "npm install jest; npm ci; test -f a; echo pytest; cat test.sh; ruff format; \
            git commit -m test; pytest --version; /tmp/app-test; make clean; python -c 'test()'";
        for (commands, kind) in [
            (tests, Some(CheckKind::Test)),
            (linters, Some(CheckKind::Lint)),
            (builds, Some(CheckKind::Build)),
            (others, None),
        ] {
            for command in commands.split("; ") {
                assert_eq!(check(command).map(|check| check.kind), kind, "{command}");
            }
        }
    }

    #[test]
    fn a_lookup_changes_nothing_and_an_action_is_named_for_its_retries() {
        for command in ["grep -r x", "git -C sub diff --quiet", "gh api repos/a", "sed -n 1p a"] {
            assert_eq!(purpose(command), Purpose::Lookup, "{command}");
        }
        for (command, name) in [
            ("git -C sub push -f", "git push"),
            ("python3 tools/load.py", "load.py"),
            ("./tools/load.py", "load.py"),
            ("sed -i s/a/b/ c", "sed"),
            ("gh api repos/a -X POST", "gh api"),
        ] {
            assert_eq!(purpose(command), Purpose::Action(name.into()), "{command}");
        }
    }

    #[test]
    fn a_narrow_run_covers_only_what_it_names() {
        let failed = "--- FAIL: TestParse\nFAIL example.com/app/parser";
        for (command, covers) in [
            ("go test -tags slow -count 1 ./...", true),
            ("go test ./parser/...", true),
            ("go test ./parser -run 'TestLex|TestParse'", true),
            ("go test ./parser -run=TestLex", false),
            ("go test ./lexer", false),
        ] {
            assert_eq!(check(command).unwrap().covers(failed), covers, "{command}");
        }
    }
}
