//! Whether a tool that is known only by its name has effects.

use crate::store::RunSettings;

/// A tool with one of these words in its name acts on the outside world.
const ACTS: &str = "add append apply approve bash book buy cancel charge close command commit create \
    delete deploy edit email exec execute insert issue kill mail merge move notify open patch pay \
    place post publish push put remove rename reply run save schedule send set shell submit \
    transfer update upload write";
/// A tool whose name starts with one of these words only reads.
const READS: &str = "calc calculate check compute count describe fetch find get glob grep list look \
    lookup ls read retrieve search show view";

/// What a call of a tool does to the outside world, as far as is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ToolEffects {
    None,
    Some,
    Unknown,
}

impl ToolEffects {
    /// Goes by the settings, and else by the words of `name`.
    pub(super) fn of(name: &str, settings: &RunSettings) -> Self {
        let is_in = |list: &[String]| list.iter().any(|listed| listed == name);
        if is_in(&settings.tools_with_effects) {
            return Self::Some;
        }
        if is_in(&settings.read_only_tools) {
            return Self::None;
        }
        // A client puts its server's name before that of an MCP tool.
        let words = words_of(name.rsplit("__").next().unwrap_or(name));
        let is_among = |list: &str, word: &String| list.split_whitespace().any(|it| it == word);
        let does_two_things = words.iter().any(|word| word == "and" || word == "or");
        if words.first().is_some_and(|first| is_among(READS, first)) && !does_two_things {
            Self::None
        } else if words.iter().any(|word| is_among(ACTS, word)) {
            Self::Some
        } else {
            Self::Unknown
        }
    }
}

/// The words of a name in any usual style, in lower case.
fn words_of(name: &str) -> Vec<String> {
    let (mut spaced, mut follows_lower_case) = (String::new(), false);
    for character in name.chars() {
        if !character.is_alphabetic() || (character.is_uppercase() && follows_lower_case) {
            spaced.push(' ');
        }
        spaced.extend(character.to_lowercase().filter(|letter| letter.is_alphabetic()));
        follows_lower_case = character.is_lowercase();
    }
    spaced.split_whitespace().map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_settings_go_before_the_words_of_a_name() {
        let mut settings = RunSettings::default();
        for (name, expected) in [
            ("send_mail", ToolEffects::Some),
            ("openTicket", ToolEffects::Some),
            ("get_or_create_user", ToolEffects::Some),
            ("mcp__mail__list-posts", ToolEffects::None),
            ("getEmail", ToolEffects::None),
            ("refund", ToolEffects::Unknown),
        ] {
            assert_eq!(ToolEffects::of(name, &settings), expected, "{name}");
        }
        settings.tools_with_effects.push("refund".into());
        settings.read_only_tools.push("run_query".into());
        assert_eq!(ToolEffects::of("refund", &settings), ToolEffects::Some);
        assert_eq!(ToolEffects::of("run_query", &settings), ToolEffects::None);
    }
}
