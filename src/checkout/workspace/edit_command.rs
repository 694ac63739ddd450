//! The edits that SWE-agent's tools take as command lines.

/// What such a command asks for. The file is the one that the agent has open, unless it is named.
pub(super) struct EditCommand {
    /// Says where the edit goes, and what it replaces if the command does not spell that out.
    pub(super) heading: Option<String>,
    pub(super) old: String,
    pub(super) new: String,
}

impl EditCommand {
    /// Reads a call of `tool`. `None` if it is no edit, or in no form that is known.
    pub(super) fn parse(tool: &str, command: &str) -> Option<Self> {
        let rest = command.trim_start().strip_prefix(tool)?;
        if tool == "edit"
            && let Some(lines) = rest.trim_end().strip_suffix("\nend_of_edit")
        {
            return Some(Self::of_lines(lines));
        }
        let words = || shlex::split(rest);
        match tool {
            "edit" => match words()?.as_slice() {
                // A range with no `end_of_edit` after its lines is a broken edit of the other form.
                _ if rest.split_once('\n').is_some_and(|(first, _)| is_range(first)) => None,
                [old, new] | [old, new, _] => Some(Self::new(None, old, new)),
                _ => None,
            },
            "insert" => match words()?.as_slice() {
                [new] => Some(Self::new(None, "", new)),
                [new, line] => Some(Self::new(Some(format!("After line {line}")), "", new)),
                _ => None,
            },
            "str_replace_editor" => Self::of_editor(&words()?),
            _ => None,
        }
    }

    fn new(heading: Option<String>, old: &str, new: &str) -> Self {
        Self { heading, old: old.to_owned(), new: new.to_owned() }
    }

    /// `text` has a range such as `3:5`, or nothing, on its first line, and then the new lines.
    fn of_lines(text: &str) -> Self {
        let (range, lines) =
            text.split_once('\n').map_or((text, None), |(range, lines)| (range, Some(lines)));
        let replaced = match range.trim().split_once(':') {
            Some((first, last)) => format!("lines {first} to {last}"),
            None => "the chosen lines".to_owned(),
        };
        let heading = format!("In place of {replaced}, whose text the call does not give");
        Self::new(Some(heading), "", &lines.map_or(String::new(), |lines| format!("{lines}\n")))
    }

    /// `words` are an action, a path, and options with their values.
    fn of_editor(words: &[String]) -> Option<Self> {
        let ([action, path], options) = words.split_first_chunk()?;
        let option = |name: &str| {
            options.chunks_exact(2).find(|pair| pair[0] == name).map(|pair| pair[1].as_str())
        };
        let (old, new) = match action.as_str() {
            "create" => ("", option("--file_text")?),
            "insert" => ("", option("--new_str")?),
            "str_replace" => (option("--old_str")?, option("--new_str").unwrap_or_default()),
            _ => return None,
        };
        Some(Self::new(Some(format!("File {path}")), old, new))
    }
}

fn is_range(text: &str) -> bool {
    text.trim().chars().all(|character| character.is_ascii_digit() || character == ':')
}
