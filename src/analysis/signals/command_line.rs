//! The command line of a call, as the purposes of its simple commands.

use super::programs::{Check, Purpose};

/// What a call gave to a shell.
#[derive(Clone)]
pub(super) struct CommandLine {
    pub(super) text: String,
    /// One for each simple command, in order.
    pub(super) purposes: Vec<Purpose>,
}

impl CommandLine {
    pub(super) fn checks(&self) -> impl Iterator<Item = &Check> {
        self.purposes.iter().filter_map(|purpose| match purpose {
            Purpose::Check(check) => Some(check),
            _ => None,
        })
    }

    /// The names of the commands that neither check nor only look.
    pub(super) fn actions(&self) -> impl Iterator<Item = &str> {
        self.purposes.iter().filter_map(|purpose| match purpose {
            Purpose::Action(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// Whether an action comes after its last check.
    pub(super) fn ends_with_action(&self) -> bool {
        let last = self.purposes.iter().rfind(|purpose| **purpose != Purpose::Lookup);
        matches!(last, Some(Purpose::Action(_)))
    }
}

/// Parses command lines.
#[derive(Default)]
pub(super) struct CommandLineReader;

impl CommandLineReader {
    /// The command line in the `input` of a call to `tool`, if there is one.
    pub(super) fn read(&mut self, tool: &str, input: &str) -> Option<CommandLine> {
        let text = command_text(tool, input);
        let mut parser = tree_sitter::Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
        let tree = parser.parse(&text, None)?;
        let (mut purposes, mut stack) = (Vec::new(), vec![tree.root_node()]);
        while let Some(node) = stack.pop() {
            if node.kind() == "command" {
                let words = shlex::split(&text[node.byte_range()]).unwrap_or_default();
                let words: Vec<_> = words.into_iter().skip_while(|it| it.contains('=')).collect();
                purposes.push(Purpose::of(&words));
                continue;
            }
            let children: Vec<_> = node.children(&mut node.walk()).collect();
            stack.extend(children.into_iter().rev());
        }
        Some(CommandLine { text, purposes })
    }
}

/// The commands in the `input` of a call to `tool`, as one text.
pub(super) fn command_text(_tool: &str, input: &str) -> String {
    let value: serde_json::Value = serde_json::from_str(input).unwrap_or_default();
    value["command"].as_str().unwrap_or(input).to_owned()
}
