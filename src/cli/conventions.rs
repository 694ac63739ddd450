//! Tests that walk the parser, and hold every command to the same conventions.

use std::collections::{BTreeMap, BTreeSet};

use clap::{Arg, Command};

use super::args::FilterArgs;
use super::parser::parser;
use super::{examples, help, tips};

/// The commands that have no `--json`, and why they need none.
const WITHOUT_JSON: [(&str, &str); 10] = [
    ("append", "it prints one hash a line, as each is durable"),
    ("completions", "it prints a script"),
    ("demo", "it is a tour"),
    ("export", "its first argument is the format"),
    ("hook install", "it only edits the client's settings"),
    ("hook record", "it answers the client"),
    ("hook uninstall", "it only edits the client's settings"),
    ("man", "it prints a page"),
    ("mcp", "it speaks a protocol"),
    ("view", "it gives a page"),
];

/// Each flag that takes another kind of value in one command than in the rest.
const OTHER_VALUES: [(&str, &str); 7] = [
    ("cost", "by"),
    ("diagnose", "fail-on"),
    ("graph", "from"),
    ("man", "output"),
    ("prove", "since"),
    ("replay", "run"),
    ("replay", "until"),
];

/// Every command that a user can run, by its words.
fn commands() -> BTreeMap<String, Command> {
    let mut found = BTreeMap::new();
    for command in parser().get_subcommands() {
        let name = command.get_name();
        let inner = command.get_subcommands().filter(|inner| !inner.is_hide_set());
        found.extend(inner.map(|inner| (format!("{name} {}", inner.get_name()), inner.clone())));
        if !command.has_subcommands() {
            found.insert(name.to_owned(), command.clone());
        }
    }
    found
}

fn flag<'a>(command: &'a Command, long: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|arg| arg.get_long() == Some(long))
}

/// The name of a flag's value in the help. `None` if it takes none.
fn value_name(arg: &Arg) -> Option<String> {
    let names = arg.get_value_names().filter(|_| arg.get_action().takes_values())?;
    names.first().map(ToString::to_string)
}

fn parses(line: &str) -> Result<(), String> {
    let words = shlex::split(&format!("agentlog {line}")).unwrap();
    parser().try_get_matches_from(words).map(drop).map_err(|error| format!("{line}: {error}"))
}

#[test]
fn the_parser_is_sound() {
    parser().debug_assert();
}

#[test]
fn every_command_is_in_the_help_once() {
    let others = help::GROUPS.iter().flat_map(|(_, commands)| *commands);
    let mut listed: Vec<_> = help::FIRST.iter().chain(others).map(|(name, _)| *name).collect();
    let parser = parser();
    let mut all: Vec<_> = parser.get_subcommands().map(Command::get_name).collect();
    listed.sort_unstable();
    all.sort_unstable();
    assert_eq!(listed, all);
}

#[test]
fn every_command_with_an_answer_has_json() {
    let mut commands = commands();
    commands.retain(|_, command| flag(command, "json").is_none());
    assert_eq!(commands.into_keys().collect::<Vec<_>>(), WITHOUT_JSON.map(|(name, _)| name));
}

#[test]
fn every_dry_run_can_be_json() {
    let lines = [
        "erase load",
        "fork load --continue",
        "proxy --continue",
        "remove -s job",
        "run --continue",
    ];
    let mut commands = commands();
    commands.retain(|_, command| flag(command, "dry-run").is_some());
    let tried = lines.map(|line| line.split(' ').next().unwrap());
    assert_eq!(commands.into_keys().collect::<Vec<_>>(), tried);
    lines.iter().for_each(|line| parses(&format!("{line} --dry-run --json")).unwrap());
}

#[test]
fn a_flag_has_one_short_form_and_one_kind_of_value() {
    let (mut shorts, mut longs, mut values) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    for (name, command) in commands() {
        for arg in command.get_arguments() {
            let Some(long) = arg.get_long().map(str::to_owned) else { continue };
            let (short, place) = (arg.get_short(), format!("{name} --{long}"));
            assert_eq!(*shorts.entry(long.clone()).or_insert(short), short, "{place}");
            if let Some(short) = short {
                assert_eq!(*longs.entry(short).or_insert(long.clone()), long, "{place}");
            }
            if !OTHER_VALUES.contains(&(&name, &long)) {
                assert_eq!(
                    *values.entry(long).or_insert(value_name(arg)),
                    value_name(arg),
                    "{place}"
                );
            }
        }
    }
    let names: BTreeSet<_> = values.into_values().flatten().collect();
    assert!(names.contains("DIR") && !names.contains("FOLDER"), "{names:?}");
}

#[test]
fn the_filters_come_together_under_their_own_heading() {
    let mut filtering = Vec::new();
    for (name, command) in commands() {
        let is_filter = |arg: &&Arg| arg.get_help_heading() == Some("Which sessions");
        let ids: Vec<_> = command.get_arguments().filter(is_filter).map(Arg::get_id).collect();
        if ids.is_empty() {
            continue;
        }
        assert!(FilterArgs::IDS.iter().all(|id| ids.iter().any(|it| *it == id)), "{name}");
        assert!(ids.iter().all(|id| *id != "json"), "{name} lists --json as a filter");
        assert!(flag(&command, "session").is_some(), "{name} has no -s");
        filtering.push(name);
    }
    let expected =
        ["audit", "blame", "cost", "diagnose", "export", "metrics", "search", "sessions"];
    assert_eq!(filtering, expected);
}

#[test]
fn every_argument_has_help() {
    for (name, command) in commands() {
        for arg in command.get_arguments() {
            assert!(arg.get_help().is_some(), "{name}: {}", arg.get_id());
        }
    }
}

#[test]
fn no_command_takes_an_unknown_flag_as_a_value() {
    for name in commands().into_keys() {
        let refusal = parses(&format!("{name} --jsno")).unwrap_err();
        assert!(refusal.contains("unexpected argument '--jsno'"), "{refusal}");
    }
}

#[test]
fn every_example_and_tip_parses() {
    for (command, examples) in examples::EXAMPLES {
        examples.iter().for_each(|(line, _)| parses(&format!("{command} {line}")).unwrap());
    }
    for (names, line) in tips::COMMANDS_ELSEWHERE {
        parses(line).unwrap();
        assert!(names.iter().all(|name| parser().find_subcommand(name).is_none()), "{names:?}");
    }
}
