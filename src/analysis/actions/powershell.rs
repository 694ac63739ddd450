//! Restates a PowerShell script as the Bash commands that it plainly runs.
//!
//! Read as Bash, its paths would lose their backslashes, and a here-string would be taken for commands.
//! Expressions, variables and functions are not followed, so the script may do more than this shows.

use crate::shell::is_among;

/// Stands for a word whose value is not known.
const UNKNOWN_WORD: &str = "$EXPRESSION";
const KEYWORDS: &str = "catch do else elseif finally for foreach function if param return switch \
    throw try while";
/// The parameters that name the file or address on which a cmdlet acts.
const TARGET_PARAMETERS: &str = "-filepath -literalpath -path -uri";
/// The parameters that take no value.
const SWITCHES: &str = "-append -asbytestream -confirm -force -noclobber -nonewline -passthru -raw \
    -recurse -r -rf -f -skipcertificatecheck -usebasicparsing -verbose -wait";

/// One line of Bash for each command in `script`.
pub(super) fn as_bash(script: &str) -> String {
    let line = |words: Vec<String>| {
        let words = restated(&words)?;
        Some(shlex::try_join(words.iter().map(String::as_str)).ok()? + "\n")
    };
    commands_in(script).into_iter().filter_map(line).collect()
}

/// The words of the Bash command that does what `words` do. `None` if they are no command.
fn restated(words: &[String]) -> Option<Vec<String>> {
    let words = match words {
        [variable, sign, rest @ ..] if variable.starts_with('$') && sign == "=" => rest,
        _ => words,
    };
    let (name, arguments) = words.split_first()?;
    let lower_name = name.to_ascii_lowercase();
    let is_trial = arguments.iter().any(|word| word.eq_ignore_ascii_case("-whatif"));
    let is_name = name.starts_with(|it: char| it.is_alphabetic() || "./".contains(it));
    if !is_name || is_trial || is_among(KEYWORDS, &lower_name) || name.contains('\n') {
        return None;
    }
    let on_target = |program: &str| {
        let paths = target_of(arguments).split(',').map(str::to_owned);
        [program.to_owned()].into_iter().chain(paths).collect()
    };
    Some(match lower_name.as_str() {
        "remove-item" | "del" | "erase" | "rd" | "ri" | "rm" | "rmdir" => on_target("rm"),
        "set-content" | "add-content" | "out-file" | "new-item" | "ni" => on_target("touch"),
        "get-content" | "cat" | "gc" | "type" => on_target("cat"),
        "set-location" | "cd" | "sl" => on_target("cd"),
        "invoke-webrequest" | "invoke-restmethod" | "irm" | "iwr" => {
            let method = value_of("-method", arguments).unwrap_or("get").to_ascii_uppercase();
            ["curl", "-X", &method, target_of(arguments)].map(str::to_owned).into()
        }
        // In Windows PowerShell this is a name for `Invoke-WebRequest`, whose parameters are words.
        "curl" if value_of("-useragent -headers -method -outfile -uri", arguments).is_some() => {
            return restated(&[&["iwr".to_owned()], arguments].concat());
        }
        _ => {
            let name = name.strip_suffix(".exe").unwrap_or(name).to_owned();
            [name].into_iter().chain(arguments.iter().cloned()).collect()
        }
    })
}

/// The value of the first of `parameters` that is among `arguments`.
fn value_of<'a>(parameters: &str, arguments: &'a [String]) -> Option<&'a str> {
    let pair = arguments.windows(2).find(|it| is_among(parameters, &it[0].to_ascii_lowercase()))?;
    Some(&pair[1])
}

/// The path or address that a cmdlet is given, by name or else by position.
fn target_of(arguments: &[String]) -> &str {
    let takes_value = |word: &String| {
        word.starts_with('-')
            && !word.contains(':')
            && !is_among(SWITCHES, &word.to_ascii_lowercase())
    };
    let is_positional = |at: &usize| {
        !arguments[*at].starts_with('-') && !arguments[..*at].last().is_some_and(takes_value)
    };
    let positional = || (0..arguments.len()).find(is_positional).map(|at| arguments[at].as_str());
    let url = || arguments.iter().map(String::as_str).find(|word| word.contains("://"));
    value_of(TARGET_PARAMETERS, arguments).or_else(positional).or_else(url).unwrap_or(UNKNOWN_WORD)
}

/// The words of each command, with those inside brackets before the command that holds them.
///
/// A redirection to a file becomes a command of its own.
fn commands_in(script: &str) -> Vec<Vec<String>> {
    let (mut commands, mut outer) = (Vec::new(), Vec::new());
    let mut words: Vec<String> = Vec::new();
    let mut rest = script;
    while let Some(first) = rest.chars().next() {
        let after_first = &rest[first.len_utf8()..];
        rest = match first {
            '#' => &rest[rest.find('\n').unwrap_or(rest.len())..],
            '<' if after_first.starts_with('#') => rest.split_once("#>").map_or("", |it| it.1),
            '`' if after_first.starts_with(['\r', '\n']) => after_first.trim_start(),
            '\n' | ';' | '|' | '&' => {
                commands.push(std::mem::take(&mut words));
                after_first
            }
            '(' | '{' => {
                outer.push(std::mem::take(&mut words));
                after_first
            }
            ')' | '}' => {
                commands.push(std::mem::replace(&mut words, outer.pop().unwrap_or_default()));
                words.push(UNKNOWN_WORD.to_owned());
                after_first
            }
            '>' => {
                let target = rest.trim_start_matches(['>', ' ']);
                let (path, after) = first_word(target.trim_start_matches('&'));
                if !target.starts_with('&') && !path.eq_ignore_ascii_case("$null") {
                    commands.push(vec!["out-file".to_owned(), path]);
                }
                after
            }
            '1'..='6' | '*' if after_first.starts_with('>') => after_first,
            _ if first.is_whitespace() => after_first,
            _ => {
                let (word, after) = first_word(rest);
                // A string that starts a statement is a value, and names no program.
                let is_value = "'\"@".contains(first) && words.last().is_none_or(|it| it == "=");
                match words.last_mut() {
                    Some(list) if list.ends_with(',') => *list += &word,
                    _ => words.push(if is_value { UNKNOWN_WORD.to_owned() } else { word }),
                }
                after
            }
        };
    }
    commands.push(words);
    commands
}

/// The word that starts `text`, without its quotes and with `/` for `\`, and the text after it.
fn first_word(text: &str) -> (String, &str) {
    for (opening, closing) in [("@\"", "\n\"@"), ("@'", "\n'@")] {
        if let Some(body) = text.strip_prefix(opening) {
            return (UNKNOWN_WORD.to_owned(), body.split_once(closing).map_or("", |it| it.1));
        }
    }
    let (mut word, mut quote) = (String::new(), None);
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        match (character, quote) {
            ('`', None | Some('"')) => word.extend(characters.next().map(|(_, escaped)| escaped)),
            ('\\', _) => word.push('/'),
            ('"' | '\'', None) => quote = Some(character),
            _ if quote == Some(character) => quote = None,
            (_, None) if character.is_whitespace() || ";|&(){}>".contains(character) => {
                return (word, &text[at..]);
            }
            _ => word.push(character),
        }
    }
    (word, "")
}
